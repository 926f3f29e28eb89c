"""`verify` on a change with tests, without tests, and with both."""

import shlex

import pytest

from freshcheck.verification import verify as verify_in_python
from tests.scratch import FAILED, UNPROVEN, UNREACHABLE, VERIFIED
from tests.verification import teams
from tests.verification.teams import DISCOUNT, TEST_OF_THE_DISCOUNT, outcomes, states, verify

NICK = ("<p>{{ name }}</p>", '<p class="nick">{{ name }}</p>')


@pytest.mark.long
def test_tests_prove_a_part_and_a_printed_probe_proves_the_rest(project):
    teams.make(project).write({"tests/test_discount.py": TEST_OF_THE_DISCOUNT})
    project.edit("prices.py", *DISCOUNT)
    project.edit("templates/team.html", *NICK)
    run = project.freshcheck("verify")
    lines = [line.strip() for line in run.out.splitlines()]
    assert (run.code, lines[0]) == (4, "unproven  1 of 2 places"), run
    assert "tests    2 passed; 1 of them fails on the old code" in lines
    assert lines[-1] == "next: If that answer is as you meant it, run its probe."
    [probe] = [line for line in lines if line.startswith("freshcheck probe")]
    assert project.freshcheck(*shlex.split(probe)[1:]).code == 0
    assert project.freshcheck("proof", "--json").verdict == VERIFIED
    assert (project.root / "notes.txt").read_text() == "mine\n"
    assert project.processes() == []


def test_only_the_tests_that_lead_to_the_change_run(project):
    teams.make(project).edit("prices.py", "count * 10", "10 * count")
    run = verify(project)
    assert (run.verdict, outcomes(run)) == (VERIFIED, {"test_one": "passed"})
    assert run.json["failures"] == [] and run.json["requests"][0]["diff"] == []


@pytest.mark.long
def test_a_test_that_the_edit_breaks_fails_the_proof_until_it_passes(project):
    teams.make(project).edit("prices.py", "* 10", "* 11")
    run = verify(project)
    assert (run.verdict, outcomes(run)) == (FAILED, {"test_one": "failed"})
    assert [each["what"] for each in run.json["failures"]] == ["tests/test_orders.py::test_one"]
    assert project.probe("/orders/1", "-e", "$.total == 11").verdict == VERIFIED
    assert project.freshcheck("proof", "--json").verdict == FAILED
    project.edit("tests/test_orders.py", "10", "11")
    assert verify(project).verdict == VERIFIED


@pytest.mark.long
def test_a_failed_test_that_is_deleted_fails_no_more(project):
    teams.make(project).edit("prices.py", "* 10", "* 11")
    assert verify(project).verdict == FAILED
    project.write({"tests/test_orders.py": TEST_OF_THE_DISCOUNT.replace("90000", "110000")})
    assert verify(project).verdict == VERIFIED


@pytest.mark.long
def test_a_test_that_fails_on_the_base_too_blocks_nothing(project):
    broken = "import prices\n\ndef test_broken():\n    assert prices.total(2) == 0\n"
    teams.make(project, {"tests/test_broken.py": broken})
    project.edit("prices.py", "count * 10", "10 * count")
    run = verify(project)
    assert (run.verdict, outcomes(run)["test_broken"]) == (VERIFIED, "fails on the base too")


@pytest.mark.long
def test_a_new_test_that_fails_on_both_is_a_failure(project):
    teams.make(project).write({"tests/test_discount.py": TEST_OF_THE_DISCOUNT})
    project.edit("prices.py", "count * 10", "10 * count")
    run = verify(project)
    assert (run.verdict, outcomes(run)["test_many"]) == (FAILED, "failed")


def test_a_test_that_fails_without_a_declaration_needs_it(project):
    decorated = "import functools\n\n\n@functools.cache\ndef total"
    test = "import prices\n\ndef test_cached():\n    assert prices.total.cache_info()\n"
    teams.make(project, command=None, files={"app.py": "", "tests/test_orders.py": ""})
    (project.root / "tests/test_notes.py").unlink()
    project.commit().write({"tests/test_prices.py": test}).edit("prices.py", "def total", decorated)
    run = verify(project)
    assert run.verdict == VERIFIED and run.json["tests"][0]["fails_on_old_code"]
    assert "needed" in {place["evidence"] for place in run.json["places"]}


def test_an_app_with_no_tests_gets_the_search(project):
    teams.make(project, test=None)
    project.git("rm", "-rq", "tests")
    project.commit().edit("templates/team.html", *NICK)
    run = verify(project)
    assert (run.verdict, run.json["tests"]) == (UNPROVEN, [])
    assert [each["path"] for each in run.json["requests"]] == ["/team"]


def test_no_change_starts_nothing(project):
    run = verify(teams.make(project, command="false"))
    assert (run.verdict, run.json["summary"]) == (VERIFIED, "There is no change.")


@pytest.mark.long
def test_a_server_that_no_longer_starts_is_a_failure_though_the_tests_pass(project):
    serve = "import sys\nfrom app import app\nimport prices\nprices.total(1)\n"
    serve += "app.run(port=int(sys.argv[1]))\n"
    teams.make(project, {"serve.py": serve}, command="python serve.py {port}")
    project.edit("prices.py", "total(count)", "total(count, rate)")
    project.edit("app.py", "total(count)", "total(count, 1)")
    run = verify(project)
    assert (run.verdict, outcomes(run)["test_one"]) == (UNREACHABLE, "passed")
    assert "TypeError" in run.json["log"]
    assert project.freshcheck("proof", "--json").verdict == FAILED
    project.edit("prices.py", "rate", "rate=1")
    assert verify(project).verdict == VERIFIED


@pytest.mark.long
def test_advice_goes_from_verify_to_a_probe_to_a_test_and_never_back(project):
    teams.make(project).edit(
        "prices.py", "    return", "    if hash((count,)) == 7:\n        return 0\n    return"
    )
    assert "Run `freshcheck verify`" in project.freshcheck("proof", "--json").json["next"]
    run = verify(project)
    assert (run.verdict, states(run)) == (UNPROVEN, {"total": "open"})
    assert "freshcheck probe /orders/1" not in project.freshcheck("verify").out
    for advice in (run.json["next"], project.freshcheck("proof", "--json").json["next"]):
        assert advice.startswith("Write a test in tests/test_orders.py that runs `return 0` at")
        assert "fill in `freshcheck probe /orders/" in advice and "--waive prices.py:3" in advice


def test_a_printed_probe_is_advised_only_until_it_has_run(project):
    teams.make(project, test=None).git("rm", "-rq", "tests")
    project.commit().edit("prices.py", "count * 10", "count * 11 if count < 10**9 else abs(count)")
    probe = verify(project).json["requests"][0]["probe"]
    assert shlex.join(probe) in project.freshcheck("proof", "--json").json["next"]
    advice = project.freshcheck(*probe[1:], "--json").json["next"]
    assert advice.startswith("Write a test that evaluates `abs(count)`")


@pytest.mark.long
def test_the_python_api_and_markdown(project, monkeypatch):
    teams.make(project).edit("prices.py", "count * 10", "10 * count")
    monkeypatch.setenv("PATH", project.env["PATH"])
    result = verify_in_python(root=project.root)
    assert (result.verdict, [test.id for test in result.tests]) == (
        "verified",
        ["tests/test_orders.py::test_one"],
    )
    report = project.freshcheck("verify", "--markdown").out
    assert report.startswith("### freshcheck verify: verified") and "| proven |" in report


DJANGO = {
    "manage.py": """
        import os
        import sys

        from django.core.management import execute_from_command_line

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
        execute_from_command_line(sys.argv)
        """,
    "settings.py": """
        SECRET_KEY, DEBUG, ROOT_URLCONF, INSTALLED_APPS = "key", True, "shop.urls", ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
        """,
    "shop/__init__.py": "",
    "shop/urls.py": """
        from django.urls import path

        from . import views

        urlpatterns = [path("total/", views.total, name="sum"), path("about/", views.about)]
        """,
    "shop/views.py": """
        from django.http import JsonResponse


        def total(request):
            return JsonResponse({"total": 10})


        def about(request):
            return JsonResponse({})
        """,
    "shop/tests.py": """
        from django.test import TestCase
        from django.urls import reverse


        class Pages(TestCase):
            def test_by_name(self):
                self.assertEqual(self.client.get(reverse("sum")).json(), {"total": 10})

            def test_elsewhere(self):
                self.assertEqual(self.client.get("/about/").json(), {})
        """,
}


@pytest.mark.parametrize("flags", ["", " --parallel 2"])
def test_djangos_runner_gets_the_tests_that_name_the_route(project, flags):
    project.write(DJANGO).write({".gitignore": "__pycache__/\n*.sqlite3\n"})
    assert project.freshcheck("init", "--json").json["test"] == "python manage.py test"
    project.edit("freshcheck.toml", "manage.py test", f"manage.py test{flags}")
    project.commit().edit("shop/views.py", '{"total": 10}', "dict(total=10)")
    run = verify(project)
    assert (run.verdict, outcomes(run)) == (VERIFIED, {"test_by_name": "passed"})


@pytest.mark.long
def test_xdist(project):
    teams.make(project, test=f"{teams.PYTEST} -n1").edit("prices.py", *DISCOUNT)
    run = verify(project.write({"tests/test_discount.py": TEST_OF_THE_DISCOUNT}))
    assert (run.verdict, outcomes(run)) == (VERIFIED, {"test_many": "passed", "test_one": "passed"})


def test_a_library_with_unittest(project):
    test = """
        import unittest

        import prices


        class Prices(unittest.TestCase):
            def test_total(self):
                self.assertEqual(prices.total(2), 20)
        """
    project.write({"prices.py": teams.FLASK["prices.py"], "tests/test_prices.py": test})
    init = project.freshcheck("init", "--json").json
    assert (init["test"], init["next"]) == (
        "python -m unittest discover -s tests",
        "freshcheck verify",
    )
    project.commit().edit("prices.py", "count * 10", "10 * count")
    run = verify(project)
    assert (run.verdict, outcomes(run)) == (VERIFIED, {"test_total": "passed"})


@pytest.mark.long
def test_a_deleted_branch_is_proven_by_a_test_that_enters_it_on_the_old_code(project):
    teams.make(project).edit("prices.py", *DISCOUNT)
    project.commit().write({"prices.py": teams.FLASK["prices.py"]})
    run = verify(project)
    assert run.verdict == UNPROVEN and run.json["tests"]
    project.write({"tests/test_many.py": TEST_OF_THE_DISCOUNT.replace("90000", "100000")})
    assert verify(project).verdict == VERIFIED


@pytest.mark.long
def test_a_change_to_tests_alone_runs_them(project):
    teams.make(project).write({"tests/test_discount.py": TEST_OF_THE_DISCOUNT})
    run = verify(project)
    assert (run.verdict, outcomes(run)) == (FAILED, {"test_many": "failed"})
    project.edit("tests/test_discount.py", "90000", "100000")
    assert verify(project).verdict == VERIFIED


def test_an_error_that_starlettes_client_drops_is_no_answer(project):
    app = "import json, fastapi\napp = fastapi.FastAPI()\n"
    app += "@app.get('/')\ndef home():\n    return 1\n"
    test = """
        from fastapi.testclient import TestClient
        from app import app

        def test_home():
            assert TestClient(app, raise_server_exceptions=False).get("/").content
        """
    project.write({"app.py": app, "test_app.py": test}).commit()
    project.edit("app.py", "return 1", "return json.loads('{')")
    run = project.freshcheck("exec", "--json", "--no-server", *teams.PYTEST.split())
    assert (run.json["exit"], states(run)) == (0, {"home": "open"})


def test_init_gives_djangos_runner_the_settings_for_tests(project):
    project.write({**DJANGO, "config/settings/test.py": "from settings import *\n"})
    found = project.freshcheck("init", "--json").json["test"]
    assert found == "python manage.py test --settings=config.settings.test"
