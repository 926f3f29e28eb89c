"""The words on a command line that give a parameter its value."""

from __future__ import annotations

import click


def words(parameter: click.Parameter, value: object) -> list[str]:
    """`value` is one item, for a parameter that takes several."""
    if isinstance(parameter, click.Argument):
        return [str(value)]
    flag = max(parameter.opts, key=len)
    if isinstance(value, bool):
        return [flag] if value else parameter.secondary_opts[:1]
    return [flag, str(value)]
