"""How a changed Python file or template falls into places."""

import textwrap

import pytest

from freshcheck.change.astdiff.compare import compare_source
from freshcheck.change.templates.compare import compare_templates
from freshcheck.change.templates.parser import Template

OLD = """
import os
from decimal import Decimal

LIMIT = 10
TABLE = {"a": lambda: 1}


class Item:
    price: Decimal = Decimal(1)

    def total(self, count=1):
        return self.price * count


def create_app():
    @route("/a")
    def first():
        return os.sep

    @route("/b")
    def second():
        return LIMIT


def unused():
    return None
"""


def places(*edits, old=OLD):
    new = old
    for before, after in edits:
        assert before in new
        new = new.replace(before, after)
    return compare_source("shop.py", old.encode(), textwrap.dedent(new).encode()).places


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([("= 10", "= 20")], ["declaration LIMIT"]),
        ([("Decimal(1)", "Decimal(2)")], ["declaration Item.price"]),
        ([("count=1", "count=2")], ["declaration Item.total"]),
        ([('"/b"', '"/c"')], ["declaration create_app.second"]),
        ([("lambda: 1", "lambda: 2")], ["function TABLE"]),
        ([("from decimal", "from fractions")], ["declaration Decimal"]),
        ([("import os", "import os\nimport signals")], ["declaration signals"]),
        ([("\n\ndef unused():\n    return None\n", "")], ["declaration unused"]),
        ([("def unused", "def spare")], ["declaration spare"]),
        (
            [("os.sep", "os.curdir"), ("return LIMIT", "return -LIMIT")],
            ["function create_app.first", "function create_app.second"],
        ),
        ([("import os", "import sys"), ("os.sep", "sys.prefix")], ["function create_app.first"]),
        (
            [("count=1", "count=1, tax=0"), ("* count", "* count + tax")],
            ["function Item.total"],
        ),
        ([("def unused", "class New:\n    def a(self): return 1\ndef unused")], ["function New.a"]),
    ],
)
def test_each_function_and_declaration_is_a_place(edits, expected):
    assert [f"{place.kind.value} {place.name}" for place in places(*edits)] == expected


def test_a_place_keeps_its_identity_until_its_own_code_changes():
    fix = ("* count", "* count + 1")
    [first] = places(fix)
    moved = places(fix, ("import os", "# top\n\nimport os"), ("= 10", "= 11"))[-1]
    [documented] = places(fix, ("        return self", '        """Sum."""\n        return self'))
    [edited] = places(("* count", "* count + 2"))

    assert (first.id, first.keys) == (moved.id, moved.keys) == (documented.id, documented.keys)
    assert first.line != moved.line and first.id != edited.id


def test_each_of_many_renamed_functions_is_matched_with_its_old_self():
    old = "".join(f"def f{n}(x):\n    y = x + {n}\n    return str(y)\n" for n in range(100))
    found = places(("def f", "def g"), ("x + 7\n", "x + 7\n    y += 1\n"), old=old)
    assert [(p.name, len(p.canaries)) for p in found if p.canaries] == [("g7", 1)]


def test_an_import_that_only_unchanged_code_lacked_is_a_place():
    found = places(
        ("from decimal", "import os\nfrom decimal"),
        ("= 10", "= 20"),
        old=OLD.replace("import os\n", ""),
    )
    assert [place.name for place in found] == ["os", "LIMIT"]


ORDERED = """
import os
import sys

load_dotenv()
HOST = os.getenv("HOST")
RATE = 1
PRICE = RATE * 10
RATE = 2
SIZE = 3


class Point(NamedTuple):
    x: int
    y: int

    def left(self): return 1
    def right(self): return 2


def view():
    return "old"
"""
VIEW = ('"old"', '"new"')


def swapped(one, other):
    return f"{one}\n{other}\n", f"{other}\n{one}\n"


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (swapped("    x: int", "    y: int"), ["Point"]),
        (("x: int\n    y: int", "y: int\n    x: str"), ["Point", "Point.x"]),
        (swapped("load_dotenv()", 'HOST = os.getenv("HOST")'), [""]),
        (swapped("PRICE = RATE * 10", "RATE = 2"), [""]),
        (swapped("RATE = 2", "SIZE = 3"), []),
        (swapped("import os", "import sys"), []),
        (swapped("    def left(self): return 1", "    def right(self): return 2"), []),
    ],
)
def test_an_order_that_has_an_effect_is_a_place_beside_any_other(edit, expected):
    assert [place.name for place in places(edit, VIEW, old=ORDERED)] == [*expected, "view"]


GROWING = """
@app.get("/a")
def a(): return 1
@app.get("/b")
def b(): return 2


class Item:
    @property
    def state(self):
        status = find()
        return status
"""
STATE = ("return status", "return status.name")
SETTER = "    @state.setter\n    def state(self, new): save(new)\n"
SILENCED = "try:\n            status = find()\n        except KeyError:\n            pass"


@pytest.mark.parametrize(
    ("edit", "elsewhere"),
    [
        (STATE, ("\n\nclass", "from fastapi import status\n\nclass")),
        (STATE, ("status.name\n", "status.name\n" + SETTER)),
        (("status = find()", SILENCED), ("\n\nclass", "LIMIT = 1\n\n\nclass")),
        (
            swapped('@app.get("/a")\ndef a(): return 1', '@app.get("/b")\ndef b(): return 2'),
            ("\n\nclass", '@app.get("/c")\ndef c(): return 3\n\nclass'),
        ),
    ],
)
def test_evidence_outlives_an_edit_elsewhere_in_the_file(edit, elsewhere):
    [first] = places(edit, old=GROWING)
    assert (first.id, first.keys) in [(p.id, p.keys) for p in places(edit, elsewhere, old=GROWING)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('{% extends "a" %}', '{% extends "b" %}', ["extends"]),
        ('{% import "a" as m %}', '{% import "b" as m %}', ["m"]),
        ('{% import "a" as m %}', '{% import "a" as m with context %}', ["m"]),
        ('{% from "a" import f, g %}', '{% from "a" import h as f, g %}', ["f"]),
        ("{{ f() }}", '{% from "a" import f %}{{ f() }}', ["f"]),
        ('{% import "a" as m %}{{ m.f() }}', "{{ m.f() }}", ["m"]),
        ("{% macro f() %}x{% endmacro %}", "", ["f"]),
        ("{% load euros %}", "{% load dollars %}", ["load"]),
        ("{% load a b %}", "{% load b a %}", ["load"]),
        ("{% load static %}", "{% load humanize static %}", []),
        ("{% load static %}{% load i18n %}", "{% load i18n %}", []),
        ('{% from "a" import f %}', '{% from "a" import f, g %}{{ g() }}', []),
        ('{% import "a" as m %}{{ m.f() }}', "", []),
    ],
)
def test_a_templates_declarations_are_places_beside_its_lines(old, new, expected):
    texts = (old + "\n{% block a %}old{% endblock %}", new + "\n{% block a %}new{% endblock %}")
    found = compare_templates("t.html", *(Template(text, is_django=False) for text in texts))
    kinds = sorted((place.kind.value, place.name) for place in found.places)
    assert kinds == [*(("declaration", name) for name in expected), ("template", "")]


@pytest.mark.parametrize(
    ("old", "new", "is_only_sorted"),
    [
        ("import os\nimport re", "import re\nimport os", True),
        ("from a import x\nfrom a import y as z, w", "from a import w, x, y as z", True),
        ("import os\nsetup()\nimport re", "import re\nsetup()\nimport os", False),
        ("from a import *\nfrom b import x", "from b import x\nfrom a import *", False),
        ("from a import x\nfrom b import x", "from b import x\nfrom a import x", False),
    ],
)
def test_imports_that_were_only_sorted_need_only_be_loaded(old, new, is_only_sorted):
    [place] = compare_source("shop.py", old.encode(), new.encode()).places
    assert place.is_used_by_loading == is_only_sorted
    migration = compare_source("shop/migrations/0001_cart.py", old.encode(), new.encode())
    assert (migration is None) == is_only_sorted
