"""Which definitions lead to a place, and how far from it they are."""

import textwrap

import pytest

from freshcheck.change.leads import Leads
from freshcheck.change.place import Place, PlaceKind
from freshcheck.explore.hints import Hints, compared_in

FILES = {
    "shop/__init__.py": "from .files import read",
    "shop/files.py": "def read(): ...",
    "shop/models.py": """
        class Order:
            NEWEST = "newest", "Newest first"
            def total(self): ...
            def get_object(self): ...
    """,
    "shop/views.py": """
        from shop import read
        from shop.models import Order
        def download(): return read()
        def invoice(order): return order.total()
        def listing(): return Order.objects.all()
        def receipt(): return render("receipt.html")
        def peek(file): return file.read()
        def act(request):
            if "pay" in request.POST: pass
            elif "fetch" in request.POST: return read()
        def ordered(search): return search.sort == Order.NEWEST
    """,
    "other/api.py": """
        def upload(file): return file.read()
        class Items:
            def retrieve(self): return self.get_object()
    """,
    "templates/receipt.html": '{% include "sum.html" %}',
    "templates/sum.html": "{{ order.total }}",
}


@pytest.fixture
def leads(project):
    project.write({path: textwrap.dedent(text) for path, text in FILES.items()}).commit()
    return Leads(project.root)


@pytest.mark.parametrize(
    ("path", "name", "expected"),
    [
        ("shop/files.py", "read", {"download": 1, "upload": None, "peek": None}),
        ("shop/models.py", "Order.total", {"invoice": 1, "receipt": 1, "listing": 4}),
        ("shop/models.py", "Order.get_object", {"Items": None, "listing": 2}),
    ],
)
def test_a_namesake_is_no_caller_and_a_template_is(leads, path, name, expected):
    place = Place(path, 1, name, PlaceKind.FUNCTION, "", range(1, 2))
    found = {handler: steps for (_, handler), steps in leads.to(place).items()}
    assert {handler: found.get(handler) for handler in expected} == expected


def test_the_condition_on_the_way_to_a_place_names_the_button_to_press(project, leads):
    place = Place("shop/files.py", 1, "read", PlaceKind.FUNCTION, "", range(1, 2))
    assert Hints.of(project.root, [place], leads).switches == {"fetch"}


def test_an_input_is_compared_with_a_constant_of_another_module(leads):
    (function,) = leads.definitions(("shop/views.py", "ordered"))
    assert [pair for _, pair in compared_in(function, leads)] == [("sort", "newest")]
