"""`diff` asks the running app for its routes, with every mount and prefix."""

import flask
import pytest

from freshcheck.runtime.routes import in_werkzeug
from freshcheck.verify.route_table import RouteTable
from tests.explore.sites import DJANGO

FLASKS = """
    from flask import Blueprint, Flask
    from werkzeug.middleware.dispatcher import DispatcherMiddleware
    from werkzeug.middleware.proxy_fix import ProxyFix

    site, admin, reports = Flask("site"), Flask("admin"), Flask("reports")
    shop, carts = Blueprint("shop", __name__), Blueprint("carts", __name__, url_prefix="/carts")

    @carts.get("/<int:number>")
    def cart(number):
        return {"cart": "old"}

    @admin.get("/users")
    def users():
        return {"users": "old"}

    @reports.get("/daily")
    def daily():
        return {"daily": "old"}

    shop.register_blueprint(carts)
    site.register_blueprint(shop, url_prefix="/shop")
    admin.wsgi_app = DispatcherMiddleware(admin.wsgi_app, {"/reports": reports})
    site.wsgi_app = ProxyFix(DispatcherMiddleware(site.wsgi_app, {"/admin": ProxyFix(admin)}))
"""
FLASK_PATHS = ["/admin/reports/daily", "/admin/users", "/shop/carts/1"]

STARLETTE = """
    from fastapi import FastAPI
    from starlette.middleware.gzip import GZipMiddleware
    from starlette.middleware.wsgi import WSGIMiddleware
    from starlette.responses import JSONResponse
    from starlette.routing import Mount, Route

    app, second, third = FastAPI(), FastAPI(), FastAPI()

    @third.get("/deep")
    def deep():
        return {"deep": "old"}

    def plan(request):
        return JSONResponse({"plan": "old"})

    second.mount("/third", third)
    app.mount("/second", GZipMiddleware(second))
    app.mount("/legacy", WSGIMiddleware(site))
    app.routes.append(Mount("/teams/{team}", routes=[Route("/plan", plan)]))
"""

QUART = """
    from quart import Blueprint, Quart

    app, shop = Quart(__name__), Blueprint("shop", __name__)

    @shop.get("/carts/<int:number>")
    async def cart(number):
        return {"cart": "old"}

    app.register_blueprint(shop, url_prefix="/shop")
"""


def reached(project, file, command):
    """The paths that `diff` lists, once every "old" in the file is edited."""
    project.configure(command=command).commit()
    project.write({file: (project.root / file).read_text().replace('"old"', '"newer"')})
    run = project.freshcheck("diff", "--json", "--timeout", "120")
    assert run.code == 0, run
    return sorted(each["path"] for each in run.json["requests"])


def test_nested_blueprints_and_dispatchers_under_middleware(project):
    project.write({"app.py": FLASKS})
    assert reached(project, "app.py", "flask --app app:site run --port {port}") == FLASK_PATHS


def test_a_flask_route_that_takes_any_path_hides_no_other():
    app = flask.Flask("shop", static_folder=None)
    for rule in ("/<path:page>", "/carts/<name>", "/carts/<int:n>", "/<a>/items/<b>", "/carts/new"):
        app.add_url_rule(rule, rule)
    table = RouteTable(list(in_werkzeug.routes(app, None)))
    for path in ("/about", "/carts/x", "/carts/1", "/x/items/y", "/carts/new", "/carts/x/y/z"):
        assert table.route_of("GET", path).name == app.url_map.bind("").match(path)[0]


def test_sub_apps_and_flask_mounted_in_fastapi(project):
    project.write({"app.py": FLASKS + STARLETTE})
    assert reached(project, "app.py", "uvicorn app:app --port {port}") == [
        *(f"/legacy{path}" for path in FLASK_PATHS),
        *("/second/third/deep", "/teams/1/plan"),
    ]


def test_quart(project):
    project.write({"app.py": QUART})
    assert reached(project, "app.py", "uvicorn app:app --port {port}") == ["/shop/carts/1"]


URLS = """
    from django.conf.urls.i18n import i18n_patterns
    from django.http import JsonResponse
    from django.urls import include, path, re_path

    def year(request, year):
        return JsonResponse({"year": "old"})

    inner = [re_path(r"^(?P<year>[0-9]+)/$", year)]
    outer = [path("archive/", include(inner))]
    urlpatterns = i18n_patterns(path("blog/", include(outer)), prefix_default_language=%s)
"""
SETTINGS = """
    SECRET_KEY, DEBUG, ROOT_URLCONF = "x" * 50, True, "urls"
    MIDDLEWARE = ["django.middleware.locale.LocaleMiddleware"]
"""
DJANGO_IN_FASTAPI = """
    import os
    from django.core.asgi import get_asgi_application
    from fastapi import FastAPI

    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    app = FastAPI()
    app.mount("/site", get_asgi_application())
"""


@pytest.mark.parametrize(
    ("has_prefix", "command", "path"),
    [
        (True, "python manage.py runserver {port} --noreload", "/en/blog/archive/1/"),
        (False, "uvicorn app:app --port {port}", "/site/blog/archive/1/"),
    ],
)
def test_django_includes_under_a_language_or_a_mount(project, has_prefix, command, path):
    files = {"settings.py": SETTINGS, "urls.py": URLS % has_prefix, "app.py": DJANGO_IN_FASTAPI}
    project.write({"manage.py": DJANGO["manage.py"], **files})
    assert reached(project, "urls.py", command) == [path]
