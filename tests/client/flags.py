"""Builds a request from curl's flags, with this process's environment and standard input."""

from pathlib import Path

from freshcheck.client import flags
from freshcheck.config import Config
from freshcheck.invocation import Invocation, read_stdin


def build_request(path, folder=Path(), **given):
    return flags.build_request(Invocation(Config(folder), folder, read_stdin), path, **given)
