"""Django's and Alembic's migrations, on SQLite and on PostgreSQL."""

import pytest
import sqlalchemy

from freshcheck.runtime.migrations import schema_claims
from tests.data import shops
from tests.scratch import FAILED, UNPROVEN, VERIFIED
from tests.servers import postgres_cluster

DJANGO = {
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/models.py": """
        from django.db import models

        class Order(models.Model):
            id = models.AutoField(primary_key=True)
            #+ note = models.TextField(null=True)
    """,
    "shop/migrations/0001_initial.py": """
        from django.db import migrations, models

        class Migration(migrations.Migration):
            operations = [
                migrations.CreateModel("Order", [("id", models.AutoField(primary_key=True))])
            ]
    """,
    "logic.py": """
        def value(query):
            from shop.models import Order

            return {"count": Order.objects.count(), "value": "old"}
    """,
}
DJANGO_SECOND = """
    from django.db import migrations

    def fill(apps, editor):
        editor.execute("insert into shop_order values (7)")

    class Migration(migrations.Migration):
        dependencies = [("shop", "0001_initial")]
        operations = [migrations.RunPython(fill)]
"""
ALEMBIC = {
    "models.py": """
        import sqlalchemy as sa

        metadata = sa.MetaData()
        orders = sa.Table(
            "orders",
            metadata,
            sa.Column("id", sa.Integer, primary_key=True),
            #+ sa.Column("note", sa.Text),
        )
    """,
    "alembic/versions/one.py": """
        import sqlalchemy as sa
        from alembic import op

        revision = "one"
        down_revision = None

        def upgrade():
            op.create_table("orders", sa.Column("id", sa.Integer, primary_key=True))
    """,
}
ALEMBIC_LOGIC = """
    import sqlalchemy as sa

    import models

    engine = sa.create_engine({url!r})

    def value(query):
        with engine.connect() as connection:
            count = connection.scalar(sa.select(sa.func.count(models.orders.c.id)))
        return {{"count": count, "value": "old"}}
"""
ALEMBIC_SECOND = """
    from alembic import op

    def upgrade():
        op.execute("insert into orders values (7)")

    revision = "two"
    down_revision = "one"
"""


class Shop:
    """An app whose first migration is committed and applied. The second one adds an order."""

    def __init__(self, project, tool, postgres):
        self.project = project
        name = postgres and postgres.new_database()
        if tool == "django":
            self._django(postgres, name)
        else:
            self._alembic(postgres.url(name) if postgres else "sqlite:///db.sqlite3")
        project.configure(command=project.command, reset="echo done").write(shops.IGNORED).commit()
        self.migrate()

    def _django(self, postgres, name):
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}
        if postgres:
            database = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "USER": "app"}
            database |= {"PASSWORD": "secret", "HOST": "127.0.0.1", "PORT": postgres.port}
        settings = f"INSTALLED_APPS = ['shop']\nDATABASES = {{'default': {database}}}\nDEBUG"
        self.project.app("runserver").write(DJANGO).edit("settings.py", "DEBUG", settings)
        self.mend, self.models = "python manage.py migrate", "shop/models.py"
        self.second, self._text = "shop/migrations/0002_fill.py", DJANGO_SECOND

    def _alembic(self, url):
        url = url.replace("postgresql:", "postgresql+psycopg:")
        project = self.project.app(logic=ALEMBIC_LOGIC.format(url=url))
        assert project.run("alembic", "init", "alembic").code == 0
        project.write(ALEMBIC).edit("alembic.ini", "driver://user:pass@localhost/dbname", url)
        metadata = "from models import metadata as target_metadata"
        project.edit("alembic/env.py", "target_metadata = None", metadata)
        self.mend, self.models = "alembic upgrade head", "models.py"
        self.second, self._text = "alembic/versions/two.py", ALEMBIC_SECOND

    def migrate(self):
        run = self.project.run(*self.mend.split())
        assert run.code == 0, run

    def add_second(self):
        self.project.write({self.second: self._text})

    def count_is(self, count, *flags):
        return self.project.probe("/value", "-e", f"$.count == {count}", *flags)


@pytest.fixture(params=["django-sqlite", "django-postgres", "alembic-sqlite", "alembic-postgres"])
def shop(project, request):
    tool, database = request.param.split("-")
    return Shop(project, tool, database == "postgres" and request.getfixturevalue("postgres"))


@pytest.mark.long
def test_a_new_migration_from_pending_to_edited(shop, project):
    shop.add_second()
    on_a_copy = shop.count_is(1, "--sandbox", "--canary", f"{shop.second}:4")
    assert on_a_copy.verdict == VERIFIED, on_a_copy

    project.edit("logic.py")
    pending = shop.count_is(0)
    assert pending.verdict == UNPROVEN, pending
    assert shop.second in pending.json["summary"] and shop.mend in pending.json["next"]

    project.edit("logic.py", "newer", "old")
    project.edit(shop.second, "(7)", "(8)")
    shop.migrate()
    applied = shop.count_is(1)
    assert (applied.verdict, applied.json["ground"]) == (VERIFIED, "migrated"), applied
    assert project.freshcheck("proof").code == 0

    project.edit(shop.second, "(8)", "(8), (9)")
    for flags in (["--reset"], ["--sandbox"]):
        edited = shop.count_is(1, *flags)
        assert edited.verdict == UNPROVEN and "was edited after" in edited.json["summary"], edited
    assert shop.count_is(2, "--empty").verdict == VERIFIED


def edited_after_it_was_applied(project, postgres, old, new):
    """The second upgrade applies nothing, but renews the bytecode."""
    shop = Shop(project, "alembic", postgres)
    shop.add_second()
    shop.migrate()
    project.edit(shop.second, old, new)
    shop.migrate()
    return shop


@pytest.mark.long
def test_a_revision_that_the_tables_contradict(project, postgres):
    more = '(7)")\n    op.add_column("orders", sa.Column("note", sa.Text))'
    shop = edited_after_it_was_applied(project, postgres, '(7)")', more)
    project.edit(shop.second, "import op", "import op\nimport sqlalchemy as sa")
    shop.migrate()
    run = shop.count_is(1)
    assert run.verdict == UNPROVEN and "tables are not as it leaves" in run.json["summary"], run
    assert shop.count_is(1, "--empty").verdict == VERIFIED


@pytest.mark.long
def test_a_revision_that_is_newer_than_its_commit_timestamp(project, postgres):
    with postgres_cluster("-c", "track_commit_timestamp=on") as timed:
        shop = edited_after_it_was_applied(project, timed, "(7)", "(8)")
        run = shop.count_is(1)
        assert run.verdict == UNPROVEN and "was edited after" in run.json["summary"], run
        assert project.run("alembic", "stamp", "one").code == 0
        shop.migrate()
        assert shop.count_is(2).verdict == VERIFIED


@pytest.mark.long
def test_a_revision_that_was_applied_unseen_is_run_on_a_copy(project, postgres):
    shop = edited_after_it_was_applied(project, postgres, "values (7)", "nonsense")
    run = shop.count_is(1)
    assert run.verdict == UNPROVEN and "does not run on a copy" in run.json["summary"], run
    assert project.freshcheck("proof").code == 4


def test_a_revision_that_does_not_run_on_a_copy_keeps_only_itself_open(project):
    shop = Shop(project, "alembic", None)
    stamp = "import alembic.config\nalembic.config.main(['stamp', 'head'])\nimport models"
    project.edit("logic.py", "import models", stamp)
    project.commit()
    shop.add_second()
    project.edit(shop.second, "op.execute", "op.exceute")
    project.edit("logic.py", "    return", "    assert query is not None\n    return")
    run = project.probe("/value", "-e", "$.value exists")
    states = {place["path"]: place["state"] for place in run.json["places"]}
    assert (run.verdict, states) == (UNPROVEN, {"logic.py": "proven", shop.second: "open"}), run


@pytest.mark.parametrize(("call", "verdict"), [("op.exceute", UNPROVEN), ("op.execute", VERIFIED)])
def test_a_revision_that_the_app_only_stamps_has_to_run(project, call, verdict):
    shop = Shop(project, "alembic", None)
    stamp = "import alembic.config\nalembic.config.main(['stamp', 'head'])\nimport models"
    project.edit("logic.py", "import models", stamp)
    project.commit()
    shop.add_second()
    project.edit(shop.second, "op.execute", call)

    run = shop.count_is(0)
    assert run.verdict == verdict and project.freshcheck("proof").code == verdict[0]
    assert ("AttributeError" in run.json["summary"]) == (verdict == UNPROVEN)


def test_deleting_a_migration_ends_the_evidence_that_rested_on_it(project):
    shop = Shop(project, "django", None)
    shop.add_second()
    project.edit("logic.py")
    assert shop.count_is(1, "--sandbox").verdict == VERIFIED
    assert project.freshcheck("proof").code == 0

    (project.root / shop.second).unlink()

    assert project.freshcheck("proof").code == 4


@pytest.mark.parametrize(
    ("body", "is_contradicted"),
    [
        ("op.create_table('t', sa.Column('a'), sa.PrimaryKeyConstraint('a'))", False),
        ("op.create_table('t', sa.Column('a'), sa.Column('b')); op.create_index('i', 't')", True),
        ("op.create_table('u', schema='other')", False),
        ("op.drop_table('t')", True),
        ("op.drop_column('t', 'a')", True),
        ("with op.batch_alter_table('t', schema=None) as b: b.add_column(sa.Column('b'))", True),
        ("op.add_column('t', sa.Column('b')); op.drop_column('t', 'b')", False),
        ("op.add_column('t', Column('b')); op.alter_column('t', 'b', new_column_name='a')", False),
        ("op.create_table('u'); op.execute('drop table u')", False),
        ("if wanted: op.create_table('u')", False),
    ],
)
def test_what_a_revision_says_of_the_tables(body, is_contradicted):
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as database:
        database.exec_driver_sql("create table t (a text)")
        source = f"def upgrade():\n    {body}".encode()
        assert schema_claims.contradict(source, sqlalchemy.inspect(database)) == is_contradicted


@pytest.mark.long
def test_a_broken_migration(shop, project):
    shop.add_second()
    project.edit(shop.second, "values (7)", "nonsense")
    assert shop.count_is(0, "--reset").verdict == UNPROVEN
    run = shop.count_is(0, "--sandbox")
    assert run.verdict == FAILED, run
    assert "nonsense" in run.out and shop.second in run.json["next"]


def test_a_model_that_lacks_its_migration(shop, project):
    project.edit(shop.models, "#+ ", "")
    project.edit("logic.py")
    run = shop.count_is(0)
    assert run.verdict == UNPROVEN, run
    assert shop.models in run.json["summary"] and "note" in run.json["summary"]


def test_a_migration_that_the_base_lacks_too_is_not_asked_of_the_change(project):
    shop = Shop(project, "django", None)
    project.edit(shop.models, "#+ ", "")
    project.commit().edit(shop.models, "class Order", "LIMIT = 1\nclass Order")
    project.edit("logic.py")
    assert shop.count_is(0).verdict == VERIFIED


@pytest.mark.long
def test_a_model_that_lacks_its_migration_beside_a_head_that_is_only_depended_on(project):
    shop = Shop(project, "alembic", None)
    other = "revision, down_revision, depends_on = 'other', None, 'one'\ndef upgrade(): pass"
    project.write({"alembic/versions/other.py": other}).commit()
    assert project.run("alembic", "upgrade", "other").code == 0
    project.edit(shop.models, "#+ ", "")
    run = shop.count_is(0)
    assert (run.verdict, "orders.note" in run.json["summary"]) == (UNPROVEN, True), run


def test_doctor_and_a_command_with_no_server(project):
    shop = Shop(project, "django", None)
    shop.add_second()
    assert f"{shop.second}" in project.freshcheck("doctor").out
    script = "from shop.models import Order; assert Order.objects.count() == 1"
    command = ("--", "python", "manage.py", "shell", "-c", script)
    run = project.freshcheck("exec", "--json", "--no-server", "--sandbox", *command)
    assert run.verdict == VERIFIED, run


@pytest.mark.long
def test_flask_migrate(project):
    app = """
        import flask, flask_migrate, flask_sqlalchemy

        app = flask.Flask(__name__)
        app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite:///db.sqlite3"
        db = flask_sqlalchemy.SQLAlchemy(app)
        flask_migrate.Migrate(app, db)

        @app.get("/value")
        def value():
            return {"count": db.session.scalar(db.text("select count(*) from orders"))}
    """
    project.write({"shop.py": app, **shops.IGNORED})
    project.configure(command="flask --app shop run --port {port}")
    assert project.run("flask", "--app", "shop", "db", "init").code == 0
    project.commit().write({"migrations/versions/one.py": ALEMBIC["alembic/versions/one.py"]})
    assert "flask db upgrade" in project.freshcheck("exec", "--json", "--", "true").json["next"]
    assert project.probe("/value", "-e", "$.count == 0", "--sandbox").verdict == VERIFIED
    assert not list(project.root.rglob("*.sqlite3"))
