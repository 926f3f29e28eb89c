"""What a probe costs on an app whose boot is the cost: Wagtail, django-oscar and django-allauth."""

import contextlib
import itertools
import subprocess
import sys
import time

from benchmarks import rig
from benchmarks.rig import alternate, ratio_row, timed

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

LIMIT = {limit}


def value(request):
    return JsonResponse({{"value": {value}, "limit": LIMIT}})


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
_migrated = []


@contextlib.contextmanager
def site():
    with rig.scratch() as project:
        project.run("uv", "venv", "-p", sys.executable, ".venv")
        installed = project.run(
            "uv", "pip", "install", "--compile-bytecode", "-p", ".venv", *PACKAGES
        )
        assert installed.code == 0, installed
        project.run(".venv/bin/wagtail", "start", "shop", ".")
        apps = [f"wagtail.contrib.{name}" for name in CONTRIB.split()]
        apps += ["wagtail.api.v2", "wagtail.locales", "rest_framework", "sorl.thumbnail"]
        project.write({"shop/settings/dev.py": SETTINGS.format(apps), "shop/urls.py": URLS})
        project.write({"home/templates/page.html": "0", "home/wagtail_hooks.py": ADMIN_VIEW})
        project.write({".gitignore": "*.pyc\n*.sqlite3\n.venv\n"})
        project.write({"requirements.txt": "\n".join(PACKAGES)})
        _write(project)
        _migrate(project)
        project.command = f"{RUNSERVER} --noreload"
        yield project.configure(command=project.command).commit()


def _migrate(project):
    """That takes a minute, so only the first site does it."""
    database = project.root / "db.sqlite3"
    if not _migrated:
        subprocess.run(
            [".venv/bin/python", "manage.py", "migrate", "-v0", "--skip-checks"],
            cwd=project.root,
            env=project.env,
            check=True,
        )
        _migrated.append(database.read_bytes())
    database.write_bytes(_migrated[0])


def _write(project, value=0, limit=0):
    # The padding changes the file's size, so that no reloader is held back by old bytecode.
    project.write({"home/views.py": VIEWS.format(value=value, limit=limit) + "#" * next(_numbers)})


def _bare(project):
    return lambda: rig.boot_and_request(project, project.command, "/value")


def _probe(project, field, *flags, pause=lambda: 0, ground="canary"):
    def sample():
        number = next(_numbers)
        _write(project, **{field: number})
        time.sleep(pause())
        began = time.perf_counter()
        run = project.probe("/value", "--expect", f"$.{field} == {number}", *flags)
        assert run.code == 0 and run.json["ground"] == ground, run
        return time.perf_counter() - began

    return sample


def cold():
    with site() as project:
        env = rig.attached(project)
        attached, probe, flip, bare = alternate(
            ROUNDS,
            lambda: rig.boot_and_request(project, project.command, "/value", env),
            _probe(project, "value"),
            _flip(project),
            _bare(project),
        )
    yield ratio_row("Boot and first request, attached", attached, bare, "s", at_most=1.1)
    yield ratio_row("A cold probe", probe, bare, "s", at_most=1.4)
    yield ratio_row("A cold probe that proves a flip", flip, bare, "s", at_most=2.5)


def _flip(project):
    def sample():
        _write(project)
        project.commit()
        return _probe(project, "limit", ground="flipped")()

    return sample


def watched():
    with site() as project:
        boots = [_bare(project)() for _ in range(2)]
        project.up("--watch")
        ready, changed, bare = alternate(
            ROUNDS,
            _probe(project, "value", pause=lambda: boots[-1]),
            _probe(project, "value", "--changed", "$.value", pause=lambda: boots[-1]),
            _bare(project),
        )
        what = "A probe under `--watch`, one boot's time after the edit"
        yield ratio_row(what, ready, bare, "s", at_most=0.25)
        what = "The same with `--changed`"
        yield ratio_row(what, changed, bare, "s", at_most=0.5)
        ours = project.up("--watch")
        with site() as other:
            theirs = other.start(RUNSERVER)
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
        number = next(_numbers)
        _write(project, value=number)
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
