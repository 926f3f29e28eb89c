"""The probe from end to end, through the command."""

import contextlib
import os
import shutil
import signal
import sys

import psutil
import pytest

from tests.scratch import BAD_USAGE, FAILED, STALE, UNPROVEN, UNREACHABLE, VERIFIED, wait_for

NEWER = ("/value", "--expect", '$.value == "newer"')
KEYS = {"schema", "verdict", "before", "after", "stale", "expectations", "canaries", "diff", "next"}
COUNTING = """
    def value(query):
        with open("../hits", "a") as hits:
            hits.write("x")
        return {"value": "old"}
"""


def test_a_stale_server_is_caught_and_then_replaced(project):
    server = project.app().commit().up()
    project.edit("logic.py")
    caught = project.probe(*NEWER, "--restart", "never")
    assert caught.verdict == STALE
    assert [fault["path"] for fault in caught.json["stale"]] == ["logic.py"]

    proved = project.probe(*NEWER)
    before, after = proved.json["before"]["stamp"], proved.json["after"]["stamp"]
    assert proved.verdict == VERIFIED
    assert set(proved.json) >= KEYS and len(proved.out) < 2000
    assert (before["state"], after["state"]) == ("stale", "fresh")
    assert all(before[key] != after[key] for key in ("build", "loaded", "boot"))
    assert proved.json["diff"] == [
        {"path": "$.value", "kind": "changed", "before": "old", "after": "newer"}
    ]
    assert server.get().headers["Freshcheck-Boot"] == after["boot"]

    unmoved = project.probe(*NEWER, "--restart", "if-stale")
    assert unmoved.json["after"]["stamp"]["boot"] == after["boot"]
    report = project.freshcheck("probe", "/value", "-e", "$.value == 1")
    assert report.code == 1 and "\x1b" not in report.out
    assert report.out.startswith("failed") and report.out.splitlines()[-1].startswith("next: ")


def test_a_server_that_the_probe_started_is_stopped_unless_kept(project):
    project.app().edit("logic.py")
    outside_git = project.probe(*NEWER)
    assert (outside_git.verdict, outside_git.json["before"]) == (VERIFIED, None)
    assert "Outside git" in outside_git.json["summary"]
    assert project.processes() == []
    assert project.probe(*NEWER, "--restart", "never").verdict == UNREACHABLE
    project.probe(*NEWER, "--keep")
    assert project.status().json["state"] == "fresh"
    assert project.commit().git("status", "--porcelain", "--ignored").split() == [
        "!!",
        ".freshcheck/",
        "!!",
        "__pycache__/",
    ]


def test_a_post_is_sent_exactly_once_and_nothing_is_reset_unasked(project):
    project.app(logic=COUNTING, reset="echo >> ../resets").commit().up()
    project.edit("logic.py")
    posted = project.probe(*NEWER, "-d", "a=1")
    assert (posted.verdict, posted.json["before"]["status"]) == (VERIFIED, None)
    assert (project.root.parent / "hits").read_text() == "x"
    assert not (project.root.parent / "resets").exists()
    assert project.probe(*NEWER, "-d", "a=1", "--reset").verdict == VERIFIED
    assert (project.root.parent / "hits").read_text() == "xxx"
    assert (project.root.parent / "resets").read_text() == "\n\n"


def test_an_edit_with_no_function_body(project):
    project.app(logic="VALUE = 'old'\nOTHER = 1\nvalue = lambda _: {'value': VALUE}").commit()
    project.edit("logic.py")
    assert project.probe(*NEWER).json["ground"] == "used"
    project.edit("logic.py", "OTHER = 1", "OTHER = 22")
    assert project.probe(*NEWER).verdict == UNPROVEN
    assert project.probe(*NEWER, "-X", "POST").verdict == UNPROVEN
    project.edit("logic.py", "newer", "newest")
    assert project.probe("/value", "-e", "$.value exists", "-X", "POST").json["ground"] == "used"
    project.write({"unused.py": "X = 1"})
    assert project.probe("/value", "-e", "$.value exists", "-X", "POST").verdict == UNPROVEN


def test_a_tree_that_moves_during_the_probe(project):
    project.write({"unused.py": ""})
    project.app(
        logic="import os\nvalue = lambda _: {'value': os.system('echo X=1 >> unused.py')}"
    ).commit()
    moved = project.probe("/value", "--expect", "$.value == 0")
    assert (moved.verdict, moved.json["ground"]) == (UNPROVEN, "moved")


def test_an_error_page_passes_only_when_the_status_is_expected(project):
    project.app(logic="def value(query):\n    return {'_status': 401}")
    project.up()
    flags = ("/value", "--restart", "never", "--expect", "$.password absent")
    assert project.probe(*flags).verdict == FAILED
    assert project.probe(*flags, "--expect", "status == 401").verdict == VERIFIED


@pytest.mark.parametrize(
    ("args", "settings", "pointer"),
    [
        (["/value"], {}, "bare 200"),
        (["/value", "-e", "status == 200"], {}, "bare 200"),
        (["/value", "-e", "$.a = 1"], {}, "^"),
        (["/value", "-X", "POST", "--changed", "$.a"], {}, "exactly once"),
        ([*NEWER, "--reset"], {}, "`reset`"),
        ([*NEWER, "--restart", "maybe"], {}, "maybe"),
        (NEWER, {"comand": "x"}, "Did you mean `command`"),
        (NEWER, {"command": "no-such-server --port {port}"}, "no-such-server"),
        (NEWER, {"restart_command": "true"}, "needs `url`"),
        ([*NEWER, "--isolated"], {"command": "python app.py 1"}, "{port}"),
    ],
)
def test_bad_usage_points_at_the_mistake(project, args, settings, pointer):
    refused = project.app(**settings).probe(*args)
    assert refused.verdict == BAD_USAGE
    assert pointer in refused.json["error"]
    assert set(refused.json) >= KEYS


def test_with_no_command_at_all(project):
    refused = project.freshcheck("probe", *NEWER)
    assert (refused.code, refused.out) == (2, "")
    assert "--command" in refused.err and "Traceback" not in refused.err


@pytest.mark.parametrize(
    ("logic", "settings", "shown"),
    [
        ("raise RuntimeError('no database')", {}, "RuntimeError: no database"),
        ("import threading\ndef connect(): threading.Event().wait()\nconnect()", {}, "in connect"),
        ("", {"build": "echo no compiler; exit 3"}, "no compiler"),
        ("", {"ready": "/health"}, "404"),
        ("import os\nvalue = lambda _: os._exit(1)", {}, ""),
    ],
    ids=["dies", "hangs", "build", "not ready", "dies in the request"],
)
def test_a_server_that_does_not_come_up(project, logic, settings, shown):
    unreachable = project.app(logic=logic, **settings).probe(*NEWER, "--timeout", "4")
    assert unreachable.verdict == UNREACHABLE
    assert shown in unreachable.json.get("log", "")
    assert project.processes() == []


def test_a_broken_edit_does_not_cost_the_running_server(project):
    server = project.app().up()
    project.edit("logic.py", "return", "return return")
    assert project.probe(*NEWER).verdict == UNREACHABLE
    assert server.get().value == "old"
    project.write({"logic.py": "import nothing_like_it"})
    assert project.probe(*NEWER).verdict == UNREACHABLE
    project.write({"logic.py": "value = lambda _: {'value': 'newer'}"})
    assert project.probe(*NEWER).verdict == VERIFIED
    assert server.get().value == "newer"


def test_an_interrupt_that_lands_in_a_finaliser_is_not_lost(project):
    script = """
        import signal, threading
        from freshcheck import cli

        class Doomed:
            def __del__(self):
                signal.raise_signal(signal.SIGTERM)

        cli._run = lambda args: [bool(Doomed()), threading.Event().wait(60)]
        cli.main()
    """
    run = project.write({"script.py": script}).run("python", "script.py")
    assert (run.code, run.err) == (128 + signal.SIGTERM, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process(project, number):
    project.app(logic="import threading\nopen('../booting', 'w')\nthreading.Event().wait()")
    probe = project.spawn("freshcheck probe /value -e '$.value exists'")
    wait_for((project.root.parent / "booting").exists)
    os.kill(probe.process.pid, number)
    assert probe.process.wait() == 128 + number
    assert (project.processes(), probe.output()) == ([], "")


def test_a_command_that_chooses_its_own_port(project):
    project.app(
        logic="VALUE = 'old'\nvalue = lambda _: {'value': VALUE}", command="python app.py 0"
    )
    project.commit().edit("logic.py")
    assert project.probe("/value", "--changed", "$.value", "--keep").verdict == VERIFIED
    assert project.status().json["state"] == "fresh"


def test_text_from_the_server_stays_text(project):
    project.app(logic=r"value = lambda _: {'value': '\x1b[2J\x9b\u202e\ud800'}")
    report = project.freshcheck("probe", "/value", "-e", "$.value == 1").out
    assert "got" in report and all(c.isprintable() or c == "\n" for c in report)


def test_the_python_api(project):
    project.app().commit().edit("logic.py")
    code = f"""
from freshcheck.probe import Verdict, probe
result = probe("/value", expect='$.value == "newer"', root={str(project.root)!r})
assert result.verdict is Verdict.VERIFIED and result.canaries[0].fired, result
print(result.to_json()["verdict"])
"""
    assert project.beside("elsewhere").run(sys.executable, "-c", code).out == "verified\n"
    assert project.run(sys.executable, "-m", "freshcheck", "--version").out.startswith("freshcheck")


def test_a_value_that_differs_from_boot_to_boot_proves_nothing(project):
    logic = """
        import os

        def value(query):
            if query:
                return {"value": "old"}
            return {"value": os.getpid()}
    """
    project.app(logic=logic).commit().edit("logic.py")
    assert project.probe("/value", "--changed", "$.value").verdict == UNPROVEN


@pytest.mark.skipif(not shutil.which("setpriv"), reason="root may write anywhere")
def test_a_read_only_project_in_an_ascii_locale(project):
    project.app().commit().edit("logic.py", "old", "né")
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project.root.chmod(0o555)
    plain_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    probe = project.run(*plain_user, "freshcheck", "probe", "/value", "-e", '$.value == "né"')
    verify = project.run(*plain_user, "freshcheck", "receipt", "verify")
    project.root.chmod(0o755)
    assert (probe.code, verify.code) == (0, 0), (probe, verify)
    assert not (project.root / ".freshcheck").exists()


def test_the_running_server_is_the_before_of_an_edit_to_an_ignored_file(project):
    project.write({".gitignore": "__pycache__/\nlocal.json", "local.json": "old"})
    project.app(logic="HELD = open('local.json').read()\nvalue = lambda _: {'value': HELD}")
    project.commit().up()
    project.edit("local.json")
    assert project.probe("/value", "--changed", "$.value").verdict == VERIFIED


def test_taking_verified_work_back_does_not_verify_every_request(project):
    logic = """
        from other import A
        B = "b0"
        a, b, c = (lambda q: {"value": A}), (lambda q: {"value": B}), (lambda q: {"value": "c0"})
    """

    def probe(value):
        return project.probe(f"/{value[0]}", "-e", f'$.value == "{value}"').verdict

    project.write({"other.py": 'A = "a0"'}).app(logic=logic).commit().edit("other.py", "a0", "a1")
    project.edit("logic.py", "b0", "b1")
    assert probe("b1") == VERIFIED
    project.edit("logic.py", "b1", "b0")
    assert [probe("c0"), probe("b0"), probe("a1")] == [UNPROVEN, UNPROVEN, VERIFIED]


def test_a_new_crash_is_not_the_changed_status_that_was_meant(project):
    project.app().commit().edit("logic.py", '"old"', "1 / 0")
    assert project.probe("/value", "--changed", "status").verdict == FAILED


def test_mending_a_committed_syntax_error_is_exercised_by_running_the_file(project):
    project.app().edit("logic.py", '"old"', '"old" old')
    project.commit().edit("logic.py", '"old" old', '"newer"')
    assert project.probe(*NEWER).json["ground"] == "canary"


def test_a_cookie_that_the_answer_sets_is_not_printed(project):
    project.app().edit(
        "app.py", '[("Content', '[("Set-Cookie", "sid=planted-in-cookie"), ("Content'
    )
    run = project.probe("/value", "-e", "header Set-Cookie exists")
    assert run.verdict == VERIFIED and "planted" not in run.out


@pytest.mark.parametrize(
    "flags", [("--expect", "$.value[ exists"), ("--expect", "$.value exists", "--base", "nope")]
)
def test_bad_usage_starts_nothing(project, flags):
    project.app(command="touch ../started; python app.py {port}").commit()
    assert project.probe("/value", *flags).code == 2
    assert not (project.root.parent / "started").exists()


def test_an_edit_during_the_build_is_a_move(project):
    project.app(build="echo 'EXTRA = 1' >> logic.py").commit().edit("logic.py")
    run = project.probe("/value", "--expect", '$.value == "newer"')
    assert (run.verdict, run.json["ground"]) == (UNPROVEN, "moved")


@pytest.mark.parametrize("flags", [(), ("--isolated",)])
@pytest.mark.parametrize("edit", ["echo other > name.cfg", "echo base > name.cfg", "rm name.cfg"])
def test_an_edit_just_after_the_launch_is_not_taken_for_served(project, edit, flags):
    script = f"""
        export NAME=$(cat name.cfg)
        [ -e ../edited ] || {{ {edit}; touch ../edited; }}
        exec python app.py $1
    """
    logic = "import os\nvalue = lambda query: {'name': os.environ['NAME']}"
    project.app(logic=logic, command="sh start.sh {port}")
    project.write({"start.sh": script, "name.cfg": "base\n"}).commit()
    project.write({"name.cfg": "gone\n"})
    run = project.probe("/value", "--expect", '$.name == "gone"', "--require", "none", *flags)
    assert (run.verdict, run.json["ground"]) == (UNPROVEN, "moved")
    assert not project.processes()


def test_an_error_while_the_new_server_boots_does_not_cost_the_running_one(project):
    server = project.app().commit().up()
    project.edit("logic.py")
    code = """if True:
        from freshcheck.probe import probe
        probe("/value", expect="$.value exists", meanwhile=lambda: 1 / 0)
    """
    assert "ZeroDivisionError" in project.run(sys.executable, "-c", code).err
    assert wait_for(server.try_get, "the server", timeout=20).value == "newer"


def test_an_interrupt_does_not_wait_for_git(project):
    project.app().commit().hold_git_until("../never")
    probe = project.spawn("freshcheck probe /value --expect '$.value exists'").process

    def is_in_git():
        with contextlib.suppress(psutil.Error):
            return any(
                "git" in " ".join(each.cmdline()) for each in psutil.Process(probe.pid).children()
            )

    wait_for(is_in_git, "git")
    probe.terminate()
    assert probe.wait(60) == 128 + signal.SIGTERM
    assert not project.processes()


def test_an_isolated_server_that_cannot_be_attached_is_rid_of_old_bytecode(project):
    project.app(added=True, command="python -E app.py {port}").commit()
    logic = project.root / "logic.py"
    project.run("python", "-c", "import logic")
    times = logic.stat()
    project.edit("logic.py", "old", "new")
    os.utime(logic, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert project.probe("/value", "--isolated", "--expect", '$.value == "new"').verdict == VERIFIED
    assert not project.processes()


def test_a_served_module_counts_though_it_is_named_like_a_test(project):
    logic = "import ab_test\n\ndef value(query):\n    return {'value': query and ab_test.pick()}\n"
    project.app(logic=logic).write({"ab_test.py": "def pick():\n    return 'old'\n"}).commit()
    project.edit("ab_test.py")
    assert project.probe("/value", "--expect", "$.value exists").verdict == UNPROVEN
    assert project.probe("/value?b=1", "--expect", "$.value exists").verdict == VERIFIED


def test_loading_does_not_exercise_a_body_that_can_hold_no_canary(project):
    compiled = "\njit = lambda function: function\n\n@jit\ndef fast():\n    return 1\n"
    logic = project.app().root / "logic.py"
    logic.write_text(logic.read_text() + compiled)
    project.commit().edit("logic.py", "return 1", "return 1 / 0")
    assert project.probe("/value", "-X", "POST", "-e", "$.value exists").verdict == UNPROVEN


@pytest.mark.parametrize("where", [".env", "the environment"])
def test_the_base_does_not_write_to_a_database_named_by_its_full_path(project, where):
    logic = """
        import os, dotenv

        dotenv.load_dotenv(".env")
        VALUE = "old"
        with open(os.environ["DATABASE"].removeprefix("sqlite:///"), "a") as database:
            database.write(VALUE)
        value = lambda _: {"value": VALUE}
    """
    project.app(logic=logic).commit().edit("logic.py")
    url = f"sqlite:///{project.root}/dev.db"
    if where == ".env":
        project.write({".env": f'DATABASE="{url}"'})
    else:
        project.env["DATABASE"] = url
    assert project.probe("/value", "--changed", "$.value").verdict == VERIFIED
    assert (project.root / "dev.db").read_text() == "newer"


def test_a_syntax_error_does_not_cost_up_the_running_server(project):
    server = project.app().up()
    project.edit("logic.py", "def ", "def def ")
    assert project.freshcheck("up", "--json").verdict == UNREACHABLE
    assert server.get().value == "old"


@pytest.mark.parametrize(("exit_code", "spared"), [(1, True), (0, False)])
def test_a_server_on_another_python_has_the_last_word_on_syntax(project, exit_code, spared):
    python = project.beside("other").write({"python": f"#!/bin/sh\nexit {exit_code}\n"}).root
    (python / "python").chmod(0o755)
    poses = f"import sys\nsys.version, sys.executable = '3.99.0 ', '{python}/python'\n"
    server = project.app(logic=poses + "value = lambda _: {'value': 'old'}").up()
    project.edit("logic.py", "import sys", "import import")
    assert project.probe("/value", "-e", "$.value exists").verdict == UNREACHABLE
    assert server.is_listening() == spared
