import hashlib
import json

import pytest

from freshcheck.receipts.storage import KEPT
from tests.scratch import BAD_USAGE, FAILED, STALE, UNPROVEN, VERIFIED

NEWER = ("/value", "--expect", '$.value == "newer"')
WRITING = """
    CONFIG = open("local.json").read()

    def value(query):
        open("counter.json", "a").write("x")
        return {"value": "old"}
"""


def verify(project):
    return project.freshcheck("receipt", "verify", "--json")


def test_a_receipt_holds_for_the_content_it_was_reached_on(project):
    project.write({"local.json": "old", ".env": "A=old", "README.md": "old", "uv.lock": ""})
    project.write({".gitignore": "__pycache__\nlocal.json\n.env\n"}).app(logic=WRITING).commit()
    assert verify(project).verdict == UNPROVEN
    assert project.probe(*NEWER).verdict == verify(project).verdict == FAILED
    project.edit("logic.py")
    probe = project.probe(*NEWER)
    assert verify(project.commit()).verdict == VERIFIED

    shown = project.freshcheck("receipt", "show", "--json").json
    assert (shown["id"], shown["exit"], shown["after"]) == (
        probe.json["receipt"],
        0,
        probe.json["after"],
    )
    assert shown["command"] == ["probe", "--expect", NEWER[2], "/value"]
    assert shown["canaries"] == [{"path": "logic.py", "line": 5, "fired": True}]
    assert (
        list(shown["locks"]) == ["uv.lock"] and shown["environment"]["python"]["source"] == "server"
    )
    assert "| ran | `logic.py:5` |" in project.freshcheck("receipt", "show", "--markdown").out

    for name in ("README.md", "local.json", ".env"):
        project.edit(name)
        moved = verify(project)
        assert (moved.verdict, moved.json["stale"]) == (
            STALE,
            [{"path": name, "reason": "changed"}],
        )
        project.edit(name, "newer", "old")
    assert verify(project).verdict == VERIFIED

    project.edit("logic.py", "newer", "broken")
    replayed = project.freshcheck("receipt", "replay", "--json")
    assert replayed.verdict == FAILED
    assert "verdict: verified then, failed now" in replayed.json["differences"]


def test_every_verdict_leaves_one_and_old_ones_go(project):
    project.app(logic="raise SystemExit(1)")
    folder = project.root / ".freshcheck/receipts"
    for command in (["probe", *NEWER], ["exec", "--", "true"], ["contract"]):
        assert project.freshcheck(*command).code == 5
        assert project.freshcheck("receipt", "show", "--json").json["command"][0] == command[0]
    for number in range(KEPT):
        (folder / f"1999{number:04}.json").write_text("{}")
    project.app()
    assert project.freshcheck("exec", "--", "sh", "-c", "exit 9").code == 9
    assert len(list(folder.iterdir())) == KEPT
    assert verify(project).verdict == FAILED


def test_a_damaged_or_newer_receipt(project):
    project.app().probe(*NEWER)
    (path,) = (project.root / ".freshcheck/receipts").iterdir()
    whole = path.read_text()
    cases = {whole[:200]: "truncated", "[]": "damaged", '{"format": 1}': "damaged"}
    for text, problem in (
        cases | {whole.replace('"format": 1', '"format": 2'): "format 2"}
    ).items():
        path.write_text(text)
        assert verify(project).verdict == BAD_USAGE
        assert problem in verify(project).json["error"]


def test_a_damaged_index_is_rebuilt(project):
    project.app().commit().edit("logic.py")
    assert project.probe(*NEWER).verdict == VERIFIED
    for files in ([], {"logic.py": 1}):
        project.write({".freshcheck/index.json": json.dumps({"format": 1, "files": files})})
        assert verify(project).verdict == VERIFIED


@pytest.mark.long
def test_no_secret_is_printed_or_stored(project):
    secrets = [
        "hdr-4f9a1c77e2",
        "env-83b2d90c41",
        "dot-c5e07a6b19",
        "cookie-77d1e0",
        "pw-1f3e5d",
        "body-9a8b7c",
    ]
    project.env["SHOP_LICENCE"] = secrets[1]
    project.write({".env": f"GREETING={secrets[2]}\n"})
    project.app(
        logic="""
        import os

        def value(query):
            licence = os.environ["SHOP_LICENCE"]
            print(licence, open(".env").read())
            return {"value": "old", "dotenv": open(".env").read(), "licence": licence}
    """
    ).commit().edit("logic.py")
    request = [
        "/value",
        "-H",
        f"Authorization: Bearer {secrets[0]}",
        "-H",
        "X-Licence: ${SHOP_LICENCE}",
    ]
    request += [
        "-b",
        f"sid={secrets[3]}",
        "-u",
        f"ada:{secrets[4]}",
        "-d",
        json.dumps({"password": secrets[5]}),
    ]
    runs = [project.freshcheck("probe", *request, "-e", "$.* exists", "--keep", "--save", "all")]
    assert "Export AUTHORIZATION, PASSWORD, SID" in runs[0].out
    runs.append(project.freshcheck("receipt", "replay"))
    assert "${AUTHORIZATION}" in runs[1].err
    runs.append(
        project.freshcheck("probe", "/value", "-e", "$.* exists", "--restart", "never", "--json")
    )
    commands = [
        "env",
        "env --json",
        "doctor",
        "status",
        "ps",
        "logs",
        "check --list",
        "receipt show --json",
    ]
    runs += [project.freshcheck(*command.split()) for command in commands]

    stored = [p for p in (project.root / ".freshcheck").rglob("*") if p.is_file()]
    haystack = "".join(run.out + run.err for run in runs)
    haystack += "".join(p.read_text() for p in (*stored, project.root / "freshcheck.toml"))
    assert "SHOP_LICENCE" in haystack and "GREETING" in haystack
    for secret in (*secrets, (project.root / ".env").read_text()):
        assert secret not in haystack
        assert hashlib.sha256(secret.encode()).hexdigest()[:12] not in haystack


def test_credentials_in_the_arguments_of_exec_are_not_stored(project):
    script = "true curl -u bob:planted1 -H 'Cookie: a=planted2; b=planted3'"
    words = ["--token=planted4", "-H", "Authorization: Bearer planted5", "--password", "planted 6"]
    words += ["http://bob:planted7@localhost/", '{"password": "a planted8"}']
    plain = ["-u", "script.py", "tests/a.py::TestSession::test_ends"]
    run = project.app().freshcheck("exec", "--json", "--", "sh", "-c", script, *words, *plain)
    shown = project.freshcheck("receipt", "show", "--json")
    assert run.verdict == VERIFIED and "planted" not in run.out + shown.out
    assert shown.json["command"][-3:] == plain


def test_a_replay_of_exec_takes_its_secret_from_the_environment(project):
    project.app().freshcheck("exec", "--", "sh", "-c", "test ${#2} = 7", "sh", "--token", "planted")
    assert project.freshcheck("receipt", "replay", "--json").verdict == BAD_USAGE
    project.env["SECRET"] = "planted"
    assert project.freshcheck("receipt", "replay", "--json").verdict == VERIFIED


def test_a_password_in_a_body_or_in_the_command_is_not_stored(project):
    command = ("--command", f"API_KEY=planted {project.app().command}")
    project.probe("/value", "-d", '{"password": "two planted"}', "-e", "$.value exists", *command)
    assert "planted" not in project.freshcheck("receipt", "show", "--json").out


def test_a_saved_command_takes_its_secret_from_the_environment(project):
    command = f"API_KEY=planted {project.app().command}"
    settings = project.root / "freshcheck.toml"
    settings.unlink()
    run = project.probe("/value", "-e", "$.value exists", "--command", command, "--save", "up")
    assert "API_KEY=${SECRET} python" in settings.read_text() and "Export SECRET" in run.out


def test_a_flag_that_turns_something_off_is_replayed(project):
    answers = {"responses": {"200": {"description": "A value."}}}
    description = {"openapi": "3.1.0", "info": {}, "paths": {"/value": {"get": answers}}}
    project.app(openapi="api.json").write({"api.json": json.dumps(description)})
    assert project.freshcheck("contract", "--no-drift", "--json").verdict == VERIFIED
    assert project.freshcheck("receipt", "replay", "--json").verdict == VERIFIED


def test_what_a_start_script_leaves_in_the_tree_does_not_void_the_receipt(project):
    script = """
        trap 'rm running.lock' EXIT TERM
        echo $$ > running.lock
        : > output.txt
        touch notes.md
        python app.py $1 >> output.txt 2>&1 &
        wait
    """
    project.app(command="sh start.sh {port}").write({"start.sh": script, "notes.md": "old"})
    project.commit().edit("logic.py")
    assert project.probe(*NEWER).verdict == verify(project).verdict == VERIFIED
    project.edit("notes.md")
    assert verify(project).verdict == STALE


def test_a_saved_expectation_means_what_it_meant(project):
    project.app(logic="value = lambda _: {'value': 'development', 'key': 'sk-planted'}")
    project.write({".env": "MODE=development\nDB_PASSWORD=password\nAPI_KEY=sk-planted"})
    expect = ['$.value == "development"', "$.password absent"]
    assert project.probe("/value", "-e", expect[0], "-e", expect[1], "--save", "a").code == 0
    assert all(each in (project.root / "freshcheck.toml").read_text() for each in expect)

    secret = ("/value", "-e", '$.value != "sk-planted"')
    assert "would write a secret" in project.probe(*secret, "--save", "b").json["error"]
    assert project.probe(*secret).verdict == VERIFIED
    assert "planted" not in project.freshcheck("receipt", "show", "--json").out
    assert project.freshcheck("receipt", "replay", "--json").verdict == BAD_USAGE


def test_a_credential_in_a_query_or_a_body_is_not_printed(project):
    project.app(logic="value = lambda query: {**query, 'echo': 'two planted'}")
    path, body = (
        "/value?access_token=one-planted&token_type=bearer",
        '{"password_update": "two planted"}',
    )
    run = project.probe(path, "-d", body, "-e", "$.* exists")
    assert run.json["expectations"][0]["actual"] == ["[redacted]", "bearer", "[redacted]"]
    assert "planted" not in run.out


def test_a_saved_body_file_is_found_from_the_root(project):
    project.app().write({"api/body.json": "{}"})
    line = "cd api && freshcheck probe /value -d @body.json -e '$.value exists' --save a"
    assert project.run("sh", "-c", line).code == project.freshcheck("check").code == 0


def test_a_committed_file_in_a_folder_named_like_data_is_covered(project):
    project.app().write({"cache/policy.json": "old"}).commit().write({"cache/page.json": "old"})
    project.probe("/value", "-e", "$.value exists")
    project.edit("cache/page.json")
    assert project.freshcheck("receipt", "verify").code == 0
    project.edit("cache/policy.json")
    assert project.freshcheck("receipt", "verify").code == 3
