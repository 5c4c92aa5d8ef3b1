"""Random grammars whose languages are known."""

from random import Random


def random_expression(rng: Random, depth: int) -> tuple[str, ...]:
    """The same language as GBNF and as a regular expression."""
    if depth == 0:
        literal = rng.choice(["a", "b", "é", "ab", ""])
        group = rng.choice([".", "[^a]", "[a-b]", "[b-😀]", "[^é]"])
        return rng.choice([(f'"{literal}"', literal), (group, group)])
    first, second = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    repeat = rng.choice(["*", "+", "?", "{2}", "{0}", "{2,}", "{0,2}", "{1,3}", "{2,3}"])
    form = rng.choice(["({0})({1})", "({0}|{1})", "({0}){2}", "({0}){2}({1})"])
    return tuple(form.format(a, b, repeat) for a, b in zip(first, second, strict=True))
