"""New classes that only a framework reads."""

import pytest

from tests.scratch import VERIFIED

SITE = {
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line

        os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
        execute_from_command_line(sys.argv)
        """,
    "settings.py": 'SECRET_KEY, DEBUG, ROOT_URLCONF = "key", True, "urls"\n',
    "views.py": """
        from django.views.generic import RedirectView


        class Home(RedirectView):
            url = "/old"
        """,
    "urls.py": """
        from django.core import checks
        from django.urls import path

        import views

        names = [name for name in vars(views) if name[0].isupper()]
        urlpatterns = [path(name, getattr(views, name).as_view()) for name in names]


        @checks.register
        def has_a_target(**kwargs):
            return [name for name in names if getattr(views, name)().url == "/never"]
        """,
    ".gitignore": "__pycache__/\n",
}
NEW_VIEWS = """

class Cart(RedirectView):
    url = "/cart"


class Broken(RedirectView):
    pattern_name = "nowhere"
"""


@pytest.fixture
def site(project):
    command = "python manage.py runserver {port} --noreload"
    return project.write(SITE).configure(command=command).commit()


def states(run):
    return {place["name"]: place["state"] for place in run.json["places"]}


def test_a_new_view_is_used_by_its_own_request_and_by_no_other(site):
    site.edit("views.py", '"/old"\n', '"/old"\n' + NEW_VIEWS)
    run = site.probe("/Cart", "-e", "status == 302", "-e", 'header Location == "/cart"')
    assert (run.verdict, states(run)) == (VERIFIED, {"Cart": "proven", "Broken": "open"}), run


def test_a_system_check_is_no_use_of_a_new_class(site):
    site.edit("views.py", '"/old"\n', '"/old"\n' + NEW_VIEWS)
    run = site.freshcheck("exec", "--json", "--no-server", "python", "manage.py", "check")
    assert states(run) == {"Cart": "open", "Broken": "open"}, run


MODELS = """
    from fastapi import FastAPI
    from pydantic import BaseModel

    app = FastAPI()
    #+
    @app.get("/items", response_model=list[dict])
    def items(count: int):
        return [{"name": "pen"}] * count
"""


@pytest.mark.parametrize(("count", "state"), [(0, "open"), (1, "proven")])
def test_a_new_response_model_is_used_once_it_has_made_an_answer(project, count, state):
    project.write({"app.py": MODELS}).configure(command="uvicorn app:app --port {port}").commit()
    project.edit("app.py", "#+", "class Item(BaseModel):\n    name: str\n")
    project.edit("app.py", "list[dict]", "list[Item]")
    run = project.probe(f"/items?count={count}", "-e", "$ exists")
    assert states(run)["Item"] == state, run
