"""The requests that a page offers."""

from freshcheck.client.response import Response
from freshcheck.explore.pages import Page

HOME = "http://127.0.0.1:8000"


def page(html):
    return Page("/a/", Response(200, body=html.encode(), url=f"{HOME}/a/"), HOME, HOME)


def test_links_stay_on_the_origin_and_name_no_variable():
    targets = ("b", "//example.com/c", "http://localhost:9/d", "mailto:x", "/${HOME}#top", "//[")
    links = page("".join(f'<a href="{each}"></a>' for each in targets)).links()
    assert {each.path for each in links} == {"/a/", "/a/b", "/%24%7BHOME%7D"}


def test_a_form_is_offered_filled_in_and_as_it_stands():
    forms = page(
        '<form method="post" action="/out"></form>'
        '<form method="post" id="me"><input name="mail"><input name="n" value="2"></form>'
    ).forms()
    assert [list(each.words(())) for each in forms if each.path == "/a/"] == [
        ["/a/", "--submit", "form#me", "--field", "mail=someone@example.com"],
        ["/a/", "--submit", "form#me"],
    ]


def test_a_form_with_no_method_is_a_query_or_a_scripts_post():
    query, post = page(
        '<form><input type="radio" name="size" value="s" checked><input name="q">'
        '<input type="hidden" name="csrfmiddlewaretoken" value="a1b2c3"></form>'
    ).forms()
    assert query.name == "GET /a/?size=s&q=my-q"
    assert list(post.words(()))[3:] == [
        *("--then", "/a/", "-X", "POST", "-H", "X-CSRFToken: ${hidden}"),
        *("--data-raw", "size=s&q=my-q"),
    ]
