import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pytest

from freshcheck import codec, protocol
from freshcheck.protocol import Anchor, Mark, Plan, Report
from freshcheck.stamp import Stamp, State

pytestmark = pytest.mark.pythons


class Point(NamedTuple):
    span: tuple[int, int]
    state: State = State.FRESH


@dataclass(frozen=True)
class Shape:
    name: str
    at: float = 0.0
    points: tuple[Point, ...] = ()
    by_name: dict[str, list[Point]] = field(default_factory=dict)
    file: Path | None = None
    command: str | tuple[str, ...] = ""


POINT = Point((1, 2), State.STALE)


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        Shape("a", command="ls -l"),
        Shape("\udcff", 3, (POINT,), {"b": [POINT]}, Path("/c"), ("ls", "-l")),
    ],
)
def test_a_record_comes_back_equal(shape, trusted):
    text = json.dumps(codec.encode(shape))
    assert codec.decode(Shape, json.loads(text), trusted=trusted) == shape


def test_a_missing_key_takes_its_default_and_an_unknown_one_is_skipped():
    assert codec.decode(Shape, {"name": "a", "later": 1}) == Shape("a")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("name", None),
        ("at", True),
        ("points", "ab"),
        ("points", [{}]),
        ("points", [{"span": [1]}]),
        ("points", [{"span": [1, 2], "state": "odd"}]),
        ("by_name", []),
        ("file", 1),
        ("command", [1]),
    ],
)
def test_a_wrong_value_is_named_by_its_key(key, value):
    with pytest.raises(codec.MisfitError, match=f"`{key}` is missing or wrong"):
        codec.decode(Shape, {"name": "a", key: value})


def test_plans_and_reports_come_back_equal():
    mark = Mark("a.py", "Return", (1, 0, 1, 8), Anchor.AROUND)
    plan = Plan(marks=(mark,), sources={"a.py": "0"}, tests=("a",))
    assert Plan.loads(plan.dumps()) == plan

    raised = (protocol.Raised(mark, "KeyError", False),)
    stamp = Stamp("b", "l", "o", "p", State.STALE, ("a.py",))
    report = Report(stamp, 1, "/r", "", True, "python", "3", "/v", (), (), ())._replace(
        faults=(protocol.Fault("a.py", State.STALE, protocol.Cause.CHANGED, "edited", 1.5),),
        inputs=(protocol.Input("a.py", protocol.Kind.MODULE, ("0",), True),),
        tests=(protocol.Tested("t", None, "", (0,), raised, 1.0, 2.0),),
        routes=(protocol.Route("/", "/", "", ("GET",), (("a.py", "f"),), False),),
        effects=protocol.Recorded(mail=(protocol.Mail(("a@example.com",), "Hi"),)),
    )
    assert Report.loads(report.dumps()) == report
