"""The few lines of `env` and `status` that an agent gets when its work begins."""

from __future__ import annotations

from ..config import Config, load_redactor
from ..environment import inventory
from ..errors import StrangerError, UnreachableError
from .status import read_status

_NAMED = 5


def lines(config: Config) -> list[str]:
    facts = inventory.gather(config)
    git, python = facts["git"], facts["python"]
    setting = [facts["date"], facts["os"]]
    if git:
        setting.append(f"git {git['branch']}, {'dirty' if git['dirty'] else 'clean'}")
    found = ["; ".join(setting)]
    if python:
        found.append(f"Python {python['version']} at {python['executable']}")
    if drifted := [each["name"] for each in facts["lock_mismatches"]]:
        found.append(f"Not installed as locked: {', '.join(drifted[:_NAMED])}")
    found.append(_server(config))
    found.append("After an edit, run `freshcheck verify`, and do what its `next:` says.")
    return list(map(load_redactor(config).text, found))


def _server(config: Config) -> str:
    try:
        status = read_status(config)
    except (UnreachableError, StrangerError) as error:
        return str(error)
    line = f"The server on {status.url} is {status.state.value}"
    if faults := status.freshness.faults:
        return f"{line}: {', '.join(fault.path for fault in faults[:_NAMED])}. {status.next}"
    return f"{line}."
