"""Earlier probes, failures and saved checks under `verify`."""

import pytest

from tests.scratch import FAILED, UNPROVEN, VERIFIED
from tests.verification import teams
from tests.verification.teams import verify

TOKEN = "Zq8vLr2mXc5tNw7yKp3d"


@pytest.fixture
def shop(project):
    teams.make(project, test=None).git("rm", "-rq", "tests")
    return project.commit()


def verdicts(run, key="probes"):
    return [each["verdict"] for each in run.json[key]]


def test_a_follow_up_edit_costs_one_command(shop):
    shop.edit("prices.py", "* 10", "* 11")
    assert shop.probe("/orders/2", "-e", "$.total == 22").verdict == VERIFIED
    shop.edit("prices.py", "count * 11", "11 * count")
    run = verify(shop)
    assert (run.verdict, verdicts(run)) == (VERIFIED, ["verified"])
    assert verify(shop).json["probes"] == []


def test_a_probe_that_no_longer_holds_fails_until_a_later_one_replaces_it(shop):
    shop.edit("prices.py", "* 10", "* 11")
    shop.probe("/orders/2", "-e", "$.total == 22")
    shop.edit("prices.py", "* 11", "* 12")
    run = verify(shop)
    assert (run.verdict, run.json["probes"][0]["reason"]) == (FAILED, "got 24")
    assert shop.probe("/orders/2", "-e", "$.total == 24").verdict == VERIFIED
    shop.edit("prices.py", "count * 12", "12 * count")
    run = verify(shop)
    assert (run.verdict, verdicts(run)) == (VERIFIED, ["verified"])


def test_a_write_is_played_again_on_a_copy(shop):
    shop.edit("app.py", '"saved": True', '"saved": 1')
    assert shop.probe("/notes", "-d", "once", "-e", "$.saved == 1").verdict == VERIFIED
    shop.edit("app.py", '"saved": 1', '"saved": 2 - 1')
    assert verify(shop).verdict == VERIFIED
    assert (shop.root / "notes.txt").read_text() == "mine\nonce"


def test_a_crash_that_the_search_found_is_played_again(shop):
    shop.edit("prices.py", "* 10", "* rate")
    run = verify(shop)
    assert run.verdict == FAILED and "NameError" in run.json["failures"][0]["error"]
    shop.edit("prices.py", "count * rate", "10 * count")
    run = verify(shop)
    assert run.json["failures"] == [] and verdicts(run) == ["verified"]


@pytest.mark.long
def test_a_probe_whose_secret_is_not_set_is_named_and_not_sent(shop):
    shop.edit("prices.py", "* 10", "* 11")
    shop.probe("/orders/2", "-H", f"Authorization: Bearer {TOKEN}", "-e", "$.total == 22")
    shop.edit("prices.py", "count * 11", "11 * count")
    run = verify(shop)
    assert (run.verdict, verdicts(run)) == (UNPROVEN, [None]) and TOKEN not in run.out
    assert "AUTHORIZATION is not set" in run.json["probes"][0]["reason"]
    shop.env["AUTHORIZATION"] = TOKEN
    assert verify(shop).verdict == VERIFIED


CHECKS = """
[[checks]]
name = "one"
path = "/orders/1"
expect = ["$.total == 10"]

[[checks]]
name = "wrong all along"
path = "/team"
expect = ['css h1 == "Crew"']

[[checks]]
name = "with a key"
path = "/team"
headers = ["X-Api-Key: ${TEAM_KEY}"]
expect = ['css h1 == "Team"']
"""


@pytest.mark.long
def test_a_saved_check_counts_as_a_test_does(shop):
    with (shop.root / "freshcheck.toml").open("a") as settings:
        settings.write(CHECKS)
    shop.commit().edit("prices.py", "* 10", "* 11")
    run = verify(shop)
    assert (run.verdict, verdicts(run, "checks")) == (FAILED, ["failed", "failed", None])
    assert [each["what"] for each in run.json["failures"]] == ["check one"]
    shop.edit("prices.py", "count * 11", "10 * count")
    run = shop.freshcheck("verify")
    assert run.code == 0 and "on the base too" in run.out and "TEAM_KEY is not set" in run.out
