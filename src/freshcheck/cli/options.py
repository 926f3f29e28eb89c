"""Flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from ..errors import UsageError
from . import checkout

F = TypeVar("F", bound=Callable[..., Any])


def _all(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


class _Project(click.Path):
    """The folder of `--project`. It is chosen before it is checked, so an error is about it too."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        checkout.choose(value)
        return super().convert(value, param, ctx)


#: For a command whose arguments are another program's.
PASS_THROUGH = {"allow_interspersed_args": False}

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
url = click.option("--url", metavar="URL", help="Where the server listens.")
_project = partial(
    click.option, "--project", help="The project's folder, if it is not around the current one."
)
project = _project(type=_Project(exists=True, file_okay=False, path_type=Path))
#: Click refuses with 2, which Claude Code takes for "keep working".
unchecked_project = _project(type=_Project(readable=False, path_type=Path))
takeover = click.option(
    "--takeover", is_flag=True, help="Replace a server that sits in a terminal or a debugger."
)
timeout = click.option(
    "--timeout",
    type=float,
    default=30.0,
    metavar="SECONDS",
    help="Limit for the boot and for each request.  [default: 30]",
)

#: These override the settings of the same names.
location = _all(
    url, click.option("--command", metavar="CMD", help="Starts the server; {port} is filled in.")
)

#: The fields of `ServerOptions`.
server = _all(
    click.option(
        "--restart",
        type=click.Choice(["always", "if-stale", "never"]),
        default="always",
        help="When to restart the server.  [default: always]",
    ),
    click.option("--isolated", is_flag=True, help="Boot a private copy on a free port."),
    click.option(
        "--sandbox/--no-sandbox",
        default=None,
        help="Run on copies of the files and the data. --no-sandbox accepts the real data, also "
        "for the old code and for requests that freshcheck picks.",
    ),
    click.option("--empty", is_flag=True, help="A sandbox whose databases start from nothing."),
    takeover,
    click.option("--keep", is_flag=True, help="Leave a server that this command started running."),
    timeout,
)

#: The keyword arguments of `build_request`.
request = _all(
    click.option("-X", "--request", "method", metavar="METHOD", help="The HTTP method."),
    click.option(
        "-H", "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Add a header."
    ),
    click.option("-d", "--data", multiple=True, metavar="DATA", help="The body, or @FILE."),
    click.option("--data-json", multiple=True, metavar="BODY", help="A JSON body, or @FILE."),
    click.option("--data-raw", multiple=True, metavar="DATA", help="As -d, with no @FILE."),
    click.option("--data-binary", multiple=True, metavar="DATA", help="As -d, keeping newlines."),
    click.option(
        "--data-urlencode", multiple=True, metavar="NAME=VALUE", help="As -d, and encode the value."
    ),
    click.option("-G", "--get", is_flag=True, help="Put the data in the query."),
    click.option("-I", "--head", is_flag=True, help="Send HEAD."),
    click.option(
        "-F",
        "--form",
        multiple=True,
        metavar="NAME=VALUE",
        help="A multipart field; NAME=@FILE uploads.",
    ),
    click.option(
        "-b",
        "--cookie",
        "cookies",
        multiple=True,
        metavar="COOKIES",
        help="NAME=VALUE, or a cookie file.",
    ),
    click.option("-u", "--user", metavar="USER:PASSWORD", help="Basic authentication."),
    click.option("-L", "--location", "follow", is_flag=True, help="Follow redirects."),
    click.option("-k", "--insecure", is_flag=True, help="Accept any TLS certificate."),
)

login = click.option(
    "--as", "login", metavar="NAME", help="Log in first: a declared login, or a Django username."
)

require = click.option(
    "--require",
    type=click.Choice(["edit", "all", "none"]),
    help="What must run: something of the edit, all of the change, or nothing.",
)
base = click.option("--base", metavar="REV", help="Compare with this revision.  [default: HEAD]")

#: How much of the change must have run.
proof = _all(
    require,
    click.option("--canary", multiple=True, metavar="PATH:LINE|NAME", help="This one must fire."),
    base,
)

#: The flags of `diff` and `verify`.
search = _all(
    click.option(
        "--as",
        "login",
        multiple=True,
        metavar="NAME",
        help="Log in first: a declared login, or a Django username. Repeat it for other users.",
    ),
    click.option(
        "-H", "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Add a header."
    ),
    base,
    server,
    location,
    as_json,
    click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request."),
)


def require_one_format(as_json: bool, markdown: bool) -> None:
    if as_json and markdown:
        raise UsageError("--json and --markdown cannot go together.", next="Leave one out.")


def words(parameter: click.Parameter, value: object) -> list[str]:
    """The words that give a parameter this value, or this item if it takes several."""
    if isinstance(parameter, click.Argument):
        return [str(value)]
    flag = max(parameter.opts, key=len)
    if isinstance(value, bool):
        return [flag] if value else parameter.secondary_opts[:1]
    return [flag, str(value)]
