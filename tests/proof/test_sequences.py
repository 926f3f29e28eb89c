"""Proven work never vouches for newer work, whatever came between the two."""

import time

import pytest

from tests.proof.test_proof import NEWER, OK, block, proof, states
from tests.scratch import FAILED, UNPROVEN, VERIFIED, wait_for

CART = """
    LIMIT = 1
    RATE = 2


    def value(query):
        label = "old"
        if "gift" in query:
            return {"value": label, "gift": "pen"}
        return {"value": label, "is_big": LIMIT > 100, "rate": RATE}


    def about(query):
        return {"value": "shop"}
"""
MISTYPED = ("/value", "-e", '$.value == "never"')
GIFT = ("/value?gift=1", "-e")


@pytest.fixture
def cart(project):
    return project.app(logic=CART).commit()


@pytest.mark.parametrize("between", ["an open neighbour", "another commit"])
def test_an_old_probe_does_not_prove_a_new_branch(cart, between):
    cart.edit("logic.py")
    if between == "an open neighbour":
        cart.edit("logic.py", "shop", "store")
    assert cart.probe(*NEWER).verdict == VERIFIED
    if between == "another commit":
        cart.write({"README.md": "A shop"}).git("add", "README.md")
        cart.git("commit", "-m", "Say what it is")

    cart.edit("logic.py", '"pen"', '"cup"')

    run = cart.probe(*NEWER)
    assert (run.verdict, states(run)["value"]) == (UNPROVEN, "open")
    assert states(cart.probe("/value?gift=1", "-e", '$.gift == "cup"'))["value"] == "proven"


def test_a_proven_function_proves_only_the_constants_that_its_request_read(cart):
    for old, new in (("old", "newer"), ("LIMIT = 1", "LIMIT = 20"), ("RATE = 2", "RATE = 30")):
        cart.edit("logic.py", old, new)

    run = cart.probe("/value?gift=1", *NEWER[1:])
    assert states(run) == {"LIMIT": "open", "RATE": "open", "value": "proven"}
    assert set(states(cart.probe(*NEWER)).values()) == {"proven"}


def test_a_new_constant_is_proven_with_the_line_that_reads_it(cart):
    cart.edit("logic.py", "RATE = 2", 'RATE = 2\nNAME = "store"')
    cart.edit("logic.py", '"shop"', "NAME")
    assert states(cart.probe("/about", "-X", "POST", *OK)) == {"NAME": "proven", "about": "proven"}


def test_a_corrected_probe_clears_its_failure_and_no_more(cart):
    cart.edit("logic.py")
    assert cart.probe(*NEWER).verdict == VERIFIED
    cart.edit("logic.py", '"pen"', '"cup"')
    assert cart.probe("/value?gift=1", "-e", '$.gift == "cup"').verdict == VERIFIED
    assert cart.probe(*MISTYPED).verdict == FAILED
    assert cart.probe(*NEWER).verdict == UNPROVEN  # as it would have been before the failure
    assert proof(cart).verdict == VERIFIED

    cart.edit("logic.py", "LIMIT = 1", "LIMIT = 20")
    assert cart.probe(*GIFT, '$.gift == "never"').verdict == FAILED
    assert states(cart.probe(*GIFT, "$.gift exists")) == {"LIMIT": "open", "value": "proven"}


@pytest.mark.long
def test_a_probe_can_be_repeated_until_the_next_edit(cart):
    for old, new in (("LIMIT = 1", "LIMIT = 200"), ("RATE = 2", "RATE = 30"), ("shop", "store")):
        cart.edit("logic.py", old, new)
    about, rate = ("/about", *OK), ("/value", "-e", "$.rate == 30")
    for question in (about, about):
        assert cart.probe(*question).verdict == VERIFIED
    assert states(proof(cart)) == {"LIMIT": "open", "RATE": "open", "about": "proven"}
    for question in (rate, rate, about):
        assert cart.probe(*question).verdict == VERIFIED

    cart.edit("logic.py", '"pen"', '"cup"')
    assert cart.probe(*about).verdict == cart.probe(*rate).verdict == UNPROVEN


def test_an_undo_ends_the_repeats(cart):
    for old, new in (("RATE = 2", "RATE = 30"), ('"pen"', '"cup"'), ("shop", "store")):
        cart.edit("logic.py", old, new)
    assert cart.probe("/about", *OK).verdict == VERIFIED

    cart.edit("logic.py", "RATE = 30", "RATE = 2")

    assert cart.probe("/about", *OK).verdict == UNPROVEN


def test_a_corrected_probe_clears_the_failure_of_a_constant(project):
    views = (f"def {name}(query):\n    return {{'value': {name.upper()}}}\n" for name in "ab")
    logic = "A = 1\nB = 2\n" + "".join(views)
    project.app(logic=logic).commit().edit("logic.py", "1\nB = 2", "10\nB = 20")
    questions = [("a", 10, VERIFIED), ("b", 20, VERIFIED), ("a", 11, FAILED), ("a", 10, VERIFIED)]
    for path, value, verdict in questions:
        assert project.probe(f"/{path}", "-e", f"$.value == {value}").verdict == verdict
    assert proof(project).verdict == VERIFIED


def test_repeating_a_flip_proves_no_other_place(cart):
    cart.edit("logic.py", "RATE = 2", "RATE = 30")
    cart.edit("logic.py", "shop", "store")
    for _ in range(2):
        run = cart.probe("/value", "-e", "$.rate == 30")
        assert (run.verdict, states(run)) == (VERIFIED, {"RATE": "proven", "about": "open"})


@pytest.mark.parametrize("is_first", [True, False])
def test_an_undo_does_not_prove_a_neighbour_that_never_ran(cart, is_first):
    cart.edit("logic.py", "shop", "store")
    if is_first:
        cart.edit("logic.py", '"pen"', "1 / 0")
    assert cart.probe("/about", *OK).verdict == VERIFIED
    if not is_first:
        cart.edit("logic.py", '"pen"', "1 / 0")

    cart.edit("logic.py", "store", "shop")

    assert states(cart.probe("/about", "-e", '$.value == "shop"')) == {"value": "open"}


def test_an_answer_that_only_half_of_the_change_gives_is_no_flip(project):
    logic = """
        LIMIT = 50
        def fee():
            return 5
        def about(query):
            return {"value": fee()}
        IS_HIGH = LIMIT > 10
        def value(query):
            return {"value": fee() if IS_HIGH else 0}
    """
    project.app(logic=logic).commit()
    edits = {"return 5": "return 500", "fee()}": "fee() // 100}", "fee() if": "fee() // 100 if"}
    for old, new in (edits | {"LIMIT = 50": "LIMIT = 5000"}).items():
        project.edit("logic.py", old, new)
    assert project.probe("/about", "-e", "$.value == 5").verdict == VERIFIED

    assert states(project.probe("/value", "-e", "$.value == 5"))["LIMIT"] == "open"


def test_a_waived_place_can_still_be_proven(cart):
    cart.edit("logic.py", "shop", "store")
    assert cart.freshcheck("proof", "--waive", "logic.py", "--why", "later").code == 0
    cart.edit("logic.py")
    assert cart.probe(*NEWER).verdict == VERIFIED

    run = cart.probe("/about", "-e", '$.value == "store"')
    assert (run.verdict, states(run)["about"]) == (VERIFIED, "proven")


@pytest.mark.parametrize("constants", ["logic.py", "limits.py"])
def test_proven_work_that_is_back_from_a_stash_does_not_prove_a_later_edit(project, constants):
    logic = 'BIG = LIMIT > 100\ndef value(query):\n    return {"value": "old", "is_big": BIG}\n'
    head = "LIMIT = 1\n" if constants == "logic.py" else "from limits import LIMIT\n"
    project.app(logic=head + logic).write({"limits.py": "LIMIT = 1\n"}).commit()
    project.edit("logic.py")
    assert project.probe(*NEWER).verdict == VERIFIED
    project.git("stash")
    assert project.probe("/value", *OK).verdict == VERIFIED
    project.git("stash", "pop")

    project.edit(constants, "LIMIT = 1", "LIMIT = 20")
    assert states(project.probe(*NEWER)) == {"LIMIT": "open", "value": "proven"}
    project.edit(constants, "LIMIT = 20", "LIMIT = 200")
    assert states(project.probe("/value", "-e", "$.is_big == true"))["LIMIT"] == "proven"


def test_taking_proven_work_back_does_not_prove_an_edit_to_another_file(project):
    logic = "from limits import LIMIT\nON = bool(LIMIT)\n"
    logic += 'def value(query):\n    return {"value": ON and "old"}\n'
    project.app(logic=logic).write({"limits.py": "LIMIT = 1\n"}).commit()
    project.edit("logic.py")
    assert project.probe(*NEWER).verdict == VERIFIED

    project.edit("logic.py", "newer", "old")
    project.edit("limits.py", "1", "20")

    assert states(project.probe("/value", "-e", '$.value == "old"')) == {"LIMIT": "open"}


@pytest.mark.long
def test_an_undo_proves_nothing_where_the_base_cannot_boot(project):
    logic = """
        import limits, sizes
        ON = limits.LIMIT and 1
        def value(query):
            return {"value": ON and "old"}
    """
    project.app(logic=logic).write({"limits.py": "LIMIT = 1", "sizes.py": "N = 1 / 0"}).commit()
    project.edit("sizes.py", "1 / 0", "1")
    assert project.freshcheck("proof", "--waive", "sizes.py", "--why", "it boots").code == 0
    project.edit("logic.py")
    assert project.probe(*NEWER).verdict == VERIFIED

    project.edit("logic.py", "newer", "old")
    project.edit("limits.py", "1", "20")

    assert states(project.probe("/value", "-e", '$.value == "old"'))["LIMIT"] == "open"
    project.edit("limits.py", "20", "0")
    assert states(project.probe("/value", "-e", "$.value == 0"))["LIMIT"] == "proven"


def part_ways(project, theirs, ours):
    """Commit one edit on main and one on a new branch, and begin a session after that."""
    project.git("branch", "feature")
    project.edit("logic.py", *theirs)
    project.commit().git("switch", "feature")
    project.edit("logic.py", *ours)
    committed = int(project.commit().git("log", "-1", "--format=%ct"))
    wait_for(lambda: time.time() > committed + 2, "a later second than the reflog's")
    project.freshcheck("hook", "start", input="{}")


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_a_resolved_conflict_stays_open_once_it_is_committed(cart, how):
    part_ways(cart, ("shop", "mall"), ("shop", "store"))
    assert cart.run("git", how, "main").code == 1
    cart.git("checkout", "main", "--", "logic.py")
    cart.edit("logic.py", '"mall"', "typo")
    cart.git("add", "logic.py")
    cart.env["GIT_EDITOR"] = "true"
    cart.git(how, "--continue")

    assert "about" in block(cart)


def test_a_clean_rebase_of_proven_work_opens_nothing(cart):
    part_ways(cart, ("shop", "mall"), ("LIMIT = 1", "LIMIT = 20"))
    cart.edit("logic.py")
    assert cart.probe(*NEWER).verdict == VERIFIED

    cart.commit().git("rebase", "main")

    assert block(cart) is None
