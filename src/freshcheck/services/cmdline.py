"""Reads a command from the settings, or a process's arguments, as the programs that it runs.

This is the one place that picks words out of a command. Nothing is expanded or run.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .host.processes import SHELLS

#: A line for the shell, or a program and its arguments.
Command = str | Sequence[str]

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_OPERATORS = ";&|()<>\n"
# The shell's own words, after which a program still follows.
_PREFIXES = ("exec", "env", "nohup", "time", "if", "then", "else", "do", "{", "!")
# macOS's framework builds call it `Python`, and a free-threaded build ends in `t`.
_PYTHON = r"(?i:(python|pypy)[\d.]*[tdw]?(\.exe)?)"
# What runs the app without being it, and the flags of those that take a value.
_LAUNCHER = re.compile(rf"{_PYTHON}|node(mon)?|uvx?|poetry|pipenv|pdm|hatch|dotenv|run|exec|env")
_LAUNCHER_FLAGS = {"-r", "--require", "--import", "--loader", "-X", "-W", "--with", "--env-file"}
_LAUNCHER_FLAGS |= {"--python", "-p", "--group", "--extra", "--project", "--directory", "-f"}


@dataclass(frozen=True)
class SimpleCommand:
    """One simple command: its words, without the variables before it or its redirections."""

    words: tuple[str, ...]

    @property
    def launcher(self) -> tuple[str, ...]:
        """The words before `main`, such as `uv run --env-file .env python -m`."""
        for position, (before, word) in enumerate(pairwise(("", *self.words))):
            is_option = word.startswith("-") or before in _LAUNCHER_FLAGS or _ASSIGNMENT.match(word)
            if not (is_option or _LAUNCHER.fullmatch(os.path.basename(word))):
                return self.words[:position]
        return self.words

    @property
    def main(self) -> tuple[str, ...]:
        """The script, module or tool with its arguments. Of a path, only the last part is kept."""
        words = self.words[len(self.launcher) :]
        return tuple(os.path.basename(word.removesuffix("/__main__.py")) for word in words)

    @property
    def is_python(self) -> bool:
        return bool(self.words and re.fullmatch(_PYTHON, os.path.basename(self.words[0])))

    @property
    def script(self) -> str | None:
        """The file that the shell is asked to run, unless it is a Python one."""
        word = self.words[0]
        if os.path.basename(word) in SHELLS:
            word = next((each for each in self.words[1:] if not each.startswith("-")), word)
        return None if word.endswith(".py") else word


def parse(command: Command | None) -> list[SimpleCommand]:
    """The programs in the order of the line, with those inside `sh -c` in its place."""
    if not command:
        return []
    programs = []
    for words in _simple_commands(command) if isinstance(command, str) else [list(command)]:
        while words and (words[0] in _PREFIXES or _ASSIGNMENT.match(words[0])):
            words = words[1:]
        if inner := _shell_line(words):
            programs += parse(inner)
        elif words:
            programs.append(SimpleCommand(tuple(words)))
    return programs


def of_process(argv: Sequence[str]) -> SimpleCommand:
    """The program that a process runs, also from a title like `gunicorn: master [app:app]`."""
    words = [word for word in argv if word]
    if len(words) == 1:
        words = [word.strip("[]:") for word in words[0].split()]
    return SimpleCommand(tuple(words))


def words(*commands: Command | None) -> list[str]:
    return [word for command in commands for each in parse(command) for word in each.words]


def option(words: Sequence[str], *flags: str) -> list[str]:
    """Each value of these flags, given as `--flag value` or `--flag=value`."""
    values = []
    for before, word in pairwise(("", *words)):
        flag, equals, value = word.partition("=")
        if before in flags:
            values.append(word)
        elif equals and flag in flags:
            values.append(value)
    return values


def mentioned_ports(command: Command | None) -> set[int]:
    """The numbers in it that could be a port, whether the app's own or a neighbour's.

    So they never say which process is the app. They only tell whether it may be behind a proxy.
    """
    line = command if isinstance(command, str) else " ".join(command or ())
    numbers = map(int, re.findall(r"(?<![\w.])\d{4,5}(?![\w.])", line))
    return {number for number in numbers if 1024 <= number < 65536}


def _simple_commands(line: str) -> Iterator[list[str]]:
    """The words of each command in a shell line, without redirections."""
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # an open quote, which the shell will report
        tokens = line.split()
    current: list[str] = []
    is_redirected = False
    for token in tokens:
        if not token or token.strip(_OPERATORS):
            if not is_redirected:
                current.append(token)
            is_redirected = False
        elif "<" in token or ">" in token:
            is_redirected = True
            if current[-1:] == ["2"]:
                current.pop()
        else:
            yield current
            current = []
    yield current


def _shell_line(words: Sequence[str]) -> str | None:
    """The line that `sh -c` is given, if the words are such a call."""
    if words and os.path.basename(words[0]) in SHELLS:
        return next((line for flag, line in pairwise(words) if re.fullmatch(r"-\w*c", flag)), None)
    return None
