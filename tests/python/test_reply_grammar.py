"""The grammars that hold a reply to its tools and its schema."""

import re

import pytest
from reply_cases import (
    CALLS,
    EDIT,
    OWN,
    PLAIN,
    REAL,
    THINKING,
    TOOLS,
    assistant,
    find_template,
    judge_texts,
    start_reader,
    tool,
    written_reply,
)

HERMES, XML = OWN["hermes"], OWN["qwen-xml"]
WITHOUT_CHANNELS = [name for name in OWN if name != "harmony"]
STRICT = [EDIT, tool("now", {}, strict=True)]
ANSWER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture(scope="module")
def reader(build_dir):
    yield from start_reader(build_dir)


@pytest.fixture
def judge(reader, build_dir, tmp_path):
    """Says accept, prefix or reject of each text."""

    def run(source, *texts, **rules):
        return judge_texts(build_dir, tmp_path, reader.ask(source, **rules), texts)

    return run


def written(source, *calls):
    return written_reply(source, assistant(calls, reasoning_content="Hm <, </ so."))


@pytest.mark.parametrize("name", [n for n in [*OWN, *REAL] if REAL.get(n, n) != "harmony"])
def test_accepts_what_the_template_renders(judge, request, name):
    source = find_template(request, name)
    one = written(source, CALLS[0])
    several = f"{one}; {one}" if "llama" in name else written(source, *CALLS)
    other = written(source, CALLS[1])
    wrong = [("edit", {"old": "", "line": "x"}), ("edit", {"line": 1}), ("other", {})]
    refused = [written(source, call) for call in wrong]

    def verdicts(**rules):
        found = judge(source, one, several, other, *refused, variables=THINKING, **rules)
        assert found[3:] == ["reject"] * len(refused)
        return found[:3]

    assert verdicts(tools=STRICT) == ["accept"] * 3
    assert verdicts(tools=TOOLS, schema=ANSWER) == ["accept"] * 3
    required = {"tools": TOOLS, "choice": "required"}
    assert verdicts(**required) == ["accept"] * 3
    assert verdicts(**required, single_call=True) == ["accept", "reject", "accept"]
    assert verdicts(**required, only_tool="edit") == ["accept", "reject", "reject"]


@pytest.mark.parametrize("name", WITHOUT_CHANNELS)
def test_text_is_free_only_where_calls_are_optional(judge, name):
    texts = ["", "Any [TOOL <tool_ <|py {é}", '{"n": 1}']
    as_json = "reject" if name == "llama-3" else "accept"
    assert judge(OWN[name], *texts, tools=STRICT) == ["accept", "accept", as_json]
    assert judge(OWN[name], *texts, tools=TOOLS, schema=ANSWER) == ["prefix", "reject", "accept"]
    assert judge(OWN[name], *texts, tools=TOOLS, choice="required") == [
        "prefix",
        "reject",
        "reject",
    ]


def is_finite(grammar):
    """Whether no rule that the root reaches repeats without bound or leads back to itself."""
    bare = re.sub(r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\{\d+(?:,\d+)?\}', " ", grammar)
    bodies = dict(re.findall(r"^([\w-]+) ::=(.*)$", bare, re.MULTILINE))

    def ends(rule, path):
        if rule in path or re.search(r"[*+{]", bodies[rule]):
            return False
        return all(ends(used, [*path, rule]) for used in set(re.findall(r"[\w-]+", bodies[rule])))

    return ends("root", [])


@pytest.mark.parametrize("name", WITHOUT_CHANNELS)
def test_one_bounded_call_must_come_to_an_end(reader, name):
    properties = {
        "word": {"type": "string", "maxLength": 8},
        "count": {"type": "integer", "minimum": 0, "maximum": 99},
        "flags": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
    }
    tools = [tool("f", properties, ["word"]), {"type": "function", "function": {"name": "bare"}}]
    rules = {"tools": tools, "choice": "required"}
    assert is_finite(reader.ask(OWN[name], **rules, single_call=True)["grammar"])
    assert not is_finite(reader.ask(OWN[name], **rules)["grammar"])


def test_generic_calls_may_stand_among_text(judge):
    call = written(HERMES, CALLS[1])
    texts = [f"a<{call} b {call}", "a<<tool_call>b"]
    assert judge(PLAIN, *texts, tools=STRICT) == ["accept", "reject"]


def test_no_grammar_unless_something_is_demanded(reader):
    assert reader.ask(HERMES, tools=TOOLS)["grammar"] is None
    assert reader.ask(HERMES, tools=STRICT, choice="none")["grammar"] is None


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("", ["accept", "accept", "reject"]),
        ("<think>\n", ["prefix", "accept", "accept"]),
        ("<think></think>", ["accept", "reject", "reject"]),
    ],
)
def test_an_answer_may_follow_reasoning(judge, start, expected):
    texts = ['{"n": 1}', '<think>a<</think>\n\n{"n": 1}', 'a</think>{"n": 1}']
    source = HERMES + "{{ start }}{# <think> #}"
    assert judge(source, *texts, schema=ANSWER, variables={"start": start}) == expected


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "minLength": 1, "maxLength": 3}, ["é", "a\nc"], ["", "abcd"]),
        ({"type": "string", "minLength": 2}, ["ab", "a long <b>"], ["a"]),
        ({"enum": ["a b", 2]}, ["a b", "2"], ['"a b"', "3"]),
        ({"type": ["integer", "null"], "maximum": 5}, ["5", "None", "null"], ["6", "x"]),
        ({"type": "string", "enum": ["a", None]}, ["a"], ["null"]),
        ({"enum": [1, 9], "minimum": 5}, ["9"], ["1"]),
        ({"enum": ["a", 1, 9], "minimum": 5}, ["a", "9"], ["1"]),
        (
            {"enum": ["a/é\n", "b", "abcde"], "pattern": "^a", "maxLength": 4},
            ["a/é\n"],
            ["b", "abcde"],
        ),
        ({"anyOf": [{"const": "auto"}, {"type": "integer", "minimum": 5}]}, ["auto", "5"], ["3"]),
        ({"type": ["string", "integer"]}, ["a", "3"], []),
        ({"type": "boolean"}, ["true", "False"], ["1"]),
        ({"type": "array", "items": {"$ref": "#/$defs/n"}}, ['[{"n": 1}]'], ["[1]"]),
    ],
)
def test_xml_values_follow_their_schemas(judge, schema, good, bad):
    tools = [tool("f", {"x": schema}, ["x"], {"n": ANSWER}, strict=True)]
    verdicts = judge(XML, *(written(XML, ("f", {"x": v})) for v in good + bad), tools=tools)
    assert [verdict == "accept" for verdict in verdicts] == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize(
    ("source", "schema", "keyword"),
    [
        (HERMES, {"type": "array", "uniqueItems": True}, "uniqueItems"),
        (XML, {"type": "string", "pattern": "^a+$"}, "pattern"),
        (XML, {"anyOf": [{"type": "string"}, ANSWER]}, "properties"),
        (XML, {"$ref": "#/$defs/word", "maxLength": 2}, "maxLength"),
    ],
)
def test_what_cannot_be_enforced_is_refused_or_named(reader, source, schema, keyword):
    shared = {"word": {"type": "string"}}
    refused = reader.ask(source, tools=[tool("odd", {"x": schema}, [], shared, strict=True)])
    assert refused["field"] == "tools"
    assert all(word in refused["error"] for word in ('"odd"', keyword, "#/properties/x"))
    loose = reader.ask(source, tools=[tool("odd", {"x": schema}, [], shared)], choice="required")
    assert loose["relaxed"] == f"{keyword} at #/properties/x in tool odd"


@pytest.mark.parametrize(("source", "tools", "keys"), [(XML, 1, 100), (HERMES, 20, 1)])
def test_a_grammar_stops_growing_at_its_limit(reader, source, tools, keys):
    words = {"w": {"enum": ["w" * 500_000]}}
    properties = {f"p{i}": {"$ref": "#/$defs/w"} for i in range(keys)}
    offered = [tool(f"f{i}", properties, [], words) for i in range(tools)]
    assert reader.ask(source, tools=offered, choice="required")["field"] == "tools"


def test_a_wide_schema_is_not_copied_for_every_type(reader):
    wide = {"type": ["string"] * 4000} | {f"note{i}": 1 for i in range(20_000)}
    answer = reader.ask(XML, tools=[tool("f", {"x": wide})], choice="required")
    assert "too many choices" in answer["error"]


@pytest.mark.parametrize(
    ("rules", "field", "word"),
    [
        ({"choice": "required"}, "tool_choice", "no tools"),
        ({"tools": TOOLS, "choice": "required", "only_tool": "gone"}, "tool_choice", "gone"),
        ({"tools": [EDIT, tool('a"b', {})]}, "tools", "tool 1"),
        ({"tools": [tool("odd", {}, parameters={"type": "array"})]}, "tools", "odd"),
        ({"schema": {"uniqueItems": True}, "strict_schema": True}, "response_format", "unique"),
    ],
)
def test_errors_name_the_field(reader, rules, field, word):
    answer = reader.ask(HERMES, **rules)
    assert answer["field"] == field
    assert word in answer["error"]
