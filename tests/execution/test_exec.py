"""`freshcheck exec`, with real tools against real servers."""

import signal
import sys

import pytest

from freshcheck.execution import execute
from tests.scratch import BAD_USAGE, STALE, UNPROVEN, VERIFIED, free_port, is_alive, wait_for

PRELUDE = """
import json, os, pathlib, subprocess, sys, time, urllib.request

def get(path="/value", data=None):
    try:
        with urllib.request.urlopen(os.environ["FRESHCHECK_URL"] + path, data, 5) as answer:
            return json.load(answer)["value"]
    except OSError:
        return None

def edit(old, new):
    file = pathlib.Path("logic.py")
    file.write_text(file.read_text().replace(old, new))

def until(condition, nudge=lambda: None):
    for turn in range(1, 2000):
        if condition():
            return
        time.sleep(0.03)
        if turn % 100 == 0:
            nudge()
    sys.exit("timed out")
"""


def script(code):
    return [sys.executable, "-c", PRELUDE + code]


def run_exec(project, cmd, *flags):
    return project.freshcheck("exec", "--json", *flags, "--", *cmd)


def test_the_tool_meets_the_new_code_and_its_exit_code_is_passed_on(project):
    server = project.app().commit().up()
    project.edit("logic.py")
    run = run_exec(project, ["touch", "ran"], "--restart", "never")
    assert (run.verdict, run.json["exit"]) == (STALE, None)
    assert not (project.root / "ran").exists()

    project.env |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    run = run_exec(project, [*script("print(get(), sys.argv[1]); sys.exit(7)"), "{url}/x"])
    assert (run.verdict, run.json["exit"], run.err) == ((7, "failed"), 7, f"newer {server.url}/x\n")

    as_it_is = ("--restart", "never")
    assert run_exec(project, ["sh", "-c", "kill -USR1 $$"], *as_it_is).code == 128 + signal.SIGUSR1
    line = (
        "cat; freshcheck status >&2; touch logic.py; echo > out.txt # Authorization: Bearer abc123"
    )
    run = project.freshcheck("exec", *as_it_is, "sh", "-c", line, input="typed\n")
    assert (run.code, run.out) == (0, "typed\n")
    assert "verified" in run.err and "abc123" not in run.err
    assert run_exec(project, ["no-such-tool"]).verdict == run_exec(project, []).verdict == BAD_USAGE
    assert server.get().state == "fresh"


LAPSE = """
edit("old", "newer")
until(lambda: "is stale" in pathlib.Path(".freshcheck/logs/server.log").read_text())
edit("newer", "old")
"""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("edit('old', 'newer'); sys.exit(1)", "changed"),
        (LAPSE, "for part of the run"),
        ("subprocess.run(['freshcheck', 'probe', '/value', '-e', '$.value exists'])", "replaced"),
    ],
    ids=["edited", "edited-and-undone", "replaced"],
)
def test_a_server_that_did_not_stay_fresh_voids_the_run(project, code, reason):
    run = run_exec(project.app().commit(), script(code))
    assert run.verdict == STALE and reason in run.json["stale"][0]["reason"], run
    assert not project.processes()


def test_a_reloader_that_made_the_server_fresh_again_does_not_hide_the_edit(project):
    code = "edit('old', 'newer'); until(lambda: get() == 'newer', lambda: os.utime('logic.py'))"
    run = run_exec(project.app("gunicorn", reload=True), script(code))
    assert (run.verdict, run.json["exit"]) == (STALE, 0), run
    assert [fault["path"] for fault in run.json["stale"]] == [".", "logic.py"]


def test_several_workers_are_one_server(project):
    project.app("gunicorn")
    run = run_exec(project, script("get()"), "--command", f"{project.command} --workers 3")
    assert run.verdict == VERIFIED, run


DAEMONISING = """
import signal

def leave_a_daemon(*_):
    line = "sleep 600 >/dev/null 2>&1 & echo $! > daemon"
    subprocess.run(line, shell=True, start_new_session=True)
    sys.exit(42)

signal.signal(signal.SIGTERM, leave_a_daemon)
pathlib.Path("ready").touch()
time.sleep(600)
"""


def test_a_signal_reaches_the_tool_and_nothing_is_left(project):
    project.app().write({"tool.py": PRELUDE + DAEMONISING})
    process = project.spawn("freshcheck exec -- python tool.py").process
    wait_for((project.root / "ready").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 42
    assert not is_alive(int((project.root / "daemon").read_text()))
    assert not project.processes()


def test_canaries_fire_for_the_tools_requests_when_required(project):
    project.app().commit().edit("logic.py")
    assert run_exec(project, script("get('/other')"), "--require", "edit").verdict == UNPROVEN
    run = run_exec(project, script("assert get(data=b'x') == 'newer'"), "--require", "edit")
    assert (run.verdict, run.json["canaries"][0]["fired"]) == (VERIFIED, True), run


def test_a_constant_counts_once_a_request_reads_it(project):
    project.app(logic="LIMIT = 1\nvalue = lambda _: {'value': LIMIT}").commit()
    project.edit("logic.py", "1", "20")
    assert run_exec(project, ["true"], "--require", "edit").verdict == UNPROVEN
    run = run_exec(project, script("get()"), "--require", "edit")
    assert run.verdict == VERIFIED and "It used the edit" in run.json["summary"]


def test_the_library_function_can_keep_the_output(project, tmp_path):
    project.app(command=[sys.executable, "app.py", "{port}"])
    with (tmp_path / "output").open("wb") as output:
        result = execute(script("print(get())"), root=project.root, output=output)
    assert (result.verdict, result.report.root) == ("verified", str(project.root))
    assert (tmp_path / "output").read_text() == "old\n"


HALVES = """
    from fastapi import FastAPI, Query

    app = FastAPI()

    @app.get("/share")
    def share(people: int = Query(ge=0, le=3)) -> int:
        return 12 // max(people, 1)
"""


@pytest.mark.long
def test_schemathesis_finds_the_input_that_breaks_the_edit(project):
    project.app("uvicorn").write({"app.py": HALVES}).commit()
    cmd = ["schemathesis", "run", "{url}/openapi.json", "--phases", "coverage", "--seed", "1"]
    run = run_exec(project, cmd, "--keep")
    assert run.verdict == VERIFIED, run
    project.edit("app.py", "max(people, 1)", "people")
    run = run_exec(project, cmd)
    assert run.verdict == (1, "failed") and "people=0" in run.err, run
