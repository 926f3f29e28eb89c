import json
import sys

import pytest
from jsonschema import Draft202012Validator

from freshcheck.client.request import Request
from freshcheck.contract.plan import make_plan
from tests.contract.descriptions import INTEGER, STRING, answering, content, record, ref, single
from tests.scratch import Project


def posting(schema, **schemas):
    body = {"required": True, **content(schema)}
    return single(answering({}, requestBody=body), method="post", **schemas)


def body_for(load, schema, **schemas):
    (call,) = make_plan(load(posting(schema, **schemas)), Request("/"), methods=["POST"]).calls
    assert call.guessed
    return json.loads(call.request.body)


@pytest.mark.parametrize(
    "field",
    [
        {**STRING, "minLength": 30},
        {**STRING, "maxLength": 2},
        {**STRING, "pattern": r"^[A-Z]{3}-\d{4}$"},
        {**STRING, "format": "uuid"},
        {**STRING, "format": "date"},
        {**INTEGER, "minimum": 18, "multipleOf": 5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "boolean"},
        {"type": "array", "items": STRING, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [STRING, INTEGER], "minItems": 2},
        {"anyOf": [INTEGER, record(["a"], a=STRING)]},
        {"allOf": [record(["a"], a=STRING), record(["b"], b=INTEGER)]},
    ],
)
def test_a_generated_body_fits_its_schema_and_is_the_same_each_time(load, field):
    schema = record(["field"], field=field)
    body = body_for(load, schema)
    Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(body)
    assert body == body_for(load, schema)


def test_examples_come_first_and_formats_look_real(load):
    fields = {"id": {"readOnly": True}, "role": {"example": "cook"}, "email": STRING}
    body = body_for(load, record([*fields], **fields))
    assert body.keys() == {"role", "email"}
    assert body["role"] == "cook" and body["email"].endswith("@example.com")


def test_a_schema_that_holds_itself_ends(load):
    tree = record(["name", "kids"], name=STRING, kids={"type": "array", "items": ref("Tree")})
    assert body_for(load, ref("Tree"), Tree=tree)["name"]


def test_a_schema_that_nothing_fits_is_skipped(load):
    description = load(posting({**INTEGER, "minimum": 3, "maximum": 2}))
    plan = make_plan(description, Request("/"), methods=["POST"])
    assert not plan.calls and len(plan.skipped) == 1


GENERATE = """
from freshcheck.contract.generation import values_for
from freshcheck.contract.openapi.graph import Node

print(values_for((Node(type=["string"], pattern="^[A-Z][^a]{3}$"),), "code", "seed")[0])
"""


@pytest.mark.long
def test_a_search_is_repeatable_and_leaves_no_files(tmp_path):
    project = Project(tmp_path / "app").write({"a.txt": ""})
    before = set(project.root.iterdir())
    first, second = (project.run(sys.executable, "-c", GENERATE) for _ in range(2))
    assert first.code == 0 and first.out == second.out, first.err
    assert set(project.root.iterdir()) == before
