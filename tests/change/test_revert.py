"""Taking one place of a file back, and leaving its neighbours as they are."""

import ast

import pytest

from freshcheck.change.reading import read_change
from freshcheck.change.revert import taken_back

CASES = {
    "a constant": ("A = 1; B = 1", "A = 2; B = 2", "A", "A = 1; B = 2"),
    "a new constant": ("B = 1", "A = 2; B = 2", "A", "pass; B = 2"),
    "a removed constant": ("A = 1; B = 1", "B = 2", "A", "A = 1; B = 2"),
    "a body with its import": (
        "import os\nB = 1\ndef f(): return os.sep",
        "B = 2\ndef f(): return '/'",
        "f",
        "import os\nB = 2\ndef f(): return os.sep",
    ),
    "a decorator": (
        "B = 1\n@old\ndef f(): return 1",
        "B = 2\n@new\ndef f(): return 1",
        "f",
        "B = 2\n@old\ndef f(): return 1",
    ),
    "a field": (
        "class C:\n a = 1\n b = 1",
        "class C:\n a = 2\n b = 2",
        "C.a",
        "class C:\n a = 1\n b = 2",
    ),
    "a new class": ("B = 1", "B = 2\nclass C(D):\n a = 1", "C", "B = 2\nclass C(D): pass"),
}


@pytest.mark.parametrize("case", CASES)
def test_one_place_is_taken_back(repo, case):
    old, new, name, expected = CASES[case]
    repo.commit({"app.py": old.replace("; ", "\n")})
    repo.write({"app.py": new.replace("; ", "\n")})
    change = read_change(repo.root)

    tree = taken_back(change, [place for place in change.places if place.name == name])

    assert ast.dump(ast.parse(tree["app.py"].content)) == ast.dump(ast.parse(expected))
