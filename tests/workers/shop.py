"""A Flask app whose one view enqueues a job, on each queue library."""

import json

import redis

from tests.scratch import wait_for

APP = """
import os

import redis
from flask import Flask, request

import tasks

app = Flask(__name__)


@app.route("/send/<kind>", methods=["GET", "POST"])
def send(kind):
    tasks.enqueue(kind, **request.args)
    return {"queued": True}


@app.get("/last")
def last():
    return {"last": (tasks.store.get("last") or b"").decode()}
"""

JOB = """

{decorator}
def mail(kind):
    if kind == "chain":
        return enqueue("gift")
    if kind == "slow":
        store.set("began", 1)
        store.blpop("go", 60)
    if kind == "gift":
        text = "old gift"
    else:
        text = "plain"
    store.set("last", text)
"""

_HEAD = """
import datetime
import os

import redis

URL = os.environ["REDIS_URL"]
store = redis.Redis.from_url(URL)
"""

_CELERY = """
from celery import Celery

app = Celery("tasks", broker=URL)


def enqueue(kind, queue="celery", later=None):
    mail.apply_async([kind], queue=queue, countdown=later and 600)
"""

_RQ = """
from rq import Queue


def enqueue(kind, queue="default", later=None):
    if later:
        Queue(queue, connection=store).enqueue_in(datetime.timedelta(hours=1), mail, kind)
    else:
        Queue(queue, connection=store).enqueue(mail, kind)
"""

_DRAMATIQ = """
import dramatiq
from dramatiq.brokers.redis import RedisBroker

dramatiq.set_broker(RedisBroker(url=URL))


def enqueue(kind, queue="default", later=None):
    mail.broker.enqueue(mail.message(kind).copy(queue_name=queue), delay=later and 600_000)
"""

_HUEY = """
from huey import RedisHuey

huey = RedisHuey("default", url=URL)


def enqueue(kind, queue="default", later=None):
    if later:
        mail.schedule([kind], delay=600)
    else:
        mail(kind)
"""

_ARQ = """
import asyncio

from arq import create_pool
from arq.connections import RedisSettings


async def send(kind, later=None):
    pool = await create_pool(RedisSettings.from_dsn(URL))
    await pool.enqueue_job("job", kind, _defer_by=later and 600)


def enqueue(kind, queue="default", later=None):
    asyncio.run(send(kind, later))


async def job(ctx, kind):
    return await asyncio.to_thread(mail, kind)


class Settings:
    functions = [job]
    redis_settings = RedisSettings.from_dsn(URL)
"""

_QUIET = "--without-mingle --without-gossip"
_ON_CELERY = _HEAD + _CELERY + JOB.format(decorator="@app.task")
_ON_RQ = _HEAD + _RQ + JOB.format(decorator="")
_ON_DRAMATIQ = _HEAD + _DRAMATIQ + JOB.format(decorator="@dramatiq.actor")
_ON_HUEY = _HEAD + _HUEY + JOB.format(decorator="@huey.task()")
_ON_ARQ = _HEAD + _ARQ + JOB.format(decorator="")

#: The module of jobs, and the worker's command.
WORKERS = {
    "celery": (_ON_CELERY, f"celery -A tasks worker -c 1 {_QUIET}"),
    "celery-solo": (_ON_CELERY, f"celery -A tasks worker -P solo {_QUIET}"),
    "celery-threads": (_ON_CELERY, f"celery -A tasks worker -P threads -c 2 {_QUIET}"),
    "rq": (_ON_RQ, "rq worker --url $REDIS_URL"),
    "rq-simple": (_ON_RQ, "rq worker --url $REDIS_URL -w rq.worker.SimpleWorker"),
    "dramatiq": (_ON_DRAMATIQ, "dramatiq tasks -p 1 -t 2"),
    "huey": (_ON_HUEY, "huey_consumer tasks.huey"),
    "huey-processes": (_ON_HUEY, "huey_consumer tasks.huey -k process -w 2"),
    "arq": (_ON_ARQ, "arq tasks.Settings"),
}
WEB = "flask --app app run --port {port}"


class Shop:
    def __init__(self, project, url):
        self.project, self.store = project, redis.Redis.from_url(url)
        project.env["REDIS_URL"] = url

    def on(self, worker, *, service=True, web=WEB):
        tasks, self.worker = WORKERS[worker]
        settings = f"command = {json.dumps(web)}\n"
        if service:
            settings += f"[services.worker]\ncommand = {json.dumps(self.worker)}\n"
        self.project.write({"app.py": APP, "tasks.py": tasks, "freshcheck.toml": settings})
        return self.project.commit()

    def send(self, kind, *flags, project=None):
        expect = ("-X", "POST", "-e", "$.queued == true")
        return (project or self.project).probe(f"/send/{kind}", *expect, *flags)

    def by_hand(self, project=None):
        """Start the worker as a user would, and wait until it has done a job."""
        project = project or self.project
        project.env["REDIS_URL"] = self.project.env["REDIS_URL"]
        process = project.spawn(self.worker).process
        project.run("python", "-c", "import tasks; tasks.enqueue('plain')")
        wait_for(lambda: self.store.getdel("last"), "the worker")
        return process
