"""Where plans and reports are left. Both the command and the server's process use this.

There are two boxes. The project's reaches a container that mounts the tree. The user's reaches a
server in another folder, or in a project that is read-only.
"""

from __future__ import annotations

import contextlib
import os
import re

from ..protocol import STATE_FOLDER
from . import disk, store

PLAN, REPORT = ".plan", ".report"
CRASH = ".crash"  # the traceback of an app that failed to load
UNCAUGHT = ".uncaught"  # that of any process of the launch, which need not be the server
READY = ".ready"  # after the pid of a worker that takes jobs
TICKET = ".ticket"  # empty: a job's ticket, for a queue whose message cannot carry it
FOLLOW = ".follow"  # after a token, in a roll: a sandbox's service is to follow all its work
FINISH = ".finish"  # in its place: the service is to report once it is at rest
SERVED = ".served"  # empty: a request has reached the app, in any process of the launch

is_token = re.compile(r"[0-9a-f]{32}").fullmatch
is_ticket = re.compile(r"[0-9a-f]{32}-[0-9a-f]{16}").fullmatch


def new_token() -> str:
    return os.urandom(16).hex()


def new_ticket(token: str) -> str:
    """A name that leads to the same plan as `token`, and to a report of its own."""
    return f"{token_of(token)}-{os.urandom(8).hex()}"


def token_of(ticket: str) -> str:
    return ticket.partition("-")[0]


def leave_ticket(root: str, token: str, key: str) -> str:
    """Leave a ticket beside the token's plan, for whichever worker gets the job with this id."""
    ticket = token_of(token) + _ending_for(key)
    for box in boxes(root):
        if disk.status_of(os.path.join(box, token_of(token) + PLAN)):
            with contextlib.suppress(OSError):
                post(os.path.join(box, ticket + TICKET), "")
    return ticket


def ticket_left_for(root: str, key: str) -> str:
    """Empty if no traced work enqueued the job with this id."""
    ending = _ending_for(key) + TICKET
    for box in boxes(root):
        for name in disk.names_in(box):
            if name.endswith(ending):
                return name.removesuffix(TICKET)
    return ""


def _ending_for(key: str) -> str:
    return "-" + disk.digest(key.encode(errors="replace"))[:16]


def plan_for(report: str) -> str:
    box, name = os.path.split(report.removesuffix(REPORT))
    return os.path.join(box, token_of(name) + PLAN)


def roll(launch: str) -> str:
    """The folder where a launch's processes sign for a roll call."""
    return os.path.join(user_box(), launch + ".roll")


def user_box() -> str:
    box = os.path.join(store.user_folder(), "mail")
    os.makedirs(box, 0o700, exist_ok=True)
    return box


def boxes(root: str, *, create: bool = False) -> list[str]:
    found = []
    with contextlib.suppress(OSError):
        found.append(user_box())
    with contextlib.suppress(OSError):
        if create:
            os.makedirs(os.path.join(store.project_folder(root), "mail"), 0o700, exist_ok=True)
        found.append(os.path.join(root, STATE_FOLDER, "mail"))
    return found


def claim(root: str, token: str) -> tuple[str, str] | None:
    """The plan left under this token, and the path for its report. A ticket is good once."""
    for box in boxes(root):
        report = os.path.join(box, token + REPORT)
        if is_ticket(token) and disk.status_of(report):
            return None
        path = plan_for(report)
        status = disk.status_of(path)
        # A container's server often runs as root, on a tree that the developer owns.
        if status and (os.name == "nt" or os.geteuid() in (0, status.st_uid)):
            text = disk.read(path)
            if text:
                return text.decode(), report
    return None


def post(path: str, text: str) -> None:
    # The box keeps others out. The file is readable so that root can answer a plain user.
    store.write(path, text.encode(errors="backslashreplace"), 0o644)
