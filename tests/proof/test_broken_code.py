"""Broken code never has a complete proof, and the mended code gets one."""

import pytest

from tests.proof.test_proof import OK, block, proof, states
from tests.scratch import FAILED, UNPROVEN, VERIFIED


def only_place(project):
    (place,) = proof(project).json["places"]
    return place


SHOP = """
    DIVISOR, ignored = 1, 0
    FEE = 1
    RATE = 2


    def value(query):
        n, row = int(query.get("n", 1)), {"value": "old"}
        if n == 2:
            row["note"] = "two"
        return row


    def price(query):
        if "bulk" in query:
            return {"value": 100 / RATE}
        return {"value": FEE}


    def quiet(query):
        try:
            count = len(query)
        except Exception:
            pass
        return {"value": "ok"}


    def empty(query):
        return []
"""


@pytest.fixture
def shop(project):
    return project.app(logic=SHOP).write({"admins.json": '["ada"]'}).commit()


def test_a_flip_does_not_vouch_for_a_branch_that_it_missed(shop):
    shop.edit("logic.py", '"old"}', '"old", "id": 7}')
    shop.edit("logic.py", '"two"', "tow")

    assert shop.probe("/value", "-e", "$.id == 7").verdict == VERIFIED

    assert (only_place(shop)["state"], only_place(shop)["unrun"]) == ("open", [9])
    assert "logic.py:9" in block(shop)


def test_a_side_that_can_raise_has_to_run(shop):
    shop.edit("logic.py", "    return row", '    row["k"] = typo if n > 5 else "s"\n    return row')

    assert shop.probe("/value?n=1", "-e", '$.k == "s"').verdict == VERIFIED
    assert proof(shop).verdict == UNPROVEN and "`typo`" in proof(shop).json["next"]

    shop.edit("logic.py", "typo", "n")
    assert shop.probe("/value?n=1", "-e", '$.k == "s"').verdict == proof(shop).verdict == VERIFIED


def test_one_constant_does_not_prove_another_of_the_same_handler(shop):
    shop.edit("logic.py", "FEE = 1\nRATE = 2", "FEE = 5\nRATE = 0")

    run = shop.probe("/price", "-e", "$.value == 5")

    assert (run.json["ground"], run.json["before"]) == ("used", None)
    assert states(run) == {"FEE": "proven", "RATE": "open"}


def test_no_step_lends_evidence_to_another(shop):
    shop.edit("logic.py", "RATE = 2", "RATE = -999")
    run = shop.probe("/quiet", "--unchanged", "body", "--then", "/price", "-e", "$.value == 1")
    assert (run.verdict, states(run)) == (UNPROVEN, {"RATE": "open"})

    shop.edit("logic.py", '"ok"', '"fine"')
    shop.edit("logic.py", '"two"', "tow")
    run = shop.probe("/quiet", "-e", '$.value == "fine"', "--then", "/value", *OK)
    assert states(run) == {"RATE": "open", "value": "open", "quiet": "proven"}


def test_evidence_does_not_come_back_with_an_old_value(shop):
    shop.edit("logic.py", "FEE = 1", "FEE = 5")
    assert shop.probe("/price", *OK).verdict == proof(shop).verdict == VERIFIED
    shop.commit().edit("logic.py", "FEE = 5", "FEE = 1")
    shop.edit("logic.py", '{"value": FEE}', '{"value": FEE == 5 and typo}')

    shop.commit().edit("logic.py", "FEE = 1", "FEE = 5")

    assert states(proof(shop)) == {"FEE": "open"}


def test_equal_bytes_are_no_evidence(shop):
    shop.write({"admins.json": "[]"})

    assert states(shop.probe("/empty", "-e", 'body == "[]"')) == {"admins.json": "open"}


def test_a_line_that_raises_into_an_old_handler_has_not_run(shop):
    shop.edit("logic.py", "len(query)", "lne(query)")

    run = shop.probe("/quiet", *OK)

    assert run.verdict == UNPROVEN and "NameError" in run.json["next"]
    assert only_place(shop)["raised"] == "NameError: name 'lne' is not defined"


def test_a_waived_line_leaves_the_rest_to_be_proven(shop):
    shop.edit("logic.py", "len(query)", "len(query) + 1")
    shop.edit("logic.py", "pass", "count = -1")

    assert proof(shop, "--waive", "logic.py:23", "--why", "len cannot fail").verdict == UNPROVEN
    assert only_place(shop)["unrun"] == [21]

    shop.probe("/quiet", *OK)
    assert (proof(shop).verdict, only_place(shop)["state"]) == (VERIFIED, "waived")


CALLERS = """
    def fee(amount):
        return amount


    def value(query):
        return {"value": fee(1)}


    def export(query):
        return {"value": fee(2)}


    def broken(query):
        return {}["never"]
"""


@pytest.mark.long
def test_a_crash_stands_until_its_request_passes(project):
    project.app(logic=CALLERS).commit()
    project.edit(
        "logic.py", "amount):\n    return amount", "amount, rate):\n    return amount * rate"
    )
    project.edit("logic.py", "fee(1)", "fee(1, 3)")
    assert project.probe("/value", "-e", "$.value == 3").verdict == VERIFIED
    assert project.probe("/broken", *OK).verdict == FAILED
    assert proof(project).verdict == VERIFIED  # the base has that crash too

    assert project.probe("/export", *OK).verdict == FAILED
    assert project.probe("/value", *OK).json["failures"] == proof(project).json["failures"]
    (failure,) = proof(project).json["failures"]
    assert (proof(project).verdict, failure["what"]) == (FAILED, "GET /export")
    assert "TypeError" in failure["error"] and "GET /export" in block(project)

    project.edit("logic.py", "amount, rate)", "amount, rate=1)")
    assert "freshcheck probe /export --expect" in proof(project).json["next"]
    assert project.probe("/export", "-e", "$.value == 2").json["failures"] == []


DJANGO = """
    from django.contrib.sessions.middleware import SessionMiddleware
    from django.http import HttpResponse, JsonResponse
    from django.template import engines
    from django.urls import path
    from django.views.decorators.csrf import csrf_protect
    from rest_framework import serializers


    class Tag:
        name = "red"


    class TagSerializer(serializers.Serializer):
        name = serializers.CharField()

    TITLE = "old"


    def health(request):
        return JsonResponse({"title": TITLE})


    def log_in(request):
        request.session["user"] = "ada"
        return JsonResponse({"value": 1})


    def tag(request):
        return JsonResponse(TagSerializer(Tag()).data)


    @csrf_protect
    def form(request):
        page = engines["django"].from_string("<form>{% csrf_token %}<b>" + TITLE[:0] + "Hi</b>")
        return HttpResponse(page.render({}, request))


    urlpatterns = [path(view.__name__, view) for view in (health, log_in, tag, form)]
"""
SETTINGS = """DEBUG = True
MIDDLEWARE = ["django.contrib.sessions.middleware.SessionMiddleware"]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates"}]
SESSION_ENGINE = "django.contrib.sessions.backends.cache"
SESSION_COOKIE_AGE = 60
"""


@pytest.fixture
def site(project):
    project.app("runserver").write({"app.py": DJANGO})
    with (project.root / "settings.py").open("a") as file:
        file.write(SETTINGS)
    return project.commit()


@pytest.mark.long
def test_a_setting_is_proven_by_a_request_that_reads_it(site):
    site.edit("settings.py", "AGE = 60", 'AGE = "90"')
    assert states(site.probe("/health", "--unchanged", "body")) == {"SESSION_COOKIE_AGE": "open"}

    site.edit("settings.py", '"90"', "90")
    assert site.probe("/log_in", *OK).verdict == proof(site).verdict == VERIFIED


@pytest.mark.long
def test_a_field_is_not_proven_by_another_flip_and_fails_inside_its_framework(site):
    site.edit("app.py", '"old"', '"newer"')
    site.edit("app.py", "CharField()", 'CharField(source="nmae")')

    run = site.probe("/health", "-e", '$.title == "newer"')
    assert states(run) == {"TagSerializer.name": "open", "TITLE": "proven"}

    assert site.probe("/tag", "-e", "$.name exists").verdict == proof(site).verdict == FAILED


def test_a_page_with_a_form_can_be_unchanged(site):
    site.edit("app.py", "TITLE[:0]", "TITLE[9:]")

    assert site.probe("/form", "--unchanged", "body").verdict == VERIFIED


MODELS = """
    from fastapi import FastAPI
    from pydantic import BaseModel

    app = FastAPI()


    class Address(BaseModel):
        zip: str


    class User(BaseModel):
        address: Address


    @app.get("/users/{key}", response_model=User)
    def user(key: int):
        if key != 1:
            raise __import__("fastapi").HTTPException(404)
        return {"address": {"zip": "1234"}}
"""


@pytest.mark.long
def test_a_field_that_only_a_framework_reads_has_to_be_needed(project):
    project.app("uvicorn").write({"app.py": MODELS}).commit().edit("app.py", "str", "int")

    missing = project.probe("/users/2", "-e", "status == 404", "--unchanged", "body")
    assert (missing.verdict, states(missing)) == (UNPROVEN, {"Address.zip": "open"})

    assert project.probe("/users/1", "-e", "$.address.zip == 1234").verdict == VERIFIED
    assert only_place(project)["evidence"] == "needed"


SITE = """
    from flask import Flask, render_template

    def create_app():
        app = Flask(__name__)
        app.json.sort_keys = True
        return app

    app = create_app()
    app.get("/")(lambda: render_template("home.html"))
    app.get("/keys", endpoint="keys")(lambda: {"b": 1, "a": 2})
"""


@pytest.fixture
def pages(project):
    files = {"templates/home.html": "<b>a</b><i>{{ 1 }}</i>", "static/cart.js": "old()"}
    return project.app("flask").write({"app.py": SITE, **files}).commit()


def test_white_space_that_appears_is_a_change_and_its_amount_is_none(pages):
    pages.edit("templates/home.html", "</b><i>", "</b> <i>")
    pages.edit("static/cart.js", "old()", "newer(")
    assert set(states(proof(pages)).values()) == {"open"}

    pages.probe(
        "/", "-e", 'body contains "</b> <i>"', "--then", "/static/cart.js", "-e", "status < 300"
    )
    assert [each["evidence"] for each in proof(pages).json["places"]] == ["served", "rendered"]

    pages.commit().edit("templates/home.html", "</b> <i>", "</b>\n   <i>")
    assert proof(pages).json["places"] == []


def test_a_function_that_runs_at_boot_has_to_be_needed(pages):
    pages.edit("app.py", "= True", "= False")

    assert states(pages.probe("/", "-e", "css b exists")) == {"create_app": "open"}
    assert states(pages.probe("/keys", "-e", 'body matches "b.*a"')) == {"create_app": "proven"}


def test_tests_are_no_places_and_a_front_end_of_its_own_is_unchecked(pages):
    test = "from playwright.sync_api import Page\n\ndef test_cart(page):\n    assert page\n"
    pages.write({"frontend/package.json": "{}", "static/shop.ts": "old"}).commit()
    pages.write({"tests_e2e/e2e_test_cart.py": test, "browser/cart.py": test})
    pages.write({"frontend/src/Team.vue": "<template/>"})

    run = proof(pages)

    assert (run.verdict, states(run)) == (VERIFIED, {"frontend/src/Team.vue": "unchecked"})
    assert block(pages) is None
    pages.write({"static/shop.js": "built"})
    pages.edit("static/shop.ts")
    assert list(states(proof(pages)))[1:] == ["static/shop.ts"]
