"""What a probe costs on an app whose boot is the cost: Wagtail, django-oscar and django-allauth."""

import contextlib
import functools
import itertools
import os
import re
import shutil
import sys
import time
import zlib
from pathlib import Path

from benchmarks import rig
from benchmarks.rig import alternate, ratio_row, timed
from tests.scratch import REPOSITORY

PACKAGES = (
    "wagtail==7.0.*",
    "django-oscar[sorl-thumbnail]==4.2.*",
    "django-allauth[socialaccount,mfa]==65.*",
)
CONTRIB = (
    "frontend_cache routable_page search_promotions settings simple_translation sitemaps "
    "styleguide table_block typed_table_block"
)
SETTINGS = """
import pkgutil

from .base import *
from allauth.socialaccount import providers
from oscar import INSTALLED_APPS as OSCAR
from oscar.defaults import *

# Both have an app with the label "search".
INSTALLED_APPS.remove("search")
INSTALLED_APPS += [app for app in [*{}, *OSCAR] if app not in INSTALLED_APPS]
INSTALLED_APPS += ["allauth", "allauth.account", "allauth.mfa", "allauth.socialaccount"]
INSTALLED_APPS += [
    f"{{providers.__name__}}.{{each.name}}"
    for each in pkgutil.iter_modules(providers.__path__)
    if each.name not in ("base", "oauth", "oauth2", "openid", "saml", "steam")
]
MIDDLEWARE += ["allauth.account.middleware.AccountMiddleware"]
HAYSTACK_CONNECTIONS = {{"default": {{"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}}}}
DEBUG, SECRET_KEY, SITE_ID = True, "benchmark", 1
"""
URLS = """
from django.apps import apps
from django.contrib import admin
from django.urls import include, path

from home import views

urlpatterns = [
    path("value", views.value),
    path("page", views.page),
    path("django-admin/", admin.site.urls),
    path("admin/", include("wagtail.admin.urls")),
    path("accounts/", include("allauth.urls")),
    path("shop/", include(apps.get_app_config("oscar").urls[0])),
    path("", include("wagtail.urls")),
]
"""
RUNSERVER = ".venv/bin/python manage.py runserver 127.0.0.1:{port}"
VIEWS = """
from django.http import JsonResponse
from django.shortcuts import render

LIMIT = 0


def value(request):
    return JsonResponse({"value": 0, "limit": LIMIT})


def page(request):
    return render(request, "page.html")
"""
ADMIN_VIEW = """
from django.http import HttpResponse
from django.urls import path
from wagtail import hooks


def stock(request):
    return HttpResponse("<h1>Stock: {}</h1>")


@hooks.register("register_admin_urls")
def urls():
    return [path("stock/", stock)]
"""
ROUNDS = 5
_numbers = itertools.count(1)


@contextlib.contextmanager
def site():
    """A committed copy of the large app."""
    with rig.scratch() as project:
        shutil.copytree(_original(), project.root, symlinks=True, dirs_exist_ok=True)
        project.command = f"{RUNSERVER} --noreload"
        yield project.configure(command=project.command).commit()


@functools.cache
def _original():
    """Building it takes over a minute, so it is kept, in a folder that git ignores."""
    folder = Path(os.environ.get("BENCHMARK_CACHE") or REPOSITORY / ".benchmarks").resolve()
    recipe = repr((sys.executable, PACKAGES, CONTRIB, SETTINGS, URLS, VIEWS, ADMIN_VIEW))
    original = folder / f"large-{zlib.crc32(recipe.encode()):08x}"
    if not original.exists():
        with rig.scratch() as project:
            _build(project)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.move(project.root, original.with_suffix(".tmp"))
        original.with_suffix(".tmp").rename(original)
    return original


def _build(project):
    def run(*argv):
        done = project.run(*argv)
        assert done.code == 0, done

    run("uv", "venv", "-p", sys.executable, ".venv")
    run("uv", "pip", "install", "--compile-bytecode", "-p", ".venv", *PACKAGES)
    run(".venv/bin/wagtail", "start", "shop", ".")
    apps = [f"wagtail.contrib.{name}" for name in CONTRIB.split()]
    apps += ["wagtail.api.v2", "wagtail.locales", "rest_framework", "sorl.thumbnail"]
    project.write(
        {
            "shop/settings/dev.py": SETTINGS.format(apps),
            "shop/urls.py": URLS,
            "home/views.py": VIEWS,
            "home/templates/page.html": "0",
            "home/wagtail_hooks.py": ADMIN_VIEW,
            ".gitignore": "*.pyc\n*.sqlite3\n.venv\n",
            "requirements.txt": "\n".join(PACKAGES),
        }
    )
    run(".venv/bin/python", "manage.py", "migrate", "-v0", "--skip-checks")


def _edit(project, field):
    """Give the function's `value` or the constant `limit` a new number, and return it."""
    number, file = next(_numbers), project.root / "home/views.py"
    before = {"value": '"value": ', "limit": "LIMIT = "}[field]
    text = re.sub(rf"{before}\d+", f"{before}{number}", file.read_text())
    # The padding changes the file's size, so that no reloader is held back by old bytecode.
    file.write_text(text + "#")
    return number


def _bare(project):
    return lambda: rig.boot_and_request(project, project.command, "/value")


def _probe(project, field, *flags, pause=0):
    def sample():
        number = _edit(project.commit(), field)
        time.sleep(pause)
        began = time.perf_counter()
        run = project.probe("/value", "--expect", f"$.{field} == {number}", *flags)
        seconds = time.perf_counter() - began
        assert run.code == 0, run
        assert [place["state"] for place in run.json["places"]] == ["proven"], run
        return seconds

    return sample


def cold():
    with site() as project:
        env = rig.attached(project)
        attached, function, constant, changed, bare = alternate(
            ROUNDS,
            lambda: rig.boot_and_request(project, project.command, "/value", env),
            _probe(project, "value"),
            _probe(project, "limit"),
            _probe(project, "value", "--changed", "$.value"),
            _bare(project),
        )
    yield ratio_row("Boot and first request, attached", attached, bare, "s", at_most=1.1)
    yield ratio_row("A cold probe of a function", function, bare, "s", at_most=1.4)
    yield ratio_row("A cold probe of a constant", constant, bare, "s", at_most=1.4)
    yield ratio_row("A cold `--changed`", changed, bare, "s", at_most=2.5)


def watched():
    with site() as project:
        _bare(project)()  # which writes the bytecode
        pause = _bare(project)()
        project.up("--watch")
        function, constant, bare = alternate(
            ROUNDS,
            _probe(project, "value", pause=pause),
            _probe(project, "limit", pause=pause),
            _bare(project),
        )
    yield ratio_row("Under `--watch`, a probe of a function", function, bare, "s", at_most=0.3)
    yield ratio_row("Under `--watch`, a probe of a constant", constant, bare, "s", at_most=0.3)


def reloader():
    with site() as project, site() as other:
        ours, theirs = project.up("--watch"), other.start(RUNSERVER)
        times = alternate(ROUNDS, _probe(project, "value"), _reload(other, theirs))
        what = "A probe straight after the edit, under `--watch`, against Django's reloader"
        yield ratio_row(what, *times, "s", at_most=1)
        times = alternate(ROUNDS, _template(project, ours), _template(other, theirs))
        what = "A template edit under `--watch`, until it is served, against `runserver`"
        yield ratio_row(what, *times, "ms", at_most=1)


def _rests():
    """A poller's delay depends on where in its second the write falls, so try them all."""
    return itertools.cycle(1.5 + part / ROUNDS for part in range(ROUNDS))


def _reload(project, server):
    rests = _rests()

    def sample():
        time.sleep(next(rests))
        number = _edit(project, "value")
        return timed(rig.until, lambda: (reply := server.try_get()) and reply.value == number)

    return sample


def _template(project, server):
    rests = _rests()

    def sample():
        server.get("/page")
        time.sleep(next(rests))
        text = str(next(_numbers))
        project.write({"home/templates/page.html": text})
        return timed(rig.until, lambda: server.get("/page").body == text.encode())

    return sample


def diff():
    create = "from django.contrib.auth.models import User; User.objects.create_superuser('admin')"

    def sample():
        project.write({"home/wagtail_hooks.py": ADMIN_VIEW.format(next(_numbers))})
        began = time.perf_counter()
        run = project.freshcheck("diff", "--json", "--as", "admin")
        assert [found["path"] for found in run.json["requests"]] == ["/admin/stock/"], run
        return time.perf_counter() - began

    with site() as project:
        project.run(".venv/bin/python", "manage.py", "shell", "-c", create)
        times = alternate(3, sample, _bare(project))
    yield ratio_row("`diff` finds an edited admin view", *times, "s", at_most=4)
