"""Test commands and tests that go wrong, and Ctrl-C."""

import signal

import pytest

from tests.scratch import FAILED, UNPROVEN, VERIFIED, wait_for
from tests.verification import teams
from tests.verification.teams import outcomes, states, verify

SAME = ("prices.py", "count * 10", "10 * count")


def with_a_test(body):
    return {"tests/test_more.py": f"import os, prices, time\n\ndef test_more():\n    {body}\n"}


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("no-such-runner", "not run. The program `no-such-runner` was not found"),
        (f"{teams.PYTEST} -k nothing_at_all", "collected no test"),
        ("python -m unittest discover -s tests", "collected no test"),
        ("sleep 1000", "`sleep 1000` hung, and was stopped after 20 s"),
        ("python -m no_such_runner", "1 fails on the base too"),
    ],
)
def test_a_command_that_runs_no_test_is_named_and_the_search_goes_on(project, command, line):
    teams.make(project, test=command).edit(*SAME)
    run = verify(project, *["--timeout", "5"] * command.startswith("sleep"))
    assert (run.verdict, run.json["failures"]) == (UNPROVEN, [])
    assert line in run.json["tests_summary"] and run.json["requests"]
    assert project.processes() == []


def test_any_other_command_is_one_observation(project):
    script = "import prices\nassert prices.total(1) == 10\n"
    teams.make(project, {"smoke.py": script}, test="python smoke.py").edit("prices.py", "10", "11")
    run = verify(project)
    assert (run.verdict, outcomes(run)) == (FAILED, {"python smoke.py": "failed"})
    project.edit("prices.py", "count * 11", "10 * count")
    assert verify(project).verdict == VERIFIED


@pytest.mark.long
def test_a_test_that_passes_the_second_time_is_flaky(project):
    body = "prices.total(1); assert os.path.exists('ran') or os.mkdir('ran')"
    teams.make(project).write(with_a_test(body)).edit(*SAME)
    run = verify(project)
    assert (run.verdict, outcomes(run)["test_more"]) == (VERIFIED, "flaky")


@pytest.mark.long
def test_an_edit_that_breaks_only_the_first_run_of_a_test_is_a_failure(project):
    teams.make(project, with_a_test("prices.total(1)"))
    once = "    os.path.exists('cache') or os.mkdir('cache') or open('cache/prices')\n    return"
    project.edit("prices.py", "    return", once)
    project.edit("prices.py", "def ", "import os\ndef ")
    run = verify(project)
    assert (run.verdict, outcomes(run)["test_more"]) == (FAILED, "failed")


def test_a_test_that_needs_a_browser_stops_no_other(project):
    e2e = "import playwright.sync_api\n\ndef test_page():\n    pass\n"
    teams.make(project).write({"tests/test_e2e.py": e2e}).edit(*SAME)
    run = verify(project)
    assert run.verdict == VERIFIED and run.json["tests_summary"] == "1 passed; 1 needs a browser"


@pytest.mark.long
def test_a_test_that_the_edit_makes_hang_is_a_failure(project):
    teams.make(project, with_a_test("prices.total(2)"))
    project.edit(
        "prices.py",
        "    return",
        "    while count == 2:\n        __import__('time').sleep(1)\n    return",
    )
    run = verify(project, "--timeout", "8")
    assert (run.verdict, outcomes(run)["test_more"]) == (FAILED, "failed")
    assert "stopped at the time limit" in run.json["tests_summary"]


@pytest.mark.long
def test_tests_that_had_no_time_to_run_are_given_more_and_not_asked_for(project):
    slow = "".join(f"def test_{n}(): time.sleep(1)\n" for n in range(18))
    tests = f"import prices, time\n{slow}def test_many(): assert prices.total(10000) == 90000\n"
    project.write({"prices.py": teams.FLASK["prices.py"]}).configure(test=teams.PYTEST).commit()
    project.write({"test_slow.py": tests}).edit("prices.py", *teams.DISCOUNT)
    assert verify(project, "--timeout", "4").verdict == UNPROVEN
    assert "`freshcheck verify --timeout 12`" in project.freshcheck("proof").out
    assert verify(project, "--timeout", "12").verdict == VERIFIED


@pytest.mark.long
def test_a_new_test_that_the_sandbox_breaks_is_no_failure_and_no_pass(project):
    outside = project.beside("elsewhere").root / "file"
    teams.make(project).write(with_a_test(f"open({str(outside)!r}, 'w')")).edit(*SAME)
    run = verify(project)
    assert (run.verdict, outcomes(run)["test_more"]) == (UNPROVEN, "refused")
    assert "sandbox-allow" in run.json["next"] and not run.json["failures"]
    project.configure(
        command=project.command or "flask --app app run --port {port}",
        test=teams.PYTEST,
        sandbox_allow=[str(outside.parent)],
    )
    assert "add --sandbox" in verify(project).json["tests_summary"] and not outside.exists()
    assert verify(project, "--sandbox").verdict == VERIFIED and outside.exists()


def test_ctrl_c_keeps_the_evidence_and_leaves_nothing(project):
    note = project.note_path("waiting")
    body = f"prices.total(1); open({str(note)!r}, 'w').close(); time.sleep(1000)"
    teams.make(project, {"tests/test_zz.py": with_a_test(body)["tests/test_more.py"]}).edit(*SAME)
    process = project.spawn("freshcheck verify").process
    wait_for(note.exists, "the slow test")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130 and project.processes() == []
    run = project.freshcheck("proof", "--json")
    assert (run.verdict, states(run)) == (VERIFIED, {"total": "proven"})


def test_an_edit_that_breaks_an_import_fails_each_module_and_runs_none_on_the_base(project):
    note = project.note_path("ran")
    teams.make(project, with_a_test(f"prices.total(1); open({str(note)!r}, 'w')"), command=None)
    project.edit("prices.py", "def total", "RATE = no_such_name\ndef total")
    project.edit(*SAME)
    assert outcomes(verify(project))["tests/test_more.py"] == "failed" and not note.exists()
