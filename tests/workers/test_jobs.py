"""A job that a request enqueues, on real queues."""

import pytest

from tests.scratch import FAILED, STALE, UNPROVEN, VERIFIED, is_alive, wait_for
from tests.workers.shop import WEB, WORKERS

LIBRARIES = ["celery", "rq", "dramatiq"]


def states(run):
    return [job["state"] for job in run.json["jobs"]]


@pytest.mark.long
@pytest.mark.parametrize("worker", WORKERS)
def test_a_job_is_verified_only_if_it_runs_the_edit_and_does_not_crash(shop, worker):
    project = shop.on(worker)
    project.edit("tasks.py", "old gift", "new gift")

    missed = shop.send("plain", "--keep")
    assert missed.verdict == UNPROVEN, missed
    assert "enqueues the job" in missed.json["next"]

    later = shop.send("gift?later=1", "--restart", "never")
    assert (later.verdict, states(later)) == (UNPROVEN, ["pending"]), later

    chained = shop.send("chain", "--restart", "never")
    assert (chained.verdict, states(chained)) == (VERIFIED, ["done", "done"]), chained
    assert [c["service"] for c in chained.json["canaries"]] == ["worker"]
    assert shop.store.get("last") == b"new gift"

    project.edit("tasks.py", '"new gift"', "missing")
    # RQ's forking worker imports the job anew each time.
    assert project.status().json["services"][0]["state"] == ("fresh" if worker == "rq" else "stale")
    crashed = shop.send("gift")
    assert crashed.verdict == FAILED, crashed
    assert "NameError" in crashed.json["summary"]
    assert "in the job" in crashed.json["summary"]


@pytest.mark.long
@pytest.mark.parametrize("worker", ["celery-threads", "rq", "dramatiq"])
def test_another_clients_job_fires_nothing(shop, worker):
    project = shop.on(worker)
    if worker == "rq":
        with (project.root / "freshcheck.toml").open("a") as file:
            file.write(f'[services.second]\ncommand = "{shop.worker}"\n')
        project.commit()
    project.edit("tasks.py", "old gift", "new gift")
    server = project.up()
    probe = project.spawn(
        "freshcheck probe /send/slow -X POST -e '$.queued exists' --restart never"
    )
    wait_for(lambda: shop.store.get("began"), "the probe's job")

    server.get("/send/gift")
    wait_for(lambda: shop.store.get("last") == b"new gift", "the other job")
    shop.store.rpush("go", 1)

    assert probe.process.wait(60) == 4, probe.output()
    assert "did not run" in probe.output()


@pytest.mark.long
@pytest.mark.parametrize("worker", LIBRARIES)
def test_a_job_that_no_worker_takes_is_unproven_and_names_its_queue(shop, worker):
    project = shop.on(worker)
    project.edit("app.py", "True}", "True, 'more': 1}")
    project.up()
    run = shop.send("gift?queue=nowhere", "--restart", "never", "--timeout", "2")
    assert run.verdict == UNPROVEN, run
    assert "nowhere" in run.json["summary"]


def test_with_no_service_a_job_matters_only_if_the_edit_may_lie_in_it(shop):
    project = shop.on("rq", service=False)
    project.edit("app.py", "True}", "True, 'more': 1}")
    run = shop.send("gift")
    assert (run.verdict, states(run)) == (VERIFIED, ["unfollowed"]), run

    project.edit("tasks.py", "old gift", "new gift")
    run = shop.send("gift")
    assert run.verdict == UNPROVEN, run
    assert "[services.worker]" in run.json["next"]


def test_a_worker_that_dies_in_the_job_fails_the_run(shop):
    shop.on("rq").edit("tasks.py", 'text = "old gift"', "os._exit(1)")
    run = shop.send("gift")
    assert (run.verdict, run.json["crashes"][0]["type"]) == (FAILED, "WorkerLost"), run


@pytest.mark.long
@pytest.mark.parametrize("worker", ["celery", "rq", "huey", "arq"])
def test_an_old_worker_that_was_started_by_hand_is_named_and_replaced_only_on_request(shop, worker):
    project = shop.on(worker, service=False)
    old = shop.by_hand()
    project.edit("tasks.py", "old gift", "new gift")
    project.edit("app.py", "True}", "True, 'more': 1}")

    run = shop.send("gift", "--keep")
    assert run.verdict == STALE, run
    assert f"pid {old.pid}" in run.json["stale"][0]["reason"]
    status = project.status()
    assert status.verdict == STALE
    assert status.json["services"] == [{"name": f"{worker} worker {old.pid}", "state": "stale"}]
    assert is_alive(old.pid)

    run = shop.send("gift", "--takeover")
    assert run.verdict == VERIFIED, run
    assert not is_alive(old.pid)
    assert project.status().json["services"] == [{"name": worker, "state": "fresh"}]


@pytest.mark.parametrize("attached", [True, False])
def test_another_checkouts_worker_gives_no_pass_and_is_left_alone(shop, attached):
    project = shop.on("rq")
    other = project.worktree("other")
    for each in (project, other):
        each.edit("tasks.py", "old gift", "new gift")
    project.edit("freshcheck.toml", "$REDIS_URL", "$REDIS_URL idle")
    other.env["REDIS_URL"] = project.env["REDIS_URL"]
    if attached:
        other.up()
        pid = other.freshcheck("ps", "--json").json["services"][0]["pid"]
    else:
        pid = shop.by_hand(other).pid
    project.up()

    run = shop.send("gift", "--takeover", "--restart", "if-stale", "--timeout", "4")
    project.freshcheck("down", "--takeover")

    assert (run.verdict, states(run)) == (UNPROVEN, ["foreign" if attached else "untaken"]), run
    assert not any(canary["fired"] for canary in run.json["canaries"])
    wait_for(lambda: shop.store.get("last") == b"new gift", "the other worker")
    assert is_alive(pid)


def test_a_worker_that_the_command_starts_is_followed_and_judged(shop):
    project = shop.on("rq-simple", service=False, web="honcho start -p {port}")
    project.write({"Procfile": f"web: flask run --port $PORT\njobs: {shop.worker}\n"})
    project.edit("freshcheck.toml", "honcho start -p {port}", "PORT={port} honcho start")
    project.commit().edit("tasks.py", "old gift", "new gift")

    run = shop.send("gift", "--keep")
    assert (run.verdict, run.json["jobs"][0]["service"]) == (VERIFIED, "jobs.1"), run

    project.edit("tasks.py", "new gift", "newer gift")
    assert project.status().json["services"] == [{"name": "jobs.1", "state": "stale"}]


@pytest.mark.long
def test_the_old_code_gets_a_worker_of_its_own(shop):
    project = shop.on("rq")
    project.edit(
        "app.py", 'return {"queued": True}', "tasks.store.blpop('end', 20)\n    return last()"
    )
    project.edit(
        "tasks.py", 'store.set("last", text)', 'store.set("last", text)\n    store.rpush("end", 1)'
    )
    project.commit().edit("tasks.py", "old gift", "new gift")

    assert project.probe("/send/gift", "--unchanged", "$.last").verdict == FAILED
    run = project.probe("/send/gift", "--changed", "$.last")
    assert run.verdict == VERIFIED, run
    assert not project.processes()


@pytest.mark.long
def test_diff_gives_the_old_code_a_worker_too(shop):
    project = shop.on("rq")
    project.edit("app.py", '/<kind>",', '", defaults={"kind": "gift"},')
    project.commit().edit("tasks.py", "old gift", "new gift")
    (request,) = project.freshcheck("diff", "--json", "--sandbox").json["requests"]
    assert request["status"] == {"before": 200, "after": 200}
    assert project.probe(*request["probe"][2:]).verdict == VERIFIED


@pytest.mark.long
def test_diff_shows_that_another_job_is_enqueued(shop):
    project = shop.on("rq")
    project.edit("app.py", '/<kind>",', '", defaults={"kind": "gift"},')
    project.commit().edit("tasks.py", ".enqueue(mail, kind)", ".enqueue(print, kind)")
    run = project.freshcheck("diff")
    assert "~ job  tasks.mail -> builtins.print" in run.out, run
    assert """--expect 'effects $.jobs contains "builtins.print"'""" in run.out


def test_a_jobs_ticket_is_no_file_that_the_app_wrote(shop):
    shop.on("huey")
    run = shop.send("gift", "-e", "effects $.files == []")
    assert run.verdict == VERIFIED, run


def test_a_commands_job_is_followed(shop):
    project = shop.on("rq")
    project.edit("tasks.py", "old gift", "new gift")
    line = ("python", "-c", "import tasks; tasks.enqueue('gift')")
    run = project.freshcheck("exec", "--json", "--require", "edit", "--", *line)
    assert (run.verdict, states(run)) == (VERIFIED, ["done"]), run


def test_in_a_sandbox_the_worker_has_the_private_broker(shop):
    project = shop.on("rq")
    shop.by_hand()
    project.edit("tasks.py", "old gift", "new gift")
    run = shop.send("gift", "--sandbox")
    assert (run.verdict, states(run)) == (VERIFIED, ["done"]), run
    assert shop.store.get("last") is None


def test_a_server_with_only_the_middleware_shows_an_old_worker_too(shop):
    project = shop.on("rq", service=False)
    wrapped = (
        "from freshcheck.wsgi import FreshcheckMiddleware as M\napp.wsgi_app = M(app.wsgi_app)"
    )
    project.edit("app.py", "Flask(__name__)", f"Flask(__name__)\n{wrapped}")
    project.commit()
    old = shop.by_hand()
    project.edit("tasks.py", "old gift", "new gift")
    project.start(WEB)
    run = shop.send("gift", "--restart", "never")
    assert run.verdict == STALE, run
    assert f"pid {old.pid}" in run.json["stale"][0]["reason"]


@pytest.mark.parametrize(
    ("worker", "queued", "eager"),
    [
        ("celery", "broker=URL", "task_always_eager=True"),
        ("rq", "connection=store", "connection=store, is_async=False"),
        ("huey", "url=URL", "url=URL, immediate=True"),
    ],
)
def test_a_job_that_crashes_inside_the_request_fails_the_run(shop, worker, queued, eager):
    project = shop.on(worker, service=False)
    project.edit("tasks.py", queued, eager)
    project.commit().edit("tasks.py", '"old gift"', "None")  # which Redis refuses to store
    run = shop.send("gift")
    assert run.verdict == FAILED, run
    assert run.json["crashes"][0]["function"] == "mail"
