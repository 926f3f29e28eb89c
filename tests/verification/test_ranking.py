"""Which tests a file has, and which lead to a place."""

import textwrap

import pytest

from freshcheck.change.reading import read_change
from freshcheck.protocol import Route
from freshcheck.verification.ranking import Ranking
from freshcheck.verification.suite import cases_in, read_cases
from freshcheck.verify.route_table import RouteTable

OLD = """
class Shared:
    def test_inherited(self): ...

class Cart(Shared):
    def test_same(self):
        assert 1
    def test_edited(self):
        assert 1
"""


def test_a_test_has_changed_if_its_own_code_has():
    new = (
        OLD.replace("assert 1", "assert 1  # why", 1).removesuffix("1\n") + "2\ndef test_new(): ..."
    )
    cases = cases_in("t.py", new.encode(), OLD.encode())
    assert {case.id.removeprefix("t.py::"): case.is_changed for case in cases} == {
        "Shared::test_inherited": False,
        "Cart::test_inherited": False,
        "Cart::test_same": False,
        "Cart::test_edited": True,
        "test_new": True,
    }


def test_a_changed_test_of_a_mixin_has_changed_in_each_class_that_inherits_it(project):
    files = {
        "tests/mixins.py": "class Paged:\n    def test_pages(self): assert 1\n",
        "tests/test_cart.py": "class Cart(mixins.Paged, TestCase): ...\n",
        "tests/test_gift.py": "class Gift(Cart): ...\nclass Other(TestCase): ...\n",
    }
    project.write(files).commit().edit("tests/mixins.py", "assert 1", "assert 2")
    cases = read_cases(project.root, read_change(project.root))
    assert [case.id for case in cases if case.is_changed] == [
        "tests/mixins.py::Paged::test_pages",
        "tests/test_cart.py::Cart::test_pages",
        "tests/test_gift.py::Gift::test_pages",
    ]


def test_a_changed_file_that_does_not_parse_is_run_whole():
    assert [case.id for case in cases_in("t.py", b"def test_(", b"")] == ["t.py"]


APP = "def total(n):\n    return n\n\ndef order(request, key):\n    return total(key)\n"
ROUTE = Route(
    "/orders/{key}",
    r"/orders/(?P<key>[a-f]{8})\Z",
    "order-page",
    (),
    (("shop.py", "order"),),
    False,
)


@pytest.fixture
def ranked(project):
    project.write({"shop.py": APP}).commit().edit("shop.py", "return n", "return n - coupon")
    [place] = read_change(project.root).places

    def rank(source):
        cases = list(cases_in("tests/test_x.py", textwrap.dedent(source).encode()))
        order = Ranking(project.root, cases, RouteTable([ROUTE])).for_place(place)
        return [case.id.rpartition("::")[2] for case in order]

    return rank


@pytest.mark.parametrize(
    ("source", "leads"),
    [
        ("def test_a(): total(1)", True),
        ("def test_a(): views.order(None, 1)", True),
        ("def test_a(): get('/orders/abcdefab?page=2')", True),
        ("def test_a(): get(f'/orders/{key}')", True),
        ("def test_a(): get('/orders/%s' % key)", True),
        ("def test_a(): get(f'{API}/{key}')", True),
        ("def test_a(): get(reverse('app:order-page'))", True),
        ("URL = '/orders/{}'\ndef fetch(): get(URL)\ndef test_a(): fetch()", True),
        ("class T:\n def setUp(self): total(1)\n def test_a(self): ...", True),
        ("import shop\ndef test_a(): ...", True),
        ("def test_a(): get('/about')", False),
        ("def unused(): total(1)\ndef test_a(): ...", False),
    ],
)
def test_what_leads_to_a_place(ranked, source, leads):
    assert ranked(source) == ["test_a"] * leads


def test_the_nearest_comes_first_and_a_word_of_the_edit_breaks_a_tie(ranked):
    assert ranked(
        """
        def test_page(): get(reverse("order-page"))
        def test_page_with_it(): get(reverse("order-page"), coupon=1)
        def test_view(): order()
        def test_function(): total()
        """
    ) == ["test_function", "test_view", "test_page_with_it", "test_page"]
