import pytest

from benchmarks import contract_plan
from freshcheck.contract.differences import compare
from tests.contract.descriptions import (
    INTEGER,
    NULL,
    STRING,
    answering,
    content,
    document,
    parameter,
    record,
    ref,
    single,
)

NUMBER = {"type": "number"}
CAT, DOG = record(kind={"const": "cat"}, lives=INTEGER), record(kind={"const": "dog"})


@pytest.mark.parametrize(
    ("old", "new", "said", "breaks_reading", "breaks_sending"),
    [
        (record(a=STRING), record(), "$.a: an optional field was removed", True, True),
        (record(), record(a=STRING), "$.a: an optional field was added", False, False),
        (record(), record(["a"], a=STRING), "$.a: a required field was added", False, True),
        (record(a={}), record(["a"], a={}), "$.a: was optional, is now required", False, True),
        (record(["a"], a={}), record(a={}), "$.a: was required, is now optional", True, False),
        ({"items": INTEGER}, {"items": STRING}, "$[*]: was integer, is now string", True, True),
        (record(a={}), STRING, "$: was object, is now string", True, True),
        (INTEGER, NUMBER, "$: was integer, is now number", True, False),
        ({"type": ["string", "null"]}, STRING, "$: was string or null, is now string", False, True),
        ({"enum": [1, 2]}, {"enum": [1]}, "$: was one of 1, 2, is now one of 1", False, True),
        ({}, {"format": "uuid"}, '$: was no format, is now format "uuid"', False, True),
        ({"format": "date"}, {}, '$: was format "date", is now no format', True, False),
        ({}, {"format": "int64"}, '$: was no format, is now format "int64"', False, False),
        ({"maximum": 9}, {"maximum": 5}, "$: was maximum 9, is now maximum 5", False, True),
        ({"minimum": 9}, {}, "$: was minimum 9, is now no minimum", False, False),
        (
            {"oneOf": [CAT, DOG]},
            {"oneOf": [DOG, record(kind={"const": "cat"})]},
            "$.lives: an optional field was removed",
            True,
            True,
        ),
    ],
)
def test_a_response_may_narrow_and_a_request_may_widen(
    load, old, new, said, breaks_reading, breaks_sending
):
    def both(schema):
        return load(single(answering(schema, requestBody=content(schema)), method="post"))

    assert [(each.as_change(), each.breaks) for each in compare(both(old), both(new))] == [
        (f"POST /a: request {said}", breaks_sending),
        (f"POST /a: response 200 {said}", breaks_reading),
    ]


def test_changes_to_operations(load):
    old = {"/gone": {"get": {}}, "/a": {"get": {"responses": {"200": content({}), "404": {}}}}}
    operation = {
        "parameters": [parameter("q", required=True), parameter("r")],
        "security": [{"key": []}],
        "requestBody": {"required": True},
        "responses": {"200": content({}, "text/csv")},
    }
    new = {"/new": {"get": {}}, "/a": {"get": operation}}
    found = compare(load(document(old)), load(document(new)))
    assert {each.as_change(): each.breaks for each in found} == {
        "GET /gone: the operation was removed": True,
        "GET /new: the operation was added": False,
        "GET /a: credentials: was optional, is now required": True,
        "GET /a: query parameter q: a required field was added": True,
        "GET /a: query parameter r: an optional field was added": False,
        "GET /a: request body: was optional, is now required": True,
        "GET /a: response 200: application/json was removed": True,
        "GET /a: response 200: text/csv was added": False,
        "GET /a: response 404: the status was removed": False,
    }


def test_another_spelling_of_the_same_promise_is_no_difference(load):
    def user(name, schema):
        fields = [parameter(name, "path", schema=INTEGER)]
        return {f"/u/{{{name}}}": {"get": answering(schema, parameters=fields, summary=name)}}

    nullable = {"allOf": [ref("User")], "nullable": True}
    halves = {"allOf": [record(["id"], id=INTEGER), record(boss=nullable)]}
    whole = record(["id"], id={**INTEGER, "title": "Id"}, boss={"anyOf": [ref("Person"), NULL]})
    old = load(document(user("id", ref("User")), "3.0.3", User=halves))
    assert compare(old, load(document(user("pk", ref("Person")), Person=whole))) == []


def test_a_change_is_found_however_far_from_an_operation(load):
    def ring(last_type):
        made = contract_plan.description(400)
        made["paths"] = dict(list(made["paths"].items())[:3])
        made["components"]["schemas"]["Thing199"]["properties"]["field5"] = last_type
        return load(made)

    found = compare(ring(STRING), ring(INTEGER))
    assert found and all(each.path.endswith(".next.field5") and each.breaks for each in found)


def test_credentials_that_travel_elsewhere_break_a_client(load):
    def secured(*names):
        found = single({"security": [{name: []} for name in names]})
        found["components"]["securitySchemes"] = {
            "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
            "bearer": {"type": "http", "scheme": "bearer"},
            "oauth": {"type": "oauth2"},
        }
        return load(found)

    (moved,) = compare(secured("key"), secured("bearer"))
    assert moved.breaks and "was the header x-key, is now the header auth" in moved.as_change()
    assert not compare(secured("key"), secured("key", "bearer"))
    assert not compare(secured("oauth"), secured("bearer"))
