"""A request that only passes by an edit does not prove it, with a before or without one."""

import pytest

from tests import apps
from tests.scratch import UNPROVEN, VERIFIED

LOGIC = """
    import logging


    def find(query):
        return {"1": "Ada"}[query["x"]]


    def value(query):
        if query["x"] == "3":
            return {"value": "closed"}
        try:
            name = find(query).lower()
        except KeyError:
            return {"value": "nobody"}
        return {"value": name + " old"}
"""
TOP = "def value(query):\n"
BLOCK = '    if {}:\n        return {{"value": "blocked"}}\n'
GUARD = '    if query["x"] == "3":\n        return {"value": "closed"}\n'
HELPER = 'def is_blocked(query):\n    return query["x"] == "1"\n\n\n'
# The replacements, and what `x=1` answers afterwards. `x=2` misses each of them.
EDITS = {
    "log call": ([(TOP, TOP + '    logging.debug("hi")\n'), (" old", " new")], "ada new"),
    "temporary": (
        [(TOP, TOP + '    blocked = query["x"] == "1"\n' + BLOCK.format("blocked"))],
        "blocked",
    ),
    "later method": ([(".lower()", ".upper()")], "ADA old"),
    "helper": ([(TOP, HELPER + TOP + BLOCK.format("is_blocked(query)"))], "blocked"),
}
CASES = [(kind, name) for kind in apps.FRAMEWORKS for name in list(EDITS)[:3]]


def ask(project, x, answer, *flags):
    return project.probe(f"/value?x={x}", "-e", f'$.value == "{answer}"', *flags)


@pytest.mark.long
@pytest.mark.parametrize(("kind", "name"), [*CASES, ("wsgiref", "helper")])
def test_only_the_request_that_meets_the_edit_proves_it(project, kind, name):
    replacements, answer = EDITS[name]
    project.app(kind, LOGIC).commit()
    for old, new in replacements:
        project.edit("logic.py", old, new)

    assert ask(project, 2, "nobody").verdict == UNPROVEN
    assert ask(project, 2, "nobody", "-X", "POST").verdict == UNPROVEN
    assert ask(project, 1, answer, "-X", "POST").verdict == VERIFIED
    assert project.freshcheck("proof").code == 0


def test_a_helper_in_another_file_only_feeds_its_branch(project):
    project.app(logic=LOGIC).commit().write({"rules.py": HELPER})
    project.edit("logic.py", TOP, TOP + BLOCK.format("rules.is_blocked(query)"))
    project.edit("logic.py", "import logging", "import logging\nimport rules")

    assert ask(project, 2, "nobody", "-X", "POST").verdict == UNPROVEN
    assert ask(project, 1, "blocked", "-X", "POST").verdict == VERIFIED


def test_a_deleted_guard_counts_only_where_the_old_code_entered_it(project):
    project.app(logic=LOGIC).commit().edit("logic.py", GUARD, "")

    missed = ask(project, 2, "nobody")
    assert (missed.verdict, "deleted at logic.py:9" in missed.json["next"]) == (UNPROVEN, True)
    blind = ask(project, 3, "nobody", "-X", "POST")
    assert (blind.verdict, "--repeatable" in blind.json["next"]) == (UNPROVEN, True)
    # This expectation holds for the old code too, so only the old file's mark can tell.
    assert project.probe("/value?x=3", "-e", "$.value exists").verdict == VERIFIED
    assert project.freshcheck("proof", "--require", "all").code == 0
