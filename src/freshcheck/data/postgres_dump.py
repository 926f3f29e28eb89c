"""Fills a new PostgreSQL database from one that is in use, with pg_dump and pg_restore."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import UsageError

DEBIAN_FOLDER = "/usr/lib/postgresql/{major}/bin"
# A newer pg_restore sets what an older server does not know, and only a superuser may give away
# every object. Any other error means that the copy lacks something.
_MAY_FAIL = re.compile(
    r"Command was: (SET |GRANT |REVOKE |COMMENT ON |ALTER DEFAULT PRIVILEGES |ALTER .* OWNER TO )"
)


def dump_into(source: str, name: str, major: int, env: Mapping[str, str]) -> None:
    """`major` is the server's version, and `env` has libpq's variables for reaching it."""
    folders = [DEBIAN_FOLDER.format(major=major), *os.get_exec_path(env)]
    dump = shutil.which("pg_dump", path=os.pathsep.join(folders))
    problem = f"The sandbox cannot copy the PostgreSQL database {source}, which is in use"
    advice = f"Install pg_dump {major} or newer, or stop its other clients (`freshcheck down`)."
    if dump is None:
        raise UsageError(f"{problem}, without pg_dump.", next=advice)
    env = {**env, "PGDATABASE": source, "LC_ALL": "C"}  # the errors are read below
    reading = [dump, "-w", "-Fc", "-Z0", "--lock-wait-timeout=5s", "--no-subscriptions"]
    writing = [str(Path(dump).with_name("pg_restore")), "-w", "-d", name]
    with tempfile.TemporaryFile() as archive:
        done = subprocess.run(reading, env=env, stdout=archive, stderr=subprocess.PIPE)
        said = done.stderr.decode(errors="replace")
        if done.returncode == 0:
            archive.seek(0)
            env["PGOPTIONS"] = "-c synchronous_commit=off"
            done = subprocess.run(writing, env=env, stdin=archive, stderr=subprocess.PIPE)
            said = done.stderr.decode(errors="replace")
            errors = said.split("pg_restore: error: ")[1:]
            serious = [error for error in errors if not _MAY_FAIL.search(error)]
            if "errors ignored on restore" in said and not serious:
                return
            said = serious[0] if serious else said
    if done.returncode:
        raise UsageError(f"{problem}: {' '.join(said.split())}", next=advice)
