"""Files that reach the app by a side door: C code, a program, `linecache`, or cached output."""

import pytest

from tests.runtime.test_caches import SETTINGS

XSL = '<stylesheet xmlns="http://www.w3.org/1999/XSL/Transform" version="1.0">{}</stylesheet>'
UNSEEN = {
    "sass": (
        {"css/main.scss": "@import 'part';", "css/_part.scss": "a { content: 'old' }"},
        "import sass\nV = sass.compile(filename='css/main.scss')",
    ),
    "lxml": (
        {
            "main.xsl": XSL.format('<include href="part.xsl"/>'),
            "part.xsl": XSL.format('<template match="/">old</template>'),
        },
        "from lxml.etree import XML, XSLT, parse\nV = str(XSLT(parse('main.xsl'))(XML('<a/>')))",
    ),
}


def seen(server, path="/value"):
    reply = server.get(path)
    return "newer" in reply.value, reply.state


@pytest.mark.parametrize("library", UNSEEN)
def test_a_file_that_c_code_includes(project, serve, library):
    pytest.importorskip(library)
    files, logic = UNSEEN[library]
    project.write(files)
    server = serve(logic + "\nvalue = lambda _: {'value': V}")
    assert seen(server) == (False, "fresh")
    project.edit(list(files)[-1])
    assert seen(server) == (False, "unknown")


def test_a_file_that_the_boot_hands_to_a_program(project):
    logic = """
        import subprocess
        subprocess.run("sort words.csv -o sorted.csv", shell=True)
        V = open("sorted.csv").read()
        value = lambda _: {"value": V}
    """
    server = project.app(logic=logic).write({"words.csv": "old", "sorted.csv": ""}).up()
    assert seen(server) == (False, "fresh")
    project.edit("words.csv")
    assert seen(server) == (False, "unknown")


NAMED = {
    "menu.xml": ("<a>old</a>", "from lxml import etree\nV = etree.parse(NAME).getroot().text"),
    "prices.csv": ("a\nold\n", "import duckdb\nV = str(duckdb.read_csv(NAME).fetchall())"),
}


@pytest.mark.parametrize("name", NAMED)
def test_a_file_that_the_boot_names_to_c_code(project, serve, name):
    content, logic = NAMED[name]
    pytest.importorskip(logic.split()[1])  # the newest Python may have no wheel
    project.write({name: content, "other.csv": "old"})
    server = serve(f"NAME = {name!r}\n{logic}\nvalue = lambda _: {{'value': V}}")
    assert seen(server) == (False, "fresh")
    project.edit(name)
    assert (seen(server), server.get().files) == ((False, "unknown"), name)


def test_a_named_file_that_python_reads_later_is_no_longer_in_doubt(project):
    logic = """
        import functools
        opener = functools.partial(open, "motto.json")
        live = lambda _: {"value": opener().read()}
        value = lambda _: {"value": open("later.json").read() if _ else ""}
    """
    server = project.app(logic=logic).write({"motto.json": "old", "later.json": "old"}).up()
    assert seen(server) == (False, "fresh")
    project.edit("later.json")
    assert seen(server) == (False, "fresh")
    project.edit("motto.json")
    assert seen(server, "/live") == (True, "fresh")


def test_a_database_that_c_code_writes_is_no_input(project):
    pytest.importorskip("duckdb")
    logic = """
        import duckdb
        visits = duckdb.connect("visits.duckdb")

        def value(_):
            visits.execute("create or replace table visit as select 1; checkpoint")
            return {"value": ""}
    """
    project.app(logic=logic).run("python", "-c", "import logic")
    server = project.up()
    assert seen(server) == seen(server) == (False, "fresh")


POOL = """
    import concurrent.futures, multiprocessing

    def load():
        global TABLE
        TABLE = open("table.json").read()

    def work():
        import heavy
        return heavy.WORD + TABLE

    context = multiprocessing.get_context("{method}")
    pool = concurrent.futures.ProcessPoolExecutor(1, context, initializer=load)
    value = lambda _: {{"value": pool.submit(work).result()}}
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("edited", ["heavy.py", "table.json"])
def test_what_only_a_pools_process_has_loaded(project, method, edited):
    project.write({"heavy.py": "WORD = 'old'", "table.json": "old", "script.py": "'old'"})
    server = project.app(logic=POOL.format(method=method)).up()
    assert seen(server) == (False, "fresh")
    project.edit("script.py")
    assert seen(server) == (False, "fresh")
    project.edit(edited)
    assert seen(server) == (False, "unknown")


@pytest.mark.parametrize("start", ["'echo.py'", "'-m', 'echo'"])
def test_what_a_python_program_that_the_boot_started_has_imported(project, start):
    logic = f"""
        import subprocess, sys
        echo = subprocess.Popen([sys.executable, {start}], stdin=-1, stdout=-1, bufsize=0)

        def value(_):
            echo.stdin.write(b"\\n")
            return {{"value": echo.stdout.readline().decode()}}
    """
    project.write({"heavy.py": "WORD = 'old'"})
    project.write({"echo.py": "import sys, heavy\nfor _ in sys.stdin: print(heavy.WORD, flush=1)"})
    server = project.app(logic=logic).up()
    assert seen(server) == (False, "fresh")
    project.edit("heavy.py")
    assert seen(server) == (False, "unknown")


@pytest.mark.parametrize("call", ["getline('motto.dat', 1)", "getlines('motto.dat')[0]"])
def test_a_data_file_that_is_read_through_linecache(project, call):
    logic = f"import linecache\nV = linecache.{call}\nvalue = lambda _: {{'value': V}}"
    server = project.app(logic=logic).write({"motto.dat": "old"}).up()
    assert seen(server) == (False, "fresh")
    project.edit("motto.dat")
    assert seen(server) == (False, "stale")


def test_a_line_that_a_traceback_shows_is_no_input(project):
    logic = """
        import traceback
        NAME = "motto" + ".dat"
        traceback.format_list(traceback.StackSummary.from_list([(NAME, 1, "f", None)]))
        value = lambda _: {"value": ""}
    """
    server = project.app(logic=logic).write({"motto.dat": "old"}).up()
    project.edit("motto.dat")
    assert seen(server) == (False, "fresh")


PAGE = "<p>The old way, {{ 1 }} by {{ 2 }}</p>"
ENGINES = {
    "jinja": """
import jinja2
load = jinja2.Environment(loader=jinja2.FileSystemLoader("templates")).get_template
""",
    "django": """
def load(name):
    from django.template import engines, loader
    engines["django"].engine.template_loaders[0].reset()
    return loader.get_template(name)
""",
}
KEEPING = {
    "nothing": "value = live",
    "output": "kept = functools.cache(lambda: live({}))\nvalue = lambda _: dict(kept())",
    "template": "kept = functools.cache(load)\nvalue = lambda _: {'value': kept(NAME).render()}",
}
VIEWS = "import functools\nNAME = 'page.html'\nlive = lambda _: {'value': load(NAME).render()}\n"


@pytest.mark.parametrize("edit", [("old", "newer"), ("{{ 2 }}", "{{ 'newer' }}")])
@pytest.mark.parametrize("kept", KEEPING)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_reload_for_one_view_does_not_vouch_for_what_another_keeps(project, engine, kept, edit):
    project.app("runserver" if engine == "django" else "wsgiref", "", added=kept == "nothing")
    project.write({"logic.py": ENGINES[engine] + VIEWS + KEEPING[kept], "shop/__init__.py": ""})
    if engine == "django":
        project.edit("settings.py", "DEBUG =", SETTINGS)
    server = project.write({"templates/page.html": PAGE}).up()
    assert seen(server, "/live") == seen(server) == (False, "fresh")
    project.edit("templates/page.html", *edit)
    assert seen(server, "/live")[0]
    assert seen(server) == ((True, "fresh") if kept == "nothing" else (False, "unknown"))
