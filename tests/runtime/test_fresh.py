"""What must raise no alarm and leave the build alone."""

import os
import re

from tests import apps


def assert_unmoved(server, first, path="/value"):
    reply = server.get(path)
    assert (reply.state, reply.build) == ("fresh", first.build), (reply.files, server.output())
    return reply


def test_files_that_the_process_never_took(project, serve):
    aside = [
        "README.md",
        "docs/guide.md",
        "docs/conf.py",
        "tests/test_app.py",
        "tests/data.json",
        "unused.py",
    ]
    aside += ["pyproject.toml", "package.json", "frontend/main.js", ".github/workflows/ci.yml"]
    aside += ["docker/alpine.Dockerfile", "static/logo.png"]
    project.write(dict.fromkeys(aside, "# old"))
    server = serve(apps.LOGIC + "\n    def icon(query):\n        return {'value': url('logo.png')}")
    first = server.get()
    for name in aside:
        project.edit(name)
    new = [
        "another.py",
        "notes.txt",
        "TODO",
        ".logic.py.swp",
        "logic.py~",
        "4913",
        ".env.example",
        "tests/test_new.py",
    ]
    project.write(dict.fromkeys([*new, "scripts/once.py", "node_modules/x/package.json"], ""))
    assert_unmoved(server, first)
    project.commit()
    os.utime(project.root / "logic.py")
    project.edit("logic.py", "old", "old")
    assert_unmoved(server, first)


def test_the_apps_own_writes(project, serve):
    project.write({"state.json": "0", "uploads/.keep": ""})
    server = serve(
        """
        import logging, os, sqlite3, tempfile
        from pathlib import Path

        logging.basicConfig(filename="app.log", level="INFO")
        sqlite3.connect("shop.db").execute("create table if not exists t (x)")
        COUNT = int(Path("state.json").read_text())
        UPLOADS = os.listdir("uploads")
        CACHED = os.path.exists("cache.json")

        def value(query):
            global COUNT
            COUNT += 1
            logging.info("hello")
            with sqlite3.connect("shop.db") as database:
                database.execute("insert into t values (1)")
            Path(f"uploads/{os.getpid()}-{COUNT}.json").write_text("{}")
            Path("cache.json").write_text(str(COUNT))
            Path("cache.json").read_text()
            with tempfile.NamedTemporaryFile("w", dir=".", suffix=".json", delete=False) as draft:
                draft.write(str(COUNT))
            os.replace(draft.name, "state.json")
            return {"value": os.getpid()}
    """,
        "gunicorn",
        flags="-w 2",
    )
    first = server.get()
    for _ in range(10):
        assert server.get().state == "fresh", server.output()
    assert project.status().json["stale"] == []
    assert first.state == "fresh"


def test_a_lazy_import_takes_the_file_as_it_is_then(project, serve):
    project.write({"lazy.py": "VALUE = 'old'"})
    server = serve(
        apps.LOGIC
        + "\n    def late(query):\n        import lazy\n        return {'value': lazy.VALUE}"
    )
    first = server.get()
    project.edit("lazy.py")
    assert assert_unmoved(server, first, "/late").value == "newer"


def test_files_read_on_every_request(project, serve):
    project.write(
        {
            "templates/page.html": "old",
            "data.json": "old",
            "static/site.css": "old",
            "static/a.json": "old",
        }
    )
    server = serve(
        """
        from pathlib import Path
        from flask import render_template

        DATA = Path(__file__).parent / "data.json"

        def value(query):
            return {"value": render_template("page.html")}

        def same_page(query):
            return value(query)

        def data(query):
            return {"value": DATA.read_text()}
    """,
        "flask",
        flags="--debug --no-reload",
    )
    first = server.get()
    paths = {"/same_page": "templates/page.html", "/data": "data.json"}
    for path, name in (
        paths | {f"/static/{n}": f"static/{n}" for n in ("site.css", "a.json")}
    ).items():
        assert_unmoved(server, first, path)
        project.edit(name)
        assert b"newer" in assert_unmoved(server, first, path).body


def test_a_static_file_that_is_opened_after_its_headers_are_sent(project, serve, mode):
    project.write({"static/page.html": "old"}).app("uvicorn", added=mode == "added")
    project.edit(
        "app.py",
        "app = FastAPI()",
        "app = FastAPI()\nfrom fastapi.staticfiles import StaticFiles\n"
        "app.mount('/static', StaticFiles(directory='static'))",
    )
    server = serve()
    first = server.get("/static/page.html")
    project.edit("static/page.html")
    assert assert_unmoved(server, first, "/static/page.html").body == b"newer"


def test_the_build_follows_the_content_and_nothing_else(project):
    project.write({"a.json": "old", ".env": "A=old", "lazy.py": "# old", "README.md": "old"})
    project.app(logic=apps.LOGIC + "\n    HELD = open('a.json').read()", added=True)

    def boot(where=project, attached=True):
        server = where.start(project.command, attached=attached)
        reply = server.get()
        server.stop()
        return reply

    first, twin = boot(), boot(project.commit().worktree("twin"))
    assert re.fullmatch("[0-9a-f]{32}", first.build)
    assert twin.build == first.build == boot(attached=False).build
    for header in ("Freshcheck-Project", "Freshcheck-Boot", "Freshcheck-Loaded"):
        assert twin.headers[header] != first.headers[header]
    project.edit("README.md")
    builds = [boot().build]
    for name in ("logic.py", "lazy.py", "a.json", ".env"):
        project.edit(name)
        builds.append(boot().build)
    assert builds[0] == first.build
    assert len(set(builds)) == len(builds)


def test_a_folder_that_only_shares_a_librarys_name_is_no_copy(project, serve):
    project.write({"deploy/yaml/__init__.py": "", "werkzeug/settings.py": ""})
    assert serve(apps.LOGIC + "\n    import yaml, werkzeug").get().state == "fresh"


def test_a_variable_that_overrides_dotenv_on_purpose(project, serve):
    project.write({".env": "VALUE=file\n", ".env.production": "VALUE=other\n"})
    project.env["VALUE"] = "shell"
    assert serve(apps.LOGIC).get().state == "fresh"


def test_a_script_that_writes_dotenv_and_exports_other_variables(project):
    project.app(added=True)
    script = "sleep 0.05; echo A=1 > .env; sleep 0.05; OTHER=1 python app.py {port}; true"
    assert project.start(f"sh -c '{script}'").get().state == "fresh"


def test_a_new_module_in_an_app_that_scans_only_for_data(project, serve):
    project.write({"pages/a.md": ""})
    server = serve(apps.LOGIC + "\n    import glob\n    PAGES = glob.glob('pages/*.md')")
    first = server.get()
    project.write({"another.py": ""})
    assert_unmoved(server, first)


def test_a_file_that_the_boot_has_a_program_generate(project):
    logic = """
        import os, subprocess

        if not os.path.exists("index.json"):
            subprocess.run("echo old > index.json", shell=True)
        INDEX = open("index.json").read().strip()
        value = lambda _: {"value": INDEX}
    """
    server = project.app(logic=logic).up()
    project.edit("index.json")
    assert server.get().state == "stale"


def test_one_worker_overwrites_what_another_has_read(project):
    logic = """
        from pathlib import Path

        value = lambda _: {"value": Path("report.json").read_text()}
        write = lambda _: {"value": Path("report.json").write_text("newer")}
        other = lambda _: {}
    """
    project.app(logic=logic, added=True).write({"report.json": "old"})
    reader, writer = project.start(), project.start()
    assert reader.get().value == "old"
    writer.get("/write")
    assert reader.get("/other").state == "fresh"
