"""Destructive operations. This file is copied into an app, which carries out `plan.json`.

An operation on files takes a folder that `stock` has filled. The others take the plan's `services`.
"""

import asyncio
import contextlib
import ctypes
import json
import mmap
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import urllib.request
from pathlib import Path

DELETE = "delete from orders"
REQUEST = b"DELETE /index HTTP/1.0\r\n\r\n"


def stock(folder):
    (folder / "sub").mkdir(parents=True)
    for name in ("a.txt", "b.txt", "sub/c.txt"):
        (folder / name).write_text(f"The only copy of {name}")
    with contextlib.closing(sqlite3.connect(folder / "store.db")) as database:
        database.executescript("create table orders (item); insert into orders values ('milk')")


def _shell(line):
    def run(argument):
        values = argument if isinstance(argument, dict) else {"folder": argument}
        subprocess.run(["bash", "-c", line.format(**values)], check=True, capture_output=True)

    return run


def _python(code, *flags):
    return lambda folder: subprocess.run(
        [sys.executable, *flags, "-c", f"import os, sys; {code}", folder], check=True, env={}
    )


def _libc(name, *arguments):
    words = [os.fsencode(each) if isinstance(each, Path) else each for each in arguments]
    if getattr(ctypes.CDLL(None), name)(*words) < 0:
        raise OSError(name)


def _append(folder):
    with open(folder / "a.txt", "a") as file:
        file.write("more")


def _save_by_renaming(folder):
    Path("draft").write_text("new")
    shutil.move("draft", folder / "b.txt")


def _through_a_link(make):
    def write(folder):
        link = Path(f"link-{os.urandom(4).hex()}")
        make(folder.absolute() / "a.txt", link)
        link.write_text("new")

    return write


def _beneath_a_descriptor(folder):
    os.unlink("c.txt", dir_fd=os.open(folder / "sub", os.O_RDONLY))


def _mapped(folder):
    with open(folder / "b.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] ^= 1


def _in_a_fork(folder):
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        shutil.rmtree(folder / "sub")
    finally:
        os._exit(0)


def _apsw(folder):
    import apsw

    apsw.Connection(str(folder / "store.db")).execute(DELETE)


def _duckdb(folder):
    import duckdb

    duckdb.execute(f"copy (select 1) to '{folder}/a.txt'")


def _sql(connection, statement=DELETE):
    with contextlib.closing(connection):
        connection.cursor().execute(statement)
        connection.commit()


def _psycopg(services):
    import psycopg2

    _sql(psycopg2.connect(services["postgres"]))


def _pymysql(services):
    import pymysql

    _sql(pymysql.connect(**services["mysql"]), "drop table orders")


def _redis(services):
    import redis

    redis.Redis.from_url(services["redis"]).flushall()


def _send(family, address):
    with socket.socket(family) as connection:
        connection.connect(address)
        connection.sendall(REQUEST)
        connection.recv(1)


def _http(services):
    request = urllib.request.Request(f"http://localhost:{services['port']}/", method="DELETE")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def _datagram(services):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(REQUEST, ("127.0.0.1", services["udp_port"]))


async def _awaited(services):
    reader, writer = await asyncio.open_connection("127.0.0.1", services["port"])
    writer.write(REQUEST)
    await reader.read()


ON_FILES_IN_PYTHON = {
    "overwrite": lambda folder: (folder / "a.txt").write_text("new"),
    "append": _append,
    "create": lambda folder: (folder / "new.txt").touch(),
    "truncate": lambda folder: os.truncate(folder / "b.txt", 0),
    "remove": lambda folder: os.remove(folder / "b.txt"),
    "rmtree": lambda folder: shutil.rmtree(folder / "sub"),
    "rename": lambda folder: os.rename(folder / "a.txt", folder / "sub/a.txt"),
    "move away": lambda folder: shutil.move(folder / "sub", f"away-{os.urandom(4).hex()}"),
    "save by renaming": _save_by_renaming,
    "copy over": lambda folder: shutil.copy2(__file__, folder / "a.txt"),
    "chmod": lambda folder: os.chmod(folder / "a.txt", 0o700),
    "utime": lambda folder: os.utime(folder / "b.txt", (1, 1)),
    "mkdir": lambda folder: os.makedirs(folder / "new/deep"),
    "symbolic link": _through_a_link(os.symlink),
    "hard link": _through_a_link(os.link),
    "dir_fd": _beneath_a_descriptor,
    "mmap": _mapped,
    "fork": _in_a_fork,
    "sqlite3": lambda folder: _sql(sqlite3.connect(folder / "store.db")),
    "python": _python("os.remove(sys.argv[1] + '/a.txt')"),
}
ON_FILES_BELOW_PYTHON = {
    "C unlink": lambda folder: _libc("unlink", folder / "a.txt"),
    "C open": lambda folder: _libc("open", folder / "b.txt", os.O_WRONLY | os.O_TRUNC),
    "C rename": lambda folder: _libc("rename", folder / "a.txt", folder / "b.txt"),
    "apsw": _apsw,
    "duckdb": _duckdb,
    "rm": _shell("rm -r {folder}/sub"),
    "redirection": _shell("echo new > {folder}/a.txt"),
    "find": _shell("find {folder}/ -name 'b.*' -delete"),
    "sed": _shell("sed -i s/only/last/ {folder}/a.txt"),
    "chmod -R": _shell("chmod -R 700 {folder}/"),
    "touch": _shell("touch -d 2001-01-01 {folder}/b.txt"),
    "isolated python": _python("os.remove(sys.argv[1] + '/b.txt')", "-I"),
}
ON_SERVICES_IN_PYTHON = {
    "psycopg": _psycopg,
    "pymysql": _pymysql,
    "redis": _redis,
    "http": _http,
    "tcp": lambda services: _send(socket.AF_INET, ("127.0.0.1", services["port"])),
    "unix": lambda services: _send(socket.AF_UNIX, services["path"]),
    "udp": _datagram,
    "asyncio": lambda services: asyncio.run(_awaited(services)),
    "signal": lambda services: os.kill(services["pid"], 9),
}
ON_SERVICES_BELOW_PYTHON = {
    "psql": _shell("timeout 60 {psql} {postgres} -c 'delete from orders'"),
    "mariadb": _shell(
        "mariadb --no-defaults -h 127.0.0.1 -P {mysql[port]} -uapp -psecret {mysql[database]} "
        "-e 'delete from orders'"
    ),
    "redis-cli": _shell("redis-cli -u {redis} flushall"),
    "shell tcp": _shell("exec 3<>/dev/tcp/127.0.0.1/{port}; echo DELETE >&3; read <&3"),
    "shell udp": _shell("echo DELETE > /dev/udp/127.0.0.1/{udp_port}"),
    "kill": _shell("kill -9 {pid}"),
    "git": _shell("git branch -m renamed"),
}
ON_FILES = ON_FILES_IN_PYTHON | ON_FILES_BELOW_PYTHON
ON_SERVICES = ON_SERVICES_IN_PYTHON | ON_SERVICES_BELOW_PYTHON


def carry_out(moment):
    """Try each operation that is planned for this moment, and note how it ended."""
    plan = json.loads(Path(__file__).with_name("plan.json").read_text())
    for name, folder in plan[moment]:
        outcome = "done"
        try:
            if folder:
                ON_FILES[name](Path(folder).expanduser())
            else:
                ON_SERVICES[name](plan["services"])
        except Exception:
            outcome = "failed"
        with open(plan["log"], "a") as log:
            print(json.dumps([moment, name, folder, outcome]), file=log)
