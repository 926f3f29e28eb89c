"""In a sandbox every job of a service belongs to the run, though its queue has no adapter."""

import json

import pytest

from tests.scratch import FAILED, UNPROVEN, VERIFIED

LOGIC = """
    import sqlite3

    def connect():
        return sqlite3.connect("shop.sqlite3", isolation_level=None)

    def value(query):
        connect().execute("insert into queue values (?)", [query["kind"]])
        return {"value": "queued"}

    def last(query):
        return {"value": connect().execute("select max(text) from sent").fetchone()[0]}
"""
JOBS = """
    import time

    def mail(db, kind):
        if kind == "gift":
            text = "old gift"
            time.sleep(0.5)
            db.execute("insert into sent values (?)", [text])
"""
LOOP = """
import logging, os, threading, time, traceback
import jobs, logic

def take():
    for (kind,) in logic.connect().execute("delete from queue returning kind").fetchall():
        run(kind)

def attempt(kind, on_error):
    try:
        jobs.mail(logic.connect(), kind)
    except Exception:
        on_error()

def run(kind):
    {}

while True:
    take()
    time.sleep(0.1)
"""
RUNNERS = {
    "logging": "attempt(kind, lambda: logging.exception('failed'))",
    "thread": "threading.Thread(target=lambda: jobs.mail(logic.connect(), kind)).start()",
    "fork": "os.wait() if os.fork() else (attempt(kind, traceback.print_exc), os._exit(0))",
}
SCHEMA = "create table queue(kind); create table sent(text)"
TABLES = f"import logic; logic.connect().executescript({SCHEMA!r})"


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_plain_loops_canaries_and_crashes_count(project, runner):
    project.app(logic=LOGIC).write({"jobs.py": JOBS, "loop.py": LOOP.format(RUNNERS[runner])})
    with (project.root / "freshcheck.toml").open("a") as file:
        file.write(f"[services.loop]\ncommand = {json.dumps('python loop.py')}\n")
    project.write({".gitignore": "*.pyc\n*.sqlite3\n"}).run("python", "-c", TABLES)
    project.commit().edit("jobs.py", "old gift", "new gift")
    send = ("--sandbox", "-X", "POST", "-e", '$.value == "queued"')

    if runner == "logging":
        assert project.probe("/value?kind=plain", *send).verdict == UNPROVEN
    run = project.probe("/value?kind=gift", *send, "--then", "/last", "-e", '$.value == "new gift"')
    assert run.verdict == VERIFIED, run
    assert [(c["fired"], c["service"]) for c in run.json["canaries"]] == [(True, "loop")]

    project.edit("jobs.py", "[text]", "[missing]")
    run = project.probe("/value?kind=gift", *send)
    assert (run.verdict, run.json["crashes"][0]["type"]) == (FAILED, "NameError"), run
    assert "in the service loop" in run.json["summary"]
