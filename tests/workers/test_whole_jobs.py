"""A job is all that its queue does for it: callbacks, the stored result, and a chord's body."""

import pytest

from tests.scratch import FAILED, VERIFIED

RETURN = ('store.set("last", text)', 'store.set("last", text)\n    return result(text)')
RESULT = "\n\ndef result(text):\n    return text\n"
BROKEN_RESULT = ("return text", "return (each for each in text)")
DRAMATIQ_RESULTS = """
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

dramatiq.get_broker().add_middleware(Results(backend=RedisBackend(url=URL), store_results=True))


def enqueue"""


def append(project, text):
    with (project.root / "tasks.py").open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("worker", "storing"),
    [
        ("dramatiq", ("\ndef enqueue", DRAMATIQ_RESULTS)),
        ("celery", ("broker=URL", "broker=URL, backend=URL")),
        ("huey", ("URL", "URL")),
        ("arq", ("URL", "URL")),
    ],
)
def test_a_result_that_cannot_be_stored_fails_the_run(shop, worker, storing):
    project = shop.on(worker)
    project.edit("tasks.py", *storing)
    project.edit("tasks.py", *RETURN)
    append(project, RESULT)
    project.commit().edit("tasks.py", *BROKEN_RESULT)
    run = shop.send("gift")
    assert (run.verdict, run.json["jobs"][0]["state"]) == (FAILED, "crashed"), run


CALLBACK = "\n\ndef noted(*args):\n    store.set('noted', 'old note')\n"
CALLBACKS = {
    "rq": ("enqueue(mail, kind)", "enqueue(mail, kind, on_success=noted)"),
    "celery": ("@app.task", "@app.task(on_success=lambda *args: noted())"),
    "huey": ("@huey.task()", "huey.post_execute()(lambda *args: noted())\n@huey.task()"),
    "arq": (
        "    functions =",
        "    on_job_end = lambda _: asyncio.to_thread(noted)\n    functions =",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("worker", CALLBACKS)
def test_a_callback_runs_and_crashes_as_part_of_its_job(shop, worker):
    project = shop.on(worker)
    project.edit("tasks.py", *CALLBACKS[worker])
    append(project, CALLBACK)
    project.commit().edit("tasks.py", "old note", "new note")
    run = shop.send("plain")
    assert (run.verdict, shop.store.get("noted")) == (VERIFIED, b"new note"), run

    project.edit("tasks.py", "'new note'", "missing")
    run = shop.send("plain")
    assert (run.verdict, run.json["crashes"][0]["type"]) == (FAILED, "NameError"), run


CHORD = """

@app.task
def part():
    return 1


def enqueue(kind):
    celery.chord([part.s(), part.s()])(mail.si(kind))
"""


@pytest.mark.long
@pytest.mark.parametrize("backend", ["URL", "'db+sqlite:///../results.db'"])
def test_a_chords_body_is_followed(shop, backend):
    project = shop.on("celery")
    project.edit("tasks.py", "broker=URL", f"broker=URL, backend={backend}")
    project.edit("tasks.py", "import redis", "import celery, redis")
    append(project, CHORD)
    project.commit().edit("tasks.py", '"old gift"', "missing")
    run = shop.send("gift")
    assert (run.verdict, run.json["crashes"][0]["function"]) == (FAILED, "mail"), run


@pytest.mark.long
@pytest.mark.parametrize(
    ("worker", "file", "old", "new"),
    [
        (
            "celery",
            "tasks.py",
            "broker=URL",
            "broker=URL, worker_pool_start_method='spawn', worker_max_tasks_per_child=1",
        ),
        ("rq", "freshcheck.toml", "$REDIS_URL", "$REDIS_URL -w rq.worker.SpawnWorker"),
    ],
)
def test_a_child_that_a_pool_spawns_later_is_followed(shop, worker, file, old, new):
    project = shop.on(worker)
    project.edit(file, old, new)
    project.commit().edit("tasks.py", "old gift", "new gift")
    run = shop.send("chain")
    assert (run.verdict, [job["state"] for job in run.json["jobs"]]) == (VERIFIED, ["done"] * 2), (
        run
    )
