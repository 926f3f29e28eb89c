"""The fixtures, in a project's own pytest run."""

import pytest

from tests.scratch import VERIFIED, free_port

FETCH = """
    import os, pathlib

    def test_value(fresh_client, fresh_server):
        assert fresh_client.get("/value").json() == {"value": "newer"}
        pathlib.Path(f"{os.getpid()}.out").write_text(fresh_server.url)
"""
EDIT = 'pathlib.Path("logic.py").write_text("EDITED = 1")'


def run_pytest(project, *args):
    return project.run("pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:schemathesis", *args)


def urls(project):
    return [path.read_text() for path in project.root.glob("*.out")]


@pytest.mark.long
def test_each_worker_gets_new_code_and_the_stale_dev_server_is_left_alone(project):
    server = project.app().write({"test_api.py": FETCH}).up()
    project.edit("logic.py")
    before = set(project.processes())

    run = run_pytest(project, "-n2", "--dist=each")

    assert run.code == 0, run
    assert len({server.url, *urls(project)}) == 3
    assert (server.get().value, set(project.processes())) == ("old", before)


@pytest.mark.long
def test_workers_share_a_server_with_one_port_and_it_is_stopped_at_the_end(project):
    port = free_port()
    project.app(command=f"python app.py {port}", url=f"http://127.0.0.1:{port}").edit("logic.py")

    run = run_pytest(project.write({"test_api.py": FETCH}), "-n2", "--dist=each")

    assert run.code == 0, run
    assert urls(project) == [f"http://127.0.0.1:{port}"] * 2
    assert project.processes() == []


def test_a_stale_answer_fails_the_test_even_if_it_is_caught_and_the_log_is_shown(project):
    tests = f"""
        import contextlib, pathlib

        def test_plain(fresh_client):
            {EDIT}
            assert fresh_client.get("/value?mark").status_code == 200

        def test_caught(fresh_client):
            with contextlib.suppress(BaseException):
                fresh_client.get("/value")
    """

    run = run_pytest(project.app().write({"test_api.py": tests}))

    assert run.out.splitlines()[-1].startswith("2 failed in"), run
    assert "stale: logic.py" in run.out
    assert "HTTP/1.1" in run.out.partition("freshcheck server log")[2]


def test_a_server_that_went_stale_behind_another_client_fails_the_run(project):
    tests = f"import pathlib\ndef test_it(fresh_server):\n    {EDIT}\n"

    run = run_pytest(project.app().write({"test_api.py": tests}))

    assert run.code == 1 and "did not stay fresh" in run.out, run


def test_a_failed_boot_shows_its_traceback(project):
    run = run_pytest(project.app(logic="import no_such_thing").write({"test_api.py": FETCH}))

    assert run.code == 1 and "No module named 'no_such_thing'" in run.out, run


@pytest.mark.long
def test_under_exec_the_requests_count_as_running_the_edit(project):
    project.app().write({"test_api.py": FETCH}).commit().edit("logic.py")

    run = project.freshcheck("exec", "--json", "--require", "edit", "--", "pytest", "-q")

    assert run.verdict == VERIFIED, run


def test_where_it_is_unused_it_loads_nothing_slow_and_writes_nothing(project):
    tests = """
        import sys

        def test_it():
            assert "freshcheck.pytest_plugin" in sys.modules
            assert not {"httpx", "psutil", "click", "freshcheck.config"} & set(sys.modules)
    """
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    run = run_pytest(project.write({"test_it.py": tests}), "-p", "freshcheck", "-Werror")

    assert run.code == 0, run
    assert not (project.root / ".freshcheck").exists()


@pytest.mark.long
def test_the_server_does_not_get_the_tests_django_settings(project):
    logic = "import os\nvalue = lambda _: {'value': os.getenv('DJANGO_SETTINGS_MODULE', 'newer')}"
    exports = "import os\nos.environ['DJANGO_SETTINGS_MODULE'] = 'settings_for_tests'"
    project.app(logic=logic).write({"test_api.py": FETCH, "conftest.py": exports})
    assert [run_pytest(project, *flags).code for flags in ((), ("-n1",))] == [0, 0]
