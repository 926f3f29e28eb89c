import ast
import sys
import traceback
import warnings

import pytest

from freshcheck.protocol import Anchor, Mark
from freshcheck.runtime.canary.instrument import BEGIN, FIRE, RAISED, counterparts, instrument
from freshcheck.system.spans import span_of


def mark(source, kind, place=Anchor.BEFORE, block="", nth=0):
    nodes = [node for node in ast.walk(ast.parse(source)) if type(node).__name__ == kind]
    return Mark("app.py", kind, sorted(map(span_of, nodes))[nth], place, block)


def load(source, *marks):
    fired = []
    space = {FIRE: fired.append, BEGIN: id, RAISED: id}
    exec(instrument(source, "app.py", dict(enumerate(marks))), space)
    return space, fired


def outcome(function, *arguments):
    """The result or the exception, and the lines that a tracer sees."""
    lines = set()

    def trace(frame, event, argument):
        if frame.f_code.co_filename == "app.py":
            lines.add(frame.f_lineno)
            return trace
        return None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        result = function(*arguments)
    except Exception as error:
        result = repr(error), [frame.lineno for frame in traceback.extract_tb(error.__traceback__)]
    finally:
        sys.settrace(previous)
    return result, lines


IF = b"def f(x):\n if x:\n  y = (\n   2)\n return x and 1 / (x - 1)\n"
TRY = b"def f(x):\n try:\n  [1 / x][x - 1]\n except IndexError:\n  return 1\n"
FINALLY = b"def f(x):\n try:\n  1 / x\n finally:\n  x = 2\n"
MATCH = b"def f(x):\n match x:\n  case 1:\n   return 1\n  case 2:\n   return 2\n"


@pytest.mark.parametrize(
    ("source", "spot", "fires_for"),
    [
        (IF, ("Assign",), [1, 2]),
        (IF, ("BinOp", Anchor.AROUND), [1, 2]),
        (IF, ("BinOp", Anchor.AFTER), [2]),
        (IF, ("BinOp", Anchor.AFTER, "", 1), [1, 2]),
        (IF, ("If", Anchor.START, "body"), [1, 2]),
        (IF, ("If", Anchor.END, "body"), [1, 2]),
        (IF, ("If", Anchor.END, "orelse"), [0]),
        (IF, ("FunctionDef", Anchor.END, "body"), []),
        (TRY, ("ExceptHandler",), [0, 2]),
        (TRY, ("ExceptHandler", Anchor.START, "body"), [2]),
        (TRY, ("Try", Anchor.END, "handlers"), [0]),
        (TRY, ("Try", Anchor.END, "orelse"), [1]),
        (TRY, ("Try", Anchor.END, "finalbody"), [0, 1, 2]),
        (TRY.replace(b" IndexError", b""), ("Try", Anchor.END, "handlers"), []),
        (FINALLY, ("Try", Anchor.END, "handlers"), [0]),
        (FINALLY, ("Try", Anchor.END, "orelse"), [1, 2]),
        (MATCH, ("match_case", Anchor.BEFORE, "", 1), [0, 2]),
        (MATCH, ("Match", Anchor.END, "cases"), [0]),
        (MATCH.replace(b"case 2", b"case (2 | _) as y"), ("Match", Anchor.END, "cases"), []),
    ],
)
def test_a_mark_fires_at_its_spot_and_changes_nothing(source, spot, fires_for):
    for x in (0, 1, 2):
        space, fired = load(source, mark(source, *spot))
        assert outcome(space["f"], x) == outcome(load(source)[0]["f"], x)
        assert fired == ([0] if x in fires_for else [])


@pytest.mark.skipif(sys.version_info < (3, 11), reason="except* is new in 3.11")
def test_except_star_still_lets_a_plain_exception_through():
    source = b"def f():\n try:\n  1 / 0\n except* KeyError:\n  pass\n"
    marks = mark(source, "TryStar", Anchor.END, "handlers"), mark(source, "ExceptHandler")
    space, fired = load(source, *marks)
    with pytest.raises(ZeroDivisionError):
        space["f"]()
    assert fired == [1]


def test_docstrings_and_future_imports_stay_first():
    source = b'"module"\nfrom __future__ import annotations\ndef f(x: Nowhere):\n "function"\n'
    marks = mark(source, "ImportFrom"), mark(source, "FunctionDef", Anchor.START, "body")
    space, fired = load(source, *marks)
    space["f"](1)
    assert (space["__doc__"], space["f"].__doc__, fired) == ("module", "function", [0, 1])


def test_our_own_future_imports_do_not_leak():
    assert load(b"def f(x: int): pass")[0]["f"].__annotations__ == {"x": int}


def test_a_missing_node_is_skipped_and_a_shared_one_fires_for_each():
    spot = mark(IF, "BinOp", Anchor.AROUND)
    space, fired = load(IF, Mark("app.py", "Return", (9, 0, 9, 1)), spot, spot)
    assert space["f"](2) == 1
    assert sorted(fired) == [1, 2]


def test_warnings_are_not_repeated():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert counterparts(b"x = '\\d' is 1", "app.py", {}) == {}


def swap(source, marks, pick):
    """Run the plain module, and give the picked functions their twins."""
    fired = []
    space = {FIRE: fired.append, BEGIN: id, RAISED: id}
    exec(compile(source, "app.py", "exec", dont_inherit=True), space)
    twins = counterparts(source, "app.py", dict(enumerate(marks)))
    functions = pick(space)
    for function in functions:
        function.__code__ = twins.get(function.__code__, function.__code__)
    return functions, fired, twins


def test_a_live_closure_takes_its_twin():
    source = b"""
def other(): pass
if 0:
    def dead(): return 0
class C:
    def make(self, y):
        def inner():
            yield y, __class__.__name__
        return inner
"""
    marks = mark(source, "Expr"), mark(source, "Return")
    (inner,), fired, twins = swap(source, marks, lambda space: [space["C"]().make(1)])
    assert (list(inner()), fired) == ([(1, "C")], [0])
    assert "other" not in {code.co_name for code in twins}


@pytest.mark.parametrize(
    "source",
    [b"fs = [lambda: y, lambda: y]", b"fs = [(lambda: lambda: y)(), (lambda x=0: lambda: y)()]"],
)
@pytest.mark.parametrize("marked", [0, 1])
def test_a_lambda_never_fires_for_its_double(source, marked):
    source += b"\ny = 1"
    spot = mark(source, "Name", Anchor.AROUND, nth=marked + 1)
    functions, fired, _ = swap(source, [spot], lambda space: space["fs"])
    functions[1 - marked]()
    assert fired == []
    functions[marked]()
    assert fired == ([0] if sys.version_info >= (3, 11) else [])
