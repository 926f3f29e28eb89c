"""Fixtures that start real infrastructure on free loopback ports."""

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile

import pg8000.native
import pymysql
import pytest

from tests.programs import require
from tests.scratch import Server, free_port, wait_for


@pytest.fixture
def redis_url(tmp_path_factory):
    """The URL of an empty Redis that ends with the test."""
    require("redis-server")
    folder, port = tmp_path_factory.mktemp("redis"), free_port()
    log = folder / "redis.log"
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--logfile", str(log)]
    with subprocess.Popen(["redis-server", *options], cwd=folder) as process:
        try:
            Server(port, process, log).wait()
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.kill()


class Postgres:
    """A cluster whose role `app` has a password and may create databases, and is no superuser."""

    def __init__(self, programs, port, sockets):
        self.programs, self.port, self.sockets = programs, port, sockets
        self._numbers = itertools.count()

    def url(self, database, user="app"):
        return f"postgresql://{user}:secret@127.0.0.1:{self.port}/{database}"

    def run(self, query, database="postgres", user="postgres"):
        where = {"host": "127.0.0.1", "port": self.port, "database": database}
        with pg8000.native.Connection(user, password="secret", **where) as connection:
            return [tuple(row) for row in connection.run(query) or ()]

    def new_database(self, owner="app"):
        name = f"shop{next(self._numbers)}"
        self.run(f"create database {name} owner {owner}")
        return name

    def copies(self):
        return self.run("select datname from pg_database where datname like 'freshcheck%'")

    def dump(self, database):
        text = subprocess.check_output([f"{self.programs}/pg_dump", self.url(database)], text=True)
        return [line for line in text.splitlines() if "restrict " not in line]  # a random key

    def is_up(self):
        with contextlib.suppress(pg8000.native.Error, OSError):
            return self.run("select 1")


def postgres_programs():
    """Their folder, or None."""
    path = os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
    initdb = shutil.which("initdb", path=path)
    return initdb and os.path.dirname(initdb)


@contextlib.contextmanager
def postgres_cluster(*settings):
    programs, port = postgres_programs(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        who = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            who["user"] = "nobody"
        with open(f"{folder}/password", "w") as file:
            file.write("secret")
        setup = [
            "-N",
            "-U",
            "postgres",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
        ]
        subprocess.run([f"{programs}/initdb", *setup, "--no-locale", "data"], check=True, **who)
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder, *settings]
        with subprocess.Popen([f"{programs}/postgres", *options], **who) as process:
            try:
                cluster = Postgres(programs, port, folder)
                wait_for(cluster.is_up, "PostgreSQL")
                cluster.run("create role app login createdb password 'secret'")
                yield cluster
            finally:
                process.send_signal(signal.SIGQUIT)


@pytest.fixture(scope="session")
def postgres():
    if not postgres_programs():
        require("initdb")
    with postgres_cluster() as cluster:
        yield cluster


class Mysql:
    """A server whose user `app` has a password, and privileges only on the databases made here."""

    def __init__(self, port, socket):
        self.port, self.socket = port, socket
        self._numbers = itertools.count()

    def login(self, database):
        """As PyMySQL and mysqlclient take it."""
        where = {"host": "127.0.0.1", "port": self.port, "database": database}
        return {"user": "app", "password": "secret", **where}

    def connect(self, database=None):
        flag = pymysql.constants.CLIENT.MULTI_STATEMENTS
        where = {"unix_socket": self.socket, "database": database}
        return pymysql.connect(user="root", autocommit=True, client_flag=flag, **where)

    def run(self, query, database=None):
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return list(cursor.fetchall())

    def new_database(self):
        name = f"shop{next(self._numbers)}"
        self.run(f"create database {name}; grant all on {name}.* to app@'127.0.0.1'")
        return name

    def is_up(self):
        with contextlib.suppress(pymysql.Error):
            return os.path.exists(self.socket) and self.run("select 1")


@contextlib.contextmanager
def mysql_server(install, server):
    """`install` and `server` are a program each, with the options that only that one needs."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        shared = ["--no-defaults", f"--datadir={folder}/data", "--skip-name-resolve"]
        shared += ["--user=root"] if os.geteuid() == 0 else []
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([install[0], *shared, *install[1:]], check=True, **quiet)
        options = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        with subprocess.Popen([server[0], *shared, *options, *server[1:]], **quiet) as process:
            try:
                started = Mysql(port, f"{folder}/socket")
                wait_for(started.is_up, "the MySQL server")
                started.run("create user app@'127.0.0.1' identified by 'secret'")
                yield started
            finally:
                process.kill()


@pytest.fixture(scope="session")
def mariadb():
    install = [require("mariadb-install-db"), "--auth-root-authentication-method=normal"]
    server = shutil.which("mariadbd", path=os.environ["PATH"] + ":/usr/sbin") or require("mariadbd")
    settings = ["--sql-mode=STRICT_ALL_TABLES,PIPES_AS_CONCAT", "--character-set-server=utf8mb4"]
    with mysql_server([*install, "--skip-test-db"], [server, *settings]) as started:
        yield started
