"""A small Flask app with tests."""

PYTEST = "python -m pytest -q -p no:schemathesis -p no:hypothesispytest -p no:anyio"

FLASK = {
    "app.py": """
        from flask import Flask, render_template, request

        import prices

        app = Flask(__name__)
        app.config["MAX_CONTENT_LENGTH"] = 1000


        @app.get("/team")
        def team():
            return render_template("team.html", names=["ada"])


        @app.get("/orders/<int:count>")
        def order(count):
            return {"total": prices.total(count)}


        @app.post("/notes")
        def note():
            with open("notes.txt", "a") as file:
                file.write(request.get_data(as_text=True))
            return {"saved": True}
        """,
    "prices.py": """
        def total(count):
            return count * 10
        """,
    "templates/team.html": """
        <h1>Team</h1>
        {% for name in names %}
        <p>{{ name }}</p>
        {% endfor %}
        """,
    "tests/test_orders.py": """
        from app import app


        def test_one():
            assert app.test_client().get("/orders/1").json == {"total": 10}
        """,
    "tests/test_notes.py": """
        from app import app


        def test_a_note():
            assert app.test_client().post("/notes", data="x" * 500).json == {"saved": True}
        """,
    "notes.txt": "mine\n",
}

DISCOUNT = ("    return count", "    if count > 5000:\n        return count * 9\n    return count")
TEST_OF_THE_DISCOUNT = """
    from app import app


    def test_many():
        assert app.test_client().get("/orders/10000").json == {"total": 90000}
    """


def make(project, files=(), **settings):
    settings = {"command": "flask --app app run --port {port}", "test": PYTEST, **settings}
    project.write({**FLASK, **dict(files), ".gitignore": "__pycache__/\n.pytest_cache/\n"})
    return project.configure(**{key: value for key, value in settings.items() if value}).commit()


def verify(project, *args):
    return project.freshcheck("verify", "--json", *args)


def outcomes(run):
    return {test["id"].rpartition("::")[2]: test["outcome"] for test in run.json["tests"]}


def states(run):
    return {place["name"] or place["path"]: place["state"] for place in run.json["places"]}
