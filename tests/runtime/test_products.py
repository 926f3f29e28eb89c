"""A built file that is behind its source is never fresh, whichever tool built it."""

import gzip
import json
import os
import sys

import pytest

from freshcheck.system import products
from tests.programs import require
from tests.scratch import STALE, UNPROVEN, VERIFIED

ASK = ("/value", "--expect", "$.value exists", "--require", "none")


def seen(server, path="/value"):
    reply = server.get(path)
    return reply.value, reply.state


def build(project, *argv):
    run = project.run(*argv)
    assert run.code == 0, run


@pytest.mark.parametrize(
    ("files", "edited"),
    [
        ({"fast.py": "WORD = 'old'\n"}, "fast.py"),
        (
            {"fast.pyx": "include 'parts/word.pxi'\n", "parts/word.pxi": "WORD = 'old'\n"},
            "parts/word.pxi",
        ),
    ],
)
def test_a_source_that_cython_compiled(project, files, edited):
    pytest.importorskip("Cython")
    require("cc")
    project.app(logic="import fast\nvalue = lambda _: {'value': fast.WORD}").write(files)
    project.env["CFLAGS"] = "-O0"
    build(project, "cythonize", "-i", next(iter(files)))
    server = project.up()
    os.utime(project.root / edited)
    assert seen(server) == ("old", "fresh")

    project.edit(edited)
    assert seen(server) == ("old", "stale")
    run = project.probe(*ASK, "--keep")
    assert run.verdict == STALE
    assert "fast.cpython" in run.json["stale"][0]["reason"]

    build(project, "cythonize", "-i", next(iter(files)))
    assert seen(project.up()) == ("newer", "fresh")


WHITENOISE = "from whitenoise import WhiteNoise\napp = WhiteNoise(app, 'static', autorefresh=True)"


@pytest.mark.parametrize(("ending", "flag"), [("gz", "--no-brotli"), ("br", "--no-gzip")])
def test_a_compressed_copy_that_a_browser_would_get(project, ending, flag):
    project.app().write({"static/cart.js": "say('old');\n" * 50})
    project.edit("app.py", "if __name__", f"{WHITENOISE}\nif __name__")
    compress = ("python", "-m", "whitenoise.compress", flag, "static")
    build(project, *compress)
    project.edit("static/cart.js")
    probe = ("/cart.js", "--expect", 'body contains "newer"', "--require", "none")

    run = project.probe(*probe)
    assert run.verdict == STALE, run
    assert f"static/cart.js.{ending}" in run.json["next"]

    build(project, *compress)
    assert project.probe(*probe).verdict == VERIFIED


COLLECTING = """
INSTALLED_APPS = ["django.contrib.staticfiles"]
MIDDLEWARE = ["whitenoise.middleware.WhiteNoiseMiddleware"]
STATIC_URL, STATIC_ROOT, STATICFILES_DIRS = "/static/", "collected", ["static"]
STORAGES = {"staticfiles": {"BACKEND": "whitenoise.storage.CompressedManifestStaticFilesStorage"}}
WHITENOISE_USE_FINDERS = False
DEBUG ="""


def test_a_chain_from_sass_to_a_collected_hashed_and_compressed_file(project):
    sass = pytest.importorskip("sass")
    project.app("runserver").edit("settings.py", "DEBUG =", COLLECTING)
    project.edit("freshcheck.toml", "--noreload", "--noreload --nostatic")
    rules = "".join(f".a{n} {{ content: $word }}\n" for n in range(40))
    project.write({"static/site.scss": f"@import 'words';\n{rules}"})
    project.write({"static/_words.scss": "$word: 'old';\n"})

    def compile_sass():
        css = sass.compile(filename=str(project.root / "static/site.scss"))
        project.write({"static/site.css": css})

    def collect():
        build(project, "python", "manage.py", "collectstatic", "--noinput", "--clear")

    def fetch():
        names = json.loads((project.root / "collected/staticfiles.json").read_text())["paths"]
        reply = server.get(f"/static/{names['site.css']}", headers={"Accept-Encoding": "gzip"})
        return b"newer" in gzip.decompress(reply.body), reply.state, reply.files

    compile_sass()
    collect()
    server = project.up()
    assert fetch() == (False, "fresh", None)
    project.edit("static/_words.scss")
    assert fetch() == (False, "stale", "static/_words.scss")
    compile_sass()
    assert fetch() == (False, "stale", "static/site.css")
    assert "collectstatic" in project.status().json["next"]
    collect()
    server = project.up()
    assert fetch() == (True, "fresh", None)


MOUNT = (
    "from fastapi.staticfiles import StaticFiles\napp.mount('/s', StaticFiles(directory='static'))"
)


@pytest.mark.parametrize(
    "flags", ["", "--minify --sourcemap", "--minify --sourcemap=inline", "npm"]
)
def test_a_bundle_that_esbuild_wrote(project, flags):
    require("esbuild")
    project.app("uvicorn").edit("app.py", "FastAPI()", f"FastAPI()\n{MOUNT}")
    project.write({"src/main.js": "import {word} from './words'\nsay(word)\n"})
    project.write({"src/words.js": "export const word = 'old'\n", "src/other.js": "old"})
    line = (
        f"esbuild src/main.js --bundle --outfile=static/app.js {flags.replace('npm', '--minify')}"
    )
    if flags == "npm":
        project.write({"package.json": json.dumps({"scripts": {"build": line}})})
    build(project, *line.split())
    server = project.up()
    project.edit("src/other.js")
    assert server.get("/s/app.js").state == "fresh"

    project.edit("src/words.js")
    assert server.get("/s/app.js").files == "src/words.js"
    assert project.up().get("/s/app.js").state == "stale"

    build(project, *line.split())
    assert project.status().code == 0


def test_a_template_that_jinja_compiled_ahead(project, serve):
    project.write({"templates/page.html": "old"})
    ahead = "import jinja2 as j; j.Environment(loader=j.FileSystemLoader('templates'))"
    build(project, "python", "-c", f"{ahead}.compile_templates('compiled', zip=None)")
    server = serve("""
        import jinja2
        ENV = jinja2.Environment(loader=jinja2.ModuleLoader("compiled"))
        value = lambda _: {"value": ENV.get_template("page.html").render()}
    """)
    assert seen(server) == ("old", "fresh")
    project.edit("templates/page.html")
    assert seen(server) == ("old", "stale")


def test_a_clone_is_not_behind_for_the_order_in_which_git_wrote_it(project):
    padding = {f"site.d{n}": "x" * 9000 for n in range(200)}
    project.write({"site.css": "a {}", **padding, "site.scss": "a {}"}).commit()
    clone = project.worktree("clone")
    place = products.Project(str(clone.root), ())
    (derivation,) = products.derivations(str(clone.root / "site.css"), place)
    assert not derivation.is_source_newer()
    clone.edit("site.scss", "a", "b")
    assert derivation.is_source_newer()


MANIFEST = """
    [project]
    name = "shop"
    version = "1.0"
    description = "first"

    [project.entry-points."shop.payments"]
    card = "logic:old"

    [tool.setuptools]
    py-modules = ["logic"]
"""


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the standard library has no TOML parser")
@pytest.mark.parametrize(
    ("asked", "old", "new"),
    [
        ("[*metadata.entry_points(group='shop.payments')][0].value", "logic:old", "logic:newer"),
        ("metadata.version('shop')", "1.0", "1.1"),
    ],
)
def test_the_metadata_of_an_editable_install(project, asked, old, new):
    require("uv")
    site = project.beside("site-packages").root
    logic = f"from importlib import metadata\nV = {asked}\nvalue = lambda _: {{'value': V}}"
    project.app(logic=logic).write({"pyproject.toml": MANIFEST})
    project.env["PYTHONPATH"] = str(site)
    install = ["uv", "pip", "install", "--offline", "--no-build-isolation", "--reinstall"]
    install += ["--python", sys.executable, "--target", str(site), "-e", "."]
    build(project, *install)
    server = project.up()
    project.edit("pyproject.toml", "first", "second")
    assert seen(server) == (old, "fresh")

    project.edit("pyproject.toml", old, new)
    assert seen(server) == (old, "stale")
    run = project.probe(*ASK)
    assert (run.verdict, "pip install -e ." in run.json["next"]) == (STALE, True), run

    build(project, *install)
    assert seen(project.up()) == (new, "fresh")


NATIVE = {
    "a module": (
        {"fast.py": "def word():\n    return 'old'\n"},
        "from fast import word",
        "cythonize -i fast.py",
    ),
    "Cython's own language": (
        {"fast.pyx": "def word():\n    return 'old'\n"},
        "from fast import word",
        "cythonize -i fast.pyx",
    ),
    "C": (
        {"word.c": 'const char word[] = "old";\n'},
        "import ctypes as c\nLIB = c.CDLL('./libword.so')\n"
        "word = lambda: c.string_at(c.addressof(c.c_char.in_dll(LIB, 'word'))).decode()",
        "cc -shared -fPIC word.c -o libword.so",
    ),
}


@pytest.mark.parametrize("source", NATIVE)
def test_the_old_code_gets_the_library_from_before_a_rebuild_by_hand(project, source):
    pytest.importorskip("Cython")
    require("cc")
    files, loading, command = NATIVE[source]
    project.app(logic=f"{loading}\nvalue = lambda _: {{'value': word(), 'same': 1}}").write(files)
    project.write({".gitignore": "*.pyc\n*.so\nfast.c\nbuild/\n"}).commit()
    project.env["CFLAGS"] = "-O0"
    build(project, *command.split())
    project.edit(*files)
    assert project.probe(*ASK, *["--sandbox"] * (source == "C")).verdict == STALE

    build(project, *command.split())
    assert project.probe("/value", "--expect", "$.same == 1").verdict == UNPROVEN
    run = project.probe("/value", "--expect", '$.value == "newer"')
    assert run.verdict == VERIFIED, run
    assert project.freshcheck("proof").code == 0


@pytest.mark.parametrize("is_committed", [False, True])
def test_the_old_code_gets_the_bundle_from_before_a_rebuild_by_hand(project, is_committed):
    require("esbuild")
    project.app("uvicorn").edit("app.py", "FastAPI()", f"FastAPI()\n{MOUNT}")
    project.write({"web/main.js": "say('old')\n"})
    project.write({".gitignore": "*.pyc\n" if is_committed else "*.pyc\nstatic/\n"})
    command = ("esbuild", "web/main.js", "--bundle", "--outfile=static/app.js")
    build(project, *command)
    project.commit().edit("web/main.js")
    probe = ("/s/app.js", "--expect", 'body contains "newer"')
    assert project.probe(*probe).verdict == STALE

    build(project, *command)
    run = project.probe(*probe, "--changed", "body")
    assert run.verdict == VERIFIED, run
    assert project.freshcheck("proof").code == 0
