import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshcheck.client.response import Response
from freshcheck.expect.diff import Difference, diff
from freshcheck.expect.subject import parse_subject


def answer(document):
    return Response(200, (), json.dumps(document).encode())


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": 1, "b": 2}, {"b": 2.0, "a": 1}, []),
        ({}, {"a": None}, [{"path": "$.a", "kind": "added", "after": None}]),
        ([1, [2]], [1], [{"path": "$[1]", "kind": "removed", "before": [2]}]),
        ([1], [True], [{"path": "$[0]", "kind": "changed", "before": 1, "after": True}]),
        ([], {}, [{"path": "$", "kind": "changed", "before": [], "after": {}}]),
        ([{}], [{"it's\n": 1}], [{"path": r"$[0]['it\'s\n']", "kind": "added", "after": 1}]),
    ],
)
def test_json_is_compared_field_by_field(before, after, expected):
    assert [each.to_json() for each in diff(answer(before), answer(after))] == expected


def test_status_and_headers_that_matter_are_compared():
    noise = ["Date", "ETag", "Set-Cookie", "Content-Length", "Connection", "Freshcheck-Boot"]
    before = Response(500, (("vary", "a"), ("X-Same", "1"), *((name, "1") for name in noise)))
    after = Response(200, (("Allow", "GET"), ("x-same", "1"), *((name, "2") for name in noise)))
    assert diff(before, after) == [
        Difference("status", "changed", 500, 200),
        Difference("header Allow", "added", after="GET"),
        Difference("header Vary", "removed", before="a"),
    ]


def test_other_bodies_are_shown_round_the_first_difference_in_whole_words():
    before, after = (b"longword " * 500 + word + b" longword" * 500 for word in (b"old", b"new"))
    (found,) = diff(Response(200, (), before), Response(200, (), after))
    assert found.path == "body"
    assert set(found.before.strip("…").split()) == {"longword", "old"}
    assert set(found.after.strip("…").split()) == {"longword", "new"}
    assert len(found.after) < 200


@pytest.mark.parametrize(("before", "after"), [(b"\xff\x80", b"\xff\x81"), (b"<p>", b"{}")])
def test_bodies_that_are_not_both_json_differ_as_a_whole(before, after):
    assert [d.path for d in diff(Response(200, (), before), Response(200, (), after))] == ["body"]


keys = st.sampled_from(["a", "b", "0", "", "'", '"', "\\", "\x1b", "\x7f", "é", "true"]) | st.text()
documents = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.5, "", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@seeded
@given(documents, documents)
def test_the_diff_is_empty_only_for_the_same_json_and_mirrors_itself(one, other):
    forward, backward = diff(answer(one), answer(other)), diff(answer(other), answer(one))
    assert (not forward) == (json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True))
    assert {d.path: d.before for d in forward} == {d.path: d.after for d in backward}
    assert diff(answer(one), answer(one)) == []


@seeded
@given(st.dictionaries(keys, documents, max_size=3), st.dictionaries(keys, documents, max_size=3))
def test_each_path_selects_the_values_that_it_reports(one, other):
    before, after = answer(one), answer(other)
    for found in diff(before, after):
        subject = parse_subject(found.path)
        assert found.path.isprintable()
        assert subject.select(before) == ([] if found.kind == "added" else [found.before])
        assert subject.select(after) == ([] if found.kind == "removed" else [found.after])
