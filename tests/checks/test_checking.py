import json
from xml.etree import ElementTree

import pytest

from tests.scratch import BAD_USAGE, FAILED, STALE, UNPROVEN, UNREACHABLE, VERIFIED, free_port

PROBE = {"name": "value", "path": "/value", "expect": ["$.value exists"]}
BOOTS = "import os\nopen('../boots', 'a').write('x')\nvalue = lambda _: {'value': os.getpid()}"


def declare(project, *checks):
    with open(project.root / "freshcheck.toml", "a") as settings:
        for check in checks:
            settings.write("[[checks]]\n")
            settings.writelines(f"{key} = {json.dumps(value)}\n" for key, value in check.items())
    return project


def verdicts(run):
    return {check["name"]: check["verdict"] for check in run.json["checks"]}


def test_probes_tasks_and_services_on_one_boot(project):
    port = free_port()
    project.app(logic=f"import socket\nsocket.create_connection(('127.0.0.1', {port}))\n{BOOTS}")
    fetch = "import os, urllib.request as u; u.urlopen(os.environ['FRESHCHECK_URL'] + '/value')"
    declare(
        project,
        {**PROBE, "needs": ["seed"]},
        {**PROBE, "name": "again"},
        {"name": "seed", "run": 'test "$CI" = true && ! read line', "needs": "store"},
        {
            "name": "store",
            "run": f"python -m http.server -b 127.0.0.1 {port}",
            "ready": f"tcp://127.0.0.1:{port}",
        },
        {"name": "fetch", "run": ["python", "-c", fetch]},
        {"name": "slow", "run": "echo stuck; sleep 100", "timeout": 0.5, "full": True},
        {"name": "after slow", "run": "true", "needs": ["slow"], "full": True},
        {"name": "wipe", "run": "touch ../wiped", "unsafe": True},
    )
    quick = project.freshcheck("check", "--json", input="typed\n")
    assert quick.verdict == VERIFIED
    assert verdicts(quick) == dict.fromkeys(
        ["store", "seed", "value", "again", "fetch"], "verified"
    ) | {"wipe": None}
    assert (project.root.parent / "boots").read_text() == "x"
    assert project.run(
        "python", "-c", f"import socket; socket.create_connection(('127.0.0.1', {port}))"
    ).code

    full = project.freshcheck("check", "--full", "--junit", "report.xml")
    assert full.code == 1 and "did not finish in 0.5 s" in full.out and "| stuck" in full.out
    suite = ElementTree.parse(project.root / "report.xml").getroot()
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "2")
    assert not (project.root.parent / "wiped").exists()
    assert verdicts(project.freshcheck("check", "wipe", "--json")) == {"wipe": "verified"}
    assert (project.root.parent / "wiped").exists()
    assert "(full, needs slow)" in project.freshcheck("check", "--list").out


def test_twice_reports_what_differs(project):
    declare(project.app(logic=BOOTS), PROBE)
    steady = project.freshcheck("check", "--twice", "--json")
    assert (steady.verdict, steady.json["differences"]) == (
        VERIFIED,
        ["value: the answers differ at $.value"],
    )
    declare(project, {"name": "once", "run": "mkdir ../once"})
    flaky = project.freshcheck("check", "--twice", "--json")
    assert flaky.verdict == FAILED
    assert "once: verified the first time, failed the second" in flaky.json["differences"]


def test_nothing_passes_on_old_code_or_by_not_running(project):
    declare(
        project.app(), PROBE, {"name": "edit", "run": "echo X = 1 >> logic.py", "unsafe": True}
    ).commit()
    assert project.freshcheck("check", "value", "edit", "--json").verdict == STALE
    project.write({"unused.py": "def f():\n    return 1"})
    assert project.freshcheck("check", "--require", "edit", "--json").verdict == UNPROVEN
    declare(project.configure(), {"name": "slow", "run": "true", "full": True})
    assert project.freshcheck("check", "--json").verdict == UNPROVEN


BRANCHES = """
    LIMIT = 1

    def value(query):
        if "other" in query:
            return {"value": "second"}
        return {"value": "first", "limit": LIMIT}
"""


def test_require_counts_what_any_check_ran(project):
    other = {**PROBE, "name": "other", "path": "/value?other=1"}
    declare(project.app(logic=BRANCHES), PROBE, other).commit()
    project.edit("logic.py", "first", "one")
    project.edit("logic.py", "second", "two")
    assert project.freshcheck("check", "--require", "all", "--json").verdict == VERIFIED
    half = project.freshcheck("check", "value", "--require", "all", "--json")
    assert half.verdict == UNPROVEN and "logic.py:5" in half.json["next"]
    assert [(c["line"], c["fired"]) for c in half.json["canaries"]] == [(5, False), (6, True)]


def test_running_an_older_commit_does_not_exercise_the_edit(project):
    declare(project.app(logic=BRANCHES), {**PROBE, "base": "HEAD~1"}).commit()
    project.edit("logic.py", "first", "one")
    project.commit().edit("logic.py", "second", "two")
    assert project.freshcheck("check", "--require", "edit", "--json").verdict == UNPROVEN


def test_a_new_constant_is_exercised_by_a_check_that_reads_it(project):
    limit = {"name": "limit", "path": "/value", "expect": "$.limit == 20", "require": "edit"}
    declare(project.app(logic=BRANCHES), {**PROBE, "path": "/value?other=1"}, limit).commit()
    project.edit("logic.py", "LIMIT = 1", "LIMIT = 20")
    assert project.freshcheck("check", "--require", "edit", "--json").verdict == VERIFIED
    assert project.freshcheck("check", "value", "--require", "edit", "--json").verdict == UNPROVEN


def test_a_syntax_error_does_not_cost_the_running_server(project):
    server = declare(project.app(), PROBE).commit().up()
    project.edit("logic.py", '"old"', '"old" old')
    run = project.freshcheck("check", "--json")
    assert run.verdict == UNREACHABLE and "logic.py:2" in run.json["next"]
    assert server.get().value == "old"


def test_a_service_is_told_where_the_server_is(project):
    front = {"name": "front", "run": "echo {url} > ../url", "ready": "grep -q http ../url"}
    declare(project.app(), {**front, "timeout": 10})
    assert project.freshcheck("check", "front", "--json").verdict == VERIFIED


@pytest.mark.parametrize(
    ("checks", "names", "pointer"),
    [
        (
            [
                {"name": "a", "run": "true", "needs": ["b"]},
                {"name": "b", "run": "true", "needs": ["a"]},
            ],
            [],
            "cycle: a needs b needs a",
        ),
        ([PROBE], ["valeu"], "Did you mean 'value'"),
        ([{**PROBE, "needs": ["nope"]}], [], "unknown check 'nope'"),
        ([{**PROBE, "expct": []}], [], "Did you mean `expect`"),
        ([{**PROBE, "run": "true"}], [], "either a probe or a task"),
        ([{**PROBE, "expect": ["status == 200"]}], [], "bare 200"),
        ([{**PROBE, "timeout": "soon"}], [], "number of seconds"),
        ([{**PROBE, "headers": ["X: ${UNSET_NAME}"]}], [], "UNSET_NAME"),
        ([PROBE, PROBE], [], "same name"),
        ([], [], "no checks"),
    ],
)
def test_a_bad_declaration(project, checks, names, pointer):
    refused = declare(project.app(), *checks).freshcheck("check", "--json", *names)
    assert refused.verdict == BAD_USAGE
    assert pointer in refused.json["error"]


def test_saving_a_probe_keeps_the_file_as_people_wrote_it(project):
    project.app()
    (project.root / "freshcheck.toml").unlink()
    head = f'\ufeff# Ours.\r\n[tool.freshcheck]\r\ncommand = "{project.command}"  # why\r\n'
    tail = "\r\n[tool.other]\r\nx   = 1\r\n"
    settings = project.root / "pyproject.toml"
    settings.write_bytes((head + tail).encode())
    for name in ("first", "second"):
        assert project.probe("/value", "-e", '$.value == "old"', "--save", name).verdict == VERIFIED
    assert project.freshcheck("receipt", "verify").code == 0
    settings.write_bytes(settings.read_bytes().replace(b"second", b"other"))
    assert project.freshcheck("receipt", "verify").code == 3
    settings.write_bytes(settings.read_bytes().replace(b'"other"', b'"second"'))
    assert project.probe("/value", "-e", "$.value == 1", "--save", "wrong").verdict == FAILED
    assert project.probe("/value", "-e", "$.value exists", "--save", "first").verdict == BAD_USAGE
    text = settings.read_bytes().decode()
    assert text.startswith(head) and text.endswith(tail.lstrip())
    assert "\n" not in text.replace("\r\n", "")
    assert verdicts(project.freshcheck("check", "--json")) == {
        "first": "verified",
        "second": "verified",
    }


def test_checks_go_on_after_the_base_has_borrowed_the_one_port(project):
    project.app(command=f"python app.py {free_port()}")
    declare(project, {"name": "same", "path": "/value", "unchanged": "$"}, PROBE).commit()
    assert project.freshcheck("check", "--json").verdict == VERIFIED
    assert project.processes() == []
