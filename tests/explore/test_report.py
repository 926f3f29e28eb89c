"""What the report prints and what a printed probe asserts, for answers that are given."""

import pytest

from freshcheck.cli.report import diff as report
from freshcheck.client.response import Response
from freshcheck.effects import EffectDifference, Effects, differences
from freshcheck.expect.diff import Difference
from freshcheck.explore.assertions import Assertions
from freshcheck.explore.cookies import cookie_diff
from freshcheck.explore.elements import element_diff
from freshcheck.explore.result import DiffResult, FoundRequest
from freshcheck.protocol import Recorded
from freshcheck.redaction import Redactor


def request(path, *diff, **fields):
    probe = ("freshcheck", "probe", path)
    return FoundRequest("GET", path, (), 200, 200, diff, probe, adds_evidence=False, **fields)


def printed(*requests, style=report.lines):
    return list(style(DiffResult("reached", "Summary.", "Go on.", requests, is_sandboxed=True)))


def test_like_differences_are_folded_and_the_rest_fits_a_screen():
    footer = Difference("css footer", "changed", "2025", "2026")
    alike = [request(f"/page/{n}", footer) for n in range(50)]
    many = [Difference(f"$.f{n}", "added", after=n) for n in range(100)]
    lines = printed(*alike, *(request(f"/api/{n}", *many[n:]) for n in range(50)))
    assert lines[2:6] == [
        "  GET /page/0",
        '    ~ css footer  "2025" -> "2026"',
        "    the same in GET /page/1; GET /page/2 and 47 more",
        "    freshcheck probe /page/0",
    ]
    assert len(lines) <= 32 and "46 more; --markdown and --json list them" in lines[-3]


def test_nothing_changed_is_said_only_if_the_effects_are_the_same():
    more = EffectDifference(("queries",), "changed", 3, 4)
    assert "    the answer is as it was, and so are its effects" in printed(request("/"))
    assert "as it was" not in str(printed(request("/", effects=(more,))))
    unknown = "\n".join(printed(request("/", unwatched="pymongo is not watched")))
    assert "its effects are not all known" in unknown and "pymongo is not watched" in unknown


def test_the_many_columns_that_are_no_longer_written_share_a_line():
    names = ("status", "name", "slug", "tags", "kind")
    gone = [EffectDifference(("rows", "job", "updated", n), "removed", "paused") for n in names]
    assert printed(request("/", effects=tuple(gone)))[3:5] == [
        '    - job.status is no longer written; it got "paused"',
        "    - job: nor are name, slug and 2 more",
    ]


def test_in_markdown_the_apps_text_stays_inside_code():
    text = "```\n![x](http://example.com/x) @ada <img>"
    found = request("/`a`", Difference("$.bio", "added", after=text))
    lines = printed(found, style=report.markdown)
    assert lines[4:9] == [
        "**`` GET /`a` ``**",
        "",
        "````diff",
        '+ $.bio  "```\\n![x](http://example.com/x) @ada <img>"',
        "````",
    ]


def page(html, status=200):
    return [Response(status, (("Content-Type", "text/html"),), html.encode())] * 2


def asserted(before, after, edited=""):
    differences = element_diff(before, after) if before else []
    return Assertions(before, after, Redactor(), edited).flags(differences, [])


def test_a_probe_asserts_no_cache_buster():
    before = page('<script src="/app.js?v=1"></script><link href="/a.3f2a91c0.css"><p>Old</p>')
    after = page('<script src="/app.js?v=2"></script><link href="/a.9b1d77e4.css"><p>New</p>')
    assert asserted(before, after) == ["--expect", 'css p == "New"']


def test_a_token_in_the_only_old_answer_to_a_write_is_no_difference():
    old, *news = (page(f'<input name="csrf" value="{token}"><p>Hi</p>')[0] for token in "abc")
    assert element_diff([old], news) == []


def test_a_value_that_is_new_with_each_boot_is_not_shown_as_removed():
    old = page('<link href="/a?d=1f"><link href="/gone">')
    news = [page(f'<link href="/a?d={boot}">')[0] for boot in ("2e", "3d")]
    assert element_diff(old, news) == [Difference("css link @href", "removed", before="/gone")]


def test_a_file_with_a_generated_name_is_asserted_by_its_folder():
    def wrote(name):
        return Response(201, effects=Effects((Recorded(files=(name,)),)))

    before, after = [wrote("media/a1.png")], [wrote("cache/b2.png"), wrote("cache/c3.png")]
    effects = differences([before[0].effects], [each.effects for each in after])
    flags = Assertions(before, after, Redactor(), "").flags([], effects)
    assert flags == ["--expect", 'effects $.files[?search(@, "cache/")] exists']


def test_an_unchanged_404_gets_no_probe():
    assert asserted(page("<p>Gone</p>", 404), page("<p>Gone</p>", 404)) == []


def test_with_no_old_answer_only_what_the_edit_spells_out_is_asserted():
    after = page("<h1>Settings</h1><p>Dark mode</p>")
    assert asserted([], after, "<p>Dark mode</p>") == ["--expect", 'body contains "Dark mode"']
    assert asserted([], after, "<p>{{ mode }}</p>") == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a=1; Max-Age=60", "a=2; max-age=60", []),
        ("a=1; Max-Age=60", "a=1; Max-Age=5", ['header Set-Cookie contains "Max-Age=5"']),
        ("a=1; Secure", "a=1", ['header Set-Cookie matches "^(?!.*Secure)"']),
        ("a=1", "a=1; HttpOnly", ['header Set-Cookie contains "HttpOnly"']),
    ],
)
def test_a_cookie_differs_by_its_attributes(old, new, expected):
    before, after = ([Response(200, (("Set-Cookie", text),))] * 2 for text in (old, new))
    differences = list(cookie_diff(before, after))
    assert len(differences) == len(expected)
    if differences:
        assert Assertions(before, after, Redactor(), "").flags(differences, [])[1::2] == expected
