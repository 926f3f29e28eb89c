"""What the manual of version 0.1.0 shows. Each list may grow, and nothing may leave it."""

import dataclasses
import importlib
import inspect
import subprocess
import sys

import pytest

from freshcheck.cli.group import cli

NAMES = {
    "freshcheck": "canary",
    "freshcheck.asgi": "FreshcheckMiddleware",
    "freshcheck.contract": "check_contract",
    "freshcheck.django": "FreshcheckMiddleware",
    "freshcheck.errors": "UsageError",
    "freshcheck.execution": "execute",
    "freshcheck.explore": "DiffResult diff",
    "freshcheck.probe": "Verdict probe",
    "freshcheck.wsgi": "FreshcheckMiddleware",
}
ARGUMENTS = {
    "freshcheck.canary": "name",
    "freshcheck.asgi.FreshcheckMiddleware": "app enabled refuse banner",
    "freshcheck.contract.check_contract": "openapi",
    "freshcheck.execution.execute": "cmd",
    "freshcheck.explore.diff": "login sandbox",
    "freshcheck.probe.probe": (
        "path expect changed unchanged mask method headers data form cookies user follow insecure "
        "data_raw data_binary data_urlencode data_json get head curl submit field send capture "
        "wait then login require canary base repeatable reset restart isolated sandbox empty "
        "takeover keep timeout url command root meanwhile"
    ),
    "freshcheck.wsgi.FreshcheckMiddleware": "app enabled refuse banner",
}
ATTRIBUTES = {
    "freshcheck.contract.ContractResult": "verdict",
    "freshcheck.execution.ExecResult": "verdict",
    "freshcheck.probe.ProbeResult": (
        "verdict ground summary before after stale expectations canaries places crashes steps jobs "
        "services diff url notes log running next to_json"
    ),
    "freshcheck.probe.Verdict": "VERIFIED FAILED STALE UNPROVEN UNREACHABLE",
}
FLAGS = {
    "init": "--agents --url --command --json",
    "probe": (
        "-e --expect --changed --unchanged --mask --contract --openapi -X --request -H --header "
        "-d --data -F --form -b --cookie -u --user -L --location -k --insecure --repeatable "
        "--reset --require --canary --base --save --restart --isolated --takeover --keep "
        "--timeout --url --command --json"
    ),
    "status": "--url --command --json",
    "run": "--watch --refuse --banner --url --command --json",
    "up": "--takeover --timeout --url --command --json",
    "down": "--takeover --orphans --url --json",
    "ps": "-a --all --json",
    "logs": "-f --follow -n --lines --json",
    "exec": (
        "--require --canary --base --restart --isolated --takeover --keep --timeout --url "
        "--command --json"
    ),
    "contract": (
        "--openapi --published --drift --no-drift --prefix --remote-refs -X --method --exclude -H "
        "--header -k --insecure --require --canary --base --allow-breaking --junit --restart "
        "--isolated --takeover --keep --timeout --url --command --json"
    ),
    "check": (
        "--list --full --twice --junit --require --base --restart --isolated --takeover --keep "
        "--timeout --url --command --json"
    ),
    "receipt replay": "--markdown --json",
    "receipt show": "--markdown --json",
    "receipt verify": "--markdown --json",
    "doctor": "--timeout --url --command --json",
    "env": "--diff --json",
    "canary": "--check --remove --json",
    "hook commit": "--project --json",
    "hook start": "--project --json",
    "hook stop": "--project --json",
    "mcp": "--project --json",
    "completion": "--json",
}
KEYS = {
    "up": ("schema verdict state url pid stamp stale notes next"),
    "status": ("schema verdict state url pid stamp stale notes next"),
    "ps": ("schema servers"),
    "logs": ("schema path log"),
    'probe /value -e $.value=="newer" --save value': (
        "schema verdict ground summary url before after stale expectations canaries diff notes "
        "next receipt"
    ),
    "check": (
        "schema verdict ground summary url before after stale expectations canaries diff next "
        "checks differences receipt"
    ),
    "exec -- true": (
        "schema verdict ground summary url before after stale expectations canaries diff "
        "command exit next receipt"
    ),
    "contract --exclude /nothing": (
        "schema verdict ground summary url before after stale expectations canaries diff "
        "description published base operations violations skipped drift breaking next receipt"
    ),
    "receipt show": (
        "schema format id command folder verdict exit summary time tree excluded private locks "
        "before after canaries expectations checks output environment stale next"
    ),
    "receipt verify": ("schema verdict summary receipt stale differences next"),
    "doctor": ("schema verdict reloader findings notes next"),
    "env": (
        "schema date timezone locale os shell folder git node locks variables dotenv values "
        "python lock_mismatches servers"
    ),
    "canary": ("schema verdict canaries removed next"),
    "init": ("schema file command framework app runner written notes next"),
    "down": ("schema stopped spared next"),
}


def evaluate(code):
    """In a process of its own, as importing an adapter starts the ledger."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def find(dotted):
    module, _, name = dotted.rpartition(".")
    return getattr(importlib.import_module(module), name)


def test_names_import_from_where_they_did():
    lines = (f"from {module} import {', '.join(names.split())}" for module, names in NAMES.items())
    evaluate("\n".join(lines))


@pytest.mark.parametrize("dotted", ARGUMENTS)
def test_functions_keep_their_arguments(dotted):
    if dotted.endswith("Middleware"):
        module = dotted.rpartition(".")[0]
        code = f"import inspect, {module}; print(*inspect.signature({dotted}).parameters)"
        found = evaluate(code).split()
    else:
        found = list(inspect.signature(find(dotted)).parameters)
    released = ARGUMENTS[dotted].split()
    assert [name for name in found if name in released] == released


@pytest.mark.parametrize("dotted", ATTRIBUTES)
def test_classes_keep_their_attributes(dotted):
    kind = find(dotted)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    found = [*dir(kind), *(field.name for field in fields)]
    assert set(ATTRIBUTES[dotted].split()) <= set(found)


@pytest.mark.parametrize("name", FLAGS)
def test_commands_keep_their_flags(name):
    command = cli
    for word in name.split():
        command = command.get_command(None, word)
    found = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    assert set(FLAGS[name].split()) <= found


@pytest.mark.long
def test_commands_keep_their_json_keys(project):
    project.app("uvicorn").commit().edit("logic.py")
    for line, keys in KEYS.items():
        words = line.split()
        words.insert(2 if words[0] == "receipt" else 1, "--json")
        assert set(keys.split()) <= set(project.freshcheck(*words).json), line
