"""Canaries in the Python processes of a command, under `exec` and in a check's task."""

import pytest

from tests.scratch import FAILED, UNPROVEN, VERIFIED

PRICES = """
def total(qty):
    if qty > 9:
        return "old bulk"
    return "single"
"""
TESTS = """
import unittest

import prices


class Bulk(unittest.TestCase):
    def test_bulk(self):
        assert "bulk" in prices.total(10)


class Single(unittest.TestCase):
    def test_single(self):
        assert prices.total(1) == "single"


class Wrong(unittest.TestCase):
    def test_wrong(self):
        assert prices.total(10) == "free"
"""
BULK = "test_prices.py::Bulk::test_bulk"
MANAGE = """
import sys

from django.conf import settings
from django.core.management import execute_from_command_line

settings.configure(INSTALLED_APPS=["shop"])
if __name__ == "__main__":
    execute_from_command_line(sys.argv)
"""
COMMAND = """
from django.core.management import BaseCommand


class Command(BaseCommand):
    def handle(self, **options):
        self.stdout.write("old report")
"""
SCRIPT = """
import sys


def main():
    print("old", input(), __file__.endswith("script.py"))
    return 1 / int(sys.argv[1])


if __name__ == "__main__":
    main()
"""


@pytest.fixture
def shop(project):
    files = {"prices.py": PRICES, "test_prices.py": TESTS, "manage.py": MANAGE, "script.py": SCRIPT}
    files |= {"shop/__init__.py": "", "shop/management/commands/report.py": COMMAND}
    return project.app().write(files | {".gitignore": "__pycache__/\n.coverage\n"}).commit()


def run(project, line, *flags, input=""):
    return project.freshcheck("exec", "--json", *flags, "--", *line.split(), input=input)


def proof(project):
    return project.freshcheck("proof", "--json").json


@pytest.mark.parametrize(
    "line",
    [
        "pytest -q -W error -k bulk",
        "pytest -q -n 2 -k bulk",
        "coverage run -m pytest -q -k bulk",
        "python manage.py test --parallel 2 test_prices.Bulk test_prices.Single",
    ],
)
def test_a_test_run_proves_what_it_ran(shop, line):
    shop.edit("prices.py")
    done = run(shop, line, "--no-server", "--require", "edit")
    assert done.verdict == VERIFIED, done
    assert [(p["state"], p["how"]) for p in proof(shop)["places"]] == [("proven", BULK)]
    assert not shop.processes()


MOCKING = """
from unittest import mock

import prices


def test_mocked():
    with mock.patch("builtins.open") as opened, mock.patch("os.path.exists") as asked:
        prices.total(10)
    assert not (opened.called or asked.called)
"""


def test_a_canary_calls_nothing_that_a_test_has_mocked(shop):
    shop.write({"test_mocked.py": MOCKING}).commit().edit("prices.py")
    done = run(shop, "pytest -q test_mocked.py", "--no-server", "--require", "edit")
    assert done.verdict == VERIFIED, done


@pytest.mark.long
def test_a_command_that_imports_or_misses_the_edit_or_fails_proves_nothing(shop):
    shop.edit("prices.py")
    for line in ("python -m prices", "python prices.py", "pytest -q -k single"):
        assert run(shop, line, "--no-server", "--require", "edit").verdict == UNPROVEN
        assert run(shop, line, "--no-server").json["places"][0]["state"] == "open"
    assert run(shop, "pytest -q -k wrong", "--no-server").verdict == FAILED
    assert proof(shop)["places"][0]["state"] == "open"  # that test fails on the base too
    shop.edit("prices.py", "newer bulk", "newer")
    assert run(shop, "pytest -q -k bulk", "--no-server").verdict == FAILED
    assert proof(shop)["places"][0]["state"] == "failed"


def test_a_management_command_is_advised_and_proven(shop):
    shop.edit("shop/management/commands/report.py")
    advised = "freshcheck exec --no-server -- python manage.py report"
    assert advised in shop.probe("/value", "-e", "$.value exists").json["next"]
    assert advised in proof(shop)["next"]

    done = run(shop, "python manage.py report")
    assert (done.verdict, done.err) == (VERIFIED, "newer report\n"), done
    assert proof(shop)["places"][0]["state"] == "proven"


def test_a_script_keeps_its_input_its_output_and_its_traceback(shop):
    shop.edit("script.py")
    assert "python script.py" in proof(shop)["next"]
    bare = shop.run("python", "script.py", "0", input="typed\n")
    failed = run(shop, "python script.py 0", "--no-server", input="typed\n")
    assert failed.verdict == FAILED
    assert sorted(failed.err.splitlines()) == sorted((bare.out + bare.err).splitlines())

    done = run(shop, "python script.py 1", "--no-server", "--require", "edit", input="typed\n")
    assert (done.verdict, done.err) == (VERIFIED, "newer typed True\n"), done


@pytest.mark.long
def test_only_a_task_that_passes_is_credited(shop):
    with (shop.root / "freshcheck.toml").open("a") as file:
        for name in ("wrong", "bulk"):
            file.write(f'[[checks]]\nname = "{name}"\nrun = "pytest -q -k {name}"\n')
    shop.commit().edit("prices.py")
    assert shop.freshcheck("check", "--json", "wrong").verdict == FAILED
    assert proof(shop)["places"][0]["state"] == "open"

    assert shop.freshcheck("check", "--json", "bulk", "--require", "edit").verdict == VERIFIED
    assert proof(shop)["places"][0]["how"] == BULK


def test_a_tasks_requests_fire_canaries(shop):
    get = "import urllib.request as r; r.urlopen('{url}/value')"
    shop.write({"logic.py": "def value(_):\n    return {'value': 'old'}\n"})
    with (shop.root / "freshcheck.toml").open("a") as file:
        file.write(f'[[checks]]\nname = "get"\nrun = ["python", "-c", "{get}"]\n')
    shop.commit().edit("logic.py")
    done = shop.freshcheck("check", "--json", "--require", "edit")
    assert (done.verdict, done.json["places"][0]["state"]) == (VERIFIED, "proven"), done


def test_a_command_proves_no_declaration_that_it_has_patched(shop):
    shop.edit("script.py", "def main():", 'TITLE = "old"\n\n\ndef main():')
    shop.edit("script.py", 'print("old"', "print(TITLE")
    shop.write({"test_title.py": "import script\nscript.TITLE = 'patched'\nscript.main()\n"})
    shop.commit().edit("script.py")

    done = run(shop, "python test_title.py 1", "--no-server", input="typed\n")

    assert (done.verdict, done.json["places"][0]["state"]) == (VERIFIED, "open"), done
    assert "-- python script.py`" in proof(shop)["next"]


def test_a_template_that_a_command_renders_is_proven(shop):
    path = "shop/management/commands/report.py"
    shop.edit(path, '"old report"', 'Engine(["templates"]).render_to_string("report.html")')
    shop.edit(path, "BaseCommand\n", "BaseCommand\nfrom django.template import Engine\n")
    shop.write({"templates/report.html": "<p>old</p>"}).commit().edit("templates/report.html")
    done = run(shop, "python manage.py report", "--no-server")
    assert done.json["places"][0]["state"] == "proven", done


def test_a_command_does_not_prove_packages_that_nobody_installed(shop):
    shop.write({"requirements.txt": "flask\n"}).commit().edit("prices.py")
    shop.edit("requirements.txt", "flask", "flask==0.1")
    done = run(shop, "python -m unittest test_prices.Bulk", "--no-server")
    assert [place["state"] for place in done.json["places"]] == ["proven", "open"], done
