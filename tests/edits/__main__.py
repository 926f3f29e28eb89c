"""Measure how often the proof is wrong about generated edits.

    uv run python -m tests.edits missed|planted [EDITS] [SEED]

`missed` fails if over a tenth of the requests that miss an edit complete the proof, or if one that
shows it is refused. `planted` fails if any proof is complete with a crash, or open without one.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.edits import planting
from tests.edits.trial import trials
from tests.scratch import Project


def missed(project, edits=105, seed=1):
    done = []
    for trial in trials(project, edits, seed):
        done.append(trial)
        if trial.is_wrong or trial.verified != trial.shows or "repeatable" in trial.request:
            print(trial, flush=True)
    passed = sum(trial.is_wrong for trial in done if not trial.shows)
    refused = sum(trial.is_wrong for trial in done if trial.shows)
    print(f"{passed} of {edits} requests that miss the edit left the proof complete")
    print(f"{refused} of {edits} requests that show the edit were refused")
    return bool(refused) or passed > edits / 10


def planted(project, edits=500, seed=1):
    counts = Counter()
    for kind, is_complete in planting.trials(project, edits, seed):
        counts[bool(kind), is_complete] += 1
        if is_complete == bool(kind):
            print(
                f"crash: {kind}", project.freshcheck("proof").out, project.git("diff"), flush=True
            )
    print(f"{counts[True, True]} of {edits} proofs were complete with a planted crash")
    print(f"{counts[False, True]} of {edits} proofs were complete without one")
    return bool(counts[True, True] or counts[False, False])


with tempfile.TemporaryDirectory() as folder:
    shop = Project(Path(folder).resolve() / "shop")
    try:
        measure = {"missed": missed, "planted": planted}[sys.argv[1]]
        sys.exit(measure(shop, *map(int, sys.argv[2:])))
    finally:
        shop.close()
