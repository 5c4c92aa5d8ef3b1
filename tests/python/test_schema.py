"""JSON Schemas compiled to grammars, against the official suite, jsonschema, Pydantic and re."""

import datetime
import enum
import ipaddress
import itertools
import json
import math
import operator
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from random import Random
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import BaseModel, Field
from schema_cases import bounded_schema, is_valid, load_json, random_pattern, tangled_schema
from serving import CHAT, HELLO, serve


@pytest.fixture(scope="module")
def compile_schema(build_dir):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([build_dir / "tests/schema"], **pipes) as driver:

        def ask(schema, texts=(), walks=0, strict=True):
            request = {"schema": schema, "texts": list(texts), "walks": walks, "strict": strict}
            print(json.dumps(request), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield ask
    assert driver.returncode == 0


@pytest.fixture
def accepted(compile_schema):
    """The texts that the schema's grammar accepts."""

    def ask(schema, texts):
        reply = compile_schema(schema, texts)
        if "cannot be satisfied" in reply.get("error", ""):
            return []
        assert "error" not in reply, (schema, reply)
        return list(itertools.compress(texts, reply["accepted"]))

    return ask


@pytest.fixture
def sentences(compile_schema):
    """Random sentences of the schema's grammar."""

    def ask(schema, count):
        reply = compile_schema(schema, walks=count)
        assert len(reply.get("sentences", [])) >= count // 2, (schema, reply)
        return reply["sentences"]

    return ask


def dump(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


# What the manual promises for every schema, and words that constrain nothing.
CORE_KEYWORDS = {
    *("type", "properties", "additionalProperties", "required", "enum", "const", "anyOf", "allOf"),
    *("items", "prefixItems", "minItems", "maxItems", "minLength", "maxLength", "pattern"),
    *("format", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("$ref", "$defs", "$id", "$anchor", "$schema", "$comment", "description"),
}
META_SCHEMA = "https://json-schema.org/draft/2020-12/schema"


def subschemas(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            value = list(value.values())
        if keyword not in ("const", "enum"):
            for inner in value if isinstance(value, list) else [value]:
                yield from subschemas(inner)


def is_core(schema):
    """The meta-schema is another document, and uses keywords outside the core."""
    parts = subschemas(schema)
    return all(set(part) <= CORE_KEYWORDS and part.get("$ref") != META_SCHEMA for part in parts)


def in_schema_order(value, schema):
    if isinstance(value, list):
        return [in_schema_order(item, schema) for item in value]
    if not isinstance(value, dict):
        return value
    parts = [part.get(word) for part in subschemas(schema) for word in ("properties", "const")]
    order = [key for part in parts if isinstance(part, dict) for key in part] + list(value)
    return {key: in_schema_order(value[key], schema) for key in sorted(value, key=order.index)}


def test_official_suite(compile_schema, outside_data):
    files = sorted((outside_data / "json-schema").glob("*.json"))
    groups = [group for file in files for group in json.loads(file.read_text())]
    invalid_count, core_count, core_verdicts = 0, 0, []
    for group in groups:
        schema = group["schema"]
        valid = [test["data"] for test in group["tests"] if test["valid"]]
        invalid = [test["data"] for test in group["tests"] if not test["valid"]]
        texts = [dump(in_schema_order(value, schema)) for value in valid + invalid]
        reply = compile_schema(schema, texts + [json.dumps(value) for value in invalid])
        core_count += is_core(schema)
        if "error" in reply:
            unsatisfiable = not valid and "cannot be satisfied" in reply["error"]
            assert unsatisfiable or not is_core(schema), (group["description"], reply)
            assert " at #" in reply["error"]
            continue
        assert not any(reply["accepted"][len(valid) :]), group["description"]
        invalid_count += len(invalid)
        if is_core(schema):
            core_verdicts += reply["accepted"][: len(valid)]
    print(f"{len(groups)} schemas, {core_count} core; {invalid_count} invalid instances rejected;")
    print(f"{sum(core_verdicts)} of {len(core_verdicts)} valid instances of core schemas accepted")
    assert invalid_count > 200
    assert sum(core_verdicts) >= 0.95 * len(core_verdicts) > 200


def test_sentences_of_tangled_schemas_are_valid(compile_schema):
    random, checked = Random(1), 0
    for _ in range(250):
        schema = tangled_schema(random, 2)
        reply = compile_schema(schema, walks=12)
        assert re.match("oneOf at|the schema cannot be sat|$", reply.get("error", "")), schema
        for text in reply.get("sentences", []):
            assert is_valid(schema, load_json(text)), (schema, text)
            checked += 1
    assert checked > 2000


def test_patterns_agree_with_re(accepted):
    random = Random(2)
    for _ in range(200):
        pattern = random.choice(["{}", "^{}$"]).format(random_pattern(random))
        least, most = random.choice([(0, 99), (0, 3), (2, 4), (3, 99)])
        schema = {"type": "string", "pattern": pattern, "minLength": least, "maxLength": most}
        words = ["".join(random.choices('aab1."é😀', k=random.randint(0, 5))) for _ in range(40)]
        fitting = [word for word in words if least <= len(word) <= most]
        expected = [dump(word) for word in fitting if re.search(pattern, word, re.ASCII)]
        assert accepted(schema, [dump(word) for word in words]) == expected, schema


BOUNDS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
}


def test_ranges_agree_with_arithmetic(accepted):
    random = Random(3)

    def number():
        size = 10 ** random.randint(0, 7)
        return Decimal(random.randint(-size, size)).scaleb(-random.choice([0, 0, 1, 3]))

    for _ in range(200):
        bounds = {keyword: number() for keyword in random.sample(list(BOUNDS), 2)}
        kind = random.choice(["integer", "number"])
        steps = [Decimal(step) for step in ("0", "1", "-1", "10", "0.001", "-0.00001")]
        values = [bound + step for bound in bounds.values() for step in steps]
        values += [Decimal(0), *(number() for _ in range(20))]
        if kind == "integer":
            values = [Decimal(round(value)) for value in values]
        inside = [x for x in values if all(BOUNDS[word](x, at) for word, at in bounds.items())]
        schema = {"type": kind} | {keyword: float(bound) for keyword, bound in bounds.items()}
        assert accepted(schema, [f"{x:f}" for x in values]) == [f"{x:f}" for x in inside], schema


@pytest.mark.parametrize(
    "bounds",
    [
        {"exclusiveMinimum": 1, "exclusiveMaximum": math.nextafter(1 + 2**-52, 2)},
        {"exclusiveMinimum": 0, "maximum": 1e-30},
        {"exclusiveMinimum": -0.1 - 1e-16, "exclusiveMaximum": -0.1},
        {"exclusiveMinimum": 10**15 - 1, "exclusiveMaximum": 10**15 + 1},
        {"minimum": 2**53 + 1, "maximum": 2**53 + 3},
        {"minimum": 1e300, "maximum": 1.7976931348623157e308},
        {"minimum": -1.7976931348623157e308, "exclusiveMaximum": -5e-324},
    ],
)
def test_ranges_survive_rounding_to_doubles(sentences, bounds):
    for text in sentences({"type": "number"} | bounds, 30):
        assert is_valid(bounds, load_json(text)), text


def test_lengths_count_code_points(accepted):
    two = ['"ab"', '"é😀"', r'"\n\\"', r'"\u00e9\ud83d\ude00"']
    others = ['"😀"', r'"\ud83d\ude00"', r'"a\ud83d"', r'"\ude00\ud83d"', '"a\n"', '"abc"']
    assert accepted({"minLength": 2, "maxLength": 2}, two + others) == two
    longest, too_long = dump("a" * 65536), dump("a" * 65537)
    for more in ({}, {"pattern": "^[a-z]+$"}):
        assert accepted({"maxLength": 65536} | more, [longest, too_long]) == [longest]


def test_a_long_limit_on_a_pattern_is_lowered_and_still_holds(accepted):
    texts = [dump("a" * 900 + " b"), dump("a " * 900), dump("a" * 5001)]
    assert accepted({"pattern": "^a+( b+)*$", "maxLength": 5000}, texts) == texts[:1]


def test_a_key_cannot_dodge_its_schema(accepted):
    schema = {"properties": {"a": {"type": "null"}, "/": False}, "additionalProperties": True}
    good = ['{"a":null,"ab":1,"":2}']
    bad = ['{"a":null,"a":1}', r'{"\u0061":1}', '{"b":1,"a":1}', r'{"\/":1}', '{"/":1}']
    assert accepted(schema, good + bad) == good


def test_white_space_is_bounded(accepted):
    value = {"a": [1, {"b": []}], "c": {}}
    styles = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}, {"indent": "\t"}]
    good = [dump(value, **style) for style in styles]
    bad = [" {}", "{} ", "{  }", "{\n\n}", "{\n" + " " * 65 + "}"]
    assert accepted({"type": "object"}, good + bad) == good


def test_dates_follow_the_calendar(accepted):
    def exists(*parts):
        try:
            return bool(datetime.date(*parts))
        except ValueError:
            return False

    days = list(itertools.product([0, 2023, 2024], range(14), range(33)))
    days += [(year, 2, 29) for year in range(2500)]
    texts = ['"{:04}-{:02}-{:02}"'.format(*day) for day in days]
    real = [text for text, day in zip(texts, days, strict=True) if exists(*day)]
    assert accepted({"format": "date"}, texts) == real


def check_hostname(name):
    assert len(name.encode("idna")) <= 253
    assert all(re.fullmatch(r"(?!-)[a-zA-Z0-9-]+(?<!-)", label) for label in name.split("."))


def check_email(address):
    local, domain = address.split("@")
    assert len(local) <= 64
    assert all(local.split("."))
    check_hostname(domain)


def check_uri(text):
    assert re.fullmatch(r"[a-z][a-z0-9+.-]*:([\w.~!$&'()*+,;=:@/?#-]|%[0-9a-fA-F]{2})+", text)
    assert text.count("#") <= 1


FORMATS = {
    "time": (datetime.time.fromisoformat, ["23:59:59.5+05:30"], ["24:00:00Z", "12:00:00"]),
    "date-time": (datetime.datetime.fromisoformat, ["2024-02-29T00:00:00Z"], ["2024-02-29"]),
    "duration": (
        pydantic.TypeAdapter(datetime.timedelta).validate_python,
        ["P1Y2M3DT4H5M6S", "PT90M", "P2W"],
        ["P", "PT", "P1H", "P1D2M"],
    ),
    "uuid": (uuid.UUID, [str(uuid.UUID(int=3**80))], ["0" * 32]),
    "ipv4": (ipaddress.IPv4Address, ["192.0.2.255"], ["1.2.3.256", "01.2.3.4"]),
    "ipv6": (ipaddress.IPv6Address, ["::", "2001:db8::1", "::ffff:192.0.2.1"], ["1::2::3", "1:2"]),
    "hostname": (check_hostname, ["www.example.com", "a"], ["-a.com", "a..b", "a" * 64]),
    "email": (check_email, ["jo.o'b+x@mail.example.org"], ["a..b@example.org", "a@", "a"]),
    "uri": (check_uri, ["https://example.com:8/a%20b?c=d#e", "urn:x:1"], ["a b", "/a", "a:%z"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(accepted, sentences, name):
    check, good, bad = FORMATS[name]
    schema = {"type": "string", "format": name}
    assert accepted(schema, [dump(text) for text in good + bad]) == [dump(text) for text in good]
    for text in sentences(schema, 100):
        check(load_json(text))


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = Field(gt=0, lt=99.5)


class Person(BaseModel):
    name: str = Field(min_length=1, max_length=20, pattern=r"^[A-Z][a-z]*( [A-Z][a-z]*)?$")
    born: datetime.date
    key: pydantic.UUID4
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    place: tuple[float, Colour]
    savings: Decimal = Field(ge=0)
    scores: dict[Colour, int] = {}
    notes: dict[Annotated[str, Field(pattern="^x-")], bool] = {}
    children: list["Person"] = Field([], max_length=1)
    nickname: str | None = None


class Link(BaseModel):
    address: pydantic.HttpUrl
    price: Decimal = Field(max_digits=5, decimal_places=2)


def test_pydantic_models(accepted, sentences):
    fields = {"born": "2000-02-29", "key": uuid.UUID(int=7, version=4), "place": (1.5, "red")}
    child = Person(name="Al", pet=Cat(lives=9), savings=0, notes={"x-a": True}, **fields)
    more = {"children": [child], "scores": {"red": 1}, "nickname": "é"}
    parent = Person(name="Bo Li", pet=Dog(weight=0.25), savings="1.50", **fields, **more)
    link = Link(address="https://example.com/" + "a/" * 100, price="123.45")
    for value in (parent, link):
        texts = [value.model_dump_json(), value.model_dump_json(indent=2, exclude_none=True)]
        assert accepted(value.model_json_schema(), texts) == texts
    for model in (Person, Link):
        schema = model.model_json_schema()
        for text in sentences(schema, 40):
            assert is_valid(schema, load_json(text)), text
    for text in sentences(Cat.model_json_schema(), 20) + sentences(Dog.model_json_schema(), 20):
        pydantic.TypeAdapter(Cat | Dog).validate_json(text)


def test_schemas_in_the_style_of_zod(accepted, sentences):
    safe = 2**53 - 1
    email = r"^(?!\.)(?!.*\.\.)[\w.+-]*[\w+-]@([a-z0-9][a-z0-9-]*\.)+[a-z]{2,}$"
    properties = {
        "count": {"type": "integer", "minimum": -safe, "maximum": safe},
        "email": {"type": "string", "format": "email", "pattern": email, "maxLength": 40},
        "code": {"type": "string", "allOf": [{"pattern": "^a.*"}, {"pattern": ".*z$"}]},
        "again": {"$ref": "#/definitions/row/properties/count", "description": "The same"},
        "record": {"propertyNames": {"type": "string"}, "additionalProperties": {"type": "null"}},
        "maybe": {"anyOf": [{"not": {}}, {"type": ["string", "null"]}]},
    }
    row = {"type": "object", "properties": properties, "additionalProperties": False}
    schema = {"$ref": "#/definitions/row", "definitions": {"row": row}}
    value = {"count": -safe, "email": "a.b@example.com", "code": "abz", "again": 1}
    value |= {"record": {"k": None}, "maybe": None}
    wrong = [{"count": safe + 1}, {"email": ".a@example.com"}, {"code": "ab"}, {"record": {"k": 1}}]
    texts = [dump(value | change) for change in [{}, *wrong]]
    assert accepted(schema, texts) == texts[:1]
    for text in sentences(schema, 30):
        assert is_valid(schema, load_json(text)), text


def test_a_pointer_starts_at_the_nearest_id(accepted):
    inner = {"$id": "inner", "$defs": {"kind": {"type": "null"}, "use": {"$ref": "#/$defs/kind"}}}
    definitions = {"$defs": {"inner": inner, "kind": {"type": "integer"}}}
    for way in ({"$ref": "#/$defs/inner/$defs/use"}, {"allOf": [inner | inner["$defs"]["use"]]}):
        assert accepted(definitions | way, ["null", "1"]) == ["null"]


def test_keywords_of_older_drafts(accepted):
    pair = {"items": [{"type": "null"}, {"minimum": 1, "exclusiveMinimum": True}]}
    texts = ["[null,2]", "[null,1]", "[2]", "[null,2,3]"]
    assert accepted(pair | {"additionalItems": False}, texts) == texts[:1]


@pytest.mark.parametrize(
    "constraint",
    [
        {"uniqueItems": True},
        {"multipleOf": 3},
        {"not": {"type": "null"}},
        {"minProperties": 2},
        {"oneOf": [{"type": "integer"}, {"minimum": 2}]},
        {"pattern": r"(a)\1"},
        {"pattern": "(?<=a)b"},
        {"pattern": "[a"},
        {"pattern": "a.{30}$"},
        {"format": "regex"},
        {"$ref": "#/$defs/absent"},
        {"minLength": "3"},
        {"type": "text"},
    ],
    ids=str,
)
def test_what_cannot_be_enforced_is_refused_or_named(compile_schema, constraint):
    schema = {"properties": {"a/b": constraint, "c": {"type": "null"}}}
    name = f"{next(iter(constraint))} at #/properties/a~1b"
    assert compile_schema(schema)["error"].startswith(f"{name} cannot be enforced: ")
    reply = compile_schema(schema, ['{"a/b":1,"c":null}', '{"c":1}'], strict=False)
    assert (reply["relaxed"], reply["accepted"]) == (name, [True, False])


def test_what_constrains_nothing_is_ignored(accepted):
    schema = {"type": "string", "title": "T", "x-own": {"not": {}}, "format": "password"}
    assert accepted(schema | {"uniqueItems": True, "minimum": 3}, ['"a"', "3"]) == ['"a"']


def chain(length):
    links = {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(length)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(length): True}}


def needing(member):
    return {"type": "object", "properties": {"a": member}, "required": ["a"]}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (needing({"type": "integer", "minimum": 0.2, "maximum": 0.8}), "fits at #/properties/a"),
        (needing({"type": "string", "pattern": "^aa$", "maxLength": 1}), "fits at #/properties/a"),
        (needing({"$ref": "#"}), "cannot be satisfied"),
        ({"anyOf": [{"$ref": "#"}]}, "$ref at #/anyOf/0 leads back to itself"),
        ({"allOf": [{"anyOf": [{"minimum": i}, {"maximum": i}]} for i in range(40)]}, "cases"),
        (chain(2000), "nests more than"),
        ({"allOf": [{}] * 1024}, "over 1024 schemas apply to the value at #"),
        ({"anyOf": [{}] * 4097}, "over 4096 cases"),
        ({"const": "a" * 2**23}, "over 8 MiB"),
        ([], "must be an object or a boolean"),
    ],
)
def test_hopeless_schemas_are_errors(compile_schema, schema, message):
    assert message in compile_schema(schema, strict=False)["error"]


def test_long_lists_of_values_are_exact(accepted):
    random = Random(4)
    words = ["".join(random.choices('abéè😀😁"\n', k=random.randint(0, 4))) for _ in range(600)]
    words += ["a" * length for length in range(80)] + list(range(-30, 130))
    listed = random.sample(words, 400)
    texts = [dump(word) for word in words]
    assert accepted({"enum": listed}, texts) == [dump(word) for word in words if word in listed]


def test_listed_values_are_compared_as_the_standard_says(accepted):
    first = [1, 0, "1", True, None, [1, 2], {"a": 1, "b": [2.0]}, {"a": "b"}, ["a", "b"]]
    second = [1.0, False, [2, 1], {"b": [2], "a": 1}, {"a": "c"}, ["ab"], "None", None]
    both = accepted({"allOf": [{"enum": first}, {"enum": second}]}, [dump(x) for x in first])
    assert both == ["1", "null", '{"a": 1, "b": [2.0]}']


def tagged(tag, **more):
    properties = {"id": {"const": 0}, "tag": {"const": tag}}
    return {"type": "object", "properties": properties, "required": ["id", "tag"]} | more


@pytest.mark.parametrize(
    ("branch", "overlaps"),
    [
        (tagged(8), False),
        (tagged(3.0), True),
        (tagged(3, properties={"id": {"const": 1}, "tag": {"const": 3}}), False),
        (tagged(8, required=[]), False),
        (tagged(8, properties={"tag": {"minimum": 7}}), True),
        (tagged(8, properties={"tag": {"enum": [9, 0]}}), True),
        ({"const": {"id": 0, "tag": 5}}, True),
        ({"type": "null"}, False),
    ],
)
def test_one_branch_of_a_tagged_union_may_overlap(compile_schema, branch, overlaps):
    for place in (0, 4, 8):
        branches = [tagged(tag) for tag in range(8)]
        branches.insert(place, branch)
        reply = compile_schema({"oneOf": branches}, strict=False)
        assert reply["relaxed"] == "oneOf at #" * overlaps


def test_tags_do_not_part_branches_that_need_not_be_objects_or_have_them(compile_schema):
    for loosened in ({"type": ["object", "null"]}, {"required": ["id"]}):
        branches = [tagged(tag, **loosened) for tag in range(2)] + [*map(tagged, range(2, 9))]
        assert "may overlap" in compile_schema({"oneOf": branches})["error"]


def test_every_part_of_a_long_all_of_holds(accepted):
    parts = [{"properties": {key: {"type": "integer"}}} for key in "abcdefghij"]
    parts += [{"properties": {"a": {"minimum": 5}}}, {"patternProperties": {"b": {"maximum": 5}}}]
    parts += [{"propertyNames": {"pattern": "[^c]"}}]
    texts = ['{"a":5,"b":5,"j":1}', '{"a":4}', '{"b":6}', '{"c":1}', '{"j":null}', '{"bb":6}']
    assert accepted({"allOf": parts}, texts) == texts[:1]


def test_only_so_many_keywords_are_named(compile_schema):
    schema = {"properties": {str(i): {"multipleOf": 2} for i in range(300)}}
    relaxed = compile_schema(schema, strict=False)["relaxed"]
    assert relaxed.count("multipleOf") == 100
    assert relaxed.endswith("#/properties/99, and others")


def nested(depth):
    return needing(nested(depth - 1)) if depth else {"type": "string"}


def members(names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


GROWING = {
    "optional": members,
    "required": lambda names: members(names) | {"required": names},
    "other keys": lambda names: members(names) | {"additionalProperties": True},
    "enum": lambda names: {"enum": names, "allOf": [{"enum": names}]},
    "listed keys": lambda names: {"propertyNames": {"enum": names}},
    "allOf": lambda names: {"allOf": [members([name]) for name in names]},
    "anyOf": lambda names: {"anyOf": [members([name]) for name in names]},
    "constants": lambda names: {"oneOf": [{"const": name} for name in names]},
    "tagged": lambda names: {"oneOf": [tagged(name) for name in names]},
    "references": lambda names: {
        "prefixItems": [{"$ref": f"#/$defs/{name}"} for name in names],
        "$defs": {name: members([name]) for name in names},
    },
    "nesting": lambda names: nested(len(names) // 5),
    "pattern": lambda names: {"pattern": f"^({'|'.join(names)}){''.join(names)}$"},
}


@pytest.mark.parametrize("kind", GROWING)
def test_ten_times_the_schema_takes_about_ten_times_the_steps(compile_schema, kind):
    names = [f"{i * 7919 % 10000:04}" for i in range(500)]
    small, large = (compile_schema(GROWING[kind](names[:count]))["steps"] for count in (50, 500))
    assert large <= 13 * small


def test_a_random_model_ends_with_valid_instances(brisk, tiny_model):
    def stops(seed):
        schema = bounded_schema(seed)
        details = {"name": "case", "schema": schema, "strict": True}
        response_format = {"type": "json_schema", "json_schema": details}
        reply = server.post(
            CHAT, messages=HELLO, response_format=response_format, seed=seed, temperature=1
        )
        choice = reply["choices"][0]
        stopped = choice["finish_reason"] == "stop"
        assert not stopped or is_valid(schema, load_json(choice["message"]["content"])), seed
        return stopped

    with serve(brisk, tiny_model) as server, ThreadPoolExecutor(8) as clients:
        stopped = sum(clients.map(stops, range(200)))
    print(f"{stopped} of 200 replies ended with stop")
    assert stopped >= 190
