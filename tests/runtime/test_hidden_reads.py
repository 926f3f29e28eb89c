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
        traceback.format_list(traceback.StackSummary.from_list([("motto.dat", 1, "f", None)]))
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
