"""The services under `freshcheck run`, each restarted by `--watch` when an input of its changes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

import psutil

from ...config import Config
from ...errors import FreshcheckError, UnreachableError
from ...system.globs import Patterns
from .. import locking, service_group
from ..server_options import Restart, ServerOptions
from ..service_group import ServiceGroup
from .signatures import Signatures

_PAUSE = 0.3


@contextlib.contextmanager
def supervising(
    config: Config, *, watch: bool, in_background: bool, say: Callable[[str], None]
) -> Iterator[None]:
    """Enter it with the checkout's lock held. A probe may restart the services in between.

    The command that starts a watcher `in_background` starts its services too, to see them boot.
    """
    if not config.services:
        yield
        return
    over, ourselves = threading.Event(), psutil.Process()

    def start(restart: Restart) -> ServiceGroup:
        group = ServiceGroup(config)
        group.start(ServerOptions(restart), stays=True, owner=ourselves)
        return group

    def keep_fresh(group: ServiceGroup, signatures: Signatures) -> None:
        """A change is only a cue to ask the services, whose ledgers say if it concerns them."""
        _report_boot(group, say)
        pause = _PAUSE
        with contextlib.closing(signatures):
            while watch and not over.wait(pause):
                began = time.monotonic()
                moved = signatures.moved()
                pause = max(_PAUSE, 20 * (time.monotonic() - began))
                if moved:
                    restart_stale()

    def restart_stale() -> None:
        with contextlib.suppress(FreshcheckError):
            with locking.hold(config.root):
                group = start(Restart.IF_STALE)
            _report_boot(group, say)

    try:
        signatures = Signatures(str(config.root), Patterns(config.ignore))
        group = ServiceGroup(config) if in_background else start(Restart.ALWAYS)
        threading.Thread(target=keep_fresh, args=(group, signatures), daemon=True).start()
        say(f"started {', '.join(config.service_commands)}; see `freshcheck logs NAME`")
        yield
    finally:
        over.set()
        running = service_group.running_in(config.root)
        service_group.stop([s for s in running if s.owner and s.owner.process() == ourselves])


def _report_boot(group: ServiceGroup, say: Callable[[str], None]) -> None:
    try:
        group.wait(ServerOptions.timeout)
    except UnreachableError as error:
        say(f"{error}\n{error.log}")
