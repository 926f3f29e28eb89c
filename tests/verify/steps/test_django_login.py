"""A bare username on Django."""

import json
import sqlite3

import pytest

from freshcheck.redaction import MASK
from tests import apps
from tests.scratch import BAD_USAGE, FAILED, VERIFIED

SITE = {
    "manage.py": apps.MANAGE,
    "settings.py": """
        SECRET_KEY, DEBUG, ROOT_URLCONF, STATIC_URL = "for tests", True, "urls", "/static/"
        parts = ("admin", "auth", "contenttypes", "sessions", "messages")
        INSTALLED_APPS = [f"django.contrib.{part}" for part in parts]
        MIDDLEWARE = [
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
        processors = [
            "django.template.context_processors.request",
            "django.contrib.auth.context_processors.auth",
            "django.contrib.messages.context_processors.messages",
        ]
        engine = "django.template.backends.django.DjangoTemplates"
        TEMPLATES = [
            {"BACKEND": engine, "APP_DIRS": True, "OPTIONS": {"context_processors": processors}}
        ]
    """,
    "urls.py": """
        from django.contrib import admin
        from django.contrib.auth.models import Group
        from django.urls import path

        admin.site.unregister(Group)


        @admin.register(Group)
        class Groups(admin.ModelAdmin):
            list_display = ["label"]

            def label(self, group):
                return f"old {group.name}"


        urlpatterns = [path("admin/", admin.site.urls)]
    """,
    "site_asgi.py": """
        import os

        from django.core.asgi import get_asgi_application

        os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
        app = get_asgi_application()
    """,
    ".gitignore": "__pycache__/\ndb.sqlite3\n",
}
USERS = """
from django.core.management import call_command
from django.contrib.auth.models import User
call_command("migrate")
User.objects.create_superuser("ada", "ada@example.com")
User.objects.create_superuser("gone", is_active=False)
"""
GROUPS = "/admin/auth/group/"
IS_ADA = ("-e", 'css #user-tools strong == "ada"')


@pytest.fixture
def site(project):
    project.write(SITE).configure(command="python manage.py runserver {port} --noreload")
    assert project.run("python", "manage.py", "shell", "-c", USERS).code == 0
    return project.commit()


def rows(project, query):
    with sqlite3.connect(project.root / "db.sqlite3") as database:
        return database.execute(query).fetchall()


def test_a_change_to_an_admin_page_is_proven_in_one_command_and_no_session_is_left(site):
    site.edit("urls.py")
    form = ("--submit", "#group_form", "--field", "name=Cooks", "-L")
    expect = ("-e", 'css .field-label == "newer Cooks"', "-e", f'url == "{GROUPS}"')
    run = site.probe(GROUPS + "add/", "--as", "ada", *form, *expect)
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "canary"), run
    assert rows(site, "select * from django_session") == []
    assert rows(site, "select last_login from auth_user") == [(None,), (None,)]


def test_it_works_on_asgi_by_email_and_as_the_default(site):
    site.configure(command="uvicorn site_asgi:app --port {port}", login="ada@example.com")
    assert site.probe(GROUPS, *IS_ADA).verdict == VERIFIED
    assert site.probe(GROUPS, *IS_ADA, "--as", "").verdict == FAILED


def test_only_an_active_user_is_logged_in(site):
    site.up()
    for name, reason in (("gone", "is not active"), ("nobody", "has no user")):
        run = site.probe(GROUPS, "--as", name, *IS_ADA, "--restart", "never")
        assert run.verdict == BAD_USAGE and reason in run.json["error"], run
    assert rows(site, "select * from django_session") == []


def test_a_token_with_no_plan_logs_nobody_in(site):
    reply = site.up().get(GROUPS, headers={"Freshcheck-Probe": "0" * 32})
    assert reply.status == 302 and rows(site, "select * from django_session") == []


def test_the_login_page_and_a_csrf_refusal_are_named_as_causes(site):
    site.up()
    as_it_is = (*IS_ADA, "--restart", "never")
    run = site.freshcheck("probe", GROUPS, *as_it_is)
    assert "Location: /admin/login/?next=" in run.out and "--as NAME" in run.out, run
    run = site.freshcheck("probe", GROUPS, "-L", *as_it_is)
    assert "ended at: /admin/login/?next=" in run.out and "--as NAME" in run.out, run
    run = site.freshcheck("probe", GROUPS + "add/", "--as", "ada", "-d", "name=x", *as_it_is)
    assert "CSRF cookie not set" in run.out and "--submit" in run.out, run


WRITES = """

from django.http import HttpResponse, HttpResponseRedirect, JsonResponse
from django.middleware.csrf import get_token


def echo(request):
    sent = [value for name, value in request.headers.items() if "srf" in name.lower()]
    return JsonResponse({"user": request.user.username, "sent": "".join(sent)})


def form(request):
    get_token(request)
    return HttpResponse('<form method="post" action="/echo"><input name="a"></form>')


def away(request):
    return HttpResponseRedirect(f"http://localhost:{request.get_port()}/outside", status=307)


outside = lambda request: echo(request)
outside.csrf_exempt = True
urlpatterns += [path(n, globals()[n]) for n in ("echo", "form", "away", "outside")]
"""
JSON = ("--data-json", "{}")
AS_ADA = ("--as", "ada", "--restart", "never")


def serve_writes(site, settings=""):
    for name, more in (("urls.py", WRITES), ("settings.py", f"\n{settings}\n")):
        (site.root / name).write_text((site.root / name).read_text() + more)
    site.commit().up()


@pytest.mark.parametrize(
    "settings",
    [
        "",
        'CSRF_COOKIE_NAME, CSRF_HEADER_NAME = "xsrf", "HTTP_X_XSRF_TOKEN"',
        "CSRF_USE_SESSIONS = True",
    ],
)
def test_a_scripts_write_gets_the_csrf_token_and_a_form_does_not(site, settings):
    serve_writes(site, settings)
    write = ("/echo", *JSON, "-e", '$.user == "ada"')
    refused = ("--then", "/form", "--submit", "form", "-e", "status == 403")
    delete = ("--then", "/echo", "-X", "DELETE")
    run = site.probe(*write, *refused, *delete, *AS_ADA)
    assert run.verdict == VERIFIED, run
    run = site.probe("/form", "--then", *write, *AS_ADA)  # the app has set a cookie of its own
    assert run.verdict == VERIFIED, run


def test_the_csrf_token_yields_to_the_users_own_and_stays_private(site):
    serve_writes(site)
    for own in (("-H", "X-CSRFToken: wrong"), ("-H", "X-CSRFToken:"), ("-b", "csrftoken=x")):
        run = site.probe(
            "/echo", *JSON, "--then", "/echo", *JSON, *own, "-e", "status == 403", *AS_ADA
        )
        assert run.verdict == VERIFIED, run
    run = site.probe("/away", *JSON, "-L", "-e", '$.sent == "shown"', *AS_ADA)
    assert run.json["expectations"][0]["actual"] == "", run
    run = site.probe("/echo", *JSON, "-e", '$.sent == "shown"', *AS_ADA)
    assert run.json["expectations"][0]["actual"] == MASK, run


@pytest.mark.long
def test_the_fixture_logs_in_under_exec_too(site):
    test = f"""
        def test_groups(fresh_client_as):
            assert "newer" not in fresh_client_as("ada").get("{GROUPS}").raise_for_status().text
    """
    site.write({"test_groups.py": test}).commit().edit("urls.py")
    run = site.freshcheck("exec", "--json", "--", "pytest", "-q", "test_groups.py")
    assert run.verdict == VERIFIED, run
    assert rows(site, "select * from django_session") == []


def test_the_writes_of_a_contract_get_the_csrf_token_too(site):
    paths = {"/echo": {"post": {"responses": {"200": {"description": "Done"}}}}}
    description = {"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths}
    serve_writes(site.write({"openapi.json": json.dumps(description)}))
    run = site.freshcheck("contract", "--as", "ada", "--sandbox")
    assert run.code == 0 and "POST /echo" in run.out, run
