"""Seeded JSON Schemas, patterns and values."""

import json
from random import Random
from typing import Any

import jsonschema

KEYS = ["a", "b", "ab", "id", "naïve", 'q"', "x/y"]
BOUNDED_PATTERNS = [r"^[a-z]{2,5}$", r"^\d{3}-[A-F]{2}$", r"^(red|green|blue)$", r"^#[0-9a-f]{6}$"]
BOUNDED_FORMATS = ["date", "time", "date-time", "uuid", "ipv4", "ipv6"]
CONSTANTS = [None, True, 0, 2, -1.5, "", "a", "é\n", [], [1, "a"], {"a": 2}]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def load_json(text: str) -> Any:
    """Refuses lone surrogates, NaN and infinities, which Python would let through."""
    value = json.loads(text)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    return value


def is_valid(schema: Any, value: Any) -> bool:
    kind = jsonschema.Draft202012Validator
    return bool(kind(schema, format_checker=kind.FORMAT_CHECKER).is_valid(value))


def bounded_scalar(random: Random) -> dict[str, Any]:
    low, length = random.randint(-1000, 1000), random.randint(0, 4)
    choices: list[dict[str, Any]] = [
        {"type": ["boolean", "null"]},
        {"type": random.choice(["integer", "number"])},
        {"type": "integer", "minimum": low, "maximum": low + random.randint(0, 500)},
        {"type": "number", "exclusiveMinimum": low / 8, "maximum": low / 8 + random.random()},
        {"type": "string", "minLength": length, "maxLength": length + random.randint(0, 8)},
        {"type": "string", "pattern": random.choice(BOUNDED_PATTERNS)},
        {"type": "string", "pattern": "[0-9]", "maxLength": length + 1},
        {"type": "string", "format": random.choice(BOUNDED_FORMATS)},
        {"enum": random.sample(CONSTANTS, 3)},
        {"const": random.choice(CONSTANTS)},
    ]
    return random.choice(choices)


def bounded_object(random: Random, depth: int) -> dict[str, Any]:
    keys = random.sample(KEYS, random.randint(1, 4))
    return {
        "type": "object",
        "properties": {key: bounded_value(random, depth - 1) for key in keys},
        "required": [key for key in keys if random.random() < 0.7],
        "additionalProperties": False,
    }


def bounded_value(random: Random, depth: int) -> dict[str, Any]:
    kind = random.randrange(8)
    if depth == 0 or kind > 3:
        return bounded_scalar(random)
    if kind == 0:
        return bounded_object(random, depth)
    if kind == 1:
        return {"anyOf": [bounded_value(random, depth - 1) for _ in range(2)]}
    if kind == 2:
        return {"$ref": "#/$defs/shared"}
    least = random.randint(0, 2)
    items = bounded_value(random, depth - 1)
    return {"type": "array", "items": items, "minItems": least, "maxItems": least + 1}


def bounded_schema(seed: int) -> dict[str, Any]:
    """It can be satisfied, and only by values of bounded size."""
    random = Random(seed)
    return bounded_object(random, 3) | {"$defs": {"shared": bounded_scalar(random)}}


def tangled_schema(random: Random, depth: int) -> Any:
    """Keywords thrown together, whether or not they agree."""
    if random.random() < 0.1:
        return random.random() < 0.8

    def inner() -> Any:
        return tangled_schema(random, depth - 1)

    def member() -> Any:
        return {"$ref": "#"} if random.random() < 0.1 else inner()

    def small() -> int:
        return random.randint(0, 3)

    makers: dict[str, Any] = {
        "type": lambda: random.sample(TYPES, random.randint(1, 3)),
        "enum": lambda: random.sample(CONSTANTS, 5),
        "pattern": lambda: random.choice(["a", "^[ab]*$", "^.?$", "b$"]),
        "required": lambda: random.sample(KEYS[:3], small() // 2 + 1),
    }
    makers |= dict.fromkeys(["minimum", "exclusiveMaximum", "minLength", "maxLength"], small)
    makers |= dict.fromkeys(["minItems", "maxItems"], small)
    if depth:
        makers |= dict.fromkeys(["items", "additionalProperties"], member)
        makers |= dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: [inner(), inner()])
        makers["prefixItems"] = lambda: [member() for _ in range(small())] or [True]
        makers["properties"] = lambda: {key: member() for key in random.sample(KEYS[:3], 2)}
        makers["patternProperties"] = lambda: {random.choice(["^a", "b"]): inner()}
        makers["propertyNames"] = lambda: tangled_schema(random, 0)
    return {name: makers[name]() for name in random.sample(list(makers), random.randint(1, 4))}


def random_pattern(random: Random, depth: int = 3) -> str:
    """It means the same in ECMA-262 and in Python, for ASCII classes and texts of one line."""
    kind = random.randrange(8) if depth else 0
    if kind < 2:
        atoms = ["a", "b", "1", ".", r"\.", r"\d", r"\W", "[a-b]", "[^a]", '["é]', "😀", "^", "$"]
        return random.choice(atoms)
    first, second = random_pattern(random, depth - 1), random_pattern(random, depth - 1)
    if kind < 4:
        return first + second
    if kind == 4:
        return f"({first}|{second})"
    if kind == 5:
        return f"(?{random.choice('=!')}{first}){second}"
    return f"(?:{first}){random.choice(['*', '+', '?', '*?', '{2}', '{1,3}', '{2,}'])}"
