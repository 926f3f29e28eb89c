"""Runs SQL in a sandbox, through a real driver."""

import json

_SCRIPT = """
    import json, sys, {module}

    connection = {module}.connect(**{login!r})
    if callable(connection.autocommit):
        connection.autocommit(True)
    else:
        connection.autocommit = True
    results = []
    for statement in json.loads(sys.argv[1]):
        cursor = connection.cursor()
        try:
            cursor.execute(statement)
            results.append([list(row) for row in cursor.fetchall()] if cursor.description else None)
        except {module}.Error as error:
            results.append(str(error))
    print("results", json.dumps(results, default=str))
"""
DJANGO = {
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line

        os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
        execute_from_command_line(sys.argv)
    """,
    "test_groups.py": """
        from django.contrib.auth.models import Group
        from django.test import TestCase

        class Groups(TestCase):
            def test_a_group_is_stored(self):
                Group.objects.create(name="staff")
                self.assertEqual(Group.objects.count(), 1)
    """,
}


def in_a_sandbox(project, *command, flags=()):
    return project.freshcheck("exec", "--sandbox", "--no-server", *flags, "--", *command)


def attempt(project, module, login, *statements, flags=()):
    project.write({"run_sql.py": _SCRIPT.format(module=module, login=login)}).commit()
    return in_a_sandbox(project, "python", "run_sql.py", json.dumps(statements), flags=flags)


def results_of(run):
    """For each statement its rows, None, or the text of its error."""
    lines = [line for line in run.out.splitlines() if line.startswith("results ")]
    assert lines, run
    return json.loads(lines[0].removeprefix("results "))


def django_tests(project, engine, login, **more):
    database = {"ENGINE": f"django.db.backends.{engine}", "NAME": login["database"], **more}
    database |= {key.upper(): login[key] for key in login.keys() - {"database"}}
    apps = ["django.contrib.auth", "django.contrib.contenttypes"]
    settings = f"SECRET_KEY = 'x'\nINSTALLED_APPS = {apps}\nDATABASES = {{'default': {database}}}"
    project.write({**DJANGO, "settings.py": settings}).commit()
    return in_a_sandbox(project, "python", "manage.py", "test", "--noinput")
