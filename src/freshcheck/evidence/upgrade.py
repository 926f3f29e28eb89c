"""Reads the proof as earlier releases stored it.

Format 1 filed a record under the new text of its place alone. Its waivers, its failures and the
statements that ran carry over. Its flag `shown` does not: a flip or an `--unchanged` set that for
every place near the request.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import state
from ..change.place import Place
from ..errors import UsageError
from .records import Record

#: The folder in which format 1 kept copies of proven files.
OLD_VERSIONS = "proven"


def from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    branches = {}
    for name, branch in data["branches"].items():
        head = branch.get("head", "")
        records = {key: _record(each, head) for key, each in branch["records"].items()}
        cleared = branch.get("cleared", [])
        branches[name] = {"head": head, "records": records, "failures": {}, "cleared": cleared}
    return {"shared": data["shared"], "branches": branches}


def _record(old: dict[str, Any], head: str) -> dict[str, Any]:
    how, receipt, failed = old.get("how", ""), old.get("receipt", ""), old.get("failed")
    ran = {"ran": old.get("ran", []), "basis": "ran", "base": head, "how": how}
    return {
        "evidence": [{**ran, "receipt": old.get("proven_by") or receipt}] if ran["ran"] else [],
        "failed": (how or "an earlier run") if failed else "",
        "receipt": receipt if failed else "",
        "waiver": old.get("waiver", ""),
    }


def record_from_format_1(records: Mapping[str, Record], place: Place) -> Record | None:
    """There, each field of a new class was a place. A waiver for one of them covers the class."""
    for member in place.members:
        if member.id in records and records[member.id].waiver:
            return Record(waiver=records[member.id].waiver)
    return records.get(place.id)


def shared_from_snapshots(folder: Path) -> dict[str, Any]:
    """Before there was a proof, `verified.json` had which files the server takes and writes."""
    with contextlib.suppress(UsageError, LookupError, TypeError):
        last = state.load(folder / "verified.json")["snapshots"][0]
        return {"inputs": list(last["inputs"]), "written": list(last["written"])}
    return {}
