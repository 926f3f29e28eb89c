"""Django's own tasks, which came with Django 6."""

import pytest

from tests.scratch import FAILED, VERIFIED

pytest.importorskip("django.tasks", reason="it came with Django 6")

LOGIC = """
    def value(query):
        import jobs

        jobs.mail.enqueue()
        return {"value": "queued"}
"""
JOBS = """
    from django.tasks import task


    @task
    def mail():
        return "old"
"""
DATABASE = """
INSTALLED_APPS = ["django_tasks_db"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite3"}}
TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}
DEBUG ="""
SERVICE = '[services.worker]\ncommand = "python manage.py db_worker --interval 0.1"\n'


@pytest.mark.parametrize("backend", ["immediate", "database"])
def test_a_task_is_proven_by_its_request_and_fails_it_by_raising(project, backend):
    project.app("runserver", LOGIC).write({"jobs.py": JOBS, ".gitignore": "*.pyc\n*.sqlite3\n"})
    if backend == "database":
        project.edit("settings.py", "DEBUG =", DATABASE)
        with (project.root / "freshcheck.toml").open("a") as file:
            file.write(SERVICE)
        assert project.run("python", "manage.py", "migrate").code == 0
    probe = ("/value", "--expect", '$.value == "queued"')

    project.commit().edit("jobs.py")
    run = project.probe(*probe)
    assert run.verdict == VERIFIED, run

    for broken, error in (("missing", "NameError"), ("object()", "TypeError")):
        project.write({"jobs.py": JOBS.replace('"old"', broken)})
        run = project.probe(*probe)
        assert (run.verdict, run.json["crashes"][0]["type"]) == (FAILED, error), run
