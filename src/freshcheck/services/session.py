"""One command's use of the server: find it, restart it, and leave things as they were found."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from .. import state
from ..config import Config
from ..detection.choice import choose
from ..errors import StrangerError, UnreachableError, UsageError
from ..protocol import Cause, Report
from ..stamp import State
from ..system import disk
from . import boot, commands, delegation, discover, launches, locking
from .host import interrupts, ports, processes
from .launches import Launch, LaunchRole, Recipe
from .ownership import Server
from .server_options import Restart, ServerOptions
from .service_group import ServiceGroup
from .state import freshness, survey
from .watch import background

#: Present while a server that was running is down, because its new code does not boot.
WANTED = "wanted.json"


class Session:
    """Finds the checkout's server, makes one ready, and on exit stops what was only borrowed.

    It holds the checkout's lock from entry to exit, unless `release_lock` gives that up sooner.
    """

    def __init__(self, config: Config, options: ServerOptions, folder: Path | None = None) -> None:
        self.config, self.options = config, options
        self._folder = folder or config.root  # where `config.command` runs
        self.running: Server | None = None  # as found
        self.server: Server | None = None  # as made ready by `serve`
        self.bystander: Server | None = None  # a running server that was left alone
        self.restarted = False
        self.needs_a_new_boot = False  # one that a watcher made earlier will not do
        self.notes: list[str] = []
        self.recipe: Recipe | None = None
        self.services = ServiceGroup(config)
        self._is_built = False  # for the services, so that the server need not build again
        self._displaced: Launch | None = None
        self._lock = contextlib.ExitStack()
        self._cleanup = contextlib.ExitStack()
        self._wanted = state.folder(config.root) / WANTED

    def __enter__(self) -> Session:
        if self.config.restart_command and not self.config.url:
            raise UsageError("`restart-command` needs `url`, to say where that server listens.")
        try:
            self._lock.enter_context(locking.hold(self.config.root))
            launches.clear_leftovers(self.config.root)
            self.running = self._find()
            self.recipe = self._find_recipe()
        except BaseException:
            self._lock.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        with interrupts.deferred(), self._lock:
            self._cleanup.close()

    @property
    def may_restart(self) -> bool:
        return self.options.restart is not Restart.NEVER

    def release_lock(self) -> None:
        self._lock.close()

    def _find(self) -> Server | None:
        try:
            return discover.find(self.config)
        except StrangerError:
            if not self.options.isolated:
                raise
            return None

    def _find_recipe(self) -> Recipe | None:
        """How to start the server: by the settings, as the running one was, or by a guess."""
        root = self.config.root
        if self.config.command:
            return Recipe(
                self.config.command, root, self._folder, commands.environment(self.config)
            )
        if self.running:
            return self.running.recipe(root)
        if self.config.restart_command or not self.may_restart:
            return None
        if (chosen := choose(self.config)) is None:
            return None
        self.notes.append(chosen.note)
        return Recipe(chosen.command, root, root, commands.environment(self.config))

    def serve(self) -> Server:
        """Make a server ready to be judged, with the services, which boot beside it."""
        if self.may_restart and not self.options.isolated and self._needs_a_new_watcher():
            self.server = self._watch()
            anew = replace(self.options, restart=Restart.ALWAYS)
            self.services.start(anew, stays=True, owner=self.server.supervisor())
        else:
            self._start_services()
            self.server = self._serve()
        self.services.wait(self.options.timeout)
        report = self.server.greeting.report if self.server.greeting else None
        if self.restarted and report and report.faults:
            if prepare_second_start(self.config.root, report):
                self.server = self._start_again(self.server)
        return self.server

    def _start_services(self) -> None:
        def build() -> None:
            self._build()
            self._is_built = True

        running = self.running
        is_left_alone = running and running.is_attended() and not self.options.takeover
        was_there = running is not None and not (running.is_temporary or is_left_alone)
        self._cleanup.callback(self.services.close)
        self.services.start(
            self.options,
            stays=self.options.keep or was_there or self._wanted.exists(),
            owner=running.supervisor() if running and not self.options.isolated else None,
            build=build,
        )

    def _start_again(self, server: Server) -> Server:
        if server.launch and server.launch.role is LaunchRole.PRIVATE:
            server.launch.stop()
            return self._isolate()
        self.running = server
        return self._restart(may_keep=False)

    def _serve(self) -> Server:
        running, options = self.running, self.options
        if options.isolated:
            return self._isolate()
        if not self.may_restart:
            return self._as_it_is()
        if options.restart is Restart.IF_STALE and running and self._is_fresh(running):
            return running
        if running and running.is_attended() and not options.takeover:
            self.notes.append(
                f"The server on {running.url} sits in a terminal or a debugger and was left "
                "alone. --takeover replaces it."
            )
            if self.recipe and commands.takes_port(self.recipe.command):
                return self._isolate()
            return self._as_it_is()
        return self._restart(may_keep=not self.needs_a_new_boot)

    def _needs_a_new_watcher(self) -> bool:
        """Whether `--watch` has no watcher yet, or the one that runs has other settings.

        A watcher starts each process as it started the first, whatever has changed since.
        """
        running, recipe = self.running, self.recipe
        if not (running and running.launch and running.supervisor()):
            return self.options.watch
        if self.options.watch and not running.is_watched:
            raise UsageError(
                "`freshcheck run` has this checkout's server, and does not watch.",
                next="Stop it, or start it again as `freshcheck run --watch`.",
            )
        if not (running.launch.setup and self.config.command and recipe):
            return False
        return running.launch.setup != background.setup_of(self.config, recipe)

    def _watch(self) -> Server:
        if self.config.restart_command:
            raise UsageError("--watch starts the server itself, which `restart-command` rules out.")
        recipe = self.require_recipe()
        commands.require_program(recipe.command, recipe.folder, recipe.env)
        if self.running:
            if watcher := self.running.supervisor():
                processes.stop([watcher].copy)
            self.running.stop()
        self.restarted = True
        return self._named(background.start(self.config, recipe, self.options.timeout))

    def _is_fresh(self, server: Server) -> bool:
        inside = survey.of_launches(self.config, [server.launch] if server.launch else [])
        answers = server.greeting is not None and not survey.faults_of(inside)
        return answers and freshness.of_server(self.config, server).state is State.FRESH

    def _as_it_is(self) -> Server:
        running = self.running
        if running and running.greeting:
            return running
        raise discover.silence_error(self.config, running)

    def _restart(self, *, may_keep: bool) -> Server:
        """Replace the checkout's server. With `may_keep`, a watcher's unused one will do."""
        running = self.running
        if self.config.restart_command or (running and running.supervisor()):
            self.restarted = True
            self._build()
            timeout = self.options.timeout
            return self._named(delegation.restart(self.config, running, timeout, may_keep=may_keep))
        recipe = self.require_recipe()
        self._build()
        commands.require_program(recipe.command, recipe.folder, recipe.env)
        self.restarted = True
        was_there = running is not None and not running.is_temporary
        stays = self.options.keep or was_there or self._wanted.exists()
        if running:
            if stays:
                state.save(self._wanted, {})
            running.stop()
        url = self.config.url
        if not url and commands.takes_port(recipe.command):
            # It stays on the port that people and browsers already know.
            port = ports.split(running.url)[1] if running and running.url else None
            url = ports.url_for(port or ports.own(self.config.root))
        role = LaunchRole.BACKGROUND if stays else LaunchRole.TEMPORARY
        server = self._start(role, recipe, url, replaces=bool(running and stays))
        self._wanted.unlink(missing_ok=True)
        return server

    def _isolate(self) -> Server:
        """Start a private server on a free port, and leave the running one alone."""
        recipe = self.require_recipe()
        if not commands.takes_port(recipe.command):
            raise UsageError(
                "--isolated needs {port} in the command, to give the copy a port of its own.",
                next='Write the command like "uvicorn app:app --port {port}".',
            )
        self._build()
        commands.require_program(recipe.command, recipe.folder, recipe.env)
        self.bystander, self.restarted = self.running, True
        url = ports.url_for(ports.any_free(), self.config.url)
        return self._start(LaunchRole.PRIVATE, recipe, url)

    def _start(
        self, role: LaunchRole, recipe: Recipe, url: str | None, *, replaces: bool = False
    ) -> Server:
        """Launch a server and wait for it. `replaces` is for one that stays in another's place."""
        launch = launches.prepare(self.config.root, role, recipe.command, url)
        stays = role is LaunchRole.BACKGROUND or self.options.keep
        if stays:
            launch = launch._replace(owner=None)
        try:
            launch = _spawn(launch, recipe)
            if not stays:
                self._cleanup.callback(launch.stop)
            return self.wait_for(launch)
        except BaseException as error:
            # An interrupt, or an error in other work, still leaves a server where there was one.
            if not replaces or isinstance(error, (UnreachableError, StrangerError)):
                launch.stop()
            raise

    def wait_for(self, launch: Launch) -> Server:
        """Wait until it serves."""
        return self._named(boot.wait(launch, ready=self.config.ready, timeout=self.options.timeout))

    def _named(self, server: Server) -> Server:
        return server if self.config.url else server.on_an_allowed_host()

    def require_recipe(self) -> Recipe:
        """How to start the server. Raises UsageError if it cannot be started from here."""
        if self.recipe is None:
            raise UsageError(
                "There is no command to start the server with.",
                next='Give --command "uvicorn app:app --port {port}" to this or `freshcheck init`.',
            )
        as_found = None if self.config.command or self.restarted else self.running
        if as_found and (file := as_found.outdated_env_file(self.recipe)):
            raise UsageError(
                f"The running server was handed its variables from an older {file}, and its own "
                "command line would start it with them again.",
                next="Restart it yourself, or set `command` to the whole line, launcher included.",
            )
        url = self.config.url
        if url and not processes.is_local(ports.split(url)[0]):
            raise UsageError(
                f"{url} is not on this machine, so freshcheck cannot start a server there.",
                next="Set `restart-command`, or correct `url`.",
            )
        return self.recipe

    def _build(self) -> None:
        was_built, self._is_built = self._is_built, False
        if self.config.build and not was_built:
            commands.run("build", self.config.build, self.config.root, config=self.config)

    def resume_if_it_stays(self) -> None:
        if self._displaced and self._displaced.role is LaunchRole.BACKGROUND:
            self.resume()

    def resume(self) -> None:
        """Start again a server that had to make way for a copy."""
        displaced, self._displaced = self._displaced, None
        if displaced:
            stays = displaced.role is LaunchRole.BACKGROUND
            recipe = self.require_recipe()
            self.server = self._start(displaced.role, recipe, self.config.url, replaces=stays)

    def make_way(self) -> None:
        """Stop the server so that a copy can have its port, for a command with no `{port}`."""
        if self._displaced:
            return
        launch = self.server.launch if self.server else None
        if not (self.restarted and launch and launch.role is not LaunchRole.FOREGROUND):
            raise UnreachableError("The command has no {port}, and its one port is in use.")
        launch.stop()
        self._displaced = launch


def _spawn(launch: Launch, recipe: Recipe) -> Launch:
    port = ports.split(launch.url)[1] if launch.url else None
    return launches.spawn(launch, recipe, port, heal=True)


def prepare_second_start(root: Path, report: Report) -> bool:
    """Remove old bytecode, and say whether a second start will cure a fault of the first.

    A server that is not attached runs old bytecode until that is removed. And a first boot may miss
    a file, have another program generate it, and so look stale.
    """
    old = [root / fault.path for fault in report.faults if fault.cause is Cause.BYTECODE]
    for source in old:
        for cache in (source.parent / "__pycache__").glob(f"{source.stem}.*.pyc"):
            with contextlib.suppress(OSError):
                cache.unlink()
    missed = {each.path for each in report.inputs if disk.ABSENT in each.digests}
    return bool(old) or any(fault.path in missed for fault in report.faults)
