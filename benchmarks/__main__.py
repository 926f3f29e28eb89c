"""Measure each figure beside its baseline, and print a Markdown table.

uv run --group bench python -m benchmarks [--update] [NAME...]
"""

import argparse
import os
import platform
import sys

from benchmarks import commands, growth, in_the_server, large_app, many_places, sandbox
from tests.scratch import REPOSITORY

PAGE = REPOSITORY / "docs/performance.md"

BENCHMARKS = {
    "middleware": in_the_server.middleware,
    "apps": in_the_server.real_apps,
    "memory": in_the_server.memory,
    "probe": commands.probe,
    "cold": large_app.cold,
    "watched": large_app.watched,
    "reloader": large_app.reloader,
    "places": many_places.rows,
    "diff": large_app.diff,
    "sandbox": sandbox.rows,
    "copy": sandbox.trees,
    "crowd": commands.crowd,
    "watch": commands.watch,
    "help": commands.help_text,
    "hook": commands.hook,
    "scale": commands.scale,
    "contract": commands.contract,
    "growth": growth.rows,
    "tree": commands.large_tree,
    "unprobed": in_the_server.unprobed,
    "lookups": in_the_server.lookups,
}


def update_page(what, line):
    """Put the line in place of the row that measures the same thing."""
    lines = PAGE.read_text(encoding="utf-8").split("\n")
    found = [number for number, each in enumerate(lines) if each.startswith(f"| {what} |")]
    if not found:
        print(f"{PAGE} has no such row. Add it to one of the tables.", file=sys.stderr)
        return
    lines[found[0]] = line
    PAGE.write_text("\n".join(lines), encoding="utf-8")


parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--update", action="store_true", help=f"write the rows into {PAGE.name}")
arguments = parser.parse_args()
if unknown := set(arguments.names) - BENCHMARKS.keys():
    parser.error(f"unknown: {', '.join(unknown)}. The benchmarks are {', '.join(BENCHMARKS)}.")

print(f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores\n")
print("| what | freshcheck | baseline | result | target | |\n|---|---|---|---|---|---|")
for name in arguments.names or BENCHMARKS:
    for row in BENCHMARKS[name]():
        mark = "met" if row.met else "**missed**"
        line = f"| {' | '.join((row.what, row.ours, row.baseline, row.result, row.target, mark))} |"
        print(line, flush=True)
        if arguments.update:
            update_page(row.what, line)
