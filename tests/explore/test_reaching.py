"""The search finds requests that no plain link or form leads to."""

import contextlib
import shlex
import sqlite3

import pytest

from tests.scratch import VERIFIED

APP = """
    from flask import Flask, abort, request, send_from_directory

    app = Flask(__name__)
    RECIPES = {f"soup-{name}": number for number, name in enumerate("abcdefghij", 500)}
    FORM = '''
        <link rel="stylesheet" href="/themes/dark/look.css?v=1">
        <button hx-post="/likes" hx-vals='{"weight": "double"}'>Like</button>
        <form method="post" action="/avatar" enctype="multipart/form-data">
        <input type="file" name="picture" accept="image/*"></form>
        <form method="post" action="/ship" id="ship"><select name="how">%s</select></form>
    '''

    @app.get("/")
    def home():
        return FORM % "".join(f"<option>{each}</option>" for each in ("post", "van", "drone"))

    @app.get("/themes/dark/<name>")
    def theme(name):
        return send_from_directory("looks/night", name)

    @app.post("/likes")
    def like():
        if request.headers.get("HX-Request") and dict(request.form) == {"weight": "double"}:
            return {"liked": "old"}
        abort(400)

    @app.post("/avatar")
    def avatar():
        if next(request.files.values()).read().startswith(b"\\x89PNG"):
            return {"avatar": "old"}
        abort(400)

    @app.post("/ship")
    def ship():
        costs = {"post": lambda: 1, "van": lambda: 2}
        costs["drone"] = lambda: len("drone") * 2
        return {"cost": costs[dict(request.form)["how"]]()}

    @app.get("/api/recipes")
    def recipes():
        return {"items": [{"id": number, "slug": slug} for slug, number in RECIPES.items()]}

    @app.get("/api/recipes/<which>")
    def recipe(which):
        number = RECIPES.get(which) or abort(404)
        return {"recipe": number, "is": "old"}

    def ordered(arguments):
        wanted = arguments.args.get("sort")
        if wanted == "by-weight":
            return {"sorted": "old"}
        return {}

    @app.get("/listing")
    def listing():
        return ordered(request)
"""

SWAGGER = """
    from flask import Flask, abort, request

    app = Flask(__name__)
    ORDER = {"properties": {"kind": {"enum": ["gift"]}}, "required": ["kind"], "type": "object"}
    BODY = {"name": "order", "in": "body", "schema": {"$ref": "#/definitions/Order"}}

    @app.get("/api/swagger.json")
    def swagger():
        paths = {"/orders": {"post": {"parameters": [BODY]}}}
        return dict(swagger="2.0", basePath="/api", paths=paths, definitions={"Order": ORDER})

    @app.post("/api/orders")
    def order():
        if list(request.get_json().values()) != ORDER["properties"]["kind"]["enum"]:
            abort(400)
        return {"order": "old"}
"""


def site(project, source):
    project.write({"app.py": source, "looks/night/look.css": "a {}\n"})
    project.configure(command="flask run --port {port}").commit()
    project.edit("app.py", '"old"', '"new"')
    return project


@pytest.mark.long
def test_htmx_uploads_new_options_slugs_compared_inputs_and_style_sheets(project):
    site(project, APP).edit("app.py", 'len("drone") * 2', 'len("drone") * 3')
    project.edit("looks/night/look.css", "a {}", "a { color: red }")
    run = project.freshcheck("diff", "--json", "--timeout", "120")
    assert run.json["not_reached"] == []
    probes = {each["path"]: each["probe"][2:] for each in run.json["requests"] if each["diff"]}
    assert probes.keys() >= {"/api/recipes/soup-a", "/listing?sort=by-weight"}
    assert "/themes/dark/look.css?v=1" in probes
    assert "HX-Request: true" in probes["/likes"]
    assert "how=drone" in probes["/ship"]
    assert project.probe(*probes["/avatar"]).verdict == VERIFIED


def test_swagger_2_is_a_source_of_requests(project):
    run = site(project, SWAGGER).freshcheck("diff", "--json")
    assert run.json["requests"][0]["diff"][0]["after"] == "new", run


OWN_TOKEN = """
    from flask import Flask, abort, render_template, request
    from jinja2 import FileSystemLoader, PrefixLoader

    app = Flask(__name__)
    app.jinja_loader = PrefixLoader({"admin": FileSystemLoader("themes/admin/templates")})

    @app.before_request
    def check():
        if request.method != "GET" and request.headers.get("CSRF-Token") != "n0nce" * 4:
            abort(403)

    @app.get("/desk")
    def desk():
        return render_template("admin/desk.html", nonce="n0nce" * 4)

    @app.patch("/api/state")
    def state():
        kind = request.get_json().get("type")
        if kind == "closed":
            return {"state": "old"}
        return {}
"""


@pytest.mark.parametrize(
    "page",
    [
        '<input type="hidden" name="nonce" value="{{ nonce }}">',
        '<meta name="csrf-token" content="{{ nonce }}">',
        """<script>window.init = {'csrfNonce': "{{ nonce }}"}</script>""",
    ],
)
def test_a_write_gets_the_token_of_an_apps_own_csrf_check(project, page):
    run = site(project.write({"themes/admin/templates/desk.html": page}), OWN_TOKEN)
    (request,) = run.freshcheck("diff", "--json").json["requests"]
    assert "CSRF-Token: ${hidden}" in request["probe"]
    assert project.probe(*request["probe"][2:]).verdict == VERIFIED


def test_the_request_to_fill_in_is_the_one_that_came_closest(project):
    page = '<meta name="csrf-token" content="{{ nonce }}">'
    app = OWN_TOKEN.replace('== "closed"', '== "desolc"[::-1]')
    site(project.write({"themes/admin/templates/desk.html": page}), app).freshcheck("diff")
    step = project.freshcheck("proof", "--json").json["next"]
    words = shlex.split(step.partition("fill in `freshcheck probe ")[2].partition(" --expect")[0])
    words[words.index("--data-json") + 1] = '{"type": "closed"}'
    assert project.probe(*words, "-e", '$.state == "new"').verdict == VERIFIED


ON_FIRST_USE = """
    import sqlite3
    from flask import Flask

    app = Flask(__name__)

    def size():
        return {"size": len("old")}

    def with_settings():
        with sqlite3.connect("shop.db") as database:
            if not database.execute("select * from settings").fetchall():
                database.execute("insert into settings values (1)")
        return size()

    @app.post("/a")
    def without_a_query():
        return size()

    @app.route("/b", methods=["GET", "POST"])
    def with_a_query():
        return with_settings()
"""


def test_a_row_that_any_first_request_makes_is_no_lost_write(project):
    with contextlib.closing(sqlite3.connect(project.root / "shop.db")) as database:
        database.execute("create table settings (id)")
    run = site(project, ON_FIRST_USE).freshcheck("diff", "--json")
    assert run.json["requests"]
    assert [each for each in run.json["requests"] if each["effects"]] == []
