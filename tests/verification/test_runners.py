"""What a runner makes of a library's tests, `verify` has to make of them too."""

import pytest

from tests.scratch import FAILED, VERIFIED
from tests.verification.teams import PYTEST, outcomes, states, verify

PRICES = "def total(count):\n    return count * 10\n"
TEST_OF_ZERO = "import prices\n\ndef test_zero():\n    assert prices.total(0) == 0\n"
TEST_OF_ONE = "import prices\n\ndef test_one():\n    assert prices.total(1) == 10\n"


def library(project, files, test=PYTEST):
    ignored = "__pycache__/\n.pytest_cache/\n"
    project.write({"prices.py": PRICES, ".gitignore": ignored, **files})
    return project.configure(test=test).commit()


@pytest.mark.long
def test_a_test_that_fails_only_after_another_is_not_flaky(project):
    library(project, {"tests/test_a.py": TEST_OF_ONE, "tests/test_b.py": TEST_OF_ONE})
    leaky = "def total(count, seen=[]):\n    seen.append(count)\n    return sum(seen) * 10\n"
    run = verify(project.write({"prices.py": leaky}))
    assert (run.verdict, run.json["tests_summary"]) == (FAILED, "1 passed; 1 failed")


@pytest.mark.long
def test_a_test_that_fails_after_another_on_the_base_too_blocks_nothing(project):
    leaky = "def total(count, seen=[]):\n    seen.append(count)\n    return sum(seen) * 10\n"
    files = {"prices.py": leaky, "tests/test_a.py": TEST_OF_ONE, "tests/test_b.py": TEST_OF_ONE}
    library(project, files).edit("prices.py", "sum(seen) * 10", "10 * sum(seen)")
    run = verify(project)
    assert (run.verdict, run.json["tests_summary"]) == (
        VERIFIED,
        "1 passed; 1 fails on the base too",
    )


@pytest.mark.long
def test_a_failed_case_ends_when_its_parameters_change(project):
    table = """
        import prices, pytest

        @pytest.mark.parametrize("count, total", [(0, 0), (1, 10)])
        def test_total(count, total):
            assert prices.total(count) == total
        """
    library(project, {"tests/test_a.py": table, "tests/test_b.py": TEST_OF_ONE})
    project.edit("prices.py", "10", "11")
    assert len(verify(project).json["failures"]) == 2
    project.edit("tests/test_a.py", "10", "11")
    project.write({"tests/test_b.py": TEST_OF_ONE.replace("one", "one_item").replace("10", "11")})
    run = verify(project)
    assert (run.verdict, run.json["failures"]) == (VERIFIED, [])


@pytest.mark.long
def test_a_folder_whose_conftest_broke_fails_until_it_loads(project):
    conftest = "import prices\n\nassert prices.total(1) == 10\n"
    library(project, {"tests/unit/conftest.py": conftest, "tests/unit/test_a.py": TEST_OF_ZERO})
    project.edit("prices.py", "10", "11")
    assert verify(project).verdict == FAILED
    project.edit("prices.py", "count * 11", "10 * count")
    run = verify(project)
    assert (run.verdict, run.json["failures"]) == (VERIFIED, [])


CASES = """
    import unittest, prices

    class Total(unittest.TestCase):
        def test_a(self):
            self.assertEqual(prices.total(0), 0)

        def test_b(self):
            self.assertEqual(prices.total(0), "never")

        def test_c(self):
            self.assertEqual(prices.total(1), 10)
    """


@pytest.mark.parametrize("command", [f"{PYTEST} -x", "python -m unittest -f"])
def test_an_old_failure_hides_no_new_one_from_a_runner_that_stops_early(project, command):
    library(project, {"test_prices.py": CASES}, command).edit("prices.py", "10", "11")
    run = verify(project)
    expected = {"test_a": "passed", "test_b": "fails on the base too", "test_c": "failed"}
    assert (run.verdict, outcomes(run)) == (FAILED, expected)


def test_the_doctests_of_a_changed_module_run(project):
    documented = PRICES.replace(
        "    return", '    """\n    >>> total(1)\n    10\n    """\n    return'
    )
    files = {"prices.py": documented, "tests/test_a.py": TEST_OF_ZERO}
    library(project, files, f"{PYTEST} --doctest-modules").edit("prices.py", "* 10", "* 11")
    run = verify(project)
    assert (run.verdict, outcomes(run).get("prices.total")) == (FAILED, "failed")


@pytest.mark.long
def test_a_command_that_fails_outside_its_tests_is_a_failure_if_the_base_passes(project):
    files = {"tests/test_a.py": TEST_OF_ZERO, "smoke.py": TEST_OF_ONE + "\ntest_one()\n"}
    library(project, files, f"{PYTEST} && python smoke.py").edit("prices.py", "10", "11")
    assert verify(project).verdict == FAILED
    project.edit("prices.py", "count * 11", "10 * count")
    assert verify(project).verdict == VERIFIED


def test_the_base_of_a_src_layout_is_the_old_code(project):
    project.env["PYTHONPATH"] = str(project.root / "src")
    project.write({"src/prices.py": PRICES, "tests/test_a.py": TEST_OF_ZERO + TEST_OF_ONE})
    project.configure(test=PYTEST).commit().edit("src/prices.py", "10", "11")
    run = verify(project)
    assert (run.verdict, outcomes(run)["test_one"]) == (FAILED, "failed")


@pytest.mark.long
def test_a_secret_in_the_id_of_a_test_is_not_stored(project):
    secret = project.env["STRIPE_API_KEY"] = "sk_live_9fQ2xLmP7vTz4KbW8nRc3YhD"
    test = """
        import os, prices, pytest

        @pytest.mark.parametrize("count", [0, 1])
        @pytest.mark.parametrize("key", [os.environ["STRIPE_API_KEY"]])
        def test_total(key, count):
            assert prices.total(count) == 10 * count
        """
    library(project, {"tests/test_a.py": test}).edit("prices.py", "10", "11")
    assert verify(project).verdict == FAILED
    assert secret not in (project.root / ".freshcheck/proof.json").read_text()
    project.edit("prices.py", "count * 11", "10 * count")
    assert verify(project).verdict == VERIFIED


@pytest.mark.parametrize(
    ("call", "state"), [("flask.abort(403)", "proven"), ("flask.render_template('typo')", "open")]
)
def test_a_crash_that_the_framework_answers_with_500_has_not_run(project, call, state):
    test = """
        import flask, prices

        def test_no_leak():
            app = flask.Flask("shop")
            app.get("/<int:count>")(prices.total)
            assert "password" not in app.test_client().get("/1").text
        """
    files = {"prices.py": f"import flask\n\n{PRICES}", "tests/test_a.py": test}
    library(project, files).edit("prices.py", "count * 10", call)
    assert states(verify(project)) == {"total": state}
