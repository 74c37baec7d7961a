"""Schemas, each with values that its masks must let through."""

import datetime
import enum
import uuid
from typing import Annotated, Literal

from jsonschema import Draft4Validator, Draft202012Validator
from jsonschema.validators import validator_for
from openai.lib._pydantic import to_strict_json_schema
from pydantic import BaseModel, Field

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
INTEGER = {"type": "integer"}
STRING = {"type": "string"}


def validator(schema):
    kind = validator_for(schema, Draft202012Validator)
    return kind(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def record(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required}


def string(**keywords):
    return STRING | keywords


class Colour(enum.Enum):
    RED = "red"
    DARK_RED = "red, dark"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    colour: Colour = Field(description="Of its coat")


class Owner(BaseModel):
    id: uuid.UUID
    name: str = Field(min_length=1, max_length=12)
    born: datetime.date | None
    height: float = Field(gt=0, lt=2.75)
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=3)
    home: tuple[float, float]


class Folder(BaseModel):
    name: str
    sizes: dict[str, int] = {}
    children: list["Folder"] = []


OWNER = {
    "id": "123e4567-e89b-12d3-a456-426614174000",
    "name": "Zoë 😀",
    "born": "2000-02-29",
    "height": 1.8,
    "pets": [{"kind": "dog", "colour": "red, dark"}, {"kind": "cat", "lives": 9}],
    "home": [-1e-07, 2],
}
SAFE = 2**53 - 1
ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
    r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
)
CHAIN = {"anyOf": [{"type": "null"}, record(next={"$ref": "#/$defs/a~1b%20c"})]}

CASES = {
    "anything": ({}, [None, True, -0.5, 1e22, 'a"\\\n\x00é😀', [[], {}], {"": {"a": [1, "b"]}}]),
    "pydantic": (Owner.model_json_schema(), [OWNER, OWNER | {"born": None, "pets": []}]),
    "openai strict": (to_strict_json_schema(Owner), [OWNER]),
    "recursive": (
        Folder.model_json_schema(),
        [{"name": "a", "sizes": {"x": 1}, "children": [{"name": "b", "children": [{"name": ""}]}]}],
    ),
    "zod": (
        record(
            mail=string(format="email", pattern=ZOD_EMAIL),
            count=INTEGER | {"minimum": -SAFE, "maximum": SAFE},
            pair={"type": "array", "items": [STRING, INTEGER], "additionalItems": False},
            tags={"type": "object", "propertyNames": STRING, "additionalProperties": INTEGER},
            maybe={"anyOf": [{"not": {}}, {"type": ["boolean", "null"]}]},
        )
        | {"$schema": DRAFT_7, "additionalProperties": False},
        [{"mail": "a.b@c.de", "count": -SAFE, "pair": ["x", 1], "tags": {"a": 1}, "maybe": None}],
    ),
    "optional": (
        record(["ab"], a=INTEGER, never=False, ab=STRING, abc={"type": "null"}, b=INTEGER),
        [{"ab": ""}, {"a": 1, "ab": "", "b": 2}, {"ab": "x", "abc": None}],
    ),
    "other properties": (
        record([], a=INTEGER, **{"": INTEGER}) | {"additionalProperties": STRING},
        [{}, {"a": 1, "aa": "x", "b": "y"}, {"b": ""}],
    ),
    "only required": ({"type": "object", "required": ["a"]}, [{"a": [], "b": 1}]),
    "names": (
        {"type": "object", "propertyNames": {"enum": ["x", "y"]}, "additionalProperties": INTEGER},
        [{"y": 1, "x": 2}],
    ),
    "enum": (
        {"enum": [1, 12, 0.1, "a", "ab", 'q"', None, [], {}]},
        [1, 12, 0.1, "a", "ab", 'q"', None, [], {}],
    ),
    "const": ({"const": {"a": [1, {"b": None}], "c": "d"}}, []),
    "narrowed enum": (
        {"enum": ["a", "bcd", 1, 7, True], "type": ["string", "integer"]}
        | {"minLength": 2, "minimum": 5},
        ["bcd", 7],
    ),
    "long enum": ({"enum": [f"v{i * 7919 % 1000}" for i in range(1000)]}, ["v0", "v99", "v999"]),
    "chain": (
        {"$defs": {"a/b c": CHAIN}, "$ref": "#/$defs/a~1b%20c"},
        [None, {"next": {"next": None}}],
    ),
    "overlap": (
        {"type": "array", "items": {"anyOf": [record(a=INTEGER, b=STRING), record(a={}), STRING]}},
        [[{"a": 1}, {"a": 1, "b": ""}, {"a": "x"}, "y"] * 6],
    ),
    "string or word": (
        {"anyOf": [string(maxLength=2), {"const": "longer"}, string(pattern="^[0-9]{5}$")]},
        ["lo", "longer", "12345"],
    ),
    "either key": (
        record([], a=INTEGER, b=STRING) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1}, {"b": ""}, {"a": 1, "b": ""}],
    ),
    "allOf": (
        {"allOf": [record(a={"minimum": 3}), record(a=INTEGER | {"maximum": 4}, b=STRING)]},
        [{"a": 3, "b": ""}],
    ),
    "bounded array": (
        {"type": "array", "prefixItems": [STRING], "items": INTEGER, "minItems": 2, "maxItems": 3},
        [["a", 1], ["a", 1, 2]],
    ),
    "lengths": (string(minLength=3, maxLength=4), ["abc", "é😀\n\\", "日本語"]),
    "long string": (string(minLength=40, maxLength=300), ["word " * 8, "x" * 300]),
    "integers": (INTEGER | {"minimum": -15, "exclusiveMaximum": 120}, [-15, 0, 12, 119]),
    "fractions": ({"type": "number", "minimum": 0.3, "maximum": 123.1}, [0.3, 1, 99.999, 123.1]),
    "narrow": ({"type": "number", "exclusiveMinimum": 100, "maximum": 100.0000000000001}, []),
    "negative": ({"type": "number", "minimum": -0.5, "exclusiveMaximum": 0}, [-0.5, -0.001]),
    "multiples": (INTEGER | {"multipleOf": 25, "minimum": -60, "maximum": 1010}, [-50, 0, 1000]),
    "draft 4": (
        INTEGER
        | {"$schema": Draft4Validator.META_SCHEMA["id"]}
        | {"minimum": 1, "exclusiveMinimum": True, "maximum": 3},
        [2, 3],
    ),
    "pattern": (string(pattern=r"^(ab|[^a-y]\.){1,3}-[0-9]{2,}x?$"), ["ab-12", "é.abz.-345x"]),
    "short words": (string(pattern="^[a-zé ]+$", minLength=1, maxLength=9), ["word word", "é"]),
    "short email": (string(format="email", maxLength=45), ["a.b@c.de", "x" * 40 + "@a.bc"]),
    "unanchored": (string(pattern="a.c|^z", maxLength=6), ["xxabcx", "z"]),
    "many patterns": (
        {"anyOf": [string(pattern=f"^[^{chr(65 + i % 26)}]*{i}$", maxLength=9) for i in range(50)]},
        ["word 0", "AB49", "é33"],
    ),
    "many tags": (
        {
            "oneOf": [record(kind={"const": f"kind {i}"}) for i in range(200)]
            + [{"const": "kind 1"}]
        },
        [{"kind": "kind 199"}, "kind 1"],
    ),
    "pattern gaps": (string(pattern="^(abc)*$|^q{7}$", minLength=4, maxLength=6), ["abcabc"]),
    "scripts": (string(pattern="^[\\u4e00-\\u9fa5😀-😏]{2}$"), ["日本", "😀😏"]),
    "lookahead": (string(pattern="^(?=.*[0-9])(?!.*00)[a0-9]{3}$"), ["a0a", "101"]),
    "date-time": (
        string(format="date-time"),
        ["2024-02-29T23:59:59.5Z", "0001-12-31T00:00:00-08:00"],
    ),
    "time": (string(format="time"), ["08:30:00Z"]),
    "duration": (string(format="duration"), ["P1Y2M3DT4H5M6S", "PT5M", "P2W"]),
    "ipv4": (string(format="ipv4"), ["0.10.199.255"]),
    "ipv6": (string(format="ipv6"), ["::1", "fe80::", "2001:db8::8:1", "1:2:3:4:5:6:7:8"]),
    "hostname": (string(format="hostname"), ["a-b.example.org"]),
    "uri": (string(format="uri", minLength=1, maxLength=2083), ["https://a.b:80/c%20d?e=f#g"]),
}
