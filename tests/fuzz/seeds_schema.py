"""JSON Schemas, and bare patterns."""

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from schema_cases import bounded_scalar, bounded_value, random_pattern, tangled_schema


def tagged(name: str) -> dict[str, Any]:
    return {"type": "object", "properties": {"k": {"const": name}}, "required": ["k"]}


WRITTEN: list[Any] = [
    {"oneOf": [tagged(name) for name in "abc"], "discriminator": {"propertyName": "k"}},
    {"allOf": [*({"properties": {key: {}}} for key in "abcdefgha"), {"propertyNames": {}}]},
    {"oneOf": [{"const": 1}, {"enum": [2.0, {"a": [1]}]}, {"type": "null"}]},
    {"enum": [*(f"a{i}é" for i in range(12)), "aè", "aé", 1, 1.5, None, [{"b": 1, "a": 2}]]},
    {"$id": "urn:a/b", "$ref": "c#x", "$defs": {"c": {"$id": "c", "$anchor": "x", "const": 1}}},
    {"$ref": "#/definitions/a~1%62", "definitions": {"a/b": {"items": [{"$ref": "#"}]}}},
    {"type": "number", "exclusiveMinimum": -1e-7, "maximum": 1e22, "multipleOf": 2},
    {"properties": {"a": {}}, "propertyNames": {"enum": ["a", "b"]}, "additionalProperties": {}},
    *({"format": name, "maxLength": 12} for name in ["duration", "uri", "json-pointer", "regex"]),
]
PATTERNS = [r"^(?<n>\u{1F600}|\ud83d\ude00|\x41|\cA|\0)[^\s\d-z]{2,4}?$", r"(?!a)\p{Nd}\t"]


def seeds(_scratch: Path) -> Iterator[bytes]:
    random = Random(1)
    schemas = WRITTEN + [tangled_schema(random, 2) for _ in range(60)]
    schemas += [bounded_scalar(random) for _ in range(20)]
    schemas += [bounded_value(random, 2) for _ in range(10)]
    yield from (json.dumps(schema, separators=(",", ":")).encode() for schema in schemas)
    yield from (text.encode() for text in PATTERNS + [random_pattern(random) for _ in range(20)])
