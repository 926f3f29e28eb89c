"""`freshcheck proof` and the hooks: evidence for every place, gathered over runs."""

import json
import re
import shlex

import pytest

from tests import apps
from tests.scratch import BAD_USAGE, FAILED, UNPROVEN, VERIFIED

TWO = """
    LIMIT = 1


    def value(query):
        return {"value": "old"}


    def report(query):
        return {"value": len("total")}


    def sizes(query):
        if query["size"] == "s":
            return {"value": "small"}
        if query["size"] == "m":
            return {"value": "medium"}
        return {"value": "large"}


    def limit(query):
        return {"value": LIMIT}
"""
NEWER = ("/value", "-e", '$.value == "newer"')
OK = ("-e", "$.value exists")


def proof(project, *flags):
    return project.freshcheck("proof", "--json", *flags)


def states(run):
    return {place["name"] or place["path"]: place["state"] for place in run.json["places"]}


def block(project):
    run = project.freshcheck("hook", "stop", input="{}")
    assert run.code == 0, run
    return run.json["reason"] if run.out else None


@pytest.fixture
def shop(project):
    return project.app(logic=TWO).commit()


@pytest.mark.long
@pytest.mark.parametrize("kind", apps.FRAMEWORKS)
def test_one_probed_function_does_not_vouch_for_another(project, kind):
    project.app(kind, TWO).commit().edit("logic.py")
    project.edit("logic.py", "len(", "lne(")

    run = project.probe(*NEWER)

    assert (run.verdict, states(run)) == (VERIFIED, {"value": "proven", "report": "open"})
    assert "logic.py:9" in run.json["next"] and "logic.py:9 report" in block(project)
    now = proof(project)
    assert now.verdict == UNPROVEN
    assert now.json["places"][0]["receipt"] == run.json["receipt"]
    assert project.freshcheck("hook", "commit").code == 4

    assert project.probe("/report", *OK).verdict == FAILED
    assert (proof(project).verdict, states(proof(project))["report"]) == (FAILED, "failed")
    project.edit("logic.py", "lne(", "2 * len(")
    assert project.probe("/report", "-e", "$.value == 10").verdict == VERIFIED
    assert (proof(project).verdict, block(project)) == (VERIFIED, None)


@pytest.mark.long
def test_nothing_but_evidence_silences_the_hook(shop):
    with (shop.root / "freshcheck.toml").open("a") as file:
        file.write('[[checks]]\nname = "a"\npath = "/report"\nexpect = ["$.value exists"]\n')
    assert shop.commit().freshcheck("hook", "start", input="{}").code == 0
    shop.edit("logic.py")
    for command in (
        ("exec", "--", "true"),
        ("check",),
        ("probe", "/report", *OK, "--require=none"),
    ):
        assert shop.freshcheck(*command).code == 0
        assert "logic.py:5" in block(shop)

    shop.edit("freshcheck.toml", "command", 'ignore = ["logic.py"]\ncommand')
    assert "logic.py:5" in block(shop)
    shop.commit().freshcheck("hook", "start", input='{"source": "compact"}')
    assert "logic.py:5" in block(shop) and "--base" in block(shop)

    assert shop.probe(*NEWER).verdict == VERIFIED
    assert block(shop) is None


def test_proven_work_that_was_committed_is_not_asked_for_again(shop):
    shop.freshcheck("hook", "start", input="{}")
    shop.edit("logic.py", "small", "tiny")
    assert shop.probe("/sizes?size=s", *OK, "-X", "POST").verdict == VERIFIED
    assert block(shop.commit()) is None

    shop.edit("logic.py", "large", "huge")
    assert shop.probe("/sizes?size=l", *OK, "-X", "POST").verdict == VERIFIED
    assert block(shop) is None and block(shop.commit()) is None


def test_passes_add_up_across_commands(shop):
    for old, new in (("small", "tiny"), ("medium", "middling"), ("large", "huge")):
        shop.edit("logic.py", old, new)
    tool = "import sys, urllib.request as u; u.urlopen(sys.argv[1])"

    first = shop.probe("/sizes?size=s", *OK, "-X", "POST")
    assert shop.freshcheck("exec", "--", "python", "-c", tool, "{url}/sizes?size=m").code == 0
    assert (first.verdict, proof(shop).json["places"][0]["unrun"]) == (VERIFIED, [17])
    assert shop.probe("/sizes?size=l", *OK, "-X", "POST").verdict == VERIFIED

    assert proof(shop, "--require", "all").verdict == VERIFIED


@pytest.mark.long
def test_a_part_of_a_function_needs_a_flip_or_a_comparison(shop):
    shop.edit("logic.py", '{"value": "small"}', 'dict(value="small")')
    shop.edit("logic.py", "large", "huge")

    run = shop.probe("/sizes?size=s", *OK)
    assert run.verdict == UNPROVEN
    assert run.json["next"].startswith("Send a request that reaches logic.py:17. `freshcheck veri")
    assert proof(shop).verdict == UNPROVEN

    assert shop.probe("/sizes?size=l", "-e", '$.value == "huge"').verdict == VERIFIED
    assert shop.probe("/sizes?size=s", "--unchanged", "body").verdict == VERIFIED
    assert proof(shop).verdict == VERIFIED


def test_a_declaration_needs_more_than_being_loaded(shop):
    shop.edit("logic.py", "LIMIT = 1", "LIMIT = 20")
    shop.edit("logic.py")
    assert states(shop.probe(*NEWER)) == {"LIMIT": "open", "value": "proven"}

    unrelated = shop.probe("/report", *OK, "-X", "POST")
    assert unrelated.verdict == UNPROVEN and "logic.py:5" in unrelated.json["next"]
    assert shop.probe("/report", "--unchanged", "body").verdict == UNPROVEN

    used = shop.probe("/limit", *OK, "-X", "POST")
    assert (used.json["ground"], states(used)["LIMIT"]) == ("used", "proven")


def test_an_earlier_flip_does_not_prove_a_later_edit(shop):
    shop.edit("logic.py", "LIMIT = 1", "LIMIT = 20")
    assert shop.probe("/limit", "-e", "$.value == 20").verdict == VERIFIED
    assert shop.probe("/limit", "-e", "$.value == 20").verdict == VERIFIED

    shop.edit("logic.py", "LIMIT = 20", "LIMIT = 20\nDEBUG = True")
    assert shop.probe("/limit", "-e", "$.value == 20").verdict == UNPROVEN


def test_once_proven_work_is_taken_back_the_edit_is_what_is_left(shop):
    shop.edit("logic.py")
    shop.edit("logic.py", "total", "sum")
    assert shop.probe(*NEWER).verdict == shop.probe("/report", *OK).verdict == VERIFIED

    shop.edit("logic.py", "newer", "old")

    assert shop.probe("/value", "-e", '$.value == "old"').verdict == UNPROVEN
    assert shop.probe("/report", *OK).verdict == proof(shop).verdict == VERIFIED


GUARDED = """
    from fastapi import Depends, FastAPI, HTTPException

    app = FastAPI()


    def admin():
        raise HTTPException(403)


    @app.post("/purge", dependencies=[Depends(admin)])
    def purge():
        return {"value": "gone"}
"""


def test_a_dropped_guard_is_not_verified_by_a_404(project):
    project.app("uvicorn").write({"app.py": GUARDED}).commit()
    project.edit("app.py", ", dependencies=[Depends(admin)]", "")

    assert project.probe("/nope", "-X", "POST", "-e", "status == 404").verdict == UNPROVEN
    assert project.probe("/purge", "-X", "POST", "--repeatable", *OK).verdict == VERIFIED
    assert proof(project).verdict == VERIFIED


def test_evidence_stays_on_its_branch(shop):
    shop.git("branch", "release")
    shop.edit("logic.py")
    assert shop.probe(*NEWER).verdict == VERIFIED
    shop.git("switch", "-qc", "feature")
    assert proof(shop).verdict == VERIFIED
    assert proof(shop.commit(), "--base", "main").verdict == VERIFIED

    shop.git("switch", "-q", "release")
    shop.git("cherry-pick", "-n", "feature")

    assert proof(shop).verdict == shop.probe("/report", *OK).verdict == UNPROVEN


def test_a_waiver_is_shown_and_ends_with_the_content(shop):
    shop.edit("logic.py")
    for flags in (("logic.py:5",), ("logic.py:5", "--why", " "), ("logic.py:20", "--why", "x")):
        refused = proof(shop, "--waive", *flags)
        assert refused.verdict == BAD_USAGE and "logic.py:5" in refused.json["error"]

    named = re.search("`freshcheck (proof .*?) REASON`", block(shop))[1]
    assert shop.freshcheck(*shlex.split(named), "needs the bank").code == 0

    assert (states(proof(shop)), block(shop)) == ({"value": "waived"}, None)
    for command in (("proof",), ("proof", "--markdown"), ("hook", "commit"), ("exec", "true")):
        run = shop.freshcheck(*command)
        assert run.code == 0 and "needs the bank" in run.out + run.err
    shop.edit("logic.py", "newer", "newest")
    assert proof(shop).verdict == UNPROVEN


@pytest.mark.parametrize(
    "damage", [lambda text: text[:50], lambda text: text.replace('"shown": false', '"shown": "no"')]
)
def test_damaged_evidence_proves_nothing_and_is_rebuilt(shop, damage):
    shop.edit("logic.py")
    assert shop.probe(*NEWER).verdict == VERIFIED
    stored = shop.root / ".freshcheck/proof.json"
    stored.write_text(damage(stored.read_text()))

    run = proof(shop)

    assert run.verdict == UNPROVEN and "damaged" in run.json["notes"][0]
    assert json.loads(stored.read_text())["format"]
    assert shop.probe(*NEWER).verdict == proof(shop).verdict == VERIFIED


HELPED = """
    from text import lower as shape


    class Greeter(dict):
        def greet(self):
            return shape("Newer")


    def value(query):
        return {"value": Greeter().greet()}
"""


def test_evidence_ends_with_a_new_import_or_class_that_went_with_the_place(project):
    project.app().write({"text.py": "lower, upper = str.lower, str.upper\n"}).commit()
    project.write({"logic.py": HELPED})
    assert project.probe(*NEWER).verdict == proof(project).verdict == VERIFIED

    for old, new in (("import lower", "import upper"), ("(dict)", "(int, dict)")):
        project.write({"logic.py": HELPED.replace(old, new)})
        assert states(proof(project))["Greeter.greet"] == "open"

    project.write({"logic.py": HELPED.replace("import lower", "import upper, lower")})
    assert states(proof(project))["Greeter.greet"] == "proven"


@pytest.mark.long
def test_a_proven_function_does_not_hide_routes_that_changed_places(project):
    head = "from fastapi import FastAPI\napp = FastAPI()\n"
    value = "@app.get('/value')\ndef value(): return {'value': 'old'}\n"
    me = "@app.get('/users/me')\ndef me(): return {'value': 'me'}\n"
    user = "@app.get('/users/{name}')\ndef user(name): return {'value': 'other'}\n"
    project.app("uvicorn").write({"app.py": head + value + user + me}).commit().edit("app.py")
    assert project.probe(*NEWER).verdict == proof(project).verdict == VERIFIED

    project.edit("app.py", user + me, me + user)

    assert states(proof(project)) == {"value": "proven", "app.py": "open"}
    assert project.probe("/users/me", "-e", '$.value == "me"').verdict == VERIFIED
    assert proof(project).verdict == VERIFIED


def test_a_proven_function_does_not_hide_fields_that_changed_places(project):
    logic = """
        from typing import NamedTuple

        class Point(NamedTuple):
            x: int
            y: int

        def value(query):
            return {"value": "old"}

        def point(query):
            return {"value": Point(1, 2).x}
    """
    project.app(logic=logic).commit().edit("logic.py")
    project.edit("logic.py", "x: int\n    y: int", "y: int\n    x: int")

    assert states(project.probe(*NEWER)) == {"Point": "open", "value": "proven"}
    assert set(states(project.probe("/point", "-e", "$.value == 2")).values()) == {"proven"}
