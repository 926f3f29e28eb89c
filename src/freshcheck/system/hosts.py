"""Whether a host's name or address means this machine, told without asking the network."""

from __future__ import annotations

import _socket
import functools

from . import disk


def is_local(host: str) -> bool:
    host = host.lower().rstrip(".")
    if host in ("", "localhost", _socket.gethostname().lower()) or host.endswith(".localhost"):
        return True
    return _is_loopback(host) or host in _own_names()


def _is_loopback(host: str) -> bool:
    import ipaddress

    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


@functools.cache
def _own_names() -> set[str]:
    """The names that /etc/hosts gives to loopback, and the addresses of this machine's name."""
    lines = disk.read_text("/etc/hosts").lower().splitlines()
    entries = filter(None, (line.partition("#")[0].split() for line in lines))
    own = _socket.gethostname().lower()
    return {word for each in entries if _is_loopback(each[0]) or own in each for word in each}
