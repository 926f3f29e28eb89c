import pytest

from freshcheck.change.locate import canary_at
from freshcheck.errors import UsageError

SOURCE = '''\
def f(x):
    """Docs."""
    if x: return 1
    elif (
        x is None
    ):
        y = [
            # why
            1,
        ]
    else:
        a = 1; del a

    try:
        pass
    except KeyError:
        raise
'''


@pytest.fixture
def root(repo):
    repo.write({"shop/views.py": SOURCE, "shop/models.py": "", "broken.py": "def ("})
    return repo.root


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (1, (1, "FunctionDef", "body")),
        (3, (3, "Return", "")),
        (5, (4, "If", "")),
        (6, (4, "If", "")),
        (8, (7, "Assign", "")),
        (11, (11, "If", "orelse")),
        (12, (12, "Assign", "")),
        (15, (15, "Pass", "")),
        (16, (16, "ExceptHandler", "body")),
    ],
)
def test_the_innermost_statement(root, line, expected):
    canary = canary_at(root, f"./shop/views.py:{line}")
    assert canary.path == canary.mark.path == "shop/views.py"
    assert (canary.line, canary.mark.node, canary.mark.block) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("shop/views.py:2", "nearest is shop/views.py:3"),
        ("shop/views.py:13", "nearest is shop/views.py:14"),
        ("shop/views.py:99", "nearest is shop/views.py:17"),
        ("views.py:3", "nearest is shop/views.py"),
        ("shop/modles.py:3", "nearest is shop/models.py"),
        ("shop/models.py:1", "no statement"),
        ("broken.py:1", "cannot be read as Python"),
        ("shop/views.py", "not PATH:LINE"),
    ],
)
def test_a_bad_choice_names_a_good_one(root, where, message):
    with pytest.raises(UsageError, match=message):
        canary_at(root, where)
