"""From an untouched project to a first verdict."""

import json
import shlex
import shutil
import sys

import pytest

from freshcheck.config import load_config
from freshcheck.detection import choice, opening, queues
from tests.scratch import BAD_USAGE, REPOSITORY, VERIFIED

FACTORY = """
    from flask import Flask


    def create_app(test_config=None):
        app = Flask(__name__)

        @app.route("/")
        def index():
            raise RuntimeError("no such table")

        @app.route("/hello")
        def hello():
            return "<p>Hello, World</p>"

        return app
"""
FASTAPI = "from fastapi import FastAPI\napp = FastAPI()\n"


def succeed(project, *argv):
    run = project.run(*map(str, argv))
    assert run.code == 0, run


def first_probe(project):
    """Run `init`, then the very command that it prints."""
    run = project.freshcheck("init")
    assert run.code == 0, run
    program, *words = shlex.split(run.out.splitlines()[-1].removeprefix("next: "))
    assert program == "freshcheck"
    probe = project.freshcheck(*words, "--json")
    assert probe.verdict == VERIFIED, probe
    return words


@pytest.mark.long
def test_a_new_django_project_outside_git(project):
    succeed(project, "django-admin", "startproject", "shop", ".")

    assert first_probe(project)[1] == "/admin/login/"


@pytest.mark.long
@pytest.mark.parametrize("host", ["localhost", "shop.test"])
def test_the_first_probe_uses_a_host_name_that_the_app_allows(project, host):
    succeed(project, "django-admin", "startproject", "shop", ".")
    project.edit("shop/settings.py", "ALLOWED_HOSTS = []", f"ALLOWED_HOSTS = [{host!r}]")

    assert first_probe(project)[1] == "/admin/login/"


def test_a_procfile_gives_the_command_without_its_other_steps(project):
    web = "web: touch migrated; WORD=hello gunicorn 'shop:create_app()' -b 0.0.0.0:$PORT --reload"
    project.write({"shop/__init__.py": FACTORY + "    __import__('os').environ['WORD']\n"})
    project.write({"Procfile": web}).commit()

    assert first_probe(project)[1] == "/hello"
    assert not (project.root / "migrated").exists()


@pytest.mark.long
def test_a_project_that_uses_fastapi_dev(project):
    succeed(project, "uv", "init", "--quiet", "--bare", "--python", sys.executable)
    succeed(project, "uv", "add", "--quiet", "fastapi", "fastapi-cli")
    project.write({"app/main.py": FASTAPI, "README.md": "Run `fastapi dev app/main.py`."}).commit()

    assert first_probe(project)[1] == "/openapi.json"
    assert "uv run fastapi dev app/main.py --no-reload" in load_config(project.root).command


def test_a_flask_factory_before_its_first_commit(project):
    project.write({"shop/__init__.py": FACTORY}).git("init", "-q")

    assert first_probe(project)[1] == "/hello"


@pytest.mark.long
def test_fastapi_in_a_src_layout_under_uv(project):
    succeed(project, "uv", "init", "--quiet", "--package", "--python", sys.executable)
    project.write({"src/shop/main.py": FASTAPI + "from shop import main as script\n"})
    succeed(project, "uv", "add", "--quiet", "fastapi", "uvicorn")
    before = project.commit().root.joinpath("pyproject.toml").read_text()

    assert "--require" not in first_probe(project)

    command = "uv run uvicorn shop.main:app --app-dir src --port {port}"
    added = f'\n[tool.freshcheck]\ncommand = "{command}"\n'
    assert (project.root / "pyproject.toml").read_text() == before + added
    assert project.freshcheck("init", "--json").json["written"] == []


@pytest.mark.long
def test_a_new_wagtail_site_with_no_migration_applied(project):
    venv = project.root / "env"
    succeed(project, "uv", "venv", "--quiet", "--python", sys.executable, venv)
    succeed(project, "uv", "pip", "install", "--quiet", "--python", venv, "wagtail")
    succeed(project, venv / "bin/wagtail", "start", "shop", ".")
    project.git("init", "-q")

    assert first_probe(project)[1] == "/django-admin/login/"


def test_a_probe_with_no_settings_says_what_it_chose_and_its_json_is_small(project):
    project.app("flask").root.joinpath("freshcheck.toml").unlink()
    project.commit().edit("logic.py")

    run = project.probe("/value", "--changed", "$.value", "--expect", '$.value == "newer"')

    assert run.verdict == VERIFIED, run
    assert "`flask --app app:app run --port {port}`" in run.json["notes"][0]
    assert len(run.out.encode()) < 2048
    assert not (project.root / "freshcheck.toml").exists()


def chosen(project, monkeypatch, files, folder="."):
    project.write({"freshcheck.toml": "", **files})
    monkeypatch.chdir(project.root / folder)
    return choice.choose(load_config())


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"main.py": FASTAPI + "raise SystemExit"}, "uvicorn main:app"),
        ({"app/main.py": FASTAPI + "from app import db"}, "uvicorn app.main:app --port"),
        ({"app/main.py": FASTAPI + "from . import db"}, "uvicorn app.main:app --port"),
        ({"app/main.py": FASTAPI + "import db"}, "uvicorn main:app --app-dir app"),
        ({"a/__init__.py": "", "a/b/__init__.py": FASTAPI}, "uvicorn a.b:app --port"),
        ({"x.py": "def make():\n    return fastapi.FastAPI()"}, "uvicorn x:make --factory"),
        ({"x.py": "class Own(FastAPI): ...", "y.py": "api: Own = Own()"}, "uvicorn y:api"),
        ({"x.py": "a = FastAPI()\nb = FastAPI()\nb.mount('/a', a)"}, "uvicorn x:b"),
        ({"src/shop/__init__.py": FACTORY}, "flask --app src/shop:create_app"),
        ({"shop/__init__.py": FACTORY, "run.py": "web = create_app(1)"}, "flask --app run:web"),
        ({"examples/app.py": FASTAPI, "a/b/web.py": FASTAPI}, "uvicorn web:app --app-dir a/b"),
        ({"tools/mock.py": FASTAPI, "api/manage.py": "import django"}, "cd api && python manage"),
        ({"x.py": "a = Flask(1)\nb = DispatcherMiddleware(a)"}, "flask --app x:a"),
        ({"x.py": "a = FastAPI()\nb = CORSMiddleware(a)"}, "uvicorn x:b"),
        (
            {"app.py": FASTAPI, "main.py": "from app import app\nimport routes", "routes.py": ""},
            "uvicorn main:app",
        ),
        (
            {"a/__init__.py": "", "a/main.py": FASTAPI + "import routers", "a/routers/u.py": ""},
            "uvicorn main:app --app-dir a",
        ),
        (
            {"app.py": FASTAPI, "Pipfile": '[scripts]\ndev = "uvicorn app:app --reload --port=80"'},
            "uvicorn app:app --port {port}",
        ),
        (
            {"manage.py": "import django", "Procfile": "web: ./manage.py runserver 0.0.0.0:$PORT"},
            "./manage.py runserver 127.0.0.1:{port} --noreload",
        ),
        ({"app.py": FASTAPI, "Procfile": "web: bin/start"}, "uvicorn app:app"),
        ({"app.py": "FastAPI(", "web.py": FASTAPI}, "uvicorn web:app"),
        ({"app.py": FASTAPI, "requirements.txt": "hypercorn"}, "hypercorn app:app --bind"),
        ({"app.py": FASTAPI, "uv.lock": ""}, "uv run --with uvicorn uvicorn app:app"),
        ({"app.py": FASTAPI, "my env/pyvenv.cfg": ""}, "'my env/bin'/uvicorn app:app"),
        ({"back end/manage.py": "import django"}, "cd 'back end' && python manage.py runserver"),
    ],
)
def test_layouts(project, monkeypatch, files, command):
    monkeypatch.setenv("PATH", project.env["PATH"])

    assert chosen(project, monkeypatch, files).command.startswith(command)


def test_poetry_runs_it_only_where_poetry_is_installed(project, monkeypatch):
    tools = project.beside("tools").write({"poetry": ""}).root
    monkeypatch.setenv("PATH", str(tools))
    files = {"app.py": FASTAPI, "poetry.lock": ""}
    assert chosen(project, monkeypatch, files).command.startswith("uvicorn ")

    (tools / "poetry").chmod(0o755)

    assert chosen(project, monkeypatch, files).command.startswith("poetry run uvicorn ")


BLUEPRINT = """
    api = Blueprint("api", __name__, url_prefix="/api")

    @api.get("/ping")
    def ping():
        return jsonify(ok=True)
"""


@pytest.mark.parametrize(
    ("app", "path"),
    [
        (FASTAPI + "@app.get('/')\ndef home(): return {'a': 1}", "/"),
        (FASTAPI + "@app.get('/')\ndef home(q: int): return {'a': 1}", "/openapi.json"),
        (FASTAPI + "@app.post('/')\ndef home(): return {'a': 1}", "/openapi.json"),
        ("app = FastAPI(openapi_url=None)", "/no-such-page"),
        ("app = Flask('a')\napp.register_blueprint(api)", "/api/ping"),
        ("app = Flask('a')\napp.register_blueprint(api, url_prefix='/v2')", "/no-such-page"),
    ],
)
def test_the_first_probe_asks_only_for_what_the_source_promises(project, monkeypatch, app, path):
    found = chosen(project, monkeypatch, {"app.py": app, "views.py": BLUEPRINT})

    assert opening.suggest(load_config(), found.app).path == path


def test_a_module_of_jobs_that_calls_the_factory_is_no_second_app(project, monkeypatch):
    made = "app = create_app()"
    files = {"shop/__init__.py": FACTORY, "web.py": made, "shop/tasks.py": made, "x/y.py": FASTAPI}

    found = chosen(project, monkeypatch, files)

    assert [str(app.file) for app in (found.app, *found.others)] == ["web.py", "x/y.py"]


def test_a_worker_is_proposed_in_the_apps_folder_and_environment(project):
    celery = {"back/shop/jobs.py": "app = Celery()", "back/env/pyvenv.cfg": ""}
    project.write({"back/manage.py": "import django", **celery})

    assert queues.proposals(load_config(project.root)) == {
        "worker": "cd back && env/bin/celery -A shop.jobs worker"
    }


@pytest.mark.long
def test_the_worker_that_init_saves_takes_the_apps_jobs(project, redis_url):
    for name in ("app.py", "tasks.py"):
        shutil.copy(REPOSITORY / "examples/rq_mailer" / name, project.root)
    project.write({"Procfile": "worker: rq worker mail"}).commit().env["REDIS_URL"] = redis_url
    project.freshcheck("init")
    assert not load_config(project.root).services

    runs = [project.freshcheck("init", "--workers", "--json") for _ in range(2)]

    assert [len(run.json["written"]) for run in runs] == [1, 0]
    assert "${REDIS_URL:-" in load_config(project.root).service_commands["worker"]
    project.edit("tasks.py", "Shipping is free", "We ship it free")
    run = project.probe("/orders/12", "-X", "POST", "--expect", "$.job exists")
    assert run.verdict == VERIFIED, run


def test_projects_side_by_side_are_told_apart_by_the_current_folder(project):
    project.write({f"{name}/manage.py": "import django" for name in "ab"}).commit()

    run = project.freshcheck("init", "--json")
    inside = project.run("sh", "-c", "cd b && freshcheck init --json")

    assert run.verdict == BAD_USAGE
    assert "a/manage.py" in run.json["error"] and "b/manage.py" in run.json["error"]
    assert inside.json["written"] == [str(project.root / "b/freshcheck.toml")]


def test_with_no_app_nothing_is_written_until_a_command_is_given(project):
    run = project.freshcheck("init", "--agents", "--json")
    assert (run.verdict, list(project.root.iterdir())) == (BAD_USAGE, [])

    project.app().root.joinpath("freshcheck.toml").unlink()
    project.freshcheck("init", "--command", project.command)

    assert first_probe(project)[1] == "/no-such-page"


def test_agents_are_set_up_beside_what_is_there(project):
    theirs = {"hooks": [{"type": "command", "command": "make lint"}]}
    settings = {"permissions": {"allow": ["Bash(ls é)"]}, "hooks": {"Stop": [theirs]}}
    project.app().write({".claude/settings.json": json.dumps(settings)})
    (project.root / "CLAUDE.md").write_bytes(b"# Rules\r\nBe brief.")
    (project.root / "AGENTS.md").symlink_to("CLAUDE.md")

    runs = [project.freshcheck("init", "--agents", "--json") for _ in range(2)]

    assert [len(run.json["written"]) for run in runs] == [3, 0]
    merged = json.loads((project.root / ".claude/settings.json").read_text())
    ours = {"hooks": [{"type": "command", "command": "freshcheck hook stop"}]}
    assert merged["permissions"] == settings["permissions"]
    assert merged["hooks"]["Stop"] == [theirs, ours]
    guide = (project.root / "CLAUDE.md").read_bytes()
    assert guide.startswith(b"# Rules\r\nBe brief.\r\n\r\n") and b"freshcheck probe" in guide
    assert guide.count(b"\n") == guide.count(b"\r\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".claude/settings.json", '{"hooks": '),
        (".claude/settings.json", '{"hooks": {"Stop": {}}}'),
        ("AGENTS.md", "<!-- freshcheck:begin -->\nMine."),
    ],
)
def test_a_file_that_cannot_be_merged_leaves_the_project_untouched(project, name, text):
    project.write({"app.py": FASTAPI, name: text}).commit()

    run = project.freshcheck("init", "--agents", "--json")

    assert run.verdict == BAD_USAGE and name in run.json["error"]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "Flask==2.1.3"},
        {
            ".venv/pyvenv.cfg": "",
            ".venv/lib/python3/site-packages/Flask-2.1.3.dist-info/RECORD": "",
        },
    ],
)
def test_a_flask_that_has_no_app_flag_is_told_by_its_variable(project, files):
    project.write({"shop.py": FACTORY, **files})
    command = choice.choose(load_config(project.root)).command
    assert command.startswith("FLASK_APP=") and "--app" not in command
    assert project.start(f"env {command}").get("/hello").status == 200
