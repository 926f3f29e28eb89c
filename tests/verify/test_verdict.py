import dataclasses
import itertools
import random

import pytest

from freshcheck.stamp import State
from freshcheck.evidence.verdict import Evidence, Ground, Require, Verdict, judge

NOTHING = {field.name: False for field in dataclasses.fields(Evidence)}
NOTHING |= {"state": State.FRESH, "require": Require.EDIT, "has_edit": True, "flipped": None}
RAN = {"edit_fired": True}
LOADED = {"only_loadable": True, "edit_loaded": True, "edit_tied": True}


@pytest.mark.parametrize(
    ("evidence", "verdict", "ground"),
    [
        (RAN, "verified", "canary"),
        ({"flipped": True}, "verified", "flipped"),
        (LOADED, "verified", "loaded"),
        ({"has_edit": False}, "verified", "no-change"),
        ({"require": Require.NONE}, "verified", "not-required"),
        ({}, "unproven", "not-run"),
        ({**LOADED, "edit_tied": False}, "unproven", "not-run"),
        ({**RAN, "left_unrun": True}, "verified", "canary"),
        ({**RAN, "left_unrun": True, "flipped": False}, "unproven", "not-run"),
        ({**RAN, "left_unrun": True, "flipped": False, "unchanged": True}, "verified", "canary"),
        ({"unchanged": True}, "unproven", "not-run"),
        ({"unchanged": True, "edit_used": True}, "verified", "unchanged"),
        ({**LOADED, "flipped": False}, "unproven", "not-run"),
        ({"only_loadable": True}, "unproven", "not-run"),
        ({**RAN, "require": Require.ALL}, "unproven", "demand"),
        ({**RAN, "require": Require.ALL, "all_fired": True}, "verified", "canary"),
        ({**RAN, "demand_missed": True}, "unproven", "demand"),
        ({**RAN, "bad_migration": True}, "unproven", "migration"),
        ({**RAN, "inconclusive": True}, "unproven", "inconclusive"),
        ({**RAN, "crashed": True, "failed": True}, "failed", "crashed"),
        ({**RAN, "failed": True}, "failed", "expectation"),
        ({"failed": True, "moved": True}, "unproven", "moved"),
        ({"failed": True, "state": State.UNKNOWN}, "unproven", "unknown"),
        ({"failed": True, "moved": True, "state": State.STALE}, "stale", "old-code"),
    ],
)
def test_the_verdict(evidence, verdict, ground):
    assert judge(Evidence(**NOTHING | evidence)) == (Verdict(verdict), Ground(ground))


def test_no_evidence_outweighs_a_doubt():
    flags = [name for name in NOTHING if name not in ("state", "require")]
    doubts = ("moved", "crashed", "failed", "inconclusive", "bad_migration", "demand_missed")
    draw = random.Random(1)
    for state, require, _ in itertools.product(State, Require, range(2000)):
        values = [draw.random() < (0.1 if name in doubts else 0.5) for name in flags]
        evidence = Evidence(state=state, require=require, **dict(zip(flags, values, strict=True)))
        if judge(evidence)[0] is Verdict.VERIFIED:
            assert state is State.FRESH
            assert not any(getattr(evidence, doubt) for doubt in doubts)
