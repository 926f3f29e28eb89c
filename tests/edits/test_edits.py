import pytest

from tests.edits import planting
from tests.edits.trial import trials

FIXES = ("guard by a temporary", "removed handler", "template")


def test_a_few_generated_edits(project):
    done = list(trials(project, len(FIXES), seed=1, fixes=FIXES))

    assert [trial.verified for trial in done] == [False, True] * len(FIXES)
    assert [trial for trial in done if trial.is_wrong] == []


@pytest.mark.long
def test_a_few_planted_crashes(project):
    done = list(planting.trials(project, len(planting.KINDS), seed=1))

    assert done == [(kind, not kind) for each in planting.KINDS for kind in (each, None)]
