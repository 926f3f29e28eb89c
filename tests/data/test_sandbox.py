"""A sandbox, against real SQLite files, PostgreSQL and Redis."""

import contextlib
import json
import shutil
import sqlite3

import psycopg
import pytest
import redis

from tests.data import shops
from tests.scratch import UNPROVEN, VERIFIED, wait_for
from tests.workers.shop import Shop

POST = ("/value", "-X", "POST")
# Each side must start from the one order, however often it is played.
COMPARED = (*POST, "--changed", "$.value", "--unchanged", "$.count", "-e", "$.count == 2")


def refusal(run):
    assert run.code == 2, run
    return run.out + run.err


def test_a_post_has_a_before_and_leaves_sqlite_alone(project):
    file = shops.on_sqlite(project)
    content, running = file.read_bytes(), project.up()
    project.edit("logic.py")
    run = project.probe(*COMPARED, "--sandbox")
    assert run.verdict == VERIFIED, run
    assert file.read_bytes() == content
    assert [each.name for each in project.root.glob("db.*")] == [file.name]
    assert running.get().json == {"count": 1, "value": "old"}


def test_the_copy_has_what_is_only_in_the_write_ahead_log(project):
    with contextlib.closing(sqlite3.connect(shops.on_sqlite(project, sandbox=True))) as writer:
        writer.executescript("insert into orders values ('jam'); begin; delete from orders")
        assert project.probe(*POST, "-e", "$.count == 3").verdict == VERIFIED


def test_the_setting_can_be_overridden(project):
    shops.on_sqlite(project, sandbox=True)
    assert project.probe(*POST, "-e", "$.count == 2", "--no-sandbox").verdict == VERIFIED
    assert project.probe(*POST, "-e", "$.count == 3").verdict == VERIFIED
    assert "--keep" in refusal(project.probe(*POST, "-e", "$.count == 3", "--keep"))


@pytest.mark.long
def test_saved_checks_and_commands_stay_in_the_sandbox(project):
    file = shops.on_sqlite(project)
    content = file.read_bytes()
    for name in ("one", "two"):
        assert project.probe(*POST, "-e", "$.count == 2", "--sandbox", "--save", name).code == 0
    assert project.freshcheck("check", "--json").verdict == VERIFIED
    script = "import store; store.run('delete from orders'); print(store.run('select 7'))"
    run = project.freshcheck("exec", "--sandbox", "--", "python", "-c", script)
    assert (run.code, run.out) == (0, "7\n"), run
    nested = ("freshcheck", "probe", *POST, "-e", "$.count == 2")
    run = project.freshcheck("exec", "--sandbox", "--", *nested)
    assert "another one's sandbox" in refusal(run)
    removal = "import os; os.remove('db.sqlite3')"
    run = project.freshcheck("exec", "--sandbox", "--", "python", "-c", removal)
    assert run.code == 0, run
    assert file.read_bytes() == content


DELETE = "import store; store.run('delete from orders')"
DESTRUCTIVE = {
    "own-path": f"subprocess.run([sys.executable, '-c', {DELETE!r}], env={{'PYTHONPATH': '.'}})",
    "attach": "sqlite3.connect('').executescript('attach \"data/db\" as d; delete from d.orders')",
    "parameter": "sqlite3.connect('').execute('attach ? as d', ['data/db']).execute('vacuum d')",
    "remove-folder": "shutil.rmtree('data')",
    "move-folder": "os.rename('data', 'old')",
}


@pytest.mark.parametrize("way", DESTRUCTIVE)
def test_other_ways_to_the_dev_database(project, way):
    file = project.root / "data/db"
    file.parent.mkdir()
    shops.on_sqlite(project).rename(file)
    shops.orders(project, "sqlite3", "data/db")
    content = file.read_bytes()
    script = f"import os, shutil, sqlite3, subprocess, sys; {DESTRUCTIVE[way]}"
    run = project.freshcheck("exec", "--no-server", "--sandbox", "--", "python", "-c", script)
    assert file.read_bytes() == content
    assert run.code == 0, run


TEMPORARY = """
    import os, sqlite3, subprocess, sys, tempfile

    CREATE = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('create table t (a)')"

    def use(file):
        sqlite3.connect(file).executescript("create table t (a)").connection.close()
        assert os.path.getsize(file)
        os.remove(file)
        subprocess.run([sys.executable, "-c", CREATE, file], check=True)
        assert os.path.getsize(file)

    def test_pytest(tmp_path):
        use(tmp_path / "t.db")

    def test_a_folder_with_a_namesake_of_the_dev_database():
        with tempfile.TemporaryDirectory(prefix="shop") as folder:
            use(os.path.join(folder, "db.sqlite3"))

    def test_a_file():
        with tempfile.NamedTemporaryFile(dir=".") as file:
            use(file.name)

    def test_a_name():
        use(tempfile.mktemp(prefix="shop"))
"""


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), ("--basetemp=.tmp",)])
def test_tests_use_their_temporary_databases_as_they_do_bare(project, flags):
    shops.on_sqlite(project)
    project.write({"test_own.py": TEMPORARY}).commit()
    project.env["TMPDIR"] = str(project.beside("tmp").root)
    for _ in range(2):
        run = project.freshcheck("exec", "--no-server", "--sandbox", "--", "pytest", *flags)
        assert run.code == 0 and "4 passed" in run.out, run


def test_the_base_uses_its_temporary_database_as_the_new_code_does(project):
    logic = """
        import os, sqlite3, tempfile

        def value(method):
            with tempfile.TemporaryDirectory(prefix="export") as folder:
                sqlite3.connect(f"{folder}/out.db").execute("create table t (a)")
                return {"files": os.listdir(folder), "value": "old"}
    """
    shops.flask(project, logic).commit().edit("logic.py")
    for flag in ("--sandbox", "--no-sandbox"):
        run = project.probe("/value", "--changed", "$.value", "--unchanged", "$.files", flag)
        assert run.verdict == VERIFIED, run


@pytest.mark.parametrize("name", ["tmp.db", "shop/dev.db"])
def test_a_new_dev_database_in_the_temporary_folder_is_not_left_behind(project, name):
    folder = project.beside("tmp").root
    project.env["TMPDIR"] = str(folder)
    shops.orders(project, "sqlite3", str(folder / name))
    script = "import store; store.run('create table t (a)')"
    run = project.freshcheck("exec", "--no-server", "--sandbox", "--", "python", "-c", script)
    assert run.code == 0, run
    assert not (folder / name).exists()


BROUGHT_IN = {
    "hard-link": "os.mkdir(new); os.link(old + '/db', new + '/db')",
    "moved-folder": "os.rename(old, new)",
    "link": "os.mkdir(new); sqlite3.connect(db); os.remove(db); os.symlink(old + '/db', db)",
    "linked-folder": "os.mkdir(new); sqlite3.connect(db); os.remove(db); os.rmdir(new); "
    "os.symlink(old, new)",
}


@pytest.mark.parametrize("way", BROUGHT_IN)
def test_a_dev_database_that_is_brought_into_a_temporary_folder_is_not_written(project, way):
    outside = project.beside("outside").root
    (outside / "data").mkdir()
    file = shops.on_sqlite(project).rename(outside / "data/db")
    script = (
        f"import os, sqlite3, tempfile; old = '{file.parent}'; "
        f"new = tempfile.mkdtemp() + '/data'; db = new + '/db'; {BROUGHT_IN[way]}; "
        "sqlite3.connect(db).executescript('delete from orders').connection.close()"
    )
    content = file.read_bytes()
    run = project.freshcheck("exec", "--no-server", "--sandbox", "--", "python", "-c", script)
    assert run.code == (0 if way in ("link", "linked-folder") else 4), run
    assert file.read_bytes() == content


def test_a_package_is_compiled_once_and_again_after_an_upgrade(project):
    def imported():
        run = project.freshcheck("exec", "--no-server", "--sandbox", "--", "python", "-c", script)
        assert run.code == 0, run
        return run.out.strip(), "SyntaxWarning" in run.err

    packages = project.commit().beside("site-packages")
    script = f"import sys; sys.path.append('{packages.root}'); import library"
    packages.write({"library.py": "print(1 is 1)"})  # the compiler warns of this
    assert [imported(), imported()] == [("True", True), ("True", False)]
    packages.write({"library.py": "print(1 is 2)"})
    assert imported() == ("False", True)
    assert [each.name for each in packages.root.iterdir()] == ["library.py"]


def test_a_failed_boot_names_the_files_of_the_working_tree(project):
    shops.flask(project, "raise LookupError('no such plan')").commit()
    run = project.probe("/value", "--sandbox", "--expect", "$.value exists")
    assert run.code == 5 and f"{project.root}/logic.py" in run.out, run


def test_a_copy_can_be_vacuumed(project):
    shops.on_sqlite(project)
    script = "import store; store.run('vacuum')"
    run = project.freshcheck("exec", "--no-server", "--sandbox", "--", "python", "-c", script)
    assert run.code == 0, run


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("PYTHONPATH=. python delete.py", 0),
        ("python -Wignore delete.py -E", 0),
        ("python -uE delete.py", 2),
        ("env -i python delete.py", 2),
        ("rm db.sqlite3", 0),
    ],
)
def test_a_command_is_held_or_refused(project, line, code):
    file = shops.on_sqlite(project)
    content = file.read_bytes()
    project.write({"delete.py": DELETE}).commit()
    run = project.freshcheck("exec", "--no-server", "--sandbox", "--", "sh", "-c", line)
    assert (run.code, file.read_bytes()) == (code, content), run


def test_a_service_that_it_cannot_hold_is_not_started(project):
    file = shops.on_sqlite(project, **{"services.worker.command": "python -E delete.py"})
    content = file.read_bytes()
    run = project.write({"delete.py": DELETE}).probe(*POST, "-e", "$.count == 2", "--sandbox")
    assert "The service worker runs python -E" in refusal(run)
    assert file.read_bytes() == content


@pytest.mark.long
def test_the_build_of_the_base_does_not_write_to_the_dev_database(project, postgres):
    name = shops.on_postgres(project, postgres, build="PYTHONPATH=. python seed.py")
    seed = "import store\nstore.run(\"update orders set item = 'old'\")"
    project.write({"seed.py": seed}).commit().edit("logic.py")
    project.edit("seed.py", "old", "newer")
    flags = ("--changed", "$.value", "--sandbox")
    assert project.probe("/value", *flags).verdict == VERIFIED
    assert postgres.run("select item from orders", name) == [("milk",)]
    project.edit("seed.py", "store.run", "# store.run")
    assert project.probe("/value", *flags[:2], "--require", "none").verdict == VERIFIED
    assert postgres.run("select item from orders", name) == [("milk",)]


@pytest.mark.parametrize("reset", ["rm db.sqlite3", "python -I drop.py"])
def test_a_reset_is_held_or_refused(project, reset):
    file = shops.on_sqlite(project, reset=reset)
    run = project.probe(*POST, "-e", "$.count == 2", "--sandbox", "--reset")
    assert ("no such table" if reset.startswith("rm") else f"`reset` runs {reset}") in run.out
    assert file.exists()


def test_a_reset_in_python_fills_the_empty_copy(project):
    file = shops.on_sqlite(project, reset="PYTHONPATH=. python seed.py")
    project.write({"seed.py": "import store\nstore.run('create table orders (item)')"}).commit()
    content = file.read_bytes()
    run = project.probe(*POST, "-e", "$.count == 1", "--empty", "--reset")
    assert run.verdict == VERIFIED, run
    assert file.read_bytes() == content


FIRST_RUN = """
    import os
    from store import run

    if not os.path.exists("db.sqlite3"):
        run("create table orders (item)")

    def value(method):
        return {"count": run("select count(*) from orders")}
"""


def test_an_empty_sandbox_is_a_first_run(project):
    shops.on_sqlite(project)
    project.write({"logic.py": FIRST_RUN}).commit()
    assert project.probe("/value", "-e", "$.count == 0", "--empty").verdict == VERIFIED
    assert project.probe("/value", "-e", "$.count == 1", "--sandbox").verdict == VERIFIED


def test_a_server_that_is_not_attached_gets_no_step(project):
    file = shops.on_sqlite(project)
    content = file.read_bytes()
    command = "python -E -m flask run --port {port}"
    run = project.probe(*POST, "-e", "$.count == 2", "--sandbox", "--command", command)
    assert "not attached" in refusal(run)
    assert file.read_bytes() == content


@pytest.mark.long
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "psycopg_async", "asyncpg"])
def test_each_postgres_driver(project, postgres, driver):
    name = shops.on_postgres(project, postgres, driver)
    dump = postgres.dump(name)
    project.edit("logic.py")
    flags = COMPARED if driver == "psycopg" else (*POST, "-e", "$.count == 2")
    run = project.probe(*flags, "--sandbox")
    assert run.verdict == VERIFIED, run
    assert (postgres.dump(name), postgres.copies()) == (dump, [])


def test_a_database_in_use_keeps_its_client_and_its_settings(project, postgres):
    name = shops.on_postgres(project, postgres)
    postgres.run("create schema shop; alter table orders set schema shop", name, "app")
    postgres.run(f"alter database {name} set search_path = shop, public")
    with psycopg.connect(postgres.url(name)) as client:
        client.execute("insert into orders values ('not committed')")
        run = project.probe(*POST, "-e", "$.count == 2", "--sandbox")
        assert run.verdict == VERIFIED, run
        assert client.execute("select count(*) from orders").fetchone() == (2,)


def test_down_removes_the_copies_of_a_killed_run_and_no_others(project, postgres):
    shops.on_postgres(project, postgres)
    stranger = "freshcheck_0123456789abcdef_1"
    postgres.run(f"create database {stranger} owner app")
    probe = project.spawn("freshcheck probe /value -e '$.count == 9' --wait 60 --sandbox")
    wait_for(lambda: len(postgres.copies()) > 1)
    probe.stop()
    assert project.freshcheck("down").code == 0
    assert postgres.copies() == [(stranger,)]
    postgres.run(f"drop database {stranger}")


def test_what_cannot_be_copied_is_named(project, postgres):
    def refused():
        return refusal(project.probe(*POST, "-e", "$.count == 2", "--sandbox"))

    postgres.run("create role plain login password 'secret'")
    name = shops.on_postgres(project, postgres, user="plain")
    assert "CREATEDB" in refused()
    assert postgres.run("select count(*) from orders", name) == [(1,)]
    shops.on_postgres(project, postgres, sandbox_max_mb=1)
    assert "sandbox-max-mb" in refused()
    shops.orders(project, "psycopg", "postgresql://app@db.invalid/shop")
    assert "shop is on another machine, db.invalid" in refused()
    assert not postgres.copies()


CACHED = """
    import redis

    def value(method):
        cache = redis.Redis.from_url({url!r})
        cache.setnx("value", "old")
        return {{"value": cache.get("value").decode()}}
"""


def test_redis_is_private_and_empty(project, redis_url):
    shops.flask(project, CACHED.format(url=redis_url)).commit()
    with redis.Redis.from_url(redis_url) as shared:
        shared.set("value", "mine")
        assert project.probe("/value", "-e", '$.value == "old"', "--sandbox").verdict == VERIFIED
        assert shared.get("value") == b"mine"


def test_with_no_sandbox_the_base_does_not_read_what_the_new_code_cached(project, redis_url):
    logic = CACHED.format(url=redis_url).replace('"old")', "VALUE)") + '    WORD = "old"\n'
    logic += "    VALUE = WORD\n"  # so that only a flip can show the edit
    shops.flask(project, logic).commit().edit("logic.py")
    run = project.probe("/value", "-e", '$.value == "newer"')
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "flipped"), run


def test_with_no_sandbox_the_base_does_not_write_to_the_dev_database(project, postgres):
    name = shops.on_postgres(project, postgres)
    project.edit("logic.py", '"POST"', '"GET"')
    project.commit().edit("logic.py", '"GET"', '"POST"')
    project.edit("logic.py")
    assert project.probe("/value", "--changed", "$.value").verdict == VERIFIED
    assert (postgres.run("select count(*) from orders", name), postgres.copies()) == ([(1,)], [])


def test_the_base_shares_what_cannot_be_copied_only_when_told_to(project, postgres):
    shops.on_postgres(project, postgres, sandbox_max_mb=1)
    project.edit("logic.py")
    run = project.probe("/value", "--changed", "$.value")
    assert run.verdict == UNPROVEN and "sandbox-max-mb" in run.out, run
    run = project.probe("/value", "--changed", "$.value", "--no-sandbox")
    assert run.verdict == VERIFIED and "The old code shared the real data" in run.out, run


SENDERS = {
    "smtplib": """
        with smtplib.SMTP("smtp.invalid", 587) as server:
            server.starttls()
            server.login("shop", "secret")
            server.send_message(message)
    """,
    "aiosmtplib": """
        asyncio.run(aiosmtplib.send(message, hostname="smtp.invalid", username="a", password="b"))
    """,
    "django": """
        backend = "django.core.mail.backends.console.EmailBackend"
        django.conf.settings.configure(EMAIL_BACKEND=backend)
        made = django.core.mail.EmailMultiAlternatives(
            "Grüße", ".Hello\\n", "shop@example.com", ["ada@example.com"], ["log@example.com"]
        )
        made.attach_alternative("<p>Hello</p>", "text/html")
        made.send()
    """,
}
MAILER = """
    import asyncio, smtplib, aiosmtplib, django.conf, django.core.mail
    from email.message import EmailMessage

    def value(method):
        message = EmailMessage()
        message["From"], message["To"] = "Shop <shop@example.com>", "ada@example.com"
        message["Subject"], message["Bcc"] = "Grüße", "log@example.com"
        message.set_content(".Hello")
        message.add_alternative("<p>Hello</p>", subtype="html")
        {send}
        return {{}}
"""


@pytest.mark.parametrize("sender", SENDERS)
def test_mail_is_caught(project, sender):
    shops.flask(project, MAILER.format(send=SENDERS[sender].strip())).commit()
    wanted = {
        "subject": "Grüße",
        "from": "shop@example.com",
        "to": ["ada@example.com"],
        "recipients": ["ada@example.com", "log@example.com"],
        "text": ".Hello\n",
    }
    flags = [f"--expect=mail $[0].{key} == {json.dumps(value)}" for key, value in wanted.items()]
    flags += ["-e", 'mail $[0].html contains "<p>"', "-e", "mail $[1] absent"]
    run = project.probe(*POST, *flags, "--sandbox")
    assert run.verdict == VERIFIED, run
    assert "Add --sandbox" in refusal(project.probe(*POST, *flags))


@pytest.mark.parametrize("worker", ["celery", "rq"])
def test_a_worker_shares_the_sandbox(project, redis_url, worker):
    shop = Shop(project, redis_url)
    shop.on(worker).edit("tasks.py", "old gift", "new gift")
    run = shop.send("gift", "--sandbox", "--then", "/last", "-e", '$.last == "new gift"')
    assert run.verdict == VERIFIED, run
    assert shop.store.dbsize() == 0


def test_a_missing_redis_server_is_named(project, redis_url):
    shops.flask(project, CACHED.format(url=redis_url)).commit()
    programs = project.beside("bin").root
    (programs / "git").symlink_to(shutil.which("git"))
    project.env["PATH"] = str(programs)
    run = project.probe("/value", "-e", '$.value == "old"', "--sandbox")
    assert "Install redis-server" in refusal(run)


def test_a_contract_run_writes_to_the_copy(project):
    file = shops.on_sqlite(project, openapi="openapi.json")
    paths = {"/value": {"post": {"responses": {"200": {"description": "An order."}}}}}
    description = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}, "paths": paths}
    project.write({"openapi.json": json.dumps(description)}).commit()
    content = file.read_bytes()
    run = project.freshcheck("contract", "--json", "--method", "POST", "--sandbox")
    assert run.verdict == VERIFIED, run
    assert file.read_bytes() == content
