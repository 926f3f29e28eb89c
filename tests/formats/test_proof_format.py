"""The proof that a release stored in format 1: `proof-1.json` is of a real run on these files."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.proof.test_proof import proof, states

OLD = """
    LIMIT = 1

    def value(query):
        return {"value": "old"}

    def sizes(query):
        if "big" in query:
            return {"value": "old big"}
        return {"value": "old small", "is_limited": LIMIT > 0}

    def billing(query):
        return {"value": "old bill"}

    def report(query):
        return {"value": "old report"}
"""
NEW = OLD.replace("old", "newer").replace("LIMIT = 1", "LIMIT = 20")


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="its digests are of 3.11's syntax trees"
)
def test_statements_waivers_and_failures_carry_over_and_flips_do_not(project):
    project.app(logic=OLD).commit().write({"logic.py": NEW})
    stored = project.root / ".freshcheck/proof.json"
    stored.parent.mkdir()
    shutil.copy(Path(__file__).parent / "proof-1.json", stored)
    old = json.loads(stored.read_text())
    old["branches"]["main"]["head"] = project.git("rev-parse", "HEAD").strip()
    stored.write_text(json.dumps(old))
    expected = {"LIMIT": "open", "value": "proven", "sizes": "open"}
    expected |= {"billing": "waived", "report": "failed"}

    run = proof(project)
    assert states(run) == expected
    assert (run.json["places"][2]["unrun"], run.json["places"][3]["why"]) == ([8], "needs the bank")

    project.probe("/sizes?big=1", "-e", '$.value == "newer big"')
    assert json.loads(stored.read_text())["format"] == 2
    assert states(proof(project)) == expected | {"sizes": "proven"}
