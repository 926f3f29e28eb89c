"""One tree of the project in a sandbox, with its own server, services and commands.

Whatever freshcheck runs by its own choice runs on a side: the old code, the search for requests,
generated API calls, and the questions about migrations. A side starts from the data as its run
first saw it. To start over it is thrown away and made again, so no connection pool and no cache in
memory outlives the data.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..change.versions import Version
from ..config import Config
from ..data import escapes, migration_survey
from ..data.migration_survey import Survey
from ..data.originals import Originals
from ..errors import NoSandboxError, UnreachableError, UsageError
from ..protocol import Mark
from ..services import cmdline, commands, launches
from ..services.host import interrupts, ports
from ..services.launches import BOOTSTRAP, Launch, LaunchRole, Recipe
from ..services.ownership import Server
from ..services.service_group import ServiceGroup
from ..services.session import Session, prepare_second_start
from ..services.state import old_products

if TYPE_CHECKING:
    from ..data.permissions import Refusal

_CONTAINERS = {"docker", "docker-compose", "podman", "podman-compose"}
_MOST_REFUSALS = 3


class Side:
    """Use it as a context manager. Nothing is copied until something has to run on it.

    `versions` are the files in which its tree differs from the working tree. Its methods raise
    NoSandboxError if the project cannot run in a sandbox, and UnreachableError if it does not boot.
    """

    def __init__(
        self,
        session: Session,
        config: Config,
        originals: Originals,
        versions: Mapping[str, Version],
        *,
        refuses: bool = True,
        old_as_of: float | None = None,
    ) -> None:
        from ..data.sandbox import Sandbox  # slow to import, and most probes have no side

        self._session, self._real_config = session, config
        self._originals, self._versions = originals, versions
        self.sandbox = Sandbox(config, originals, refuses=refuses, old_as_of=old_as_of)
        #: With these settings, whatever is started or asked is this side's.
        self.config = replace(
            config, environ=self.sandbox.environment(config.environ), copy=self.sandbox.tree.root
        )
        self.server: Server | None = None
        self.services = ServiceGroup(self.config)
        self._launch: Launch | None = None
        self._is_filled = False
        self._exit = contextlib.ExitStack()

    def __enter__(self) -> Side:
        self._exit.enter_context(self.sandbox)
        self._exit.callback(self.stop)
        return self

    def __exit__(self, *error: object) -> None:
        with interrupts.deferred():
            self._exit.close()

    @property
    def mail(self) -> Sequence[Mapping[str, Any]]:
        return self.sandbox.mail

    @property
    def refusals(self) -> Sequence[Refusal]:
        """One for each attempt so far. An answer during which it grew is the sandbox's doing."""
        return self.sandbox.permissions.refusals

    @property
    def copied_at(self) -> float:
        """Its databases may have all that was written to the real ones until then."""
        return self._originals.copied_at

    def fill(self) -> None:
        """Make the copies, unless they are there."""
        if not self._is_filled:
            self.sandbox.fill(old_products.put_back(self._real_config.root, self._versions))
            self._is_filled = True

    def start_over(self) -> None:
        """Stop everything, and go back to the starting files and data."""
        self.stop()
        self.sandbox.discard()
        self._is_filled = False

    def begin(self) -> None:
        """Build and launch the server, and do not wait for it.

        Until `serve`, it takes no port but its own, so that it is not first to one which the app
        chooses for itself, as for metrics.
        """
        if self._launch:
            return
        session, recipe = self._session, self._recipe()
        self.fill()
        if self.config.build:  # it may migrate, or load data
            self.run("build", self.config.build)
        commands.require_program(recipe.command, recipe.folder, recipe.env)
        if commands.takes_port(recipe.command):
            url: str | None = ports.url_for(ports.any_free(), self.config.url)
        else:
            session.make_way()
            url = self.config.url
        launch = self._launch = launches.prepare(
            self.config.root, LaunchRole.PRIVATE, recipe.command, url, scratch=self.config.copy
        )
        port = ports.split(url)[1] if url else None
        self.sandbox.only_port = port
        self._launch = launches.spawn(launch, recipe, port, heal=True)

    def serve(self, services: Mapping[str, Recipe] | None = None) -> Server:
        """The server, booted if need be, with copies of these services beside it."""
        if self.server:
            return self.server
        try:
            self.server = self._boot(services or {})
            report = self.server.greeting.report if self.server.greeting else None
            if report and report.faults and prepare_second_start(self.config.tree, report):
                self.stop()
                self.server = self._boot(services or {})
        except UnreachableError as error:
            self.stop()
            raise self._blamed(error) from None
        self.require_copies()
        return self.server

    def _boot(self, services: Mapping[str, Recipe]) -> Server:
        for name, recipe in services.items():
            escapes.refuse(f"The service {name}", recipe.command)
        self.begin()
        assert self._launch
        self.sandbox.only_port = None
        self.services.start_privately({name: self._held(each) for name, each in services.items()})
        server = self._session.wait_for(self._launch)
        self.services.wait(self._session.options.timeout)
        return server

    def stop(self) -> None:
        """Stop the server and the services. The copies stay as they are."""
        with interrupts.deferred():
            launch, self._launch, self.server = self._launch, None, None
            if launch:
                launch.stop()
            self.services.close()
            self.sandbox.only_port = None

    def run(self, name: str, command: commands.Command) -> None:
        """Run the `build` or `reset` setting to its end."""
        escapes.refuse(f"`{name}`", command)
        self.fill()
        held = commands.keeping_on_path(command, BOOTSTRAP)
        try:
            commands.run(name, held, self.config.root, config=self.config)
        except UnreachableError as error:
            raise self._blamed(error) from None
        self.require_copies()

    def reset_the_real_data(self) -> None:
        """Run this tree's `reset` command outside the sandbox, and go on from what it has built."""
        config, tree = self._real_config, self.sandbox.tree
        assert config.reset
        self.start_over()
        self.fill()
        command = commands.replace(config.reset, str(config.root), str(tree.root))
        environ = {name: tree.moved(value) for name, value in config.environ.items()}
        commands.run("reset", command, tree.root, config=replace(config, environ=environ))
        self._originals.forget()
        if self.sandbox.old_as_of:
            self.sandbox.old_as_of = time.time()  # what this tree has just written is its own

    def python(self) -> Recipe:
        """The interpreter, folder and variables of the server, as they would be outside."""
        found = migration_survey.interpreter(self.config, self._session.recipe, self.server)
        unmoved = self.sandbox.tree.unmoved
        env = {name: unmoved(value) for name, value in found.env.items()}
        command = tuple(map(unmoved, found.command))
        return Recipe(command, self.config.root, Path(unmoved(str(found.folder))), env)

    def survey(
        self,
        python: Recipe,
        *,
        models: bool = False,
        apply: Sequence[Mark] | None = None,
        again: Sequence[str] = (),
    ) -> Survey:
        """Ask the frameworks about the migrations, as `migration_survey.take` does."""
        if not migration_survey.has_tools(self.config):
            return Survey()
        self.fill()
        inside = self._held(python)._replace(root=self.config.tree)
        found = migration_survey.take(self.config, inside, models=models, apply=apply, again=again)
        self.require_copies()
        real = self.sandbox.real_database
        found.migrations = [replace(each, file=real(each.file)) for each in found.migrations]
        return found

    def require_copies(self) -> None:
        """Raise if the app has asked for something that the sandbox cannot copy."""
        if self.sandbox.failure:
            raise self.sandbox.failure

    def refused(self, since: int = 0) -> tuple[str, str]:
        """What it has refused after the first `since` attempts, and the step that would mend it."""
        refusals = list(dict.fromkeys(self.refusals[since:]))
        whats = [each.what for each in refusals[:_MOST_REFUSALS]]
        if len(refusals) > _MOST_REFUSALS:
            whats.append(f"{len(refusals) - _MOST_REFUSALS} more")
        line = self.sandbox.permissions.allowed.line_with(refusals)
        step = f"If the app may use the real thing, add this to the settings: {line}"
        return f"The sandbox refused {', and '.join(whats)}.", step if line else ""

    @property
    def notes(self) -> list[str]:
        notes = [f"The old code shared the real data. {why}" for why in self.sandbox.shared]
        if self.refusals:
            notes.append(" ".join(filter(None, self.refused())))
        if used := dict.fromkeys(self.sandbox.permissions.uses):
            notes.append(f"As `sandbox-allow` lets it, the app used the real {', '.join(used)}.")
        return notes

    def _recipe(self) -> Recipe:
        try:
            recipe = self._session.require_recipe()
        except UsageError as error:
            raise NoSandboxError(str(error), next=error.next) from None
        if _CONTAINERS.intersection(cmdline.words(recipe.command)):
            raise not_held("the server runs in a container")
        escapes.refuse("`command`", recipe.command)
        return self._held(recipe)

    def _held(self, recipe: Recipe) -> Recipe:
        return recipe._replace(env=self.sandbox.environment(recipe.env))

    def _blamed(self, error: UnreachableError) -> UnreachableError | NoSandboxError:
        """A failure that followed a refusal says nothing about the code."""
        error.log = self.sandbox.tree.unmoved(error.log)  # the copy is gone when this is read
        if self.sandbox.failure or not self.refusals:
            return self.sandbox.failure or error
        what, step = self.refused()
        last_words = error.log.strip().rpartition("\n")[2]
        said = "" if "sandbox refused" in last_words else f" {last_words}"
        return NoSandboxError(f"{what} {error}{said}".strip(), next=step)


def not_held(reason: str) -> NoSandboxError:
    return NoSandboxError(
        f"A sandbox cannot keep the app from the dev data: {reason}. No step was sent.",
        next="Have `command` start a Python server on this machine, with no -I, -E or `env -i`.",
    )
