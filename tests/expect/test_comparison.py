import json

import pytest

from freshcheck.client.response import Response
from freshcheck.expect.comparison import compare, steady, steady_diff
from freshcheck.expect.diff import Difference
from freshcheck.expect.subject import parse_subject

NOW = 1_700_000_000  # 2023-11-14T22:13:20Z


def answers(*bodies, status=200, headers=(), authority=""):
    """Two answers to one request. A single body stands for both."""
    encoded = [body if isinstance(body, bytes) else json.dumps(body).encode() for body in bodies]
    return [
        Response(status, headers, body, authority=authority, received=NOW)
        for body in (encoded[0], encoded[-1])
    ]


def judge(subject, before, after, *masks):
    """Which of the two flags passes."""
    changed, unchanged = (
        compare(
            parse_subject(subject),
            changed=flag,
            before=before,
            after=after,
            masks=[parse_subject(mask) for mask in masks],
        )
        for flag in (True, False)
    )
    return {
        (True, False, True, True): "changed",
        (False, True, True, True): "unchanged",
        (False, False, True, True): "neither",
        (False, False, False, False): "inconclusive",
    }[changed.passed, unchanged.passed, changed.conclusive, unchanged.conclusive]


@pytest.mark.parametrize(
    ("subject", "before", "after", "expected"),
    [
        ("$.a", [{"a": 1, "b": 1}], [{"a": 1.0, "b": 2}], "unchanged"),
        ("$.a", [{"a": 1}], [{"a": True}], "changed"),
        ("$.a", [{}], [{"a": None}], "changed"),
        ("$.a", [{"a": []}], [{}], "changed"),
        ("$.a", [{"a": []}], [{"a": []}], "unchanged"),
        ("$.a", [{}], [{}], "neither"),
        ("$.a", [b"<p>"], [{"a": 1}], "changed"),
        ("$.a", [{"a": 1}], [b"<p>"], "neither"),
        # Values that move by themselves
        ("$[0]", [[1], [2]], [[3], [4]], "inconclusive"),
        ("$[0]", [[1]], [[3], [4]], "inconclusive"),
        ("$[0]", [[1], []], [[3]], "inconclusive"),
        ("$", [[1, "a"], [2, "a"]], [[3, "a"], [4, "a"]], "unchanged"),
        ("$", [[1, "a"], [2, "a"]], [[3, "b"], [4, "b"]], "changed"),
        ("$", [{"a": 1}], [{"a": 1, "id": 7}, {"a": 1, "id": 8}], "changed"),
        # A list that grows with each request
        ("$", [[0], [0, 0]], [[0, 0, 0], [0, 0, 0, 0]], "unchanged"),
        ("$[*]", [[0], [0, 0]], [[0, 0, 0], [0, 0, 0, 0]], "unchanged"),
        ("$[*]", [[0]], [[0, 0]], "changed"),
        # Matches that move or are renamed
        ("$[?@.id == 1]", [[{"id": 1}, {"id": 2}]], [[{"id": 2}, {"id": 1}]], "unchanged"),
        ("$.*", [{"a": 1, "b": 2}], [{"b": 2, "a": 1}], "unchanged"),
        ("$.*", [{"a": 1}], [{"b": 1}], "changed"),
        # Whole bodies and pages
        ("body", [b"a"], [b"b"], "changed"),
        ("body", [b"a", b"b"], [b"c", b"d"], "inconclusive"),
        ("body", [b"[1,2]"], [b"[1, 2]"], "changed"),
        ("body", [[1, "a"], [2, "a"]], [[3, "a"], [4, "a"]], "unchanged"),
        ("body", [b"at 2023-11-14 22:13:18."], [b"at 2023-11-14 22:13:21."], "unchanged"),
        ("css b", [b"<b>1</b>x"], [b"<b>1</b>y"], "unchanged"),
        ("css b", [b"<b>1</b>"], [b"<b>1</b><b>1</b>"], "changed"),
    ],
)
def test_only_steady_values_count(subject, before, after, expected):
    assert judge(subject, answers(*before), answers(*after)) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (NOW - 2, NOW, "inconclusive"),
        (NOW * 1000 - 5, NOW * 1000, "inconclusive"),
        (str(NOW - 2), str(NOW), "inconclusive"),
        ("2023-11-14T22:13:18.123456789Z", "2023-11-14T22:13:20Z", "inconclusive"),
        ("2023-11-14 23:13:18+01:00", "2023-11-14T22:13:20", "inconclusive"),
        ("Tue, 14 Nov 2023 22:13:18 GMT", "Tue, 14 Nov 2023 22:13:20 GMT", "inconclusive"),
        (NOW - 3600, NOW, "changed"),
        (NOW, "2023-11-14T22:13:20Z", "changed"),
        ("2020-01-01T00:00:00Z", "2020-01-01T00:00:01Z", "changed"),
        ("2023-99-99T00:00:00Z", "2023-99-99T00:00:00Z", "unchanged"),
        (10**400, 10**400, "unchanged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_current_time_proves_nothing(before, after, expected):
    assert judge("$", answers(before), answers(after)) == expected


@pytest.mark.parametrize(
    ("subject", "mask", "expected"),
    [
        ("$", "$.meta.pid", "unchanged"),
        ("$", "$..pid", "unchanged"),
        ("body", "$.meta", "unchanged"),
        ("$", "$.id", "changed"),
        ("$.meta.pid", "$.meta", "inconclusive"),
        ("$", "body", "inconclusive"),
    ],
)
def test_a_mask_leaves_out_what_it_selects(subject, mask, expected):
    before, after = (answers({"id": 1, "meta": {"pid": pid}}) for pid in (1, 2))
    assert judge(subject, before, after, mask) == expected


def test_a_word_that_varies_by_itself_hides_no_change_in_a_page():
    before, after = (
        answers(*(b"<p>%b<input value=%d>" % (word, n) for n in (1, 2)))
        for word in (b"old", b"new")
    )
    assert judge("body", before, after) == "changed"
    assert judge("body", before, before) == "unchanged"


def test_a_css_mask_leaves_elements_out_of_a_page():
    page = b"<p>%b<i><i>%b</i></i><input value='%b'>"
    before, after = (
        answers(*(page % (word, noise, noise) for noise in (b"one", b"two words")))
        for word in (b"old", b"new")
    )
    assert judge("body", before, after, "css i") == "inconclusive"
    assert judge("body", before, after, "css i", "css input") == "changed"
    assert judge("css p", before, before, "css i") == "unchanged"


@pytest.mark.parametrize("colon", [":", "%3A", "%253a"])
def test_the_port_that_a_server_runs_on_is_no_change(colon):
    before, after = (
        answers(b"", headers=(("Location", f"//{host}/".replace(":", colon)),), authority=host)
        for host in ("127.0.0.1:5001", "127.0.0.1:5002")
    )
    assert judge("header location", before, after) == "unchanged"


def test_a_comparison_names_its_evidence():
    before, after = answers([1, 1], [1, 2], status=500), answers([2, 3])
    found = compare(parse_subject("$"), changed=False, before=before, after=after, masks=[])
    assert (found.expect, found.actual) == ("unchanged $", [2, 3])
    assert found.note == "differs at $[0]; left out: $[1]"
    assert judge("status", before, after) == "changed"


def test_steady_means_the_same_and_not_the_time():
    responses = answers({"a": 1, "b": 1, "at": NOW}, {"a": 1, "b": True, "at": NOW})
    paths = ["$.a", "$.nothing", "$.b", "$.at"]
    assert [steady(parse_subject(path), responses) for path in paths] == [True, True, False, False]


def test_the_steady_diff_drops_the_noise():
    before = answers(*({"n": n, "at": NOW - 1} for n in (1, 2)), headers=(("X-Pid", "1"),))
    after = answers({"n": 3, "at": NOW, "email": "a"}, status=201, headers=(("X-Pid", "2"),))
    assert steady_diff(before, after, [parse_subject("header x-pid")]) == [
        Difference("status", "changed", 200, 201),
        Difference("$.email", "added", after="a"),
    ]
