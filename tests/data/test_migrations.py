"""Migrations against a real SQLite file."""

import textwrap

import pytest

from tests.scratch import UNPROVEN, VERIFIED

LOGIC = """
    import sqlite3

    def value(query):
        return {"value": sqlite3.connect("db.sqlite3").execute("select * from t").fetchone()[0]}
"""
SQL = ["create table t (x)", "insert into t values ('old')"]
DJANGO = f"""
    from django.db import migrations

    class Migration(migrations.Migration):
        operations = [migrations.RunSQL({SQL})]
"""
ALEMBIC = f"""
    from alembic import op

    revision = "one"
    down_revision = None

    def upgrade():
        for statement in {SQL}:
            op.execute(statement)
"""


def check(project, migrate, path, second):
    project.write({".gitignore": "__pycache__/\n*.sqlite3\n"})
    project.configure(command=project.command, reset=f"rm -f db.sqlite3 && {migrate}").commit()
    assert project.run("sh", "-c", migrate).code == 0

    project.edit(path)
    project.edit("logic.py", '{"value"', '{"more": 1, "value"')
    edited = project.probe("/value", "-e", "$.more == 1")
    assert edited.verdict == UNPROVEN
    assert f"{path} was edited after db.sqlite3 applied it" in edited.json["notes"][0]
    assert "--reset" in edited.json["next"]
    write = "import sqlite3; c = sqlite3.connect('db.sqlite3'); c.execute('update t set x = 1')"
    assert project.run("python", "-c", f"{write}; c.commit()").code == 0
    assert project.probe("/value", "-e", "$.more == 1").verdict == UNPROVEN
    assert project.probe("/value", "-e", '$.value == "newer"', "--reset").verdict == VERIFIED
    assert project.probe("/value", "-e", '$.value == "newer"').verdict == VERIFIED
    (project.root / path).touch()
    assert project.probe("/value", "-e", '$.value == "newer"').verdict == VERIFIED

    project.write(second)
    assert project.freshcheck("exec", "--json", "--", "true").json["ground"] == "migration"
    unapplied = project.probe("/value", "-e", "$.more == 1", "-X", "POST")
    assert unapplied.verdict == UNPROVEN
    assert f"{next(iter(second))} is not applied" in unapplied.json["notes"][0]


def django(project, settings=""):
    project.app("runserver", LOGIC)
    project.write({"shop/__init__.py": "", "shop/migrations/__init__.py": ""})
    project.write({"shop/migrations/0001_initial.py": DJANGO})
    databases = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
    project.edit(
        "settings.py", "DEBUG", f"INSTALLED_APPS = ['shop']\nDATABASES = {databases}\nDEBUG"
    )
    project.edit("settings.py", "DEBUG", f"{settings}\nDEBUG")
    return project.write({".gitignore": "__pycache__/\n*.sqlite3\n"})


@pytest.mark.long
def test_django(project):
    django(project)
    second = "# It replaces nothing.\n" + textwrap.dedent(DJANGO).replace(
        "operations =", "dependencies = [('shop', '0001_initial')]  #"
    )
    check(
        project,
        "python manage.py migrate",
        "shop/migrations/0001_initial.py",
        {"shop/migrations/0002_more.py": second},
    )


@pytest.mark.long
@pytest.mark.parametrize(("zone", "edited"), [("America/Chicago", False), ("Asia/Tokyo", True)])
def test_django_in_local_time(project, zone, edited):
    django(project.commit(), f"USE_TZ = False\nTIME_ZONE = {{}}.get('ZONE', {zone!r})")
    assert project.run("python", "manage.py", "migrate").code == 0
    if edited:
        project.edit("shop/migrations/0001_initial.py")
    run = project.probe("/value", "-e", "$.value exists")
    assert run.verdict == (UNPROVEN if edited else VERIFIED)


def test_a_reset_that_applies_no_migration(project):
    django(project).configure(command=project.command, reset="true").commit()
    assert project.run("python", "manage.py", "migrate").code == 0
    project.edit("shop/migrations/0001_initial.py")
    run = project.probe("/value", "-e", "$.value exists", "--reset")
    assert run.verdict == UNPROVEN and "Have `reset` apply" in run.json["next"]


@pytest.mark.long
def test_alembic(project):
    assert project.app(logic=LOGIC).run("alembic", "init", "alembic").code == 0
    project.edit("alembic.ini", "driver://user:pass@localhost/dbname", "sqlite:///db.sqlite3")
    project.write({"alembic/versions/one.py": ALEMBIC})
    second = "revision = 'two'\ndown_revision = 'one'\ndef upgrade(): pass\n"
    check(
        project,
        "alembic upgrade head",
        "alembic/versions/one.py",
        {"alembic/versions/two.py": second},
    )


def test_the_base_does_not_leave_its_migrations_in_a_shared_database(project):
    database = project.root.parent / "shared-database"
    logic = f"def value(query):\n    return {{'value': open({str(database)!r}).read()}}\n"
    project.write({"migrations/0001.py": 'print("old", end="")'})
    project.app(logic=logic, reset=f"python migrations/0001.py > {database}").commit()
    project.edit("migrations/0001.py")
    assert project.probe("/value", "--changed", "$.value", "--reset").verdict == VERIFIED
    assert database.read_text() == "newer"
