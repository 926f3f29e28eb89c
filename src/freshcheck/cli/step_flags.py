"""The flags of one step, and a command that takes them anew after each `--then`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import click

from ..verify.steps.parsing import without_defaults
from . import options

_many = partial(click.option, multiple=True)


@click.command(add_help_option=False)
@_many("-e", "--expect", metavar="EXPECTATION", help="Must hold of the answer.")
@_many("--changed", metavar="SUBJECT", help="Must differ from the base's.")
@_many("--unchanged", metavar="SUBJECT", help="Must equal the base's.")
@_many("--mask", metavar="SUBJECT", help="Leave this out of comparisons.")
@_many("--capture", metavar="NAME=SUBJECT", help="Keep a value for ${NAME} in later steps.")
@click.option("--wait", type=float, metavar="SECONDS", help="Repeat until the expectations hold.")
@click.option("--submit", metavar="SELECTOR", help="Submit this form, or press this button.")
@_many("--field", metavar="NAME=VALUE", help="Fill in the form; NAME=@FILE uploads.")
@_many("--send", metavar="TEXT", help="Open a WebSocket, and send this message.")
@click.option("--curl", metavar="COMMAND", help='A "Copy as cURL", in place of the path.')
@options.request
def _step(**keys: Any) -> None:
    """Only its parameters are used."""


PARAMETERS = {str(each.name): each for each in _step.params}
_THEN = click.Option(
    ["--then"], multiple=True, metavar="PATH", help="Begin the next step. Cookies carry over."
)


class CommandWithSteps(click.Command):
    """Its function gets the first step's flags, and in `then` a table for each later step."""

    def __init__(self, name: str, *, params: list[click.Parameter], **kwargs: Any) -> None:
        path, *rest = params
        super().__init__(name, params=[path, *_step.params, _THEN, *rest], **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first, later = self._split(args)
        remaining = super().parse_args(ctx, first)
        ctx.params["then"] = [_table(ctx, path, words) for path, words in later]
        return remaining

    def _split(self, args: list[str]) -> tuple[list[str], list[tuple[str | None, list[str]]]]:
        """The words of the run and its first step, and each later step's path and words."""
        first: list[str] = []
        later: list[tuple[str | None, list[str]]] = []
        has_a_request = False
        for option, words in self._groups(args):
            name = option.name if option else None
            if name == "then" and len(words) == 2:
                later.append((words[1], []))
                continue
            if name == "curl" and (has_a_request or later):
                later.append((None, []))
            has_a_request |= name == "curl" or not words[0].startswith("-")
            if later and name in PARAMETERS:
                _, words_of_the_step = later[-1]
                words_of_the_step.extend(words)
            else:
                first.extend(words)
        return first, later

    def _groups(self, args: list[str]) -> Iterator[tuple[click.Option | None, list[str]]]:
        """Each option with its value, so that no value is taken for a flag."""
        known = {flag: p for p in self.params if isinstance(p, click.Option) for flag in p.opts}
        pending = args[::-1]
        while pending:
            word = pending.pop()
            if word == "--":
                yield None, [word, *pending[::-1]]
                return
            flag, joined, value = word.partition("=")
            if not word.startswith("--"):
                flag, joined, value = word[:2], word[2:], word[2:]
            option = known.get(flag)
            if option is None or (option.is_flag and word.startswith("--")):
                yield option, [word]
            elif option.is_flag:
                if value:
                    pending.append(f"-{value}")
                yield option, [flag]
            elif joined:
                yield option, [flag, value]
            else:
                yield option, [flag, pending.pop()] if pending else [flag]


def _table(context: click.Context, path: str | None, words: list[str]) -> dict[str, Any]:
    try:
        keys = _step.make_context(context.info_name, words, parent=context.parent).params
    except click.UsageError as error:
        error.ctx = context
        raise
    return without_defaults({"path": path, **keys})


def words_of(table: Mapping[str, Any]) -> Iterator[str]:
    """The flags that give a step these keys, its path apart."""
    for key, value in table.items():
        if key == "path":
            continue
        for item in value if isinstance(value, (list, tuple)) else [value]:
            yield from options.words(PARAMETERS[key], item)


def words_of_later(tables: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for table in tables:
        if "path" in table:
            yield from ("--then", table["path"])
        yield from words_of(table)
