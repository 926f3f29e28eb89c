"""Which changed declarations are made from a new constant."""

import pytest

from freshcheck.change.feeds import with_what_they_feed
from freshcheck.change.reading import read_change
from tests.scratch import VERIFIED

OLD = "LIMIT = 1\nclass Plan:\n    seats = 1\n"


@pytest.mark.parametrize(
    ("new", "other", "fed"),
    [
        (OLD + "NEW = 2\nDOUBLE = NEW * 2\nMORE = [DOUBLE]", "", {"DOUBLE", "MORE"}),
        (OLD + "    NEW = 2\n    size = f(NEW)", "", {"Plan.size"}),
        (OLD + "    NEW = 2", "from a import Plan\nSIZE = Plan.NEW", {"SIZE"}),
        (OLD + "NEW = 2", "import a\nSIZE = a.NEW", {"SIZE"}),
        (OLD + "    NEW = 2", "SIZE = Other.NEW", set()),
        (OLD + "NEW = 2\nSIZE = 1 if LIMIT else NEW", "", set()),
        (OLD + "NEW = 2\nclass Other:\n    x = 1\n    def size(self): return NEW", "", set()),
    ],
)
def test_what_a_new_constant_feeds(project, new, other, fed):
    project.write({"a.py": OLD, "b.py": "pass"}).commit().write({"a.py": new, "b.py": other})
    places = with_what_they_feed(project.root, read_change(project.root).places)
    [constant] = [place for place in places if place.name.endswith("NEW")]
    assert {place.name for place in places if place.key in constant.feeds} == fed


def test_it_is_proven_with_what_it_feeds(project):
    logic = "SIZES = [1]\nvalue = lambda _: {'value': SIZES}\nother = lambda _: {'value': 1}"
    project.app(logic=logic).commit().edit("logic.py", "SIZES = [1]", "BIG = 9\nSIZES = [1, BIG]")
    places = project.probe("/other", "--unchanged", "body").json["places"]
    assert [place["state"] for place in places] == ["open", "open"]
    project.probe("/value", "-e", "$.value[1] == 9")
    assert project.freshcheck("proof", "--json").verdict == VERIFIED
