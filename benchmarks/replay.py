"""Replay commits of a ready checkout through `freshcheck verify`, and print how many it completes.

    uv run python -m benchmarks.replay CHECKOUT HEAD~20..HEAD --as ada --plant --time

The checkout has its environment, its dev data and its freshcheck settings. It is only read: each
commit is replayed in a copy, as its author had it, with the parent checked out and the whole commit
as an uncommitted edit. The tests alone and the probes get the copy's files and SQLite databases,
but a database server is shared with the checkout, so give it one that holds nothing of value.
"""

import argparse
import ast
import contextlib
import json
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from freshcheck.change.astdiff.source import first_line
from freshcheck.config import load_config
from freshcheck.services import commands
from freshcheck.services.host import ports

FRESHCHECK = str(Path(sys.executable).with_name("freshcheck"))
LINKED = (".venv", "venv", "node_modules")
UNSET = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")


@dataclass
class Replay:
    commit: str
    verdict: str
    proven: int
    places: int
    seconds: float
    boots: float | None = None  # what `verify` took beyond its tests alone, in bare boots
    planted: str = ""  # the verdict with a crash in a changed line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("commits", nargs="+", help="Revisions, or ranges such as A..B.")
    parser.add_argument("--as", dest="logins", action="append", default=[], metavar="NAME")
    parser.add_argument("--before", default="", help="Run in the copy first. It gets $COMMIT.")
    parser.add_argument("--after", default="", help="Run once the edit is in place, as a build.")
    parser.add_argument("--plant", action="store_true", help="Plant a crash in each complete one.")
    parser.add_argument("--time", action="store_true", help="Time a boot and the tests alone.")
    parser.add_argument("--log", type=Path, help="A folder for each commit's JSON.")
    options = parser.parse_args()
    for name in UNSET:
        os.environ.pop(name, None)
    listed = git(
        options.checkout, "rev-list", "--no-walk=unsorted", "--no-merges", *options.commits
    )
    print("| commit | verdict | places | seconds | boots | planted |\n|---|---|---|---|---|---|")
    replays = []
    for commit in listed.split():
        with tempfile.TemporaryDirectory() as folder:
            each = replay(Path(folder, options.checkout.resolve().name), commit, options)
        boots = "" if each.boots is None else f"{each.boots:.1f}"
        cells = (commit[:8], each.verdict, f"{each.proven} of {each.places}", f"{each.seconds:.0f}")
        print("|", " | ".join((*cells, boots, each.planted)), "|", flush=True)
        replays.append(each)
    print_totals([each for each in replays if each.places])


def print_totals(replays: list[Replay]) -> None:
    complete = sum(each.verdict == "verified" for each in replays)
    proven, places = sum(each.proven for each in replays), sum(each.places for each in replays)
    print(f"\nComplete: {complete} of {len(replays)} commits that have a place.")
    print(f"Proven: {proven} of {places} places.")
    if planted := [each.planted for each in replays if each.planted]:
        print(f"Complete with a planted crash: {planted.count('verified')} of {len(planted)}.")
    if boots := [each.boots for each in replays if each.boots is not None]:
        print(f"Median time: the chosen tests alone, plus {statistics.median(boots):.1f} boots.")


def replay(root: Path, commit: str, options: argparse.Namespace) -> Replay:
    copy(options.checkout.resolve(), root)
    shell(root, options.before, commit)
    git(root, "checkout", "--quiet", "--force", "--detach", commit)
    git(root, "reset", "--quiet", f"{commit}~1")
    shell(root, options.after, commit)
    boot = seconds_to_boot(root) if options.time else None
    results, seconds = prove(root, options.logins)
    places = [each for each in results[-1].get("places", ()) if each["state"] != "unchecked"]
    proven = [each for each in places if each["state"] == "proven"]
    found = Replay(commit, results[-1]["verdict"], len(proven), len(places), seconds)
    if boot:
        found.boots = (seconds - seconds_of_tests(root, results[0].get("tests", ()))) / boot
    if options.plant and found.verdict == "verified" and plant_a_crash(root, proven):
        results += prove(root, options.logins)[0]
        found.planted = results[-1]["verdict"]
    if options.log:
        options.log.mkdir(parents=True, exist_ok=True)
        (options.log / f"{commit[:8]}.json").write_text(json.dumps(results, indent=1))
    return found


def prove(root: Path, logins: list[str]) -> tuple[list[dict], float]:
    """The results of `verify`, of each probe that it prints and of `proof`, and `verify`'s time."""
    began = time.monotonic()
    results = [freshcheck(root, "verify", *(word for name in logins for word in ("--as", name)))]
    seconds = time.monotonic() - began
    for request in results[0].get("requests", ()):
        is_complete = results[-1].get("places") and not any(
            each["state"] == "open" for each in results[-1]["places"]
        )
        if request["probe"] and request["proves"] and not is_complete:
            results.append(freshcheck(root, *request["probe"][1:]))
    proof = freshcheck(root, "proof")
    if results[0]["verdict"] in (None, "stale", "unreachable"):
        proof["verdict"] = results[0]["verdict"] or "error"
    return [*results, proof], seconds


def plant_a_crash(root: Path, places: list[dict]) -> bool:
    """In the first changed line of a function, or else of a template or a declaration."""
    order = ("function", "template", "declaration")
    candidates = [each for each in places if each["kind"] in order and not each.get("removed")]
    for place in sorted(candidates, key=lambda each: order.index(each["kind"])):
        file, line = root / place["path"], place["line"]
        lines = file.read_text().splitlines(keepends=True)
        if file.suffix != ".py":
            lines[line - 1] = "{{ 1|no_such_filter }}" + lines[line - 1]
        elif statement := statement_at("".join(lines), line):
            lines.insert(first_line(statement) - 1, " " * statement.col_offset + "no_such_name\n")
        else:
            continue
        file.write_text("".join(lines))
        return True
    return False


def statement_at(source: str, line: int) -> ast.stmt | None:
    """The innermost one, of those before which another can be put."""
    lines, found = source.splitlines(), None
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.stmt) and node.lineno <= line <= node.end_lineno:
            first = lines[node.lineno - 1]
            starts_its_line = not first[: node.col_offset].strip()
            if starts_its_line and not first.lstrip().startswith("elif"):
                found = node
    return found


def seconds_to_boot(root: Path) -> float:
    """Until the first answer, with no freshcheck. The first of two boots writes the bytecode."""
    config = load_config(root)
    for _ in range(2):
        port, began = ports.any_free(), time.monotonic()
        server = subprocess.Popen(
            commands.text(config.command).replace("{port}", str(port)),
            shell=True,
            cwd=root,
            env=commands.environment(config),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        while server.poll() is None and not answers(port):
            time.sleep(0.01)
        seconds = time.monotonic() - began
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    return seconds


def answers(port: int) -> bool:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(f"http://127.0.0.1:{port}/", timeout=60).close()
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError)
    return True


def seconds_of_tests(root: Path, tests: list[dict]) -> float:
    """Of the same tests, under the same command with no freshcheck."""
    config = load_config(root)
    ids = [each["id"] for each in tests if "::" in each["id"]]
    if not (ids and config.test):
        return 0.0
    command = commands.text(config.test)
    if "pytest" not in command:
        ids = [each.replace(".py::", ".").replace("::", ".").replace("/", ".") for each in ids]
    began, env = time.monotonic(), commands.environment(config)
    subprocess.run(
        f"{command} {shlex.join(ids)}", shell=True, cwd=root, env=env, capture_output=True
    )
    return time.monotonic() - began


def copy(checkout: Path, root: Path) -> None:
    ignored = shutil.ignore_patterns(*LINKED, ".freshcheck")
    shutil.copytree(checkout, root, symlinks=True, ignore=ignored)
    for name in (name for name in LINKED if (checkout / name).exists()):
        (root / name).symlink_to(checkout / name)
        with (root / ".git" / "info" / "exclude").open("a") as excluded:
            excluded.write(f"\n/{name}\n")


def freshcheck(root: Path, command: str, *args: str) -> dict:
    done = subprocess.run([FRESHCHECK, command, "--json", *args], cwd=root, capture_output=True)
    return json.loads(done.stdout) | {"arguments": [command, *args]}


def git(root: Path, *args: str) -> str:
    return subprocess.run(
        ["git", *args], cwd=root, check=True, text=True, capture_output=True
    ).stdout


def shell(root: Path, command: str, commit: str) -> None:
    env = {**os.environ, "COMMIT": commit}
    subprocess.run(command, shell=True, cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
