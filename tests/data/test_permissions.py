"""What a sandbox lets through, and the entry that it offers for the rest."""

import errno
import os
from pathlib import Path

import pytest

from freshcheck.config import Config
from freshcheck.data.permissions import Allowed, Permissions, Refusal, RefusedError
from freshcheck.errors import UsageError
from freshcheck.services.host.seccomp import Connection, FileWrite, Signal
from tests.scratch import free_port

ROOT, COPY = Path("/srv/code/shop"), Path("/srv/copies/shop")


def allowing(*entries):
    """Only patterns and addresses, so that no name is looked up."""
    config = Config(ROOT, sandbox_allow=entries)
    return Permissions(config, [COPY], [COPY], lambda path: path.replace("/copies/", "/code/"))


def offered(permissions, question, *details):
    """None if it is let through."""
    try:
        getattr(permissions, f"require_{question}")(*details)
    except RefusedError:
        return permissions.refusals[-1].entry
    return None


@pytest.mark.parametrize(
    ("entries", "path", "action", "entry"),
    [
        ((), "/srv/copies/shop/media/a.png", "change", None),
        ((), "/srv/uploads/a.png", "change", "/srv/uploads/"),
        ((), "/srv/uploads", "mkdir", "/srv/uploads/"),
        ((), "/srv/copies/shop-data/a", "replace", "/srv/code/shop-data/"),
        ((), "/srv/code/shop/a.log", "change", "/srv/code/shop/a.log"),
        ((), "/srv/code/a.log", "change", "/srv/code/a.log"),
        ((), "/tmp/a.log", "change", "/tmp/a.log"),
        ((), "/srv/code/shop/.git/index.lock", "change", ""),
        ((), "/usr", "mkdir", None),
        ((), "/dev/shm/sem.new", "create", None),
        ((), "/dev/shm/cache", "mkdir", "/dev/shm/cache/"),
        ((), "/dev/shm/cache/a", "change", "/dev/shm/cache/"),
        ((), "/srv/uploads/missing", "remove", None),
        (("/srv/uploads",), "/srv/uploads/deep/a.png", "change", None),
        (("/srv/uploads",), "/srv/uploads-old/a.png", "change", "/srv/uploads-old/"),
        (("../shared",), "/srv/copies/shared/a.png", "change", None),
        (("~/files",), str(Path.home().resolve() / "files/a.png"), "change", None),
    ],
)
def test_a_write(monkeypatch, entries, path, action, entry):
    monkeypatch.setattr(os, "access", lambda path, mode: True)
    assert offered(allowing(*entries), "write", path, action) == entry


@pytest.mark.parametrize(
    ("entries", "host", "port", "entry"),
    [
        ((), "192.0.2.1", 443, "192.0.2.1"),
        (("192.0.2.1",), "192.0.2.1", 443, None),
        (("192.0.2.1",), "::ffff:192.0.2.1", 443, None),
        (("192.0.2.1:80",), "192.0.2.1", 443, "192.0.2.1"),
        (("[2001:db8::1]:443",), "2001:db8::1", 443, None),
        (("2001:db8::1",), "2001:db8::2", 443, "2001:db8::2"),
        (("*.example.com",), "API.example.com", 443, None),
        (("*.example.com",), "example.com.invalid", 443, "example.com.invalid"),
        (("localhost:9200",), "127.0.0.1", 9200, None),
        (("127.0.0.1:9200",), "::1", 9200, None),
        (("localhost:9200",), "127.0.0.1", 8125, "127.0.0.1:8125"),
        (("localhost",), "127.0.0.1", 8125, None),
    ],
)
def test_a_datagram(entries, host, port, entry):
    assert offered(allowing(*entries), "connection", host, port, False) == entry


def test_a_write_that_the_app_does_without_anyway_is_not_reported(monkeypatch):
    permissions = allowing()
    assert permissions.decide(FileWrite("/srv/lib/__pycache__/a.pyc", "change")) == errno.EACCES
    assert permissions.decide(FileWrite("/var/lib/libuuid/clock.txt", "change")) == errno.EACCES
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert permissions.decide(FileWrite("/var/log/shop/a.log", "change")) == errno.EACCES
    assert permissions.refusals == []


def test_an_allowed_name_allows_its_addresses_and_is_reported():
    permissions = allowing("*.example.com")
    assert offered(permissions, "lookup", "mail.invalid", 25) == "mail.invalid"
    assert offered(permissions, "lookup", "api.example.com", 443) is None
    permissions.note_addresses("api.example.com", ["192.0.2.1"])
    assert offered(permissions, "connection", "192.0.2.1", 443, True) is None
    assert permissions.uses == ["*.example.com"]


def test_a_neighbour_is_refused_and_a_closed_port_is_only_closed(neighbour):
    permissions = allowing()
    assert permissions.decide(Connection("127.0.0.1", free_port(), True)) == errno.ECONNREFUSED
    assert permissions.decide(Connection("/srv/missing.sock", None, True)) == errno.ENOENT
    assert permissions.refusals == []
    assert permissions.decide(Connection("127.0.0.1", neighbour.port, True)) == errno.EACCES
    assert permissions.decide(Connection(neighbour.path, None, True)) == errno.EACCES
    entries = [each.entry for each in permissions.refusals]
    assert entries == [f"127.0.0.1:{neighbour.port}", neighbour.path]
    assert permissions.decide(Signal(os.getpid())) == errno.EACCES


@pytest.mark.parametrize(("entry", "outcome"), [("localhost", ""), ("localhost:5432", None)])
def test_only_its_own_port_opens_a_real_database(entry, outcome):
    permissions = allowing(entry)
    permissions.close_database("PostgreSQL", 5432, ".s.PGSQL.5432")
    assert offered(permissions, "connection", "127.0.0.1", 5432, True) == outcome


@pytest.mark.parametrize(
    ("entry", "is_local"),
    [("api.example.com", False), ("localhost:9200", True), ("*", True), ("/srv/uploads", True)],
)
def test_which_entries_open_data_on_this_machine(entry, is_local):
    assert allowing(entry).allowed.has_local_data == is_local


def test_the_line_to_add_keeps_what_is_allowed_already():
    refusals = [Refusal("a", '/srv/"ä"/'), Refusal("b"), Refusal("c", '/srv/"ä"/')]
    allowed = allowing("localhost:9200").allowed
    assert allowed.line_with(refusals) == r'sandbox-allow = ["localhost:9200", "/srv/\"ä\"/"]'
    assert allowed.line_with([Refusal("a signal")]) == ""


@pytest.mark.parametrize("entry", ["https://api.example.com", "media/uploads", "host:port", ""])
def test_an_entry_that_is_no_host_and_no_path_is_named(entry):
    with pytest.raises(UsageError, match="is no host, host:port or path"):
        Allowed(Config(ROOT, sandbox_allow=(entry,)))
