"""Runs a private MySQL or MariaDB server: on a Unix socket only, and writing only in its folder."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..errors import UsageError
from ..services import launches, logs
from .mysql import Programs

_BOOT_SECONDS = 120
# Small files, and no wait for the disk: the data is thrown away.
_SMALL = ("--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--performance-schema=0")
_OF_MARIADB = ("--innodb-log-file-size=8M", "--skip-symbolic-links", "--sync-frm=0")
_OF_MYSQL = ("--loose-innodb-redo-log-capacity=8M", "--loose-mysqlx=0", "--skip-log-bin")
# Where a setting's option has another name than its variable.
_OPTIONS = {"time_zone": "default_time_zone", "tx_isolation": "transaction_isolation"}


def install(programs: Programs, folder: Path, settings: Mapping[str, str]) -> None:
    """Make a data folder that holds only the system's tables."""
    folder.mkdir(0o700)
    command = [programs.require("install"), *_options(programs, folder)]
    command.append(f"--lower-case-table-names={settings['lower_case_table_names']}")
    if programs.is_mariadb:
        command += ["--skip-test-db", "--skip-name-resolve"]
    else:
        command.append("--initialize-insecure")
    done = subprocess.run(command, env=programs.env, capture_output=True, errors="replace")
    if done.returncode:
        raise _failure(command[0], " ".join(done.stderr.splitlines()[:3]))


@contextlib.contextmanager
def running(
    programs: Programs,
    root: Path,
    folder: Path,
    address: Path,
    settings: Mapping[str, str],
    *,
    is_being_filled: bool = False,
) -> Iterator[None]:
    """It listens on `address`. The project at `root` has it on record, in case of a SIGKILL.

    A server that is being filled lets anyone in, and has to be sent SHUTDOWN before the block ends.
    """
    command = [programs.require("server"), *_options(programs, folder), f"--socket={address}"]
    command += ["--skip-networking", "--event-scheduler=0", f"--pid-file={folder}/pid"]
    # With no plugins, no table can be a window on another server or on a file.
    command += [f"--{name}={folder}" for name in ("plugin-dir", "secure-file-priv", "tmpdir")]
    command += [f"--{_OPTIONS.get(name, name)}={value}" for name, value in settings.items()]
    if is_being_filled:
        command += ["--skip-grant-tables", "--max-allowed-packet=1G", "--default-time-zone=SYSTEM"]
    launch = launches.prepare(root, launches.LaunchRole.TASK, tuple(command), None)
    try:
        recipe = launches.Recipe(tuple(command), root, folder, programs.env)
        launch = launches.spawn(launch, recipe, None, heal=False)
        deadline = time.monotonic() + _BOOT_SECONDS
        while not _greets(address):
            if launch.exit_code() is not None or time.monotonic() > deadline:
                raise _failure(command[0], logs.tail(launch.log, 3))
            time.sleep(0.01)
        yield
        while is_being_filled and launch.exit_code() is None:
            time.sleep(0.01)
    finally:
        if launch.leader and (process := launch.leader.process()):
            process.kill()  # a clean shutdown would save what is about to be deleted
        launch.stop()
        address.unlink(missing_ok=True)


def _options(programs: Programs, folder: Path) -> list[str]:
    options = ["--no-defaults", f"--datadir={folder}", *_SMALL]
    options += _OF_MARIADB if programs.is_mariadb else _OF_MYSQL
    return [*options, "--user=root"] if os.geteuid() == 0 else options


def _greets(address: Path) -> bool:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as trial:
        trial.settimeout(1)
        trial.connect(str(address))
        return bool(trial.recv(1))
    return False


def _failure(program: str, said: str) -> UsageError:
    return UsageError(
        f"The sandbox's private MySQL server did not start: {said}",
        next=f"Check that {program} can use a data folder under /tmp. AppArmor may forbid that.",
    )
