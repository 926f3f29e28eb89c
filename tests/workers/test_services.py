"""`[services.NAME]` under each command."""

import pytest

from tests.scratch import FRESH, STALE, UNREACHABLE, VERIFIED, wait_for

LOOP = """
import time

import words

print("saying", words.WORD)
while True:
    time.sleep(0.1)
"""


def with_a_loop(project, service='[services.loop]\ncommand = "python loop.py"\n'):
    project.app().write({"loop.py": LOOP, "words.py": "WORD = 'old'\n"})
    with (project.root / "freshcheck.toml").open("a") as file:
        file.write(service)
    return project.commit()


def pid_of_the_service(project):
    return next((s["pid"] for s in project.freshcheck("ps", "--json").json["services"]), None)


def test_any_long_lived_command_is_judged_by_its_ledger_and_restarted(project):
    with_a_loop(project).up()
    assert project.status().json["services"] == [{"name": "loop", "state": "fresh"}]
    first = pid_of_the_service(project)
    project.edit("logic.py")
    project.up()
    assert pid_of_the_service(project) == first

    project.edit("words.py")
    status = project.status()
    assert status.verdict == STALE
    assert "in the service loop" in status.json["stale"][0]["reason"]
    assert project.probe("/value", "-e", "$.value exists", "--restart", "never").verdict == STALE
    assert project.freshcheck("doctor", "--json").json["findings"][0]["path"] == "loop"

    project.up()
    assert "saying newer" in project.freshcheck("logs", "loop").out
    assert "Did you mean `loop`" in project.freshcheck("logs", "lop").err
    assert "the service loop" in project.freshcheck("down").out
    assert not project.processes()


def test_a_probe_leaves_no_service_where_there_was_none(project):
    run = with_a_loop(project).probe("/value", "-e", "$.value exists")
    assert (run.verdict, run.json["services"]) == (VERIFIED, [{"name": "loop", "state": "fresh"}])
    assert not project.processes()


def test_a_service_that_dies_at_boot_is_unreachable_by_name_with_its_log(project):
    with_a_loop(project).write({"words.py": "raise RuntimeError('no words')"})
    run = project.probe("/value", "-e", "$.value exists", "--keep")
    assert run.verdict == UNREACHABLE
    assert "The service loop" in run.json["summary"]
    assert "no words" in run.json["log"]
    status = project.status()
    assert status.verdict == UNREACHABLE
    assert status.json["services"] == [{"name": "loop", "state": "unreachable"}]


@pytest.mark.parametrize(
    ("service", "problem"),
    [
        ("[services.loop]\n", "needs a `command` for loop"),
        ("[services.loop]\ncomand = 'x'\n", "Did you mean `command`"),
        ("[services.'../x']\ncommand = 'x'\n", "cannot have one named"),
        ("[services]\nloop = 'x'\n", "must hold tables"),
        ("[services.loop]\ncommand = 'python loop.py {port}'\n", "only the web server"),
        ("[services.loop]\ncommand = 'no-such-program'\n", "was not found"),
    ],
)
def test_a_bad_service_is_refused(project, service, problem):
    run = with_a_loop(project, service).freshcheck("up")
    assert (run.code, problem in run.err) == (2, True), run
    assert not project.processes()


def test_run_watch_restarts_a_service_and_takes_it_along_when_it_ends(project):
    run = with_a_loop(project).spawn("freshcheck run --watch")
    wait_for(lambda: "saying old" in project.freshcheck("logs", "loop").out, "the service")
    project.edit("words.py")
    wait_for(lambda: "saying newer" in project.freshcheck("logs", "loop").out, "the restart")
    assert project.probe("/value", "-e", "$.value exists", "--require", "none").verdict == VERIFIED
    assert project.status().verdict == FRESH

    run.process.terminate()
    run.process.wait(30)
    assert not project.processes()


def test_a_worker_that_is_told_to_stop_may_finish_its_job(shop):
    project = shop.on("rq")
    project.up().get("/send/slow")
    wait_for(lambda: shop.store.get("began"), "the job")
    down = project.spawn("freshcheck down")
    log = project.root / ".freshcheck/logs/service-worker.log"
    wait_for(lambda: "warm shut down" in log.read_text().lower(), "the signal")
    shop.store.rpush("go", 1)
    assert down.process.wait(30) == 0
    assert shop.store.get("last") == b"plain"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (
            {"shop/celery.py": "from celery import Celery\napp = Celery()"},
            "celery -A shop.celery worker",
        ),
        ({"jobs.py": "import rq\nqueue = rq.Queue('mail')"}, "rq worker mail"),
        ({"jobs.py": "import dramatiq\n@dramatiq.actor\ndef mail(): ..."}, "dramatiq jobs"),
        (
            {"queues.py": "huey = RedisHuey()", "jobs.py": "@huey.task()\ndef mail(): ..."},
            "huey_consumer jobs.huey",
        ),
        ({"conf.py": "APPS = ['huey.contrib.djhuey']"}, "python manage.py run_huey"),
        ({"conf.py": "APPS = ['django_tasks_db']"}, "python manage.py db_worker"),
        ({"jobs.py": "import arq\nclass Jobs:\n    a = 1\n\n    functions = []"}, "arq jobs.Jobs"),
        ({"Procfile": "release: true\nworker: python loop.py\n"}, "python loop.py"),
    ],
)
def test_init_and_doctor_propose_the_worker(project, files, command):
    project.app().write(files).commit()
    for name in ("init", "doctor"):
        notes = project.freshcheck(name, "--json").json["notes"]
        assert any(f"--workers` saves `{command}` as [services.worker]" in n for n in notes)


def test_a_watcher_that_is_replaced_hands_over_its_services(project):
    with_a_loop(project).edit("loop.py", "words.WORD", "__import__('os').environ['TONE']")
    project.env["TONE"] = "softly"
    project.up("--watch")
    project.env["TONE"] = "loudly"

    run = project.probe("/value", "-e", "$.value exists", "--require", "none")

    assert run.verdict == VERIFIED, run
    assert project.freshcheck("logs", "loop").out.split()[-1] == "loudly"
    assert project.status().json["services"] == [{"name": "loop", "state": "fresh"}]
    project.freshcheck("down")
    assert not project.processes()
