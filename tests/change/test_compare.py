import contextlib
import logging
import textwrap
from dataclasses import replace

import pytest

from freshcheck.change.astdiff.compare import compare_source
from freshcheck.change.place import FileChange
from freshcheck.runtime.canary.instrument import BEGIN, FIRE, RAISED, instrument


def function(body):
    """`|` separates the lines of a body."""
    return ("def f(x):\n" + textwrap.indent(body.replace("|", "\n"), "    ") + "\n").encode()


def exercised(old, new, x):
    """The sources of the canaries that fire for `f(x)` and count."""
    canaries = compare_source("app.py", function(old), function(new)).canaries
    now = fired(new, [canary.mark for canary in canaries], x)
    ran = [c for c in canaries if c.mark in now or (c.old_marks and fired(old, c.old_marks, x))]
    return [c.source for c in ran if not (c.guards or c.inert)]


def fired(body, marks, x):
    numbers = set()
    space = {FIRE: numbers.add, "g": lambda *values: None, "print": lambda *values: None}
    space |= dict.fromkeys((BEGIN, RAISED), lambda lines: None)
    space["log"] = logging.getLogger("quiet")
    exec(instrument(function(body), "app.py", dict(enumerate(marks))), space)
    with contextlib.suppress(ZeroDivisionError, AssertionError):
        space["f"](x)
    return {marks[number] for number in numbers}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"x = 1\n", b"# why\nx = (\n    1\n)  # so\n"),
        (b"x = 'a' 'b'\n", b'x = u"ab"\n'),
        (b"x = 16\n", b"\xef\xbb\xbfx = 0x10\r\n"),
        ("x = 'é'\n".encode(), "# coding: latin-1\nx = 'é'\n".encode("latin-1")),
        (function("return x"), function('"""Docs."""|return x')),
        (function("if x:| pass|elif y:| g()"), function("if x:| ...|else:| if y:|  g()")),
        (function("g()"), b"from freshcheck import canary\n" + function("canary('a')|g()")),
        (function("g()"), function("import freshcheck as fc|g(); fc.canary('a')")),
        (function("pass"), b"from freshcheck import canary as c\n" + function("c('a')")),
    ],
)
def test_layout_and_placed_canaries_are_no_change(old, new):
    assert compare_source("app.py", old, new) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"x = 1\n", b"x = 1.0\n"),
        (b"x = 1\n", b"x = True\n"),
        (b"x = 'a'\n", b"x = b'a'\n"),
        (b"x = f(*a)\n", b"x = f(**a)\n"),
        (None, b""),
        (function("g()"), function("canary('a')|g()")),
        (function("canary('a')") + b"from freshcheck import canary\n", function("canary('a')")),
        (function("g()"), b"from freshcheck import canary\n" + function("canary(x.pop())|g()")),
        (function("return 1") + function("return 2"), function("return 2") + function("return 1")),
    ],
)
def test_near_misses_are_a_change(old, new):
    assert compare_source("app.py", old, new) is not None


# The old body, the new one, an argument that meets the edit, what it fires, and one that does not.
EDITS = {
    "branch": ("if x:| g(1)|g(2)", "if x:| g(3)|g(2)", 1, ["g(3)"], 0),
    "new branch": ("g(1)", "if x:| g(2)|g(1)", 1, ["g(2)"], 0),
    "header and body": ("if x > 1:| g(1)", "if x > 0:| g(2)", 1, ["g(2)"], 0),
    "indented": ("g(1)|g(2)", "if x:| g(1)|g(2)", 1, ["g(1)"], 0),
    "now the else": ("g(1)|g(2)", "if x:| g(3)|else:| g(1)| g(2)", 1, ["g(3)"], 0),
    "now the body": ("return 1", "if x:| return 1|else:| return 2", 0, ["return 2"], 1),
    "in both arms": ("g(1)", "if x:| g(2)| g(1)|else:| g(1)", 1, ["g(2)", "g(1)"], 0),
    "now a case": ("g(1)", "match x:| case 1:|  g(2)| case _:|  g(1)", 1, ["g(2)"], 0),
    "new ternary": ("return 1", "return 2 if x else 1", 1, ["return 2 if x else 1"], 0),
    "new fallback": ("g(x.real)", "g(x.real if x else 2)", 0, ["g(x.real if x else 2)"], 1),
    "new elif": (
        "if x == 1:| g(1)|elif x == 3:| g(3)|else:| g(4)",
        "if x == 1:| g(1)|elif x == 2:| g(2)|elif x == 3:| g(3)|else:| g(4)",
        2, ["g(2)"], 3,
    ),
    "new first branch": ("if x == 1:| g(1)", "if x == 2:| g(2)|elif x == 1:| g(1)", 2, ["g(2)"], 1),
    "elif header": (
        "if x == 1:| g(1)|elif x == 2:| g(2)", "if x == 1:| g(1)|elif x > 1:| g(2)",
        5, ["elif x > 1:"], 1,
    ),
    "if within else": (
        "if x == 1:| g(1)|elif x == 2:| return",
        "if x == 1:| g(1)|else:| if x == 2:|  return| g(3)",
        3, ["g(3)"], 2,
    ),
    "deleted elif": (
        "if x == 1:| g(1)|elif x == 2:| g(2)|else:| g(3)", "if x == 1:| g(1)|else:| g(3)",
        2, ["elif x == 2:"], 1,
    ),
    "deleted else": ("if x:| g(1)|else:| g(2)", "if x:| g(1)", 0, ["g(2)"], 1),
    "deleted last": ("if x:| g(1)| g(2)|g(3)", "if x:| g(1)|g(3)", 1, ["g(2)"], 0),
    "deleted after return": ("if x:| return|g(1)", "if x:| return", 0, ["g(1)"], 1),
    "emptied": ("if x:| g(1)", "if x:| pass", 1, ["g(1)"], 0),
    "replaced": ("if x:| g(1)", "if x:| return 2", 1, ["return 2"], 0),
    "wrapped in try": ("1 / x", "try:| 1 / x|except Exception:| g(1)", 0, ["g(1)"], 1),
    "swallowed": ("1 / x", "try:| 1 / x|except Exception:| pass", 0, ["pass"], 1),
    "try around try": (
        "try:| 1 / x, {}[x]|except KeyError:| g(1)",
        "try:| try:|  1 / x, {}[x]| except KeyError:|  g(1)|except Exception:| g(2)",
        0, ["g(2)"], 1,
    ),
    "except header": (
        "try:| 1 / x|except KeyError:| g(1)", "try:| 1 / x|except Exception:| g(1)",
        0, ["except Exception:"], 1,
    ),
    "deleted except": (
        "try:| 1 / x|except KeyError:| g(1)|except Exception:| g(2)",
        "try:| 1 / x|except KeyError:| g(1)",
        0, ["except Exception:"], 1,
    ),
    "new case": (
        "match x:| case 1:|  g(1)| case _:|  g(3)",
        "match x:| case 1:|  g(1)| case 2:|  g(2)| case _:|  g(3)",
        2, ["g(2)"], 3,
    ),
    "deleted case": (
        "match x:| case 1:|  g(1)| case 2:|  g(2)", "match x:| case 1:|  g(1)", 2, ["case 2:"], 1,
    ),
    "case guard": (
        "match x:| case 1:|  g(1)", "match x:| case 1 if g():|  g(1)", 1, ["case 1 if g():"], 2,
    ),
    "loop": ("for i in range(x):| g(1)", "for i in range(x):| g(2)", 1, ["g(2)"], 0),
    "nested def": (
        "def h():| g(1)|x and h()", "def h(y=1):| g(2)|x and h()", 1, ["g(2)"], 0,
    ),
    "lambda": ("h = lambda: 1|x and h()", "h = lambda: 2|x and h()", 1, ["h = lambda: 2"], 0),
    "element": ("[1 for i in range(x)]", "[2 for i in range(x)]", 1, ["[2 for i in range(x)]"], 0),
    "filter": (
        "[i for i in range(x)]", "[i for i in range(x) if i]",
        1, ["[i for i in range(x) if i]"], 0,
    ),
    "ternary": ("g(1 if x else 2)", "g(3 if x else 2)", 1, ["g(3 if x else 2)"], 0),
    "in an f-string": ("f'{1 if x else 2}'", "f'{3 if x else 2}'", 1, ["f'{3 if x else 2}'"], 0),
    "operand": ("g(x or 1)", "g(x or 2)", 0, ["g(x or 2)"], 1),
    "new operand": ("g(x)", "g(x or 2)", 0, ["g(x or 2)"], 1),
    "assert message": ("assert x, 1", "assert x, 2", 0, ["assert x, 2"], 1),
    "beside a log call": ("if x:| g(1)", "log.debug('%s', x)|if x:| g(2)", 1, ["g(2)"], 0),
    "beside a print": ("print(1)|if x:| g(1)", "if x < 5:| print(2)|if x:| g(2)", 1, ["g(2)"], 0),
    "beside a rename": ("a = x|g(a)|if a:| g(1)", "b = x|g(b)|if b:| g(2)", 1, ["g(2)"], 0),
    "within a rename": ("a = x|g(a and 2)", "b = x|g(b and 3)", 1, ["g(b and 3)"], 0),
    "beside an annotation": ("a = x|if a:| g(1)", "a: int = x|if a:| g(2)", 1, ["g(2)"], 0),
    "beside an import": ("if x:| g(1)", "import os|if x:| g(os)", 1, ["g(os)"], 0),
    "beside a dedent": (
        "if x:| return 1|else:| g()| return 2", "if x:| return 3|g()|return 2", 1, ["return 3"], 0,
    ),
    "elif to if": (
        "if x == 1:| return 1|elif x:| return 2", "if x == 1:| return 3|if x:| return 2",
        1, ["return 3"], 2,
    ),
    "temporary": ("g()", "a = x == 1|if a:| return 2|g()", 1, ["return 2"], 0),
    "chain": ("g()", "a = x + 1|b = a == 2|print(b)|if b:| return b|g()", 1, ["return b"], 0),
    "helper": ("g()", "def h():| return x == 1|if h():| return 2|g()", 1, ["return 2"], 0),
    "later method": ("(1 / x).hex()", "(1 / x).is_integer()", 1, ["(1 / x).is_integer()"], 0),
    "later operand": ("g(1 / x + 1)", "g(1 / x + 2)", 1, ["g(1 / x + 2)"], 0),
    "earlier constant": ("g(1, 1 / x)", "g(2, 1 / x)", 1, ["g(2, 1 / x)"], 0),
    "new key": (
        "sorted(range(x))", "sorted(range(x), key=lambda i: -i)",
        1, ["sorted(range(x), key=lambda i: -i)"], 0,
    ),
    "new comprehension": ("g()", "[-i for i in range(x)]", 1, ["[-i for i in range(x)]"], 0),
    "deleted guard": ("if x:| return|g()", "g()", 1, ["if x:"], 0),
    "guard for a log call": ("if x:| return|g()", "print(x)|g()", 1, ["if x:"], 0),
    "lost condition": ("if x:| g(1)", "g(1)", 0, ["if x:"], 1),
    "deleted try": ("try:| 1 / x|except ZeroDivisionError:| g()", "1 / x", 0, ["try:"], 1),
    "other handler": (
        "try:| assert x; 1 / (x - 1)|except KeyError:| g(1)|except AssertionError:| g(2)",
        "try:| assert x; 1 / (x - 1)|except KeyError:| g(1)",
        0, ["except AssertionError:"], 1,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("old", "new", "meets", "fired", "misses"), EDITS.values(), ids=EDITS)
def test_only_a_call_that_meets_the_edit_exercises_it(old, new, meets, fired, misses):
    assert exercised(old, new, meets) == fired
    assert exercised(old, new, misses) == []


@pytest.mark.parametrize(
    ("old", "new", "inert"),
    [
        ("a = 1|return a", "b = 1|return b", True),
        ("g()", "self._logger.info(x)|g()", True),
        ("print(x)|g()", "g()", True),
        ("a = 1|b = 2|return a", "a = 1|b = 2|return b", False),
        ("a = 1|return a", "global b|b = 1|return b", False),
        ("from a import h|h()", "from b import h|h()", False),
        ("g()", "print(1, file=x)|g()", False),
        ("g()", "messages.error(x)|catalog.info(x)|g()", False),
        ("if x:| g(1)|else:| g(2)", "if x:| g(1)|g(2)", False),
    ],
)
def test_which_changes_have_no_effect(old, new, inert):
    canaries = compare_source("app.py", function(old), function(new)).canaries
    assert {canary.inert for canary in canaries} == {inert}


def test_a_value_that_is_also_used_outside_the_branch_counts():
    assert exercised("g()", "a = x == 1|if a:| return|g()|return a", 0)[0] == "a = x == 1"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("g(1)|g(2)", "with x:| g(1)| g(2)", [(2, "with x:", False)]),
        ("with x:| g(1)", "g(1)", [(2, "with x:", True)]),
        ("if x:| g(1)", "g(1)", [(2, "if x:", True)]),
        (
            "if x:| g(1)|else:| g(2)|g(3)",
            "if x:| g(1)|else:| g(2)| g(3)",
            [(6, "g(3)", False), (6, "g(3)", True)],
        ),
        ("g(|1,|2,|)", "g(|1,|3,|)", [(2, "3,", False)]),
        ("(x|.a()|.b())", "(x|.a()|.c())", [(2, ".c())", False)]),
        ("g(1 if x else 2, 3)", "g(4 if x else 2, 5)", [(2, "g(4 if x else 2, 5)", False)]),
        ("y = g()|return y", "return g()", [(2, "return g()", False)]),
        ("g(1)", "global y|z: int|g(1)", []),
    ],
)
def test_canaries(old, new, expected):
    found = compare_source("app.py", function(old), function(new))
    assert [(c.line, c.source, c.deleted) for c in found.canaries] == expected


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("if x < 9:| if x:|  g(2)| else:|  g(1)|else:| g(3)", [[], ["g(2)"]]),
        ("if x:| if x < 9:|  g(2)| else:|  g(1)|else:| g(1)", [[], ["g(2)"]]),
        ("g(3 if x > 1 else 2 if x else 1)", [[], ["g(3 if x > 1 else 2 if x else 1)"]]),
    ],
)
def test_old_code_deep_in_a_new_branch(new, expected):
    assert [exercised("g(1)", new, x) for x in (0, 1)] == expected


def test_statements_that_a_new_branch_parts():
    assert all(exercised("g(1)|g(2)", "if x:| g(1)|else:| g(2)", x) for x in (0, 1))


def test_a_header_ends_before_its_body_and_is_guarded_by_it():
    old, new = function("g(0)"), function("if (x and|  g()):| g(|  1)|g(0)")
    header, body = (c for c in compare_source("app.py", old, new).canaries if not c.is_a_side)
    assert (header.line, header.end_line, header.guards) == (2, 3, (body.mark,))
    assert (body.line, body.end_line, body.guards) == (4, 5, ())


A, B = "def a(x):\n    y = x + 1\n    return y\n", "def b():\n    return 2\n"


@pytest.mark.parametrize(
    ("old", "new", "canaries", "outside"),
    [
        ("X = 1\n", "X = 2\n", [], [1]),
        ("class C:\n    x = 1\n", "class C:\n    x = 2\n", [], [2]),
        (A, "@cache\n" + A, [], [1]),
        (A, A.replace("(x)", "(x=1)"), [], [1]),
        (A + B, A, [], [3]),
        (A + B, B + A, [], [1, 5]),
        (A, "class C:\n" + textwrap.indent(A, "  "), [], [1, 2]),
        (A, A.replace("def a", "def c").replace("return y", "return -y"), [3], [1]),
        (A, A.replace("def", "async def"), [], [1]),
        (A, A + B, [5], [4]),
        ("@numba.njit()\n" + A, "@numba.njit()\n" + A.replace("1", "2"), [], [3]),
        ("H = {1: lambda: 1}\n", "H = {1: lambda: 2}\n", [1], []),
        ("H = [\nlambda: 1]\n", "H = [\nlambda: 1,\nlambda: 2]\n", [3], [3]),
        ("H = [i for i in x]\n", "H = [-i for i in x]\n", [], [1]),
    ],
)
def test_what_lies_outside_function_bodies(old, new, canaries, outside):
    found = compare_source("app.py", old.encode(), new.encode())
    assert ([c.line for c in found.canaries], list(found.outside)) == (canaries, outside)


@pytest.mark.parametrize(
    ("path", "new", "expected"),
    [
        ("page.html", b"<p>", {"opaque": True}),
        ("app.py", b"def (", {"opaque": True}),
        ("app.py", b"x = 1\0", {"opaque": True}),
        ("app.py", b"# coding: nothing\n", {"opaque": True}),
        ("app.py", None, {"removed": True}),
        ("shop/migrations/0002.py", B.encode(), {"migration": True, "outside": (1, 2)}),
        ("db/versions/a1.py", b"revision: str = 'a1'", {"migration": True, "outside": (1,)}),
        ("migrations/v2_users.py", b"x = 1", {"migration": True, "outside": (1,)}),
        ("migrations/users.py", b"x = 'CREATE TABLE a'", {"migration": True, "outside": (1,)}),
        ("birds/migrations/routes.py", b"x = 1", {"outside": (1,)}),
        ("a/migrations/b.py", b"class Migration(M): ...", {"migration": True, "outside": (1,)}),
        ("api/versions/v1.py", b"x = 1", {"outside": (1,)}),
    ],
)
def test_kinds_of_file(path, new, expected):
    assert replace(compare_source(path, b"", new), places=()) == FileChange(path, **expected)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"@jit\n" + function("g(1)"), b"@jit\n" + function("g(2)")),
        (b"@jit\n" + function("g(1)|g(2)"), b"@jit\n" + function("g(2)")),
        (function("y = 1"), function("global y|y = 1")),
        (function("global y|y = 1"), function("y = 1")),
    ],
)
def test_a_body_that_changes_with_no_canary_is_not_merely_loadable(old, new):
    [place] = compare_source("app.py", old, new).places
    assert (place.kind.value, place.canaries) == ("function", ())


def test_a_long_function_with_many_edits_keeps_its_alignment():
    old = "|".join(f"if x == {n}:| g({n})| g('same')" for n in range(600))
    found = compare_source("app.py", function(old), function(old.replace("0)", "0, x)")))
    assert [c.source for c in found.canaries] == [f"g({n}, x)" for n in range(0, 600, 10)]


@pytest.mark.parametrize(
    ("old", "new", "quoted"),
    [
        ("g(1)", "g(1, fast=True)", "g(1, fast=True)"),
        ("g(1, slow=True)", "g(1, fast=True)", "g(1, fast=True)"),
        ("g(\n  1,\n )", "g(\n  1,\n  **more,\n )", "**more,"),
        ("g(lambda: 1)", "g(lambda x=0: 1)", "g(lambda x=0: 1)"),
        ("import a", "import a, b", "import a, b"),
    ],
)
def test_the_line_that_changed_is_quoted(old, new, quoted):
    before, after = (f"import os\ndef f():\n {body}\n".encode() for body in (old, new))
    assert [c.source for c in compare_source("app.py", before, after).canaries] == [quoted]


def test_the_report_quotes_a_new_keyword_argument(project):
    project.app(logic="import os\n\ndef value(query):\n    return dict(value=1)\n").commit()
    project.edit("logic.py", "value=1", "value=1, more=2")
    run = project.freshcheck("probe", "/value", "--expect", "$.more == 2")
    assert "logic.py:4  return dict(value=1, more=2)" in run.out
