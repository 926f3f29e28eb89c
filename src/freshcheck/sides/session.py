"""A session that also has sides: the new code's in a sandboxed run, and any that a run asks for."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..change.export import old_versions
from ..change.reading import Change
from ..change.versions import Version, tree_key
from ..config import Config
from ..data import escapes, migration_survey, migrations, originals
from ..data.migration_survey import Survey
from ..data.migrations import Standing
from ..data.originals import Originals
from ..errors import FreshcheckError, NoSandboxError, UnreachableError, UsageError
from ..protocol import ENV_SANDBOX, ENV_SWITCH, Mark
from ..services import commands
from ..services.host import interrupts
from ..services.launches import BOOTSTRAP, Recipe
from ..services.ownership import Server
from ..services.server_options import Restart, ServerOptions
from ..services.session import Session
from .side import Side, not_held


class DataSession(Session):
    """In a sandboxed run, `server` and `config` are those of the side `sandbox`."""

    def __init__(self, config: Config, options: ServerOptions) -> None:
        if ENV_SANDBOX in config.environ:
            raise UsageError(
                "This command runs inside another one's sandbox, and would reach the dev server.",
                next="Send requests to $FRESHCHECK_URL, or run it by itself with --sandbox.",
            )
        self.sandbox: Side | None = None
        self.survey: Survey | None = None  # what the frameworks last said of the migrations
        self.marks: Callable[[], Sequence[Mark]] = tuple  # for the migrations that it applies
        self.compares_models = False
        self.resets = False  # the `reset` command builds the data
        self.real_config = config  # for the dev server, also in a sandboxed run
        self._originals = Originals(config, empty=options.empty)
        self.refused_on_a_side = ("", "")  # as `Side.refused` gave it, for the last one
        self._side_notes: dict[str, None] = {}
        self._early: dict[Hashable, tuple[Side, contextlib.ExitStack]] = {}
        self._python: Recipe | None = None
        self._old_drifts: dict[str | None, set[str]] = {}  # by the base
        self._began = time.time()
        self._copies = contextlib.ExitStack()
        if options.is_sandboxed(config):
            _require_a_private_server(config, options)
            self.sandbox = Side(self, config, self._originals, {})
            config = self.sandbox.config
            options = replace(options, isolated=True, sandbox=True)
        super().__init__(config, options)
        if self.sandbox:
            self.services = self.sandbox.services

    def open_sandbox(self) -> contextlib.ExitStack:
        """Call it before anything is started. Closing the result removes every copy."""
        self.notes += originals.clear_leftovers(self.config.root)
        if self.sandbox:
            with contextlib.ExitStack() as stack:
                _open(self._originals, stack)
                stack.enter_context(self.sandbox).fill()
                self._copies.push(stack.pop_all())
        return self._copies

    @contextlib.contextmanager
    def side(self, versions: Mapping[str, Version], *, empty: bool = False) -> Iterator[Side]:
        """The working tree with `versions` in place of its files, in a sandbox of its own.

        In a sandboxed run it starts from the same data as the new code, and otherwise from the dev
        data as it is by now. With `empty`, its databases start from nothing. Several sides may be
        open at once.
        """
        early = None if empty else self._early.pop(tree_key(versions), None)
        side, stack = early or self._new_side(versions, empty=empty)
        with stack:
            try:
                yield side
            finally:
                self._side_notes |= dict.fromkeys(side.notes)
                if side.refusals:
                    self.refused_on_a_side = side.refused()

    def begin_early(self, versions: Mapping[str, Version]) -> None:
        """Boot a side now, beside the new code, for the next `side` that has these versions."""
        recipe = self.recipe
        if not (self.may_restart and recipe and commands.takes_port(recipe.command)):
            return
        # A side that is made later meets the same error, and reports it.
        with contextlib.suppress(NoSandboxError, UnreachableError):
            side, stack = self._new_side(versions)
            self._copies.push(stack)
            side.fill()
            # Whether the hook is in the server shows only once that has booted.
            if side.sandbox.holds_any_program:
                side.begin()
            self._early[tree_key(versions)] = side, stack

    def _new_side(
        self, versions: Mapping[str, Version], *, empty: bool = False
    ) -> tuple[Side, contextlib.ExitStack]:
        with contextlib.ExitStack() as stack:
            source = self._originals
            if empty or not self.sandbox:
                source = _open(Originals(self.real_config, empty=empty), stack)
            stack.callback(self.resume_if_it_stays)
            refuses = not self.options.accepts_real_data
            as_of = self._began if versions else None
            side = Side(self, self.real_config, source, versions, refuses=refuses, old_as_of=as_of)
            return stack.enter_context(side), stack.pop_all()

    def serve_beside(self, side: Side) -> Server:
        """Boot another side as the new code was: migrated, and with workers if there are jobs."""
        if side.server:
            return side.server
        if self.sandbox and self._python and self.survey and self.survey.ran:
            side.start_over()
            for error in side.survey(self._python, apply=()).errors:
                raise UnreachableError(f"Its migrations failed: {error}")
        server = self.server
        if not (server and server.greeting and server.greeting.report):
            side.fill()
            if not (side.sandbox.holds_any_program or self.options.accepts_real_data):
                raise not_held("freshcheck is not attached to the server")
        return side.serve(self.services.started if self.services.has_jobs else None)

    def serve(self) -> Server:
        if self.sandbox is None:
            return super().serve()
        # Only a running app tells its Python and its variables, so it boots before it is migrated.
        try:
            server = self._serve_in_the_sandbox()
        except UnreachableError:
            self._python = self.sandbox.python()
            self.survey = self.sandbox.survey(self._python)
            if not self.survey.has_pending:
                raise
            return self.restore()
        self.survey = self.ask()
        return self.restore() if self.survey.has_pending else server

    def _serve_in_the_sandbox(self) -> Server:
        side, recipe = self.sandbox, self.recipe
        assert side
        if recipe and not commands.takes_port(recipe.command):
            raise NoSandboxError(
                "A sandbox needs {port} in the command, to give its server a port of its own.",
                next='Write the command like "uvicorn app:app --port {port}".',
            )
        self.bystander, self.restarted = self.running, True
        self.server = side.serve(side.services.declared())
        report = self.server.greeting.report if self.server.greeting else None
        inside = migration_survey.interpreter(side.config, None, self.server)
        if not (report and report.attached and side.sandbox.holds(inside.env)):
            raise not_held("freshcheck is not attached to the server")
        self._python = side.python()
        return self.server

    def restore(self) -> Server:
        """Put the sandbox back to its starting files and data, under a new server."""
        assert self.sandbox and self.survey, "no sandbox has been started"
        self.sandbox.start_over()
        self.sandbox.fill()
        if self.survey.has_pending or self.survey.ran:
            self.migrate()
        try:
            return self._serve_in_the_sandbox()
        except UnreachableError as error:
            error.log = "\n".join((*self.survey.errors, error.log))
            raise

    def migrate(self) -> None:
        """Apply the pending migrations to the sandbox's copies, under canaries."""
        assert self.sandbox
        python = self._python or self.sandbox.python()
        self.survey = self.sandbox.survey(python, models=self.compares_models, apply=self.marks())

    def learn_from(self, other: DataSession) -> None:
        """Take its word on the migrations, if it has the same tree and had none to apply."""
        if other.survey and not (other.survey.ran or other.survey.has_pending):
            self.survey = other.survey
        self._old_drifts = other._old_drifts

    def require_copies(self) -> None:
        """Raise if the app has asked for something that the sandbox cannot copy."""
        if self.sandbox:
            self.sandbox.require_copies()

    def held(self, command: Sequence[str]) -> Sequence[str]:
        """Another program's command, so that it stays in the sandbox, if there is one."""
        if self.sandbox is None:
            return command
        escapes.refuse("The command", command)
        return commands.keeping_on_path(command, BOOTSTRAP)

    def python(self) -> Recipe:
        """The app's interpreter, folder and variables."""
        return self._python or migration_survey.interpreter(self.config, self.recipe, self.server)

    def ask(self) -> Survey:
        """Asking imports the app, which may write as it boots. So it is asked on a side."""
        python = self.python()
        if self.sandbox:
            return self.sandbox.survey(python, models=self.compares_models)
        if self.options.accepts_real_data:
            return migration_survey.take(self.config, python, models=self.compares_models)
        try:
            with self.side({}) as side:
                return side.survey(python, models=self.compares_models)
        except NoSandboxError as error:
            remedy = f"{error.next} With --no-sandbox, the real database is asked."
            return Survey(errors=[f"{error} {remedy.strip()}"])

    def standing(self, change: Change) -> Standing:
        """The frameworks are asked if the change may concern them, and again while it is amiss."""
        root, last = self.config.root, self.survey
        is_concerned = bool(migrations.changed_in(change) or migrations.model_files(root, change))
        is_settled = last is not None and not (last.has_pending or last.errors)
        if is_concerned and not is_settled and not self.sandbox:
            self.survey = self.ask()
        found = self.survey or Survey()
        judge = partial(migrations.judge, root, change, on_a_copy=self.sandbox is not None)
        standing = judge(found)
        if not any(problem.is_model for problem in standing.problems):
            return standing
        old = self._drifts_of_the_base(change)
        return judge(replace(found, drifts=[each for each in found.drifts if each.what not in old]))

    def _drifts_of_the_base(self, change: Change) -> set[str]:
        """What the migrations lacked already is not the change's to mend."""
        if change.revision not in self._old_drifts:
            found = Survey()
            with contextlib.suppress(FreshcheckError):
                base = old_versions(self.real_config.root, change)
                with self.side(base) as side:
                    found = side.survey(self.python(), models=True)
            self._old_drifts[change.revision] = {each.what for each in found.drifts}
        return self._old_drifts[change.revision]

    @contextlib.contextmanager
    def resetting(self, change: Change) -> Iterator[None]:
        """Around the `reset` command, whose effect is asked about and not assumed."""
        if self.sandbox:
            yield
            return
        with migrations.resetting(self.config.root, change, self.ask):
            yield
        self.survey = None

    def reset(self) -> None:
        """Run the `reset` command for the new code."""
        assert self.config.reset
        if self.sandbox:
            self.sandbox.run("reset", self.config.reset)
        else:
            commands.run("reset", self.config.reset, self.config.root, config=self.config)

    @property
    def data_notes(self) -> list[str]:
        own = self.sandbox.notes if self.sandbox else ()
        return list(dict.fromkeys((*own, *self._side_notes)))


def unapplied_migrations(config: Config) -> list[migrations.Problem]:
    """The project's own, for a command that starts no server."""
    if ENV_SANDBOX in config.environ:
        return []
    return migrations.unapplied(DataSession(config, ServerOptions()).ask())


def _open(source: Originals, stack: contextlib.ExitStack) -> Originals:
    def close() -> None:
        with interrupts.deferred():
            source.close()

    stack.callback(close)
    source.open()
    return source


def _require_a_private_server(config: Config, options: ServerOptions) -> None:
    is_switched_off = config.environ.get(ENV_SWITCH, "").lower() in ("0", "false", "off", "no")
    conflicts = {
        "--keep": options.keep,
        "--restart never": options.restart is Restart.NEVER,
        "`restart-command`": config.restart_command,
        f"{ENV_SWITCH}=0": is_switched_off,
    }
    for name in (name for name, is_given in conflicts.items() if is_given):
        raise NoSandboxError(
            f"A sandbox starts a private server for one run, which {name} rules out.",
            next=f"Leave out {name}, or use --no-sandbox.",
        )
