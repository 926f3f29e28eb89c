"""The rules of the proof and of the verdict, on made-up places and observations."""

import itertools
from dataclasses import replace

import pytest

from freshcheck.change.place import WHOLE_FILE, Canary, Place, PlaceKind
from freshcheck.evidence import rules
from freshcheck.evidence.observation import Observation, Result
from freshcheck.evidence.records import Evidence, Failure, History, Record
from freshcheck.evidence.verdict import Require, Verdict
from freshcheck.protocol import Mark, Raised
from freshcheck.stamp import State
from freshcheck.verify import needs


def mark(line):
    return Mark("app.py", "Expr", (line, 0, line, 1))


ENTRY, FIRST, SECOND, SIDE, READ, BESIDE, GONE = map(mark, range(1, 8))


def place(kind, name, *canaries, path="app.py", **more):
    keys = tuple(str(canary.line) for canary in canaries)
    return Place(path, 1, name, kind, "new", WHOLE_FILE, canaries, keys, old="old", **more)


def canary(spot, **more):
    return Canary("app.py", spot.span[0], spot.span[0], f"line {spot.span[0]}", spot, **more)


VIEW = place(PlaceKind.FUNCTION, "view", canary(FIRST), canary(SECOND), entry=ENTRY)
SIDED = place(PlaceKind.FUNCTION, "view", canary(FIRST), canary(SIDE, is_a_side=True), entry=ENTRY)
TRIMMED = place(PlaceKind.FUNCTION, "view", canary(GONE, old_marks=(FIRST,)), entry=ENTRY)
RATE = place(PlaceKind.DECLARATION, "RATE", uses=frozenset([READ]))
DATA = place(PlaceKind.FILE, "", path="data.json", neighbours=frozenset([BESIDE]))
DOTENV = replace(DATA, is_unversioned=True)
LOCK = replace(DATA, is_used_by_loading=True)
MIGRATION = place(PlaceKind.MIGRATION, "", path="0002.py")


def seen(*fired, result=Result.PASSED, **more):
    more = {"has_ledger": True, "loaded": frozenset(["app.py", "data.json"])} | more
    return Observation("GET /", "key", result, fired=frozenset(fired), **more)


def raised(spot, is_an_answer):
    return (Raised(spot, "Forbidden", is_an_answer),)


def after(subject, *observations):
    record = Record()
    for each in observations:
        record = rules.after_a_pass(subject, record, each, Evidence())
    return record


@pytest.mark.parametrize(
    ("subject", "observations", "state"),
    [
        (VIEW, [seen(ENTRY, FIRST, SECOND)], "proven"),
        (VIEW, [seen(ENTRY, FIRST), seen(ENTRY, SECOND)], "proven"),
        (VIEW, [seen(ENTRY, FIRST, flipped=True, unchanged=True)], "open"),
        (VIEW, [seen(ENTRY, FIRST, needed={VIEW.key})], "open"),
        (VIEW, [seen(needed={VIEW.key})], "proven"),  # it runs only at boot
        (VIEW, [seen(ENTRY, FIRST), seen(needed={VIEW.key})], "open"),
        (VIEW, [seen(ENTRY, FIRST, unwatched={SECOND}, needed={VIEW.key})], "proven"),
        (VIEW, [seen(ENTRY, FIRST, unwatched={SECOND})], "open"),
        (VIEW, [seen(FIRST, raised=raised(SECOND, True), expects_errors=True)], "proven"),
        (VIEW, [seen(FIRST, raised=raised(SECOND, True))], "open"),
        (VIEW, [seen(FIRST, raised=raised(SECOND, False), expects_errors=True)], "open"),
        (SIDED, [seen(ENTRY, FIRST)], "open"),
        (SIDED, [seen(ENTRY, FIRST, SIDE)], "proven"),
        (TRIMMED, [seen(ENTRY)], "open"),
        (TRIMMED, [seen(ENTRY, entered_before={GONE})], "proven"),
        (RATE, [seen(READ)], "proven"),
        (RATE, [seen(needed={RATE.key})], "proven"),
        (RATE, [seen(flipped=True), seen(unchanged=True)], "open"),
        (DATA, [seen(BESIDE, flipped=True)], "open"),
        (DATA, [seen(served=frozenset(["data.json"]))], "proven"),
        (DOTENV, [seen()], "open"),
        (DOTENV, [seen(BESIDE)], "proven"),
        (DOTENV, [seen(BESIDE, loaded=frozenset())], "open"),
        (LOCK, [seen()], "proven"),
        (MIGRATION, [seen(flipped=True, needed={MIGRATION.key})], "open"),
        (MIGRATION, [seen(applied={"0002.py"})], "proven"),
    ],
)
def test_the_state_of_a_place(subject, observations, state):
    assert rules.state_of(subject, after(subject, *observations)).state == state


def test_a_waived_line_excuses_that_line_alone():
    waived = {"waived_lines": {"3": "no input gets there"}}
    assert rules.state_of(VIEW, Record(**waived)).unrun == (2,)
    assert rules.state_of(VIEW, replace(after(VIEW, seen(FIRST)), **waived)).state == "waived"


@pytest.mark.parametrize(
    ("labels", "history", "is_kept"),
    [
        ({"@0002.py"}, History(), True),
        (set(), History(), False),  # the migration that it went through was taken back
        (set(), History(committed=frozenset(["0002.py"])), True),
        ({"@0002.py"}, History(reworked=frozenset(["app.py"])), False),
    ],
)
def test_when_evidence_ends(labels, history, is_kept):
    record = Record((Evidence(shown=True, through=("@0002.py",)),))
    assert bool(rules.still_good(RATE, record, labels, lambda base: history).evidence) == is_kept


@pytest.mark.parametrize(
    ("observation", "is_to_blame", "stands"),
    [
        (seen(ENTRY, result=Result.FAILED), False, False),
        (seen(ENTRY, FIRST, result=Result.FAILED), True, False),
        (seen(ENTRY, result=Result.BROKE), True, True),
        (seen(result=Result.BROKE), False, True),
        (seen(FIRST, result=Result.BROKE, breaks_on_base=True), True, False),
        (seen(FIRST, result=Result.BROKE, breaks_on_base=True, is_a_test=True), False, False),
    ],
)
def test_failures(observation, is_to_blame, stands):
    assert (rules.is_to_blame(VIEW, observation), rules.stands(observation)) == (
        is_to_blame,
        stands,
    )


def test_a_failure_outweighs_a_complete_proof_until_it_is_waived_or_mended():
    states = [rules.state_of(RATE, after(RATE, seen(READ)))]
    assert rules.verdict_of_proof(states, [Failure()]) is Verdict.FAILED
    assert rules.verdict_of_proof(states, [Failure(waiver="meant")]) is Verdict.VERIFIED
    test = replace(seen(), key="tests/a.py::Cart::test_a", is_a_test=True)
    keys = ("tests/a.py", "tests/a.py::Cart", test.key, "tests/a.py::Car", f"{test.key}b")
    assert [rules.mends(test, Failure(key)) for key in keys] == [True] * 3 + [False] * 2


def test_the_edit_is_what_is_open_or_else_the_whole_change():
    proven, unproven = rules.state_of(RATE, after(RATE, seen(READ))), rules.state_of(VIEW, Record())
    assert rules.edit_among([proven, unproven], {}) == {VIEW.key: ["2", "3"]}
    assert rules.edit_among([proven], {}) == {RATE.key: []}
    older = {VIEW.label: [canary(FIRST).fingerprint]}
    assert rules.edit_among([unproven], older) == {VIEW.key: ["3"]}


DOUBTS = ("moved", "crashed", "failed", "inconclusive", "bad_migration", "demand_missed")
FINE = rules.Circumstances(state=State.FRESH, require=Require.EDIT, **dict.fromkeys(DOUBTS, False))
RAN = [seen(ENTRY, FIRST, SECOND)]


@pytest.mark.parametrize(
    ("edit", "observations", "circumstances", "expected"),
    [
        ([VIEW], RAN, {}, "verified canary"),
        ([VIEW], [seen(flipped=True)], {}, "verified flipped"),
        ([VIEW], [seen(ENTRY, flipped=True)], {}, "unproven not-run"),
        ([VIEW], [seen()], {}, "unproven not-run"),
        ([VIEW], [seen()], {"require": Require.NONE}, "verified not-required"),
        ([], [seen()], {}, "verified no-change"),
        ([VIEW], [seen(ENTRY, FIRST)], {}, "verified canary"),
        ([VIEW], [seen(ENTRY, FIRST, flipped=False)], {}, "unproven not-run"),
        ([VIEW], [seen(FIRST, flipped=False, unchanged=True)], {}, "verified canary"),
        ([VIEW], [seen(FIRST, flipped=False), seen(unchanged=True)], {}, "unproven not-run"),
        ([RATE], [seen(READ)], {}, "verified used"),
        ([RATE], [seen(unchanged=True)], {}, "unproven not-run"),
        ([DATA], [seen(BESIDE)], {}, "verified loaded"),
        ([DATA], [seen(BESIDE, flipped=False)], {}, "unproven not-run"),
        ([DATA], [seen(BESIDE, flipped=False, unchanged=True)], {}, "verified unchanged"),
        ([DATA], [seen(unchanged=True), seen(BESIDE, flipped=False)], {}, "unproven not-run"),
        ([DATA], [seen(served=frozenset(["data.json"]))], {}, "verified served"),
        ([MIGRATION], [seen(applied={"0002.py"})], {}, "verified migrated"),
        ([VIEW], RAN, {"demand_missed": True}, "unproven demand"),
        ([VIEW], RAN, {"bad_migration": True}, "unproven migration"),
        ([VIEW], RAN, {"inconclusive": True}, "unproven inconclusive"),
        ([VIEW], RAN, {"crashed": True, "failed": True}, "failed crashed"),
        ([VIEW], RAN, {"failed": True}, "failed expectation"),
        ([VIEW], RAN, {"failed": True, "moved": True}, "unproven moved"),
        ([VIEW], RAN, {"failed": True, "state": State.UNKNOWN}, "unproven unknown"),
        ([VIEW], RAN, {"failed": True, "moved": True, "state": State.STALE}, "stale old-code"),
    ],
)
def test_the_verdict(edit, observations, circumstances, expected):
    verdict, ground = rules.judge(replace(FINE, **circumstances), edit, observations)
    assert f"{verdict.value} {ground.value}" == expected


def test_no_evidence_outweighs_a_doubt():
    best = [replace(RAN[0], flipped=True, unchanged=True)]
    for state, require, *doubts in itertools.product(State, Require, *[(False, True)] * 6):
        run = rules.Circumstances(state, require=require, **dict(zip(DOUBTS, doubts, strict=True)))
        is_verified = rules.judge(run, [VIEW], best)[0] is Verdict.VERIFIED
        assert is_verified == (state is State.FRESH and not any(doubts))


@pytest.mark.parametrize(
    ("edit", "observation", "is_wanted"),
    [
        ([VIEW], RAN[0], False),
        ([RATE], seen(READ), False),
        ([VIEW], seen(ENTRY), False),
        ([VIEW], seen(ENTRY, FIRST), True),
        ([RATE], seen(), True),
    ],
)
def test_the_old_code_is_asked_only_if_the_verdict_turns_on_it(edit, observation, is_wanted):
    assert rules.wants_a_flip(FINE, edit, [observation]) == is_wanted


@pytest.mark.parametrize(("is_all", "names"), [(False, ["RATE"]), (True, ["RATE", "view"])])
def test_what_is_worth_taking_back(is_all, names):
    places = rules.may_be_needed([VIEW, MIGRATION, RATE], [seen()], is_all_that_is_left=is_all)
    assert [each.name for each in places] == names


@pytest.mark.parametrize(("wanted", "trees"), [([], 1), ([0], 8), ([0, 1], 8), ([49], 8)])
def test_only_a_place_that_was_taken_back_alone_is_needed(wanted, trees):
    places, asked = [place(PlaceKind.DECLARATION, str(n)) for n in range(50)], []

    def take_back(group):
        asked.append(group)
        return {0} if any(places[n] in group for n in wanted) else set()

    (found,) = needs.with_needs([seen()], places, take_back)

    assert len(asked) == trees
    assert found.needed == {places[n].key for n in wanted if [places[n]] in asked}
    assert (places[0].key in found.needed) == (0 in wanted)
