"""`diff` shows what an edit did beyond the answer: rows, queries, mail, other routes and users."""

import pytest

from tests.explore.shops import django_shop, flask_shop
from tests.scratch import FAILED, VERIFIED


@pytest.fixture(params=["django", "django on postgres", "sqlalchemy", "sqlalchemy on postgres"])
def edit(request, project):
    """Edits the shop's views. It takes Django's pair of texts, and SQLAlchemy's if that differs."""
    postgres = request.getfixturevalue("postgres") if "postgres" in request.param else None
    is_django = request.param.startswith("django")
    views = (django_shop if is_django else flask_shop)(project, postgres)
    return lambda *pairs: project.edit(views, *pairs[0 if is_django else -1])


def sections(run):
    """The lines of each request, by its name."""
    blocks = [block.splitlines() for block in run.out.split("\n\n")]
    return {head.strip().split("    ")[0]: [*map(str.strip, rest)] for head, *rest in blocks}


@pytest.mark.long
def test_wrong_writes_and_side_effects_behind_the_same_answer(project, edit):
    edit(
        ("pass  # tidy up", 'Order.objects.exclude(owner="ada").delete()'),
        ("pass  # tidy up", 'Order.query.filter(Order.owner != "ada").delete()'),
    )
    edit(("total=20", "total=0"))
    edit(("ada@example.com", "bob@example.com"))
    edit(("pass  # keep it", "transaction.set_rollback(True)"), ("commit()  # keep it", "flush()"))
    project.edit("logic.py", "/charges", "/refunds")
    run = project.freshcheck("diff", "--as", "ada")
    found = sections(run)
    assert run.code == 0 and "as it was" not in run.out, run
    assert found["POST /buy/"][:2] == [
        "! shop_order: 5 rows deleted, none before",
        '! mail  "Thanks" to ada@example.com -> "Thanks" to bob@example.com',
    ]
    assert "~ shop_order.total  20 -> 0" in found["POST /buy/"]
    assert "~ call  POST 127.0.0.1:9/charges -> POST 127.0.0.1:9/refunds" in found["POST /buy/"]
    assert "shop_order.made" not in run.out
    assert found["POST /note/"][0] == "! shop_item: no row inserted, 1 before"
    assert "--expect 'effects $.writes.shop_order.deleted == 5'" in found["POST /buy/"][-1]
    command = found["POST /note/"][-1].replace("probe", "probe --json", 1)
    assert "effects $.writes.shop_item absent" in command
    assert project.run("sh", "-c", command).verdict == VERIFIED


@pytest.mark.long
def test_a_loop_of_queries_lost_checks_a_missed_caller_and_a_cookie(project, edit):
    edit(('.select_related("item")', ""), (".options(db.joinedload(Order.item))", ""))
    edit(("@login_required  # for staff\n", ""))
    edit((", owner=request.user.username)\n    return", ")\n    return"), (", owner=user())", ")"))
    edit(("max_age=3600, secure=True", "max_age=60"))
    edit(("price(found.total)", "price(found.total, 2)"))
    project.edit(
        "logic.py", "(total):\n    return total * 2", "(total, rate):\n    return total * rate"
    )
    run = project.freshcheck("diff", "--as", "ada", "--as", "bob")
    found = sections(run)
    assert run.code == 1, run
    crash, *others = list(found)[1:]
    assert crash == "GET /export/, as ada", run
    assert found[crash][0].startswith("! status 200 -> 500  TypeError: price() missing 1")
    firsts = [found[name][0] for name in others if found[name]]
    assert any(line.startswith("! status 404 -> 200: ") for line in firsts), run
    assert (
        found["GET /report/, not logged in"][0] == "! status 302 -> 200: it no longer needs a login"
    )
    (loop,) = (line for line in firsts if line.startswith("! queries 1 -> 7: "))
    assert loop.endswith("SELECT ... FROM shop_item WHERE id = ?, 6 times")
    assert found["GET /theme/, as ada"][:2] == [
        "! cookie theme Secure is gone",
        '~ cookie theme Max-Age  "3600" -> "60"',
    ]
    assert "s3cr3t" not in run.out and len(run.out.splitlines()) <= 40
    proof = project.freshcheck("proof", "--json")
    assert proof.verdict == FAILED and "GET /export/" in proof.json["failures"][0]["what"]

    edit(("price(100)", "price(100, 2)"))
    again = project.freshcheck("proof", "--json").json["next"].split("`")[1]
    assert project.run("sh", "-c", again).code == 0
    assert project.freshcheck("proof", "--json").json["failures"] == []


def test_one_login_is_enough_to_show_that_a_check_of_the_owner_is_gone(project):
    views = django_shop(project)
    project.edit(views, ", owner=request.user.username)\n    return", ")\n    return")
    run = project.freshcheck("diff", "--as", "bob")
    assert sections(run)["GET /orders/1/"][0] == "! status 404 -> 200: bob is no longer refused"
