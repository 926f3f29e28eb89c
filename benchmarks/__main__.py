"""Measure each figure beside its baseline, and print a Markdown table.

uv run --group bench python -m benchmarks [NAME...]
"""

import os
import platform
import sys

from benchmarks import commands, growth, in_the_server, large_app, many_places, sandbox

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
    "lookups": in_the_server.lookups,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"Unknown: {', '.join(unknown)}. The benchmarks are {', '.join(BENCHMARKS)}.")
print(f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores\n")
print("| what | freshcheck | baseline | result | target | |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    for row in BENCHMARKS[name]():
        cells = (row.what, row.ours, row.baseline, row.result, row.target)
        print("|", " | ".join((*cells, "met" if row.met else "**missed**")), "|", flush=True)
