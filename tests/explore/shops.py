"""One shop on Django and on Flask with SQLAlchemy, with the same routes, tables and lines."""

from tests.explore.sites import DJANGO

#: The lines that both have.
_SHARED = """
    import contextlib, urllib.request

    def price(total):
        return total * 2

    def charge():
        with contextlib.suppress(OSError):
            urllib.request.urlopen("http://127.0.0.1:9/charges", b"")
"""

_DJANGO = {
    "manage.py": DJANGO["manage.py"],
    "settings.py": DJANGO["settings.py"].replace('"notes"', '"shop"')
    + """
        EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    """,
    "urls.py": """
        from django.urls import path
        from shop import views
        urlpatterns = [
            path("orders/", views.orders),
            path("orders/<int:pk>/", views.order),
            path("export/", views.export),
            path("report/", views.report),
            path("theme/", views.theme),
            path("buy/", views.buy),
            path("note/", views.note),
        ]
    """,
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models
        class Item(models.Model):
            name = models.TextField()
        class Order(models.Model):
            owner = models.TextField()
            total = models.IntegerField()
            made = models.DateTimeField(auto_now_add=True, null=True)
            item = models.ForeignKey(Item, models.CASCADE)
    """,
    "shop/views.py": """
        from django.contrib.auth.decorators import login_required
        from django.core.mail import send_mail
        from django.db import transaction
        from django.http import JsonResponse
        from django.shortcuts import get_object_or_404
        from django.views.decorators.http import require_GET, require_POST
        from logic import charge, price
        from .models import Item, Order

        @require_GET
        def orders(request):
            found = Order.objects.select_related("item").order_by("id")
            return JsonResponse({"orders": [{"id": o.id, "item": o.item.name} for o in found]})

        @require_GET
        @login_required
        def order(request, pk):
            found = get_object_or_404(Order, pk=pk, owner=request.user.username)
            return JsonResponse({"total": price(found.total)})

        @require_GET
        def export(request):
            return JsonResponse({"sum": price(100)})

        @require_GET
        @login_required  # for staff
        def report(request):
            return JsonResponse({"orders": Order.objects.count()})

        @require_GET
        def theme(request):
            response = JsonResponse({})
            response.set_cookie("theme", "s3cr3tv4lu3", max_age=3600, secure=True)
            return response

        @require_POST
        @login_required
        def buy(request):
            Order.objects.create(owner=request.user.username, total=20, item_id=1)
            pass  # tidy up
            send_mail("Thanks", "Hello", None, ["ada@example.com"])
            charge()
            return JsonResponse({"ok": True})

        @require_POST
        @login_required
        @transaction.atomic
        def note(request):
            Item.objects.create(name="note")
            pass  # keep it
            return JsonResponse({"ok": True})
    """,
}
_DJANGO_SEED = """
from django.contrib.auth.models import User
from shop.models import Item, Order
for name in ("ada", "bob"):
    User.objects.create_user(name)
for name in ["ada", *["bob"] * 5]:
    Order.objects.create(owner=name, total=5, item=Item.objects.create(name="tea"))
"""

_FLASK = """
    import datetime, functools, smtplib
    from flask import Flask, abort, make_response, redirect, request
    from flask_sqlalchemy import SQLAlchemy
    from logic import charge, price

    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = URL
    db = SQLAlchemy(app)

    class Item(db.Model):
        __tablename__ = "shop_item"
        id = db.Column(db.Integer, primary_key=True)
        name = db.Column(db.Text)

    class Order(db.Model):
        __tablename__ = "shop_order"
        id = db.Column(db.Integer, primary_key=True)
        owner = db.Column(db.Text)
        total = db.Column(db.Integer)
        made = db.Column(db.DateTime, default=datetime.datetime.now)
        item_id = db.Column(db.ForeignKey(Item.id))
        item = db.relationship(Item)

    def user():
        return request.headers.get("X-User")

    def login_required(view):
        @functools.wraps(view)
        def checked(**values):
            return view(**values) if user() else redirect("/login")
        return checked

    @app.get("/orders/")
    def orders():
        found = Order.query.options(db.joinedload(Order.item)).order_by("id")
        return {"orders": [{"id": o.id, "item": o.item.name} for o in found]}

    @app.get("/orders/<int:pk>/")
    @login_required
    def order(pk):
        found = Order.query.filter_by(id=pk, owner=user()).first() or abort(404)
        return {"total": price(found.total)}

    @app.get("/export/")
    def export():
        return {"sum": price(100)}

    @app.get("/report/")
    @login_required  # for staff
    def report():
        return {"orders": Order.query.count()}

    @app.get("/theme/")
    def theme():
        response = make_response({})
        response.set_cookie("theme", "s3cr3tv4lu3", max_age=3600, secure=True)
        return response

    @app.post("/buy/")
    @login_required
    def buy():
        db.session.add(Order(owner=user(), total=20, item_id=1))
        pass  # tidy up
        db.session.commit()
        smtplib.SMTP("localhost").sendmail("", ["ada@example.com"], "Subject: Thanks\\n\\nHello")
        charge()
        return {"ok": True}

    @app.post("/note/")
    @login_required
    def note():
        db.session.add(Item(name="note"))
        db.session.commit()  # keep it
        return {"ok": True}
"""
_FLASK_SEED = """
from app import Item, Order, app, db
with app.app_context():
    db.create_all()
    for name in ["ada", *["bob"] * 5]:
        db.session.add(Order(owner=name, total=5, item=Item(name="tea")))
        db.session.commit()
"""
_LOGINS = "".join(f'[logins.{name}]\nheaders = "X-User: {name}"\n' for name in ("ada", "bob"))


def django_shop(project, postgres=None):
    """Returns the file that has the views."""
    project.write({**_DJANGO, "logic.py": _SHARED, ".gitignore": "__pycache__/\ndb\n"})
    if postgres:
        where = {"HOST": "127.0.0.1", "PORT": postgres.port, "NAME": postgres.new_database()}
        login = {"ENGINE": "django.db.backends.postgresql", "USER": "app", "PASSWORD": "secret"}
        with (project.root / "settings.py").open("a") as file:
            file.write(f"DATABASES = { ({'default': where | login}) }\n")
    for words in (["makemigrations", "shop"], ["migrate"], ["shell", "-c", _DJANGO_SEED]):
        done = project.run("python", "manage.py", *words)
        assert done.code == 0, done
    project.configure(command="python manage.py runserver {port} --noreload").commit()
    return "shop/views.py"


def flask_shop(project, postgres=None):
    """Returns the file that has the views."""
    url = 'f"sqlite:///{app.root_path}/db"'
    if postgres:
        url = repr(postgres.url(postgres.new_database()).replace(":", "+psycopg2:", 1))
    files = {"app.py": _FLASK.replace("= URL", f"= {url}"), "logic.py": _SHARED}
    project.write({**files, ".gitignore": "__pycache__/\ndb\ninstance/\n"})
    project.write({"freshcheck.toml": f'command = "flask run --port {{port}}"\n{_LOGINS}'})
    done = project.run("python", "-c", _FLASK_SEED)
    assert done.code == 0, done
    project.commit()
    return "app.py"
