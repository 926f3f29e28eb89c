import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshcheck.client.response import Response
from freshcheck.errors import UsageError
from freshcheck.expect.expectation import OPERATORS, Outcome, is_bare, parse
from freshcheck.expect.subject import parse_subject

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def answer(document):
    return Response(200, (("X-Count", "3"),), json.dumps(document).encode())


USER = answer(
    {
        "id": 1,
        "admin": True,
        "code": "1",
        "boss": None,
        "email": "ada@example.com",
        "flags": [1, {"on": 0}],
        "items": [{"sku": "a == b", "qty": 1}, {"sku": "c]", "qty": 3}],
        "exists": {"odd key": 2},
    }
)
PAGE = Response(
    200,
    (("Content-Type", "text/html"),),
    b"<h1>\n Your <b>or</b>ders<script>hidden()</script></h1><a title='a > b exists'>x</a>"
    b"<ul><li class=a>Ada &amp; co<li>Bob</ul><table><tr><td>1<td>2</table>",
)


@pytest.mark.parametrize(
    ("response", "holds", "fails"),
    [
        (USER, "$.id == 1.0", "$.id == true"),
        (USER, "$.id==1", '$.id == "1"'),
        (USER, "$.admin != 1", "$.admin == 1"),
        (USER, "$.boss == null", "$.nobody == null"),
        (USER, "$.boss exists", "$.boss absent"),
        (USER, "$.nobody absent", "$.nobody != 1"),
        (USER, '$.flags == [1, {"on": 0.0}]', '$.flags == [1, {"on": false}]'),
        (USER, "$.flags contains 1", "$.flags contains true"),
        (USER, '$.flags contains {"on": 0}', '$.flags contains {"on": false}'),
        (USER, '$.code contains "1"', "$.code contains 1"),
        (USER, '$ contains "boss"', '$ contains "ada@example.com"'),
        (USER, '$ contains {"id": 1, "boss": null}', '$ contains {"id": 1, "nobody": null}'),
        (USER, "$.id > 0", "$.admin > 0"),
        (USER, '$.code < "2"', "$.code < 2"),
        (USER, "$.id <= 1", "$.id < 1"),
        (USER, r'$.email matches "@\\w+"', '$.id matches "1"'),
        (USER, "$.items[*].qty >= 1", "$.items[*].qty == 1"),
        (USER, "$..qty != 2", "$..qty != 3"),
        (USER, "$.items[?@.sku == 'a == b' && @.qty < 2].qty == 1", "$.items[?@.qty > 3] exists"),
        (USER, '$.items[?(@.sku == "c]")].qty>2', "$.flags[?@ == true] exists"),
        (USER, "$.items[?search(@.sku, 'a.=')] exists", "$.items[?match(@.sku, 'a.=')] exists"),
        (USER, "$.exists ['odd key'] == 2", "$.exists absent"),
        (USER, "status < 300", 'status == "200"'),
        (USER, 'header x-count == "3"', "header X-Count == 3"),
        (USER, "header X-Other absent", 'header X-Other != ""'),
        (USER, 'body contains "ada@"', "body absent"),
        (Response(204), "body absent", "body exists"),
        (Response(204), 'body == ""', "$.password absent"),
        (PAGE, 'css h1 == "Your orders"', 'css h1 contains "hidden"'),
        (PAGE, 'css ul > li contains "Ada & co"', 'css ul>li == "Bob"'),
        (PAGE, 'css li matches "^B"', 'css li != "Bob"'),
        (PAGE, 'css ul > li:nth-child(2) > "A"', "css ul > li + li + li exists"),
        (PAGE, 'css a[title="a > b exists"] exists', "css a[title~='c'] exists"),
        (PAGE, 'css tr == "1 2"', "css td == 1"),
        (Response(200, body=b'<tr class="a"><td>B</td></tr>'), 'css td == "B"', "css tr.a absent"),
        (Response(200, body=b"<tr><td>B</td></tr>"), "css table absent", "css tr absent"),
        (PAGE, "css .error absent", "$.error absent"),
        (USER, "$.error absent", "css .error absent"),
    ],
)
def test_what_holds_and_what_fails(response, holds, fails):
    assert parse(holds).check(response).passed
    assert not parse(fails).check(response).passed


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (USER, Outcome("$.boss exists", True, None, True)),
        (USER, Outcome("$.nobody exists", False, None, False, "nothing matches")),
        (
            USER,
            Outcome("$.code == 1", False, "1", True, "types differ: found string, expected number"),
        ),
        (
            USER,
            Outcome("$..qty == 1", False, [1, 3], True, "fails for 1 of 2 matches; all must hold"),
        ),
        (PAGE, Outcome("css .a, li.a exists", True, "Ada & co", True)),
        (Response(204), Outcome("$ exists", False, note="the body is not JSON: it is empty")),
    ],
)
def test_the_outcome_carries_the_evidence(response, outcome):
    assert parse(outcome.expect).check(response) == outcome


def test_a_long_body_is_shown_round_the_match():
    response = Response(200, (), b"hay " * 5000 + b"needle" + b" hay" * 5000)
    actual = parse('body contains "needle"').check(response).actual
    assert "needle" in actual
    assert len(actual) < 200


def test_the_deepest_json_allowed_can_be_searched():
    response = Response(200, (), b'{"a":' * 99 + b'{"b":1}' + b"}" * 99)
    assert parse("$..b == 1").check(response).passed


@pytest.mark.parametrize("text", ['$[0] matches "^(a|aa)+$"', "$[?match(@, '(a|aa)+')] absent"])
def test_a_runaway_pattern_is_cut_off(text, monkeypatch):
    monkeypatch.setattr("freshcheck.expect.pattern.TIME_LIMIT", 0.05)
    with pytest.raises(UsageError, match="cut off"):
        parse(text).check(answer(["a" * 80 + "!"]))


@pytest.mark.parametrize(
    ("marked", "said"),
    [
        ("→", "Expected a subject"),
        ("→email exists", "write $.email"),
        ("→Status == 201", "lower case"),
        ("$.a →= 1", "Did you mean `==`?"),
        ('$.a →contain "x"', "Did you mean `contains`?"),
        ('css h1 →equals "x"', "Did you mean `==`?"),
        ("$.a→", "The operators are"),
        ("$.a ==→", "needs a value"),
        ("$.a == →ada@example.com", '"ada@example.com"'),
        ("$.a == →'ada'", '"ada"'),
        ("$.a == →True", "Write true"),
        ("$.a == →NaN", "not a finite number"),
        ("$.a == [1 →2]", "commas"),
        ('$.a == "x" →and $.b == 2', "of its own"),
        ("$.a exists →true", "takes no value"),
        ("$.a < →null", "a number or a string"),
        ("$.a matches →1", "needs a string"),
        ('$.a matches →"("', "Not a regular expression"),
        (r'$.a matches "→\d"', "doubled"),
        ("$.a→[0 == 1", "never closed"),
        ("$.a[→b] exists", "Not a JSONPath"),
        ("header →X-A: exists", "header's name"),
        ("css →li:nonsense exists", "Not a CSS selector"),
    ],
)
def test_the_caret_points_at_the_mistake(marked, said):
    with pytest.raises(UsageError) as caught:
        parse(marked.replace("→", ""))
    assert str(caught.value).splitlines()[-1] == "  " + " " * marked.index("→") + "^"
    assert said in f"{caught.value} {caught.value.next}"


@pytest.mark.parametrize(
    ("texts", "bare"),
    [
        ([], True),
        (["status==200", " status == 2e2"], True),
        (["status >= 200", "status < 201"], True),
        (["status exists"], True),
        (['status != "500"', "status > 0"], True),
        (["status == 200", 'body contains ""', 'body matches ".*"', "css html exists"], True),
        (["status == 201"], False),
        (["status != 200"], False),
        (["status == 200", "$.id exists"], False),
        (['body matches "^$"'], False),
    ],
)
def test_the_bare_200_is_recognised(texts, bare):
    assert is_bare(map(parse, texts)) is bare


def test_only_status_and_location_are_about_the_status():
    texts = ["status == 404", "header location exists", "header Vary exists", "$.status exists"]
    assert [parse(text).about_status for text in texts] == [True, True, False, False]


def test_a_subject_stands_alone():
    assert parse_subject(" $.items[?@.qty > 1].sku ").select(USER) == ["c]"]
    assert parse_subject("css ul > li").select(PAGE) == ["Ada & co", "Bob"]
    assert parse_subject("$.id").select(PAGE) is None
    with pytest.raises(UsageError, match="only a subject"):
        parse_subject("$.id == 1")


texts = st.text() | st.lists(st.sampled_from([*OPERATORS, *"\"'[]()\\ "])).map("".join)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@seeded
@given(key=texts, value=documents, other=documents, gap=st.sampled_from(["", " ", " \t"]))
def test_equality_is_sameness_of_the_json_text(key, value, other, gap):
    path = f"$[{json.dumps(key, ensure_ascii=False)}]"
    if any(character < " " for character in key):
        key, path = "plain", "$.plain"
    expectation = parse(f"{path}{gap}=={gap}{json.dumps(value)}")
    assert expectation.subject.text == path
    assert expectation.check(answer({key: value})).passed
    same = json.dumps(value, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert expectation.check(answer({key: other})).passed is same


PIECES = [
    *OPERATORS,
    *"$.[]()?@*'\"\\ ,:-1aé\n",
    "..",
    "1e999",
    "status",
    "header ",
    "css ",
    "null",
]


@settings(seeded, max_examples=1000)
@given(
    st.sampled_from(["", "$", "$.id ", "$[?", "css ", "css li ", "header ", "body matches "]),
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(),
    st.sampled_from(["", " exists", "] exists", " == 1"]),
)
def test_any_text_is_an_expectation_or_a_usage_error(start, middle, end):
    try:
        expectation = parse(start + middle + end)
    except UsageError as error:
        assert str(error).endswith("^")
        assert error.next
    else:
        assert parse(expectation.text) == expectation
        for response in (USER, PAGE):
            assert expectation.check(response).expect == expectation.text
