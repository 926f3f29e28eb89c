"""Small real apps for `freshcheck diff` to search."""

FLASK = """
    import itertools, os, time, uuid
    from flask import Blueprint, Flask, Response, abort, redirect, render_template, request
    from flask.views import MethodView

    app = Flask(__name__)
    shop = Blueprint("shop", __name__)
    USERS = {"ada": {"name": "Ada", "email": "ada@example.com"}}
    PAGE_SIZE = 10
    counter = itertools.count()
    asked = open(os.environ["ASKED"], "a", buffering=1)

    @app.before_request
    def note():
        print(request.method, request.full_path.rstrip("?"), file=asked)

    def describe(user):
        return {"name": user["name"], "request": str(uuid.uuid4()), "at": time.time()}

    @app.get("/")
    def home():
        return '<a href="/team">Team</a> <a href="/bye">Bye</a> <a href="/billing/run">Bill</a>'

    @app.get("/users")
    def users():
        return [{"key": key} for key in USERS]

    @app.get("/users/<key>")
    def user(key):
        return describe(USERS.get(key) or abort(404))

    @app.delete("/users/<key>")
    def delete_user(key):
        return {"gone": key}

    @app.get("/team")
    def team():
        return render_template("team.html", users=USERS, token=uuid.uuid4().hex)

    @app.get("/bye")
    def logout():
        return redirect("/")

    @app.get("/billing/run")
    def bill():
        return {"billed": 1}

    @app.get("/search")
    def search():
        if request.args.get("order") == "newest":
            return {"order": "new first"}
        return {"order": "any", "size": PAGE_SIZE}

    @app.get("/coupons/<code>")
    def coupon(code):
        if sum(map(ord, code)) != 1131:
            abort(404)
        return {"off": 5}

    class Cart(MethodView):
        def get(self, number):
            return {"cart": number}

    shop.add_url_rule("/carts/<int:number>", view_func=Cart.as_view("cart"))
    app.register_blueprint(shop, url_prefix="/shop/v2")
"""

TEAM = """
    <html><head><title>Team</title><link href="/static/site.css"></head><body>
    <h1>Team</h1>
    <input type="hidden" name="csrf_token" value="{{ token }}">
    <ul id="people">
    {% for user in users.values() %}
      <li>{{ user.name }}</li>
    {% endfor %}
    </ul>
    <p class="hint">Ask us</p>
    <a class="more" href="/users">More</a>
    </body></html>
"""

FASTAPI = """
    from fastapi import APIRouter, FastAPI, HTTPException
    from pydantic import BaseModel
    from starlette.endpoints import HTTPEndpoint
    from starlette.responses import JSONResponse

    app, inner, router = FastAPI(), FastAPI(), APIRouter(prefix="/items")
    ITEMS = {417: "pen"}

    class Item(BaseModel):
        title: str
        count: int

    @router.get("/")
    def items():
        return {"data": [{"id": key} for key in ITEMS]}

    @router.get("/{item_id}")
    def item(item_id: int):
        if item_id not in ITEMS:
            raise HTTPException(404)
        return {"title": ITEMS[item_id]}

    @router.post("/")
    def create(item: Item):
        return {"made": True}

    class Health(HTTPEndpoint):
        async def get(self, request):
            return JSONResponse({"health": "good"})

    inner.add_route("/health", Health)
    app.include_router(router, prefix="/api")
    app.mount("/inner", inner)
"""

DJANGO = {
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line
        os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
        execute_from_command_line(sys.argv)
    """,
    "settings.py": """
        from pathlib import Path
        HERE = Path(__file__).parent
        SECRET_KEY, DEBUG, ROOT_URLCONF = "x" * 50, True, "urls"
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
        INSTALLED_APPS = [f"django.contrib.{n}" for n in ("auth", "contenttypes", "sessions")]
        INSTALLED_APPS += ["notes"]
        MIDDLEWARE = [
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HERE / "db"}}
        TEMPLATES = [
            {"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}
        ]
    """,
    "urls.py": """
        from django.urls import include, path
        from notes import views
        notes = [
            path("new/", views.new),
            path("join/", views.join),
            path("tools/", views.tools),
            path("rename/", views.rename, name="rename"),
            path("<slug:slug>/", views.NoteView.as_view()),
            path("<int:pk>/star/", views.star),
        ]
        urlpatterns = [path("my/notes/", include(notes)), path("leave/", views.leave)]
    """,
    "notes/__init__.py": "",
    "notes/models.py": """
        from django.db import models
        class Note(models.Model):
            slug = models.SlugField()
    """,
    "notes/views.py": """
        from django import forms
        from django.contrib.auth import logout
        from django.contrib.auth.decorators import login_required
        from django.contrib.auth.mixins import LoginRequiredMixin
        from django.http import JsonResponse
        from django.shortcuts import get_object_or_404, render
        from django.views.decorators.http import require_POST
        from django.views.generic import DetailView
        from .models import Note

        class NoteView(LoginRequiredMixin, DetailView):
            model = Note
            template_name = "notes/note.html"

            def get_context_data(self, **kwargs):
                return {"heading": self.object.slug}

        @login_required
        def new(request):
            if request.method == "POST" and request.POST["slug"]:
                Note.objects.create(slug=request.POST["slug"])
                return JsonResponse({"notes": Note.objects.count()})
            return render(request, "notes/new.html")

        def tools(request):
            return render(request, "notes/tools.html")

        @require_POST
        def rename(request):
            if dict(request.POST.items()).get("to") != "shopping":
                return JsonResponse({}, status=400)
            return JsonResponse({"renamed": "one"})

        @require_POST
        def star(request, pk):
            return JsonResponse({"starred": get_object_or_404(Note, pk=pk).slug})

        class JoinForm(forms.Form):
            who = forms.EmailField()

        @require_POST
        def join(request):
            if request.user.is_authenticated:
                return JsonResponse({}, status=403)
            if not JoinForm(request.POST).is_valid():
                return JsonResponse({}, status=400)
            return JsonResponse({"joined": "today"})

        def leave(request):
            logout(request)
            return JsonResponse({"left": 1})
    """,
    "notes/templates/notes/note.html": "<h1>{{ heading }}</h1>",
    "notes/templates/notes/new.html": """
        <form method="post">{% csrf_token %}<input name="slug"><button>Add</button></form>
    """,
    "notes/templates/notes/tools.html": """
        <form method="post" action="{% url 'rename' %}">{% csrf_token %}
        <select name="to"><option>shopping</option></select></form>
    """,
    ".gitignore": "__pycache__/\ndb\n",
}


def flask_site(project, more="", **settings):
    """Its requests are listed in the file that `asked` reads."""
    project.env["ASKED"] = str(project.note_path("asked"))
    files = {"app.py": FLASK + more, "templates/team.html": TEAM, "static/site.css": "a {}\n"}
    return project.write(files).configure(command="flask run --port {port}", **settings).commit()


def asked(project):
    return project.note_path("asked").read_text().splitlines()


def fastapi_site(project):
    project.write({"app.py": FASTAPI})
    return project.configure(command="uvicorn app:app --port {port}").commit()


def django_site(project):
    project.write(DJANGO).configure(command="python manage.py runserver {port} --noreload")
    seed = (
        "from django.contrib.auth.models import User; from notes.models import Note;"
        "User.objects.create_user('ada'); Note.objects.create(pk=73, slug='buy-milk')"
    )
    for words in (["makemigrations", "notes"], ["migrate"], ["shell", "-c", seed]):
        done = project.run("python", "manage.py", *words)
        assert done.code == 0, done
    return project.commit()
