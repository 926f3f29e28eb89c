"""All that an adapter needs from the runtime, with nothing of ASGI, WSGI or Django in it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..protocol import (
    ENV_BANNER,
    ENV_LAUNCH,
    ENV_ORIGINAL,
    ENV_REFUSE,
    HELLO_PATH,
    PROBE_HEADER,
    Plan,
)
from ..stamp import Stamp, State
from ..system import mailbox, root
from . import guard, process
from .canary import tracing
from .request_memory import RequestMemory
from .work import Work

if TYPE_CHECKING:
    from .banner import Banner

Headers = list[tuple[str, str]]
Locality = Callable[[], bool]  # whether the client is on this machine; asked only when it matters

_LOOPBACK = r"((::ffff:)?127(\.\d+){3}|\[::1\])(:\d+)?|::1"
_FORWARDED_FOR = r"(?i)\bfor=([^;,]*)"


def begin_early() -> None:
    """Adapters call this on import, so that the ledger sees as much of the boot as it can."""
    if not process.is_switched_off():
        process.begin()


def was_launched() -> bool:
    return ENV_LAUNCH in os.environ


def refuses_by_environment() -> bool:
    return os.environ.get(ENV_REFUSE) == "1"


def create(*, enabled: bool, refuse: bool, banner: bool = False) -> Stamper | None:
    """None when freshcheck is off."""
    if not enabled or process.is_switched_off():
        process.stop_if_unused()
        return None
    return Stamper(
        refuse=refuse or refuses_by_environment(),
        banner=banner or os.environ.get(ENV_BANNER) == "1",
    )


def is_local(address: str | None, header: Callable[[str], str | None]) -> bool:
    """A tunnel or a proxy connects from loopback too, on behalf of somebody else."""
    hops = [address or "", *re.findall(_FORWARDED_FOR, header("forwarded") or "")]
    for listed in filter(None, map(header, ("x-forwarded-for", "x-real-ip"))):
        hops += listed.split(",")
    return all(re.fullmatch(_LOOPBACK, hop.strip(' \t"')) for hop in hops)


def is_local_cgi(environ: Mapping[str, Any]) -> bool:
    """The same, for a request that is told in CGI variables."""
    return is_local(environ.get("REMOTE_ADDR"), lambda name: environ.get(_cgi_name(name)))


def _follow_jobs() -> None:
    from . import queues  # not at the top: a server that is never probed does without it

    queues.install()


def _path_of(request: Mapping[str, Any]) -> str:
    return str(request.get("PATH_INFO") or request.get("path"))


def _cgi_name(header: str) -> str:
    return "HTTP_" + header.upper().replace("-", "_")


class Stamper:
    def __init__(self, *, refuse: bool, banner: bool = False) -> None:
        self._refuse = refuse
        self.has_banner = banner
        if banner:
            # Now, since an import in mid-request would be taken for the app's.
            from .banner import Banner

            self._banner = Banner
        self._process = process.begin()
        self._process.app_loaded()
        folder = self._process.ledger.zones.root
        is_wanted = ENV_ORIGINAL not in os.environ and guard.quietly(
            self._process.ledger, root.remembers_requests, folder
        )
        self._memory = RequestMemory(folder) if is_wanted else None
        self._last: tuple[Stamp | None, Headers] = (None, [])

    def arrive(self, token: str | None, request: Mapping[str, Any] | None = None) -> Work | None:
        """Call as each request comes in, with its `Freshcheck-Probe` header.

        `request` is its ASGI scope or WSGI environ, or a mapping with the same keys.
        """
        self._process.end_boot()
        work = Work(self._process, token) if token and mailbox.is_token(token) else None
        if work and request and not work.has_plan and HELLO_PATH in _path_of(request):
            # Its sender gave up during the boot, or cannot share a plan. It is not the app's.
            work.plan = Plan(hello=True)
        if work and work.trace:
            guard.quietly(self._process.ledger, _follow_jobs)
        served = self._process.request_began(None if work and work.plan.hello else request or {})
        # An inner middleware knows a probe by its trace.
        if self._memory and served and request and not work and not tracing.current.get(None):
            self._memory.note(served, request)
        return work

    def shortcut(self, work: Work | None, local: Locality) -> tuple[int, bytes] | None:
        """The status and plain text to answer with, if the app is not to be called."""
        if work and work.plan.hello:
            return 200 if work.has_plan else 404, b""
        if not self._refuse or (stamp := self._process.stamp()).state is not State.STALE:
            return None
        lines = ["freshcheck: this server runs old code. Restart it."]
        if local():
            lines += [f"  {ascii(name)[1:-1]}" for name in stamp.files[:50]]
        return 503, "\n".join((*lines, "")).encode()

    def banner(
        self, work: Work | None, method: str, header: Callable[[str], str | None]
    ) -> Banner | None:
        """Call before the app, if `has_banner`. None if this request is to be left alone."""
        # A probe compares bodies, so it gets no banner. An inner middleware knows it by its trace.
        if work or tracing.current.get(None) or self._process.stamp().state is State.FRESH:
            return None
        return self._banner.for_request(method, header)

    def banner_cgi(self, work: Work | None, environ: dict[str, Any]) -> Banner | None:
        """The same for CGI variables, to which it also makes the banner's changes."""
        method = environ.get("REQUEST_METHOD", "GET")
        banner = self.banner(work, method, lambda name: environ.get(_cgi_name(name)))
        for name, value in banner.request_changes.items() if banner else ():
            environ.pop(_cgi_name(name), None)
            environ.update({_cgi_name(name): value} if value else {})
        return banner

    def stamp(self, work: Work | None) -> Stamp:
        self._process.request_answered()
        return work.stamp() if work else self._process.stamp()

    def headers(self, stamp: Stamp, work: Work | None, local: Locality) -> Headers:
        """Do not change the list: while the process stays fresh, it is the same one."""
        last, headers = self._last
        if stamp is not last:
            headers = stamp.headers(name_files=bool(stamp.files) and local())
            if not stamp.files:
                self._last = stamp, headers
        return [*headers, (PROBE_HEADER, work.token)] if work else headers
