"""Runs a command that reaches a verdict: store its receipt, print it, give its exit code."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import click

from ..config import Config, load_redactor
from ..errors import StrangerError, UnreachableError
from ..evidence.verdict import Ground
from ..proof.api import read_proof
from ..receipts.recorder import Recorder
from ..services import logs
from ..verify.concealment import Concealer
from ..verify.result import ProbeResult, result_of_error
from . import options, step_flags, terminal
from .exits import CODES
from .report import printout

R = TypeVar("R", bound=ProbeResult)

# These are about this run's output, so a replay leaves them out.
_NOT_REPLAYED = ("as_json", "save", "junit")


class Recording:
    """A run with its receipt. Make one first, so that the receipt has the tree as it began."""

    def __init__(self, config: Config, steps: Sequence[Mapping[str, Any]] = ()) -> None:
        context, concealer = click.get_current_context(), Concealer(config)
        steps = concealer.steps(steps)
        of_steps = ("path", "then", *step_flags.PARAMETERS) if steps else ()
        flags = {name: value for name, value in context.params.items() if name not in of_steps}
        command = list(_command_line(context, concealer.flags(flags)))
        if steps:
            path = "/" + steps[0]["path"] if steps[0]["path"].startswith("-") else steps[0]["path"]
            command += [*step_flags.words_of(steps[0]), path, *step_flags.words_of_later(steps[1:])]
        self._config, self._secrets = config, concealer.invented.values()
        self._recorder = Recorder(config, command)

    def of(
        self,
        run: Callable[[], R],
        lines: Callable[[R], Iterable[str]] = printout.lines,
        *,
        as_json: bool,
        code: Callable[[R], int] = lambda result: CODES[result.verdict.value],
        made: Collection[Path] = (),
        to_stderr: bool = False,
    ) -> int:
        """Call `run`, store its receipt, print its result, and return its exit code.

        `made` are the files that the command itself writes.
        """
        root = self._config.root
        result: ProbeResult
        try:
            result = own = run()
            exit_code, text = code(own), lines(own)
        except (UnreachableError, StrangerError) as error:
            result = result_of_error(error).redacted(load_redactor(self._config))
            exit_code, text = CODES[result.verdict.value], printout.lines(result)
        redactor = load_redactor(self._config, self._secrets)
        redactor.suspect(*result.secrets)
        logs.blot(root, redactor.same_length)
        if not result.places and result.ground in (Ground.NO_ANSWER, Ground.STRANGER):
            proof = read_proof(self._config)
            result = replace(result, places=proof.places, failures=proof.failures)
        output = result.to_json()
        try:
            output["receipt"] = self._recorder.finish(
                result.id, output, exit_code, result.report, made
            ).id
        except OSError as error:
            terminal.say(f"no receipt was stored: {error}")
        if as_json:
            terminal.print_json(output)
        else:
            with terminal.stdout_to_stderr(to_stderr):
                terminal.print_lines(text)
        return exit_code


def _command_line(context: click.Context, values: Mapping[str, Any]) -> Iterator[str]:
    """The words that run the command again, from the flags that the user gave."""
    yield str(context.command.name)
    arguments: list[str] = []
    for parameter in context.command.params:
        name = parameter.name or ""
        given = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        if not given or name in _NOT_REPLAYED or name not in values:
            continue
        value = values[name]
        for item in value if isinstance(value, list) else [value]:
            if isinstance(parameter, click.Argument):
                arguments += options.words(parameter, item)
            else:
                yield from options.words(parameter, item)
    if context.command.name == "exec" or any(word.startswith("-") for word in arguments):
        yield "--"
    yield from arguments
