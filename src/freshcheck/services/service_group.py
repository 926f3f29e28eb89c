"""The services beside the web server: started with it, restarted with it, and stopped with it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from ..config import Config
from ..errors import UnreachableError, UsageError
from ..system import mailbox
from . import commands, launches, recognition, workers
from .host import interrupts, processes
from .host.processes import Identity, ask
from .launches import Launch, LaunchRole, Recipe
from .server_options import Restart, ServerOptions
from .state import survey

# A command that cannot say when it is ready has booted once it rests, or has run for long enough.
_REST, _LONGEST_BOOT = 0.3, 5.0


class ServiceGroup:
    """One command's use of the services. `close` stops those that were started for it alone."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.launches: dict[str, Launch] = {}
        self._env = commands.environment(config)
        #: Whether the run has enqueued jobs, so that old code needs workers of its own.
        self.has_jobs = False
        self.started: dict[str, Recipe] = {}
        self._booting: list[Launch] = []
        self._temporary: list[Launch] = []

    def start(
        self,
        options: ServerOptions,
        *,
        stays: bool,
        owner: psutil.Process | None = None,
        build: Callable[[], None] = lambda: None,
    ) -> None:
        """Restart what `options` ask for, without waiting. `owner` is a `freshcheck run`."""
        root = self._config.root
        recipes = self.declared(self._environment_of(owner))
        running = {} if options.isolated else {each.service: each for each in running_in(root)}
        self.launches = dict(running)
        if options.restart is Restart.NEVER:
            self._require_running()
            return
        for name in running.keys() - recipes.keys():
            if recipe := _recipe_of(running[name]):
                recipes[name] = recipe
        replaced = self._take_over(recipes) if options.takeover and not options.isolated else []
        if options.restart is Restart.IF_STALE:
            for each in survey.of_launches(self._config, list(running.values())):
                is_borrowed = stays and not owner and running[each.name].owner
                if not (each.faults or is_borrowed):
                    recipes.pop(each.name, None)
        if recipes:
            build()
        for recipe in recipes.values():
            commands.require_program(recipe.command, recipe.folder, recipe.env)
        processes.wind_down(replaced)
        stop([running[name] for name in recipes if name in running])
        for name, recipe in recipes.items():
            was_kept = name in running and running[name].role is LaunchRole.BACKGROUND
            role = LaunchRole.TEMPORARY
            if options.isolated:
                role = LaunchRole.PRIVATE
            elif not owner and (stays or was_kept or replaced):
                role = LaunchRole.BACKGROUND
            self._spawn(name, recipe, role, owner, keep=options.keep and not owner)

    def declared(self, env: Mapping[str, str] | None = None) -> dict[str, Recipe]:
        """How to start each service in the settings."""
        root, env = self._config.root, env or self._env
        declared = self._config.service_commands
        return {name: Recipe(each, root, root, env) for name, each in declared.items()}

    def _environment_of(self, owner: psutil.Process | None) -> Mapping[str, str]:
        """Services that a `freshcheck run` owns get its variables, whoever restarts them."""
        if owner and owner != psutil.Process() and (theirs := ask(owner.environ)):
            return commands.environment(replace(self._config, environ=theirs))
        return self._env

    def start_privately(self, recipes: Mapping[str, Recipe]) -> None:
        """Start these for one side, without waiting."""
        for recipe in recipes.values():
            commands.require_program(recipe.command, recipe.folder, recipe.env)
        for name, recipe in recipes.items():
            self._spawn(name, recipe, LaunchRole.PRIVATE)

    def _require_running(self) -> None:
        if not self._config.services:
            return
        for each in survey.everything(self._config):
            if each.pid is None:
                raise UnreachableError(
                    f"The service {each.name} is not running.",
                    next=f"Read `freshcheck logs {each.name}`, and start it with `freshcheck up`.",
                )

    def _take_over(self, recipes: dict[str, Recipe]) -> list[psutil.Process]:
        """The workers that were started by hand. One that is no known service gets a recipe."""
        root = self._config.root
        found = workers.hand_started(root)
        for process in found:
            argv, library = ask(process.cmdline) or [""], workers.library_in(process)
            known = [r.command for r in recipes.values()]
            if any(recognition.is_the_command(argv, command) for command in known):
                continue
            if ":" not in argv[0]:
                name = f"{library}-{process.pid}" if library in recipes else library
                folder, env = Path(ask(process.cwd) or root), ask(process.environ) or self._env
                recipes[name] = Recipe(tuple(argv), root, folder, env)
            elif not any(workers.library_of(command, root) == library for command in known):
                raise UsageError(
                    f"The worker {processes.describe(process)} hides its command line.",
                    next="Put its command under [services.worker] in the settings.",
                )
        return found

    def _spawn(
        self,
        name: str,
        recipe: Recipe,
        role: LaunchRole,
        owner: psutil.Process | None = None,
        *,
        keep: bool = False,
    ) -> None:
        launch = launches.prepare(self._config.root, role, recipe.command, None, service=name)
        if owner or keep:
            launch = launch._replace(owner=Identity.of(owner) if owner else None)
        with interrupts.deferred():
            launch = self.launches[name] = launches.spawn(launch, recipe, None, heal=True)
            if launch.owner and not owner:
                self._temporary.append(launch)
        self.started[name] = recipe
        self._booting.append(launch)

    def wait(self, timeout: float) -> None:
        """Wait until those that were started are ready. One that fails is stopped, and raises."""
        boots, self._booting = [_Boot(each, timeout) for each in self._booting], []
        while boots := [boot for boot in boots if not boot.is_ready()]:
            time.sleep(0.02)

    def states(self, server: Launch | None) -> list[survey.ServiceState]:
        """How fresh the services and the server's own workers are. Raises if one has ended."""
        for launch in self.launches.values():
            if launch.has_ended():
                raise _failure(launch, f"{_exit_of(launch)} during the run")
        asked = [*self.launches.values(), *filter(None, [server])]
        return survey.of_launches(self._config, asked)

    def close(self) -> None:
        temporary, self._temporary, self._booting = self._temporary, [], []
        stop(temporary)


def running_in(root: Path) -> list[Launch]:
    """The checkout's running services, without those of a private copy."""
    recorded = launches.recorded(root)
    return [each for each in recorded if each.is_a_shared_service and not each.has_ended()]


def stop(services: Sequence[Launch]) -> None:
    """Stop services side by side, so that they share one grace period."""
    with interrupts.deferred():
        processes.wind_down([process for each in services for process in each.members()])
        for each in services:
            each.stop()


def _recipe_of(launch: Launch) -> Recipe | None:
    """How a running service was started, for one that is not in the settings."""
    leader = launch.leader.process() if launch.leader else None
    folder, env = (ask(leader.cwd), ask(leader.environ)) if leader else (None, None)
    return Recipe(launch.command, launch.root, Path(folder), env) if folder and env else None


class _Boot:
    """A queue worker says when it is ready. Any other command is watched until it rests."""

    def __init__(self, launch: Launch, timeout: float) -> None:
        self._launch, self._timeout = launch, timeout
        self._is_a_worker = bool(workers.library_of(launch.command, launch.root))
        self._began = self._busy_at = time.monotonic()

    def is_ready(self) -> bool:
        launch, now = self._launch, time.monotonic()
        if launch.has_ended():
            raise _failure(launch, f"{_exit_of(launch)} during boot")
        if survey.signed(launch, mailbox.READY):
            return True
        if self._is_a_worker and survey.signed(launch):
            if now - self._began > self._timeout:
                raise _failure(launch, f"was not ready for jobs after {self._timeout:g} s")
            self._busy_at = now
            return False
        busy = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        if any(ask(process.status) in busy for process in launch.members()):
            self._busy_at = now
        return now - self._busy_at > _REST or now - self._began > _LONGEST_BOOT


def _exit_of(launch: Launch) -> str:
    code = launch.exit_code()
    return "exited" if code is None else f"exited with {code}"


def _failure(launch: Launch, what: str) -> UnreachableError:
    """Stop what is left of the service, and make the error to raise."""
    log = launch.last_words()
    launch.stop()
    return UnreachableError(
        f"The service {launch.service} ({commands.text(launch.command)}) {what}.",
        next="Fix the error in its log, then try again.",
        log=log,
    )
