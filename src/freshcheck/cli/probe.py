"""`freshcheck probe`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from ..config import load_config
from ..probe import probe
from ..verify.steps.parsing import read_tables, without_defaults
from . import options
from .recording import Recording
from .step_flags import PARAMETERS, CommandWithSteps


@click.command("probe", cls=CommandWithSteps)
@click.argument("path", required=False)
@options.login
@click.option("--contract", is_flag=True, help="Hold the answer to the OpenAPI description too.")
@click.option("--openapi", metavar="FILE|PATH", help="That description. Implies --contract.")
@click.option("-s", "--silent", is_flag=True, hidden=True, expose_value=False)
@click.option("--compressed", is_flag=True, hidden=True, expose_value=False)
@click.option("--repeatable", is_flag=True, help="The steps may be played more than once.")
@click.option("--reset", is_flag=True, help="Run the `reset` command before each play.")
@options.proof
@click.option("--save", metavar="NAME", help="If it passes, add it to the project's checks.")
@options.server
@options.location
@options.as_json
def probe_command(
    contract: bool, openapi: str | None, save: str | None, as_json: bool, **flags: Any
) -> int:
    """Restart the server, request PATH, and prove that the answer came from the edit.

    \b
    An expectation is SUBJECT OPERATOR [VALUE], with the value in JSON.
      Subjects:   $.json.path, status, header NAME, body, css SELECTOR [@ATTRIBUTE], url, log,
                  mail $.json.path
      Operators:  == != < <= > >= contains matches exists absent

    \b
    freshcheck probe /users/1 --expect '$.email == "ada@example.com"'
    freshcheck probe /users/1 --changed '$.email' --unchanged '$.id'
    freshcheck probe /me --as ada --submit form --field name=Ada -L --expect 'css h1 == "Ada"'
    freshcheck probe /items --data-json '{}' --capture 'id=$.id' --then '/items/${id}' -e '$.n == 0'
    """
    config = load_config(url=flags["url"], command=flags["command"])
    first = without_defaults({key: flags.pop(key) for key in ("path", *PARAMETERS)})
    if first.get("path") == "":
        first["path"] = "/"
    steps = read_tables([first, *flags.pop("then")])
    if save is not None:
        from ..setup import settings  # slow to import, and seldom needed

        settings.require_savable(config, save, steps)
    recording = Recording(config, steps)
    arguments = {**steps[0], "then": steps[1:], **flags}
    run = partial(probe, **arguments)
    if contract or openapi:
        from ..contract import probe_contract  # slow to import, and seldom needed

        run = partial(probe_contract, openapi=openapi, **arguments)
    if save is None:
        return recording.of(run, as_json=as_json)
    saving = partial(settings.save_if_passed, config, save, steps, flags)
    made = [config.file or config.root / "freshcheck.toml"]
    return recording.of(lambda: saving(run()), as_json=as_json, made=made)
