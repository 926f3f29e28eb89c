"""Places that are whole files: static files, builds, settings that git ignores, submodules."""

import shutil

import pytest

from freshcheck.change.reading import read_change
from tests.programs import require
from tests.scratch import FAILED, UNPROVEN, VERIFIED

OK = ("-e", "$.value exists")

SITE = """
    from flask import Flask, render_template

    app = Flask(__name__)


    @app.get("/")
    def home():
        return render_template("home.html")
"""


def proof(project):
    return project.freshcheck("proof", "--json")


def test_a_served_script_does_not_make_up_for_a_broken_page(project):
    files = {"app.py": SITE, "templates/home.html": "<h1>old</h1>", "static/cart.js": "old()"}
    project.app("flask").write(files).commit().edit("static/cart.js")
    project.edit("templates/home.html", "old", "{{ user.name.first }}")

    assert project.probe("/", "-e", "css h1 exists").verdict == FAILED
    assert project.probe("/static/cart.js", "-e", 'body contains "newer"').verdict == VERIFIED

    run = proof(project)
    assert (run.verdict, [each["state"] for each in run.json["places"]]) == (
        FAILED,
        ["proven", "failed"],
    )
    assert "home.html" in project.freshcheck("hook", "stop").json["reason"]


def test_a_source_behind_a_collected_copy_is_named(project):
    files = {"app.py": SITE, "assets/cart.js": "old()", "static/cart.js": "old()"}
    project.app("flask").write({**files, ".gitignore": "__pycache__/\nstatic/\n"}).commit()
    project.edit("assets/cart.js")
    newer = ("/static/cart.js", "-e", 'body contains "newer"')

    run = project.probe(*newer)
    assert run.verdict == FAILED and run.json["summary"].startswith("Nothing read assets/cart.js")
    assert "collectstatic" in run.json["next"]

    shutil.copy(project.root / "assets/cart.js", project.root / "static")
    assert project.probe(*newer).verdict == proof(project).verdict == VERIFIED


CACHED = """
    from django.http import JsonResponse
    from django.urls import path
    from django.views.decorators.cache import cache_page


    @cache_page(600)
    def value(request):
        return JsonResponse({"value": "old"})


    urlpatterns = [path("value", value)]
"""


def test_an_answer_from_a_cache_that_outlives_the_restart_is_named(project):
    backend = "django.core.cache.backends.filebased.FileBasedCache"
    caches = {"default": {"BACKEND": backend, "LOCATION": str(project.root.parent / "cache")}}
    project.app("runserver").write({"app.py": CACHED})
    project.edit("settings.py", "DEBUG = True", f"DEBUG = True\nCACHES = {caches}")
    assert project.commit().up().get().value == "old"
    project.edit("app.py")

    run = project.probe("/value", "-e", '$.value == "newer"')

    assert run.verdict == FAILED and "did not run" in run.json["summary"], run
    assert "cache" in run.json["summary"] and "Fix the code" not in run.json["next"]


SETTINGS = """
    import dotenv

    MODE = dotenv.dotenv_values(".env")["MODE"]


    def value(query):
        return {"value": MODE}
"""


@pytest.mark.parametrize("running", [True, False])
def test_an_ignored_env_file_can_differ(project, running):
    project.app(logic=SETTINGS).write({".env": "MODE=old", ".gitignore": "__pycache__/\n.env\n"})
    project.commit()
    project.up() if running else project.probe("/value", *OK)
    project.edit(".env")

    unrelated = project.probe("/nope", "-e", "status == 404")
    assert unrelated.verdict == proof(project).verdict == UNPROVEN, unrelated

    assert project.probe("/value", "-e", '$.value == "newer"').verdict == VERIFIED
    assert proof(project).verdict == VERIFIED


def test_a_submodule_can_differ(project):
    library = project.beside("library").write({"__init__.py": 'WORD = "old"'}).commit()
    logic = "import vendor\n\ndef value(query):\n    return {'value': vendor.WORD}"
    project.app(logic=logic).commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor")
    project.commit().edit("vendor/__init__.py")

    assert project.probe("/nope", "-e", "status == 404").verdict == UNPROVEN
    assert project.probe("/value", "-e", '$.value == "newer"').verdict == VERIFIED
    assert proof(project).verdict == VERIFIED
    project.edit("vendor/__init__.py", "newer", "newest")
    assert proof(project).verdict == UNPROVEN


def test_a_file_that_is_held_open_for_writing_and_a_lock_file_can_differ(project):
    logic = "HELD = open('a.json', 'r+')\nOLD = HELD.read()\nvalue = lambda _: {'value': OLD}"
    project.app(logic=logic).write({"a.json": "old", "requirements.txt": "flask\n"}).commit()
    project.edit("a.json")
    project.edit("requirements.txt", "flask", "flask>=1")

    run = project.probe("/nope", "-e", "status == 404")

    assert run.json["ground"] != "no-change"
    assert [each["path"] for each in run.json["places"]] == ["a.json", "requirements.txt"]


TRANSLATED = """
    import gettext

    with open("shop.mo", "rb") as compiled:
        CATALOG = gettext.GNUTranslations(compiled)


    def value(query):
        return {"value": CATALOG.gettext("word")}
"""


@pytest.mark.parametrize("running", [True, False])
def test_an_edit_that_reaches_the_server_through_an_ignored_build(project, running):
    require("msgfmt")

    def build():
        assert project.run("msgfmt", "-o", "shop.mo", "shop.po").code == 0

    files = {"shop.po": 'msgid "word"\nmsgstr "old"\n', ".gitignore": "__pycache__/\n*.mo\n"}
    project.app(logic=TRANSLATED).write(files).commit()
    build()
    if running:
        project.up()
    project.edit("shop.po")
    build()

    run = project.probe("/value", "-e", '$.value == "newer"')

    assert (run.verdict, run.json["ground"]) == (VERIFIED, "flipped"), run
    assert proof(project).verdict == VERIFIED


@pytest.mark.parametrize(
    ("before", "after", "is_a_place"),
    [("Babel 1", "Babel 2", False), ('"old"', '"new"', True), ("n != 1", "n > 1", True)],
)
def test_a_catalog_is_compared_by_its_translations(project, before, after, is_a_place):
    require("msgfmt")
    header = r"Generated-By: Babel 1\nPlural-Forms: nplurals=2; plural=n != 1;\n"
    source = f'msgid ""\nmsgstr "{header}"\nmsgid "word"\nmsgstr "old"\n'
    project.write({"shop.po": source, ".gitignore": "*.po\n"})
    project.run("msgfmt", "-o", "shop.mo", "shop.po")
    project.commit().edit("shop.po", before, after)
    project.run("msgfmt", "-o", "shop.mo", "shop.po")
    assert [place.path for place in read_change(project.root).places] == ["shop.mo"] * is_a_place


def test_a_folder_of_generated_files_is_waived_at_once_and_its_code_is_not(project):
    files = {f"static/admin/{number}.css": "a {}" for number in range(10)}
    files["static/admin/make.py"] = "def f(): 1 / 0"
    project.write({"app.py": ""}).commit().write(files)
    advice = "are generated, run `freshcheck proof --waive static/admin --why"
    project.freshcheck("proof", "--waive", "static/admin/make.py", "--why", "later")
    assert advice in project.freshcheck("proof", "--json").json["next"]
    project.edit("static/admin/make.py", "1 / 0", "2 / 0")
    run = project.freshcheck("proof", "--json", "--waive", "static/admin", "--why", "collected")
    assert [each["name"] for each in run.json["places"] if each["state"] != "waived"] == ["f"]


def test_a_bundle_with_a_hash_in_its_name_goes_with_its_source(project):
    project.write({"assets/cart.js": "old", "assets/shop.js": "old"}).commit()
    project.write({"assets/cart.js": "new", "static/cart-B4x-j_a1.js": "new"})
    [place] = read_change(project.root).places
    assert (place.path, place.products) == ("assets/cart.js", ("static/cart-B4x-j_a1.js",))


def test_a_removed_variable_needs_no_more_than_the_function_that_read_it(project):
    logic = "WORD = 'old'\nSETTING = 1\ndef value(query):\n    return {'value': WORD}\n"
    project.app(logic=logic).commit()
    project.write({"logic.py": "def value(query):\n    return {'value': 'newer'}\n"})
    places = project.probe("/value", "-e", '$.value == "newer"').json["places"]
    states = {place["name"]: place["state"] for place in places}
    assert states == {"WORD": "proven", "SETTING": "open", "value": "proven"}
