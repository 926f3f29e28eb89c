import pytest

from tests.soak import soak, soak_sandbox


@pytest.mark.long
def test_a_short_soak(project):
    outcomes = soak(project, probes=10, seed=3)
    assert outcomes["verified"] and outcomes.total() > outcomes["verified"]


@pytest.mark.long
def test_a_short_soak_in_a_sandbox(project, postgres):
    outcomes = soak_sandbox(project, postgres, probes=8, seed=3)
    assert outcomes["verified"] and outcomes.total() > outcomes["verified"]
