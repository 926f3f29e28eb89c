"""A flip exercises the edit only if the code is what flipped it."""

import re

import pytest

from tests.scratch import UNPROVEN, VERIFIED, free_port, wait_for

LOGIC = """
    import os, sys

    LIMIT, SENT = 1, []
    add = lambda _: {"value": SENT.append(1)}
    sent = lambda _: {"value": SENT, "limit": LIMIT}
    port = lambda _: {"value": sys.argv[1]}
    beside = lambda _: {"value": os.path.exists(".mypy_cache"), "limit": LIMIT}
    setting = lambda _: {"value": SETTING}
    SETTING = open(".env").read() if os.path.exists(".env") else ""

    def elsewhere(query):
        return {"value": "old"}
"""


@pytest.fixture
def shop(project):
    (project.root / ".mypy_cache").mkdir()
    return project.app(logic=LOGIC).write({".gitignore": "__pycache__/\n.env\n"}).commit()


def assert_no_credit(run):
    assert (run.verdict, run.json["ground"]) == (UNPROVEN, "not-run")
    assert re.search("not because of its code|not give this answer either", run.json["notes"][-1])


def test_what_a_restart_forgets(shop):
    shop.up().get("/add")
    shop.edit("logic.py")
    assert_no_credit(shop.probe("/sent", "--changed", "body"))


def test_what_the_base_was_never_sent(shop):
    shop.edit("logic.py")
    shop.up().get("/add")
    assert_no_credit(shop.probe("/sent", "-e", "$.value == [1]", "--restart", "if-stale"))


def test_what_each_boot_adds_to_the_data(project):
    logic = """
        import sqlite3

        LIMIT = 1
        with sqlite3.connect("boots.db") as database:
            database.execute("create table if not exists boots (x)")
            BOOTS = database.execute("insert into boots values (1)").lastrowid
        IS_LIMITED = LIMIT > 0
        value = lambda _: {"value": BOOTS, "is_limited": IS_LIMITED}
    """
    project.app(logic=logic).write({".gitignore": "__pycache__/\n*.db\n"}).commit()
    boots = project.up().get().value
    project.edit("logic.py", "= 1", "= 22")
    assert_no_credit(project.probe("/value", "-e", f"$.value == {boots + 1}"))


def test_a_real_flip_where_a_copy_crashes(shop):
    lacking = 'lacking = lambda _: {"limit": os.stat(".mypy_cache") and LIMIT}\nsent ='
    shop.edit("logic.py", "sent =", lacking)
    shop.commit().up()
    shop.edit("logic.py", "1, []", "22, []")
    run = shop.probe("/lacking", "-e", "$.limit == 22")
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "flipped")


def test_the_port_of_the_base(shop):
    shop.edit("logic.py")
    assert_no_credit(shop.probe("/port", "-e", f'$.value == "{shop.up().port}"'))


def test_what_a_copy_of_the_tree_lacks(shop):
    shop.edit("logic.py")
    assert_no_credit(shop.probe("/beside", "-e", "$.value == true"))


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("path", ["/sent", "/beside"])
def test_a_real_flip_beside_those(shop, path, running):
    if running:
        shop.up().get("/add")
    shop.edit("logic.py", "1, []", "22, []")
    run = shop.probe(path, "-e", "$.limit == 22")
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "flipped")


def test_a_constant_is_only_loaded_where_no_copy_can_answer(shop):
    shop.edit("logic.py", "1, []", "22, []")
    run = shop.probe("/beside", "-e", "$.value == true")
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "loaded")


def with_a_shared_store(project):
    store = project.root.parent / "store"
    logic = f"""
        open({str(store)!r}, "w").write("old")
        value = lambda _: {{"value": open({str(store)!r}).read()}}
    """
    return project.app(logic=logic).commit()


@pytest.mark.parametrize("flags", [(), ("--watch",)], ids=["up", "watch"])
def test_the_old_code_is_not_the_last_to_write_to_a_shared_store(project, flags):
    server = with_a_shared_store(project).up(*flags)
    for old, new in (("old", "newer"), ("newer", "newest")):
        project.edit("logic.py", f'"{old}"', f'"{new}"')
        run = project.probe("/value", "-e", f'$.value == "{new}"')
        # Only a server that still runs the base can give a before, since a copy is refused.
        assert run.verdict == (VERIFIED if new == "newer" and not flags else UNPROVEN), run
        assert server.get().value == new


def test_a_shared_store_does_not_make_a_change_look_like_none(project):
    with_a_shared_store(project).edit("logic.py", '"old"', '"newer"')
    assert project.probe("/value", "--unchanged", "$.value").verdict == UNPROVEN


@pytest.mark.parametrize("flags", [(), ("--watch",)], ids=["up", "watch"])
def test_a_comparison_does_not_leave_the_old_code_in_a_shared_store(project, flags):
    with_a_shared_store(project).edit("logic.py", '"old"', '"newer"')
    project.edit("logic.py", "value = lambda _: {", "def value(_): return {'more': 1, ")
    server = project.up(*flags)
    assert project.probe("/value", "--changed", "$.more").verdict == UNPROVEN
    assert server.get().value == "newer"


@pytest.mark.long
def test_a_copy_does_not_keep_a_second_port_from_the_new_code(project):
    logic = f"""
        import contextlib, os, socket, time

        LIMIT, ADDRESS, metrics = 1, ("127.0.0.1", {free_port()}), None
        # The new code gives a copy the time to be first.
        began = time.monotonic()
        while "FRESHCHECK_ORIGINAL" not in os.environ and LIMIT > 1:
            with socket.socket() as trial:
                if not trial.connect_ex(ADDRESS) or time.monotonic() > began + 2:
                    break
            time.sleep(0.01)
        with contextlib.suppress(OSError):
            metrics = socket.create_server(ADDRESS)
        value = lambda _: {{"value": bool(metrics), "limit": LIMIT}}
    """
    server = project.app(logic=logic).commit().up()
    project.edit("logic.py", "= 1,", "= 22,")
    assert project.probe("/value", "-e", "$.limit == 22").verdict == VERIFIED
    assert server.get().value is True


def test_the_boots_for_a_flip_are_side_by_side(project):
    log = project.note_path("boots")
    log.mkdir()
    logic = f"""
        import os, time

        limit = 1
        DOUBLE = limit * 2
        os.mkdir({str(log)!r} + f"/{{os.getpid()}}")
        # Through a subprocess, so that the folder is no input.
        while len(os.popen("ls {log}").readlines()) < 3:
            time.sleep(0.01)
        value = lambda _: {{"limit": DOUBLE // 2}}
    """
    project.app(logic=logic).commit().edit("logic.py", "limit = 1", "limit = 22")

    run = project.probe("/value", "-e", "$.limit == 22")

    assert (run.verdict, run.json["ground"]) == (VERIFIED, "flipped")
    assert len(list(log.iterdir())) == 3


def test_a_new_settings_file_that_the_command_names_stays_out_of_the_base(project):
    logic = "import os, sys\nVALUE = os.path.exists(sys.argv[2])\nvalue = lambda _: {'v': VALUE}"
    project.app(logic=logic, command="python app.py {port} local.json").commit()
    assert project.write({"local.json": "{}"}).probe("/value", "--changed", "$.v").code == 0


def test_an_edited_test_does_not_cost_the_running_server_its_before(shop):
    shop.write({".env": "A=old", "tests/test_a.py": "old = 1"}).commit().up()
    shop.edit(".env")
    shop.edit("tests/test_a.py")
    assert shop.probe("/setting", "--changed", "$.value").verdict == VERIFIED


def test_a_copy_that_has_the_new_env_file_cannot_show_that_nothing_changed(shop):
    shop.write({".env": "A=old"}).up("--watch")
    assert shop.probe("/setting", "-e", '$.value == "A=old"').verdict == VERIFIED
    shop.edit(".env")
    run = shop.probe("/setting", "--unchanged", "$.value")
    assert run.verdict == UNPROVEN and "the old .env" in run.json["notes"][-1], run
    assert shop.probe("/setting", "-e", '$.value == "A=newer"').verdict == VERIFIED


def test_down_removes_a_copy_that_was_killed_before_its_boot(shop):
    temporary = shop.beside("temporary").root
    shop.env["TMPDIR"] = str(temporary)
    # The build holds the copy up until it is killed.
    shop.configure(command=shop.command, build="sleep 600").commit()
    shop.edit("logic.py")
    probe = shop.spawn("freshcheck probe /elsewhere --changed body")
    wait_for(lambda: list(temporary.rglob("logic.py")))
    probe.stop()
    assert shop.freshcheck("down").code == 0
    assert not list(temporary.iterdir())


def test_the_base_boots_in_a_temporary_folder_with_a_long_path(shop):
    shop.env["TMPDIR"] = str(shop.beside("t" * 120).root)
    shop.edit("logic.py")
    assert shop.probe("/elsewhere", "--changed", "$.value").verdict == VERIFIED


def test_a_new_reset_script_comes_along_to_the_base(shop):
    shop.write({"seed.sh": "true"}).configure(command=shop.command, reset="sh ./seed.sh")
    shop.edit("logic.py")
    assert shop.probe("/elsewhere", "--changed", "$.value", "--reset").verdict == VERIFIED


@pytest.mark.parametrize(("build", "verdict"), [("true make", UNPROVEN), ("true", VERIFIED)])
def test_a_makefile_counts_if_the_settings_use_it(shop, build, verdict):
    shop.configure(command=shop.command, build=build).write({"Makefile": "old:"}).commit()
    shop.edit("Makefile")
    assert shop.probe("/sent", "-X", "POST", "-e", "$.limit == 1").verdict == verdict


def test_old_code_that_fails_on_the_migrated_database_gives_no_before(project):
    logic = "value = lambda _: {'title': 'Hi', 'b': open('dev.db').read().index('old')}"
    project.app(logic=logic).write({"dev.db": "old"}).commit().write({"migrations/0002.py": ""})
    project.edit("dev.db")
    project.edit("logic.py")
    run = project.probe("/value", "--changed", "$.title")
    assert run.verdict == UNPROVEN and "new migrations" in run.json["notes"][-1]
    assert ("There is no before" in run.json["notes"][-1]) == (run.json["before"] is None)


@pytest.mark.parametrize("page", ["templates/mail.txt", "content/about.md"])
def test_a_served_text_is_no_doc(project, page):
    logic = f"ping = lambda _: {{'ok': True}}\nvalue = lambda _: {{'value': open({page!r}).read()}}"
    project.app(logic=logic).write({page: "old"}).commit().up().get()
    project.edit(page)
    assert project.probe("/ping", "-e", "$.ok == true").verdict == UNPROVEN
