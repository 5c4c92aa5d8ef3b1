"""GBNF and its matcher, against Python's re and against enumerating sentences."""

import itertools
import json
import random
import re
import subprocess

import pytest
from grammar_cases import random_expression


@pytest.fixture
def run(build_dir, tmp_path):
    def run(grammar, texts=()):
        (tmp_path / "test.gbnf").write_text(grammar)
        return subprocess.run(
            [build_dir / "tests/grammar", tmp_path / "test.gbnf"],
            input="".join(json.dumps(text, ensure_ascii=False) + "\n" for text in texts),
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def judge(run):
    def judge(grammar, *texts):
        result = run(grammar, texts)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    return judge


def texts_up_to(length, letters):
    return ["".join(t) for n in range(length + 1) for t in itertools.product(letters, repeat=n)]


def test_regular_grammars_agree_with_re(judge):
    texts = texts_up_to(4, "abé😀")
    for seed in range(60):
        gbnf, pattern = random_expression(random.Random(seed), 5)
        accepted = [verdict == "accept" for verdict in judge(f"root ::= {gbnf}", *texts)]
        assert accepted == [bool(re.fullmatch(pattern, text)) for text in texts], gbnf


def sentences(rules, longest):
    """Each rule's sentences up to a length, and the beginnings of all its sentences."""
    whole = {name: set() for name in rules} | {"a": {"a"}, "b": {"b"}}
    begun = {name: set() for name in rules} | {"a": {"", "a"}, "b": {"", "b"}}
    size = 0
    while size != (size := sum(map(len, [*whole.values(), *begun.values()]))):
        for name, alternatives in rules.items():
            for items in (each for each in alternatives if all(begun[item] for item in each)):
                heads = {""}
                for item in items:
                    begun[name] |= {
                        h + t for h in heads for t in begun[item] if len(h + t) <= longest
                    }
                    heads = {h + t for h in heads for t in whole[item] if len(h + t) <= longest}
                whole[name] |= heads
                begun[name] |= heads
    return whole["root"], begun["root"]


def test_recursive_grammars_agree_with_their_sentences_and_have_no_dead_ends(run):
    texts, names, compared = texts_up_to(6, "ab"), ["root", "x", "y"], 0
    for seed in range(80):
        rng = random.Random(seed)
        rules = {
            name: [
                rng.choices([*names, *"aabb"], k=rng.randrange(5)) for _ in range(rng.randint(1, 3))
            ]
            for name in names
        }
        grammar = 'a ::= "a"\nb ::= "b"\n' + "".join(
            f"{name} ::= " + " | ".join(" ".join(items) or '""' for items in alternatives) + "\n"
            for name, alternatives in rules.items()
        )
        whole, begun = sentences(rules, 6)
        result = run(grammar, texts)
        assert ("no text matches" in result.stderr) == (not begun), grammar
        if begun and "left-recursive" not in result.stderr:
            compared += 1
            wanted = [
                "accept" if t in whole else "prefix" if t in begun else "reject" for t in texts
            ]
            assert result.stdout.split() == wanted, grammar
    assert compared >= 25


def test_classes_agree_with_their_ranges_at_every_edge_of_utf8(judge):
    edges = [1, 0x7F, 0x7FF, 0xFFF, 0xD7FF, 0xE000, 0xFFFF, 0x3FFFF, 0x10FFFE]
    codes = sorted({edge + step for edge in edges for step in (-1, 0, 1)} - {0xD800, 0xDFFF})
    rng = random.Random(1)
    for mark in ["", "^"] * 10:
        ranges = [sorted(rng.choices(codes, k=2)) for _ in range(2)]
        listed = "".join(f"\\U{low:08X}-\\U{high:08x}" for low, high in ranges)
        inside = [any(low <= code <= high for low, high in ranges) for code in codes]
        wanted = ["accept" if each != bool(mark) else "reject" for each in inside]
        assert judge(f'root ::= [{mark}{listed}] | "--"{{2}} []', *map(chr, codes)) == wanted


def test_comments_escapes_and_line_breaks(judge):
    grammar = """# first\r
    root ::= # why
        "\\x41\\u00e9\\t\\"\\\\#" tail-1 |
        ( "(" # inside
          [-\\]a-] { 1 , 2 }
        )\r
    tail-1 ::= | [+-]"""
    verdicts = judge(grammar, 'Aé\t"\\#', 'Aé\t"\\#-', "(]-", "(", "(aaa", "(b")
    assert verdicts == ["accept", "accept", "accept", "prefix", "reject", "reject"]


def test_counts_are_exact_however_large(judge):
    texts = ["é" * count + "!" for count in (59999, 60000, 65536, 65537)]
    verdicts = judge('root ::= [^!]{60000,65536} "!"', *texts)
    assert verdicts == ["reject", "accept", "accept", "reject"]
    assert judge('root ::= (("a"?){1000000000})* "b"', "aaab") == ["accept"]
    assert judge('root ::= ([a-z]+ " "?){1,100000}', "word " * 4000) == ["accept"]


def test_right_recursion_does_not_deepen_but_nesting_is_bounded(judge, run):
    assert judge('root ::= "a" odd?\nodd ::= ("b" root | "c")', "ab" * 9000 + "ac") == ["accept"]
    nested = 'root ::= "(" root? ")"'
    assert judge(nested, "(" * 4000 + ")" * 4000) == ["accept"]
    assert "4096 rules deep" in run(nested, ["(" * 5000]).stderr


def test_ambiguity_does_not_multiply(judge):
    alike = 'root ::= "{" root "a}" | "{" root "b}" | "{" root "a"? "}" | "0"'
    assert judge(alike, "{" * 500 + "0" + "a}b}" * 250) == ["accept"]
    levels = "".join(f'r{i} ::= r{i + 1} "+" r{i} | r{i + 1}\n' for i in range(40))
    assert judge(f'root ::= r0\n{levels}r40 ::= "1" | "(" r0 ")"', "((1+1)+1)") == ["accept"]


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ("", "line 1: the rule root is not defined"),
        ('root ::= "a"\n\nx ::= y', "line 3: the rule y is not defined"),
        ('root ::= x\nx ::= "b" | "a"? x "c"', "line 2: the rule x is left-recursive"),
        ('root ::= "b" | (root "c"){2}', "line 1: the rule root is left-recursive"),
        ('root ::= "a" root | [^\\x00-\\U0010FFFF]', "no text matches"),
        ('root ::= "a"\nroot ::= "b"', "line 2: this rule is already defined"),
        ('root ::= "a', "not closed"),
        ("root ::= [z-a]", "runs backwards"),
        ('root ::= "\\ud800"', "not a Unicode character"),
        ("root ::= [\\d]", "unknown escape, at d]"),
        ('root ::= "a"{3,2}', "less than the first"),
        ('root ::= "a"{99999999999}', "at most 1000000000"),
        ('root ::= ("a"', "expected )"),
        ('root = "a"', "expected ::="),
        ("root ::= <think>", "tokens cannot be named"),
        pytest.param("root ::= " + "(" * 300, "nested more than 256", id="deep"),
        pytest.param('root ::= "' + "a" * 2**21 + '"', "too large", id="large"),
    ],
)
def test_errors_say_what_is_wrong(run, grammar, message):
    result = run(grammar)
    assert result.returncode == 1
    assert message in result.stderr
