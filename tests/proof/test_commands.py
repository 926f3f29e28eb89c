"""What commands and their tests add to the proof."""

import pytest

from tests.proof.test_proof import proof, states
from tests.scratch import FAILED, VERIFIED

LOGIC = """
    import argparse

    LIMIT = 1
    PARSER = argparse.ArgumentParser()
    PARSER.add_argument("--size", default="small")


    def total(n):
        if n < 0:
            raise ValueError(n)
        return n * 2


    def label():
        return "old"


    def legacy():
        return 0
"""
TESTS = """
    import unittest

    import logic


    class Shop(unittest.TestCase):
        def test_total(self):
            self.assertEqual(logic.total(2), 4)

        def test_refusal(self):
            with self.assertRaises(ValueError):
                logic.total(-1)

        def test_label(self):
            self.assertEqual(logic.label(), "old")

        def test_legacy(self):
            self.assertEqual(logic.legacy(), 1)
"""
PYTEST = "python -m pytest -q -p no:cacheprovider -p no:schemathesis -p no:hypothesispytest"
RUNNERS = {
    "pytest": PYTEST,
    "xdist": f"{PYTEST} -n1",
    "unittest": "python -m unittest",
}


@pytest.fixture
def library(project):
    return project.app(logic=LOGIC).write({"test_shop.py": TESTS}).commit()


def execute(project, *command):
    return project.freshcheck("exec", "--json", "--no-server", "--", *command)


@pytest.mark.long
@pytest.mark.parametrize("runner", RUNNERS)
def test_each_test_is_an_observation(library, runner):
    library.edit("logic.py", "n * 2", "n + n")
    library.edit("logic.py", "ValueError(n)", "ValueError(-n)")
    library.edit("logic.py")

    execute(library, *RUNNERS[runner].split())

    run = proof(library)
    assert (run.verdict, states(run)) == (FAILED, {"total": "proven", "label": "failed"})
    # The base fails test_legacy too.
    assert [each["what"] for each in run.json["failures"]] == ["test_shop.py::Shop::test_label"]

    library.edit("test_shop.py")
    execute(library, *RUNNERS[runner].split())
    assert proof(library).verdict == VERIFIED


def test_a_command_uses_a_constant_and_needs_a_declaration(library):
    library.edit("logic.py", "LIMIT = 1", "LIMIT = 20")
    library.edit("logic.py", '"small"', '"large"')
    library.write({"test_run.py": "import logic\nprint(logic.PARSER.parse_args([]).size)\n"})
    library.write({"show.py": "import logic\nprint(logic.LIMIT)\n"})
    library.git("add", "show.py")
    library.git("commit", "-m", "Add a script")

    assert set(states(execute(library, "python", "-c", "import logic")).values()) == {"open"}
    assert list(states(execute(library, "python", "show.py")).values()) == ["proven", "open"]
    assert set(states(execute(library, "python", "test_run.py")).values()) == {"proven"}


def test_a_tree_that_does_not_import_shows_no_need(library):
    library.edit("logic.py", "LIMIT = 1", "LIMIT = 1\nBASE = -999\nALIAS = BASE")

    assert states(execute(library, "python", "-c", "import logic"))["BASE"] == "open"


PATCHED = {
    "limits.py": "RATE = 1\n\n\nclass Plan:\n    seats = 1\n",
    "app.py": """
        from flask import Flask

        import limits
        from limits import RATE

        app = Flask(__name__)
        app.config["SIZE"] = 1


        def read():
            return RATE, limits.RATE, limits.Plan().seats, app.config["SIZE"]
        """,
    "check.py": """
        import importlib, sys

        import app, limits

        importlib.reload(limits)
        if sys.argv[1:]:
            app.RATE = limits.RATE = limits.Plan.seats = 7
            app.app.config.update(SIZE=7)
        app.read()
        """,
}


def test_a_read_of_a_patched_value_is_no_use(project):
    project.write(PATCHED).commit().edit("limits.py", "1", "1000")
    project.edit("app.py", "= 1", "= 0")
    for arguments, state in ((["patched"], "open"), ([], "proven")):
        run = project.freshcheck("exec", "--json", "--no-server", "python", "check.py", *arguments)
        assert [place["state"] for place in run.json["places"]] == [state] * 3, run


def test_a_command_uses_a_field_that_has_no_value_in_its_class(project):
    model = "import pydantic\n\nclass User(pydantic.BaseModel):\n    age: int = 1\n"
    script = "from users import User\n\ndef main():\n    return User().age\n\nmain()\n"
    project.write({"users.py": model, "check.py": script}).commit().edit("users.py", "1", "2")
    run = project.freshcheck("exec", "--json", "--no-server", "python", "check.py")
    assert [place["evidence"] for place in run.json["places"]] == ["used"], run
