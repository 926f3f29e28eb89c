"""A source that has moved past what was built, installed or exported from it."""

import os
import signal

import pytest

from freshcheck.system import catalogs
from tests.programs import require
from tests.scratch import FRESH, STALE, VERIFIED, wait_for

ASK = ("/value", "--expect", "$.value exists", "--require", "none")
PO = r"""
msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n > 1);\n"

#: app.py:1
msgid "hello"
msgstr "old"

#, fuzzy
msgid "unsure"
msgstr "peut-être"

msgid "untranslated"
msgstr ""

#, python-format
msgctxt "cart"
msgid "a pen"
msgid_plural "%d pens"
msgstr[0] "un \"stylo\"\t"
msgstr[1] ""
"%d stylos"

#, fuzzy
#~ msgid "gone"
#~ msgstr "parti"

msgid "last"
msgstr "dernier"
"""
SOURCE = "locale/fr/LC_MESSAGES/shop.po"
WARM_UP = "from django.utils import translation\ntranslation.get_language()"
COMPILE = f"msgfmt -o {SOURCE[:-2]}mo {SOURCE}"


def seen(server):
    reply = server.get()
    return reply.value, reply.state


def assert_all_say(project, *words):
    for run in (project.status(), project.probe(*ASK)):
        assert run.verdict == STALE and all(word in run.out for word in words), run
    doctor = project.freshcheck("doctor", "--json")
    assert doctor.code and all(word in doctor.out for word in words), doctor


def test_a_translation_that_is_not_compiled(project, serve):
    require("msgfmt")
    project.write({SOURCE: PO}).run(*COMPILE.split())
    project.edit(SOURCE, "app.py:1", "app.py:2")
    server = serve("""
        import gettext

        FRENCH = gettext.translation("shop", "locale", ["fr"])
        value = lambda _: {"value": FRENCH.gettext("hello")}
    """)
    assert seen(server) == seen(server) == ("old", "fresh")
    project.edit(SOURCE, '"old"', '"newer"')
    assert seen(server) == ("old", "stale")
    assert_all_say(project, SOURCE, COMPILE)
    project.run(*COMPILE.split())
    assert project.probe("/value", "--expect", '$.value == "newer"').verdict == VERIFIED


def test_a_catalog_that_django_loads_for_one_page_and_reloads_for_another(project, serve, mode):
    require("msgfmt")
    project.write({SOURCE.replace("shop", "django"): PO})
    build = COMPILE.replace("shop", "django").split()
    project.run(*build)
    logic = """
        from django.utils import translation

        def value(query):
            with translation.override("fr"):
                return {"value": translation.gettext("hello")}

        first = lambda query: value(query)
    """
    project.app("runserver", logic, added=mode == "added", reload=True)
    # Django watches catalogs only if translation is in use by the time its reloader starts.
    project.edit("manage.py", '"settings"', f'"settings"\n{WARM_UP}')
    project.edit("settings.py", "DEBUG =", "LOCALE_PATHS = ['locale']\nDEBUG =")
    server = serve()
    assert server.get("/first").state == "fresh"
    project.edit(build[-1], '"old"', '"newer"')
    assert seen(server) == ("old", "stale")
    assert "manage.py compilemessages" in project.status().json["next"]
    project.run(*build)
    wait_for(lambda: os.utime(project.root / build[2]) or server.get().value == "newer")
    assert seen(server) == ("newer", "fresh")


@pytest.mark.parametrize(
    ("old", "new", "is_unbuilt"),
    [
        ("peut-être", "sans doute", False),
        ("parti", "sorti", False),
        ('msgid "untranslated"', 'msgid "other"', False),
        ('"%d stylos"', '"%d " "stylos"', False),
        ("%d stylos", "%d crayons", True),
        ('#, fuzzy\nmsgid "unsure"', 'msgid "unsure"', True),
        ('msgid "last"\nmsgstr "dernier"', "", True),
        ('"dernier"', '""', True),
        ('"cart"', '"shelf"', True),
    ],
)
def test_which_edits_call_for_compiling(project, old, new, is_unbuilt):
    require("msgfmt")
    assert project.write({SOURCE: PO}).run(*COMPILE.split()).code == 0
    project.edit(SOURCE, old, new)
    assert catalogs.is_unbuilt(str(project.root / SOURCE)) is is_unbuilt


UV_LOCK = """
    [[package]]
    name = "shop"
    version = "9"
    source = { virtual = "." }
    dependencies = [{ name = "shared" }, { name = "other", marker = "sys_platform == 'plan9'" }]

    [package.dev-dependencies]
    dev = [{ name = "absent" }]

    [[package]]
    name = "shared"
    version = "1.0"
    wheels = [
        { url = "https://example.com/shared.whl", hash = "sha256:0" },
    ]

    [[package]]
    name = "other"
    version = "9"

    [[package]]
    name = "absent"
    version = "9"
"""
TABLES = """
    [[{0}]]
    name = "shared"
    version = "1.0"

    [[{0}]]
    name = "other"
    version = "9"
    {1} = "python_version < '3'"

    [[{0}]]
    name = "absent"
    version = "9"
"""
LOCKS = {
    "uv sync": {"uv.lock": UV_LOCK},
    "poetry install": {"poetry.lock": TABLES.format("package", "markers")},
    "uv pip install -r pylock.toml": {"pylock.toml": TABLES.format("packages", "marker")},
    "pipenv sync": {"Pipfile.lock": '{"_meta": {}, "default": {"shared": {"version": "==1.0"}}}'},
    "pip install -r requirements.txt": {
        "deps/base.txt": "Shared[x]>=1.0 \\\n  --hash=sha256:0\nother==9; os_name == 'plan9'",
        "deps/limits.txt": "absent==9",
        "requirements.txt": "-r deps/base.txt  # all\n-c deps/limits.txt\n-e .",
    },
}


def with_packages(project):
    site = project.beside("site-packages")
    for name in ("shared", "other"):
        site.write({f"{name}.py": "", f"{name}-1.0.dist-info/RECORD": f"{name}.py,,"})
    project.env["PYTHONPATH"] = str(site.root)
    project.app(logic="import shared, other\nvalue = lambda _: {'value': 1}")
    return site


@pytest.mark.parametrize("cure", LOCKS)
def test_a_lock_that_is_not_synced(project, cure):
    site = with_packages(project)
    project.write(LOCKS[cure]).up()
    assert project.freshcheck("doctor").code == 0
    name = next(iter(LOCKS[cure]))
    project.edit(name, "1.0", "2.0")
    assert_all_say(project, name, "shared", "2.0", cure)
    (site.root / "shared-1.0.dist-info").rename(site.root / "shared-2.0.dist-info")
    assert project.status().verdict == FRESH


@pytest.mark.parametrize("pin", ["flask==0.1", "shared==0.1", "absent==1"])
def test_a_package_that_is_not_imported_or_is_tried_out_is_left_to_doctor(project, pin):
    project.write({"requirements.txt": pin})
    with_packages(project)
    project.up()
    (finding,) = project.freshcheck("doctor", "--json").json["findings"]
    assert pin.replace("==", " ") in finding["reason"]


def test_a_change_that_only_one_dotenv_parser_sees(project, serve):
    project.write({".env": "V=Order #1\n"})
    logic = """
        import os, environ

        environ.Env.read_env(".env")
        value = lambda _: {"value": os.environ["V"], "round": 1}
    """
    server = serve(logic, "runserver", reload=True)
    assert seen(server) == ("Order #1", "fresh")
    project.edit(".env", "#1", "#2")
    reply = project.reload(server, "logic.py", ": 1", ": 22", lambda body: body["round"] == 22)
    assert (reply.value, reply.state) == ("Order #1", "stale")


def test_comments_that_are_added_to_dotenv_under_flasks_reloader(project, serve):
    project.write({".env": "A=1\n"})
    server = serve("value = lambda _: {'round': 1}", "flask", reload=True)
    assert server.get().state == "fresh"
    project.write({".env": "A=1 # why\nSENTRY_DSN= # optional\n"})
    reply = project.reload(server, "logic.py", ": 1", ": 22", lambda body: body["round"] == 22)
    assert reply.state == "fresh", server.output()


REGION = (
    "import os, dotenv\ndotenv.load_dotenv()\nvalue = lambda _: {'value': os.environ['REGION']}"
)


def test_a_variable_that_the_shell_exported_from_an_older_dotenv(project):
    project.app(logic=REGION).write({".env": "REGION=antarctica\n"}).env["REGION"] = "antarctica"
    project.up()
    project.edit(".env", "antarctica", "greenland")
    run = project.freshcheck("up", "--json")
    assert run.verdict == STALE and "antarctica" not in run.out and "greenland" not in run.out
    assert_all_say(project, ".env", "unset REGION")
    del project.env["REGION"]
    assert seen(project.up()) == ("greenland", "fresh")


def test_a_variable_that_may_shadow_dotenv_on_purpose_is_named(project):
    project.app(logic=REGION).write({".env": "REGION=greenland\n"}).env["REGION"] = "antarctica"
    project.up()
    for run in (project.status(), project.probe(*ASK), project.freshcheck("doctor")):
        assert run.code == 0 and "unset REGION" in run.out


@pytest.mark.parametrize("entered_by", ["a shell", "a supervisor"])
def test_a_link_to_the_working_folder_is_moved(project, mode, entered_by):
    logic = "import os\nvalue = lambda _: {'value': 'old', 'pid': os.getpid()}"
    for release, text in (("1", logic), ("2", logic.replace("old", "new"))):
        copy = project.beside(f"{project.root.name}/releases/{release}")
        copy.app("gunicorn", text, added=mode == "added")
    (project.root / "current").symlink_to("releases/1")
    if entered_by == "a shell":
        project.env["PWD"] = str(project.root / "current")
    command = ("freshcheck run -- " if mode == "attached" else "") + copy.command
    server = project.spawn(f"{command} --pid ../pid", cwd=project.root / "current").wait()
    first = server.get()
    assert first.state == "fresh"
    project.run("ln", "-sfn", "releases/2", "current")
    assert seen(server) == ("old", "stale")
    os.kill(int((project.root / "releases/pid").read_text()), signal.SIGHUP)
    wait_for(lambda: (r := server.try_get()) and r.json["pid"] != first.json["pid"])
    is_a_guess = (mode, entered_by) == ("added", "a supervisor")
    value, state = seen(server)
    if value == "old":
        assert state == ("unknown" if is_a_guess else "stale")
    else:
        assert entered_by == "a shell"  # gunicorn goes back to the folder that $PWD names


def test_links_on_the_import_path_and_to_a_settings_file(project, serve):
    for name in "ab":
        project.write({f"{name}/shared.py": f"V = {name!r}", f"{name}.json": name})
    project.run("ln", "-s", "a", "lib"), project.run("ln", "-s", "a.json", "live.json")
    project.env["PYTHONPATH"] = str(project.root / "lib")
    server = serve("import shared\nC = open('live.json').read()\nvalue = lambda _: {'value': C}")
    for link, old, new in (("lib", "a", "b"), ("live.json", "a.json", "b.json")):
        assert seen(server) == seen(server) == ("a", "fresh")
        project.run("ln", "-sfn", new, link)
        assert seen(server)[1] != "fresh"
        project.run("ln", "-sfn", old, link)


@pytest.mark.parametrize(("pin", "verdict"), [("0.9", FRESH), ("2.0", STALE)])
def test_a_package_that_freshchecks_own_install_raised(project, pin, verdict):
    with_packages(project).write(
        {
            "freshcheck-1.dist-info/METADATA": "Requires-Dist: other>=1",
            "other-1.0.dist-info/METADATA": "Requires-Dist: shared>=1.0",
        }
    )
    project.up()
    project.write({"requirements.txt": f"shared=={pin}"})
    assert project.status().verdict == verdict
