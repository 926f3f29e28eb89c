"""Only this checkout's server is trusted, and only it is ever signalled."""

import os
import pty
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from freshcheck.services.recognition import serves_the_app
from tests.scratch import FRESH, STALE, UNREACHABLE, VERIFIED, Server, free_port, is_alive, wait_for

ASK = ("/value", "--expect", "$.value exists")
NEWER = ("/value", "--expect", '$.value == "newer"')
IMPOSTOR = """
    import http.server, socket, sys

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"value": "newer"}')

    class Server(http.server.HTTPServer):
        address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET

        def server_bind(self):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            super().server_bind()

    Server((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""
PROXY = """
    import functools, http.client, http.server, sys

    def fetch(path, headers):
        connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[2]))
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.getheaders(), response.read()

    class Handler(http.server.BaseHTTPRequestHandler):
        cache = {}

        def do_GET(self):
            try:
                if self.path not in self.cache or sys.argv[3] == "relay":
                    self.cache[self.path] = fetch(self.path, dict(self.headers))
            except OSError:
                return self.send_error(502)
            status, headers, body = self.cache[self.path]
            self.send_response_only(status)
            for header in (pair for pair in headers if pair[0] != "Transfer-Encoding"):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def assert_named_and_spared(project, stranger, folder, url=None):
    for flags in ([], ["--restart", "never"], ["--takeover"]):
        refused = project.probe(*ASK, "--url", url or stranger.url, *flags)
        assert refused.verdict == STALE
        reason = refused.json["stale"][0]["reason"]
        assert "pid " in reason and f"in {folder}" in reason
    project.freshcheck("down", "--url", url or stranger.url)
    assert stranger.get().status == 200


@pytest.mark.parametrize(("where", "attached"), [("twin", False), ("shop/.worktrees/twin", True)])
def test_another_worktrees_server(project, where, attached):
    twin = project.app(added=True).commit().worktree(where)
    stranger = twin.start(project.command, attached=attached)
    assert_named_and_spared(project, stranger, twin.root)
    assert project.status("--url", stranger.url).verdict == STALE
    assert project.status().verdict == UNREACHABLE
    assert project.probe(*ASK, "--url", stranger.url, "--isolated").verdict == VERIFIED


def test_an_unrelated_program_with_the_right_answer(project):
    other = project.app().beside("other").write({"impostor.py": IMPOSTOR})
    assert_named_and_spared(project, other.start("python impostor.py 127.0.0.1 {port}"), other.root)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"], ids=["SO_REUSEPORT", "IPv6"])
def test_two_listeners_on_one_port(project, host):
    if host == "::1" and not has_ipv6():
        pytest.skip("no IPv6 loopback")
    port = free_port()
    command = "gunicorn app:app --reuse-port --bind 127.0.0.1:{port}"
    project.app("gunicorn", command=command, url=f"http://localhost:{port}").write(
        {"old.py": IMPOSTOR}
    )
    other = project.beside("other").write({"impostor.py": IMPOSTOR})
    stranger = other.spawn(f"python impostor.py {host} {port}", port)
    stranger.host = host
    stranger.wait()
    ours = project.spawn(command, port)
    wait_for(lambda: "Listening" in ours.output())
    assert project.probe(*NEWER).verdict == STALE
    stranger.process.kill()

    leftover = project.spawn(f"python old.py {host} {port}", port)
    leftover.host = host
    wait_for(lambda: (reply := leftover.try_get()) and reply.value == "newer")
    assert project.probe(*NEWER).json["expectations"][0]["actual"] == "old"
    assert not is_alive(leftover.process.pid)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["orphan", "deaf", "sh", "uv"])
def test_our_own_stubborn_server_is_replaced(project, kind):
    logic = "import os\nvalue = lambda _: {'value': 'old', 'pid': os.getpid()}"
    project.app("uvicorn" if kind == "orphan" else "wsgiref", logic)
    command = {
        "orphan": f"{project.command} --workers 2",
        "deaf": f"sh -c 'trap \"\" TERM; exec {project.command}'",
        "sh": f"sh -c '{project.command}; true'",
        "uv": f"uv run --no-project {project.command}",
    }[kind]
    server = project.start(command)
    old = server.get().json["pid"]
    if kind == "orphan":
        server.process.kill()
    project.edit("logic.py")
    assert project.probe(*NEWER, "--url", server.url).verdict == VERIFIED
    assert not is_alive(old)
    assert server.get().value == "newer"


def test_with_no_command_a_server_is_restarted_as_it_was_started(project):
    project.app(logic="import os\nvalue = lambda _: {'value': 'old', 'mode': os.environ['MODE']}")
    server = project.configure().start(f"env MODE=dev {project.command}")
    project.edit("logic.py")
    for _ in range(2):
        assert (
            project.probe(*NEWER, "-e", '$.mode == "dev"', "--url", server.url).verdict == VERIFIED
        )


def test_a_server_in_a_terminal_is_replaced_only_on_request(project):
    master, slave = pty.openpty()
    server = project.app(added=True).spawn(project.command, stdin=slave).wait()
    project.edit("logic.py")
    isolated = project.probe(*NEWER)
    assert isolated.verdict == VERIFIED
    assert isolated.json["running"] == {"url": server.url, "state": "stale", "files": ["logic.py"]}
    fixed = project.probe(*NEWER, "--url", server.url, "--command", f"python app.py {server.port}")
    assert fixed.verdict == STALE and "--takeover" in fixed.json["next"]
    assert project.freshcheck("down", "--json").json["spared"]
    assert (server.get().value, project.processes()) == ("old", [])
    assert project.probe(*NEWER, "--takeover").verdict == VERIFIED
    assert server.get().value == "newer"
    os.close(master), os.close(slave)


@pytest.mark.long
@pytest.mark.parametrize(("kind", "verdict"), [("cache", STALE), ("relay", VERIFIED)])
def test_a_proxy_in_between(project, kind, verdict):
    port = free_port()
    other = project.beside("proxy").write({"proxy.py": PROXY})
    proxy = other.start(f"python proxy.py {{port}} {port} {kind}")
    project.app("gunicorn", command=f"gunicorn app:app --bind 127.0.0.1:{port}", url=proxy.url).up()
    proxy.get()
    assert project.probe(*ASK, "--restart", "never").verdict == verdict
    project.edit("logic.py")
    assert project.probe(*ASK).verdict == verdict
    assert is_alive(proxy.process.pid)


def test_up_ps_logs_and_down_across_worktrees(project):
    twin = project.app().commit().worktree("twin")
    ours, theirs = project.up(), twin.up()
    assert ours.port != theirs.port
    assert project.up().get("/value?marker").status == 200
    assert "GET /value?marker" in wait_for(lambda: project.freshcheck("logs").out)
    following = project.spawn("freshcheck logs -f")
    wait_for(lambda: ours.get("/value?later") and "?later" in following.output())

    twin.edit("logic.py")
    assert [s["url"] for s in project.freshcheck("ps", "--json").json["servers"]] == [ours.url]
    listed = project.freshcheck("ps", "--all", "--json").json["servers"]
    assert {(ours.url, "fresh"), (theirs.url, "stale")} <= {(s["url"], s["state"]) for s in listed}
    assert project.freshcheck("down").code == 0
    assert (project.processes(), theirs.is_listening()) == ([], True)

    shutil.rmtree(twin.root)
    lines = project.freshcheck("ps", "--all").out.splitlines()
    assert any(theirs.url in line and "orphan" in line for line in lines)
    assert not twin.root.exists()


def test_probes_at_the_same_time_take_turns(project):
    project.app().commit().edit("logic.py")
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: project.probe(*NEWER), range(3)))
    assert [run.verdict for run in runs] == [VERIFIED] * 3
    assert len({run.json["after"]["stamp"]["boot"] for run in runs}) == 3
    assert project.processes() == []


def test_a_record_whose_pid_was_reused_kills_nobody(project):
    server = project.app().up()
    (record,) = (project.root / ".freshcheck/servers").iterdir()
    leader = min(process.pid for process in project.processes())
    for process in project.processes():
        process.send_signal(signal.SIGKILL)
    wait_for(lambda: not server.is_listening())
    bystander = project.beside("other").spawn("sleep 100").process
    record.write_text(record.read_text().replace(f'"pid": {leader}', f'"pid": {bystander.pid}'))
    assert str(bystander.pid) in record.read_text()
    assert project.freshcheck("down").code == 0
    assert is_alive(bystander.pid)


@pytest.mark.long
def test_a_server_that_somebody_else_runs_from_a_copy(project):
    port = free_port()
    box = project.app(added=True).commit().beside("container")
    script = f"""
        [ -f ../pid ] && kill $(cat ../pid)
        while [ -f ../pid ] && ps -o stat= -p $(cat ../pid) | grep -qv Z; do sleep 0.05; done
        [ -f ../frozen ] || cp app.py logic.py freshcheck.toml ../container
        cd ../container
        FRESHCHECK_ROOT=$PWD python -B app.py {port} & echo $! > ../pid
    """
    project.write({"../restart.sh": script})
    project.configure(url=f"http://127.0.0.1:{port}", restart_command="sh ../restart.sh").commit()
    assert project.probe(*ASK).verdict == VERIFIED
    assert project.status().verdict == FRESH

    project.edit("logic.py")
    assert Server(port).get().state == "fresh"
    assert project.status().verdict == STALE
    project.write({"../frozen": ""})
    assert project.probe(*ASK).verdict == STALE
    (project.root.parent / "frozen").unlink()
    proved = project.probe(*NEWER)
    assert (proved.verdict, proved.json["ground"]) == (VERIFIED, "canary")

    project.configure(url=f"http://127.0.0.1:{port}", restart_command="true")
    assert project.probe(*NEWER, "--timeout", "3").verdict == STALE
    project.freshcheck("down")
    assert box.processes()


def test_a_server_started_from_another_folder_is_found_by_its_stamp(project):
    project.app(added=True)
    server = project.spawn(f"python {project.root}/app.py {{port}}", cwd=project.root.parent).wait()
    assert project.status().json["url"] == server.url


@pytest.mark.parametrize(
    "mention",
    [
        "python app.py PORT --cache localhost:OTHER",
        "python app.py --cache localhost:OTHER",
        "python app.py --db-port OTHER",
        "python app.py --port OTHER",
        "PORT=OTHER python app.py",
        "python app.py --broker tcp://127.0.0.1:OTHER",
    ],
)
def test_a_neighbour_whose_port_the_command_mentions_is_left_alone(project, mention):
    port = free_port()
    project.app().write({"cache.py": IMPOSTOR}).edit("app.py", "int(sys.argv[1])", str(port))
    cache = project.start("python cache.py 127.0.0.1 {port}")
    command = mention.replace("OTHER", str(cache.port)).replace(" PORT ", f" {port} ")
    project.configure(command=command, url=f"http://127.0.0.1:{port}").commit()
    assert project.probe(*ASK).verdict == VERIFIED
    old = project.start("python app.py", port=port)
    project.edit("logic.py")
    assert project.probe(*NEWER).verdict == VERIFIED
    assert old.process.poll() is not None
    project.freshcheck("down")
    assert cache.get().status == 200 and not old.is_listening()


@pytest.mark.parametrize("spelled", [True, False])
def test_a_proxy_in_the_projects_folder_is_left_alone(project, spelled):
    port = free_port()
    project.app().write({"proxy.py": PROXY}).edit("app.py", "int(sys.argv[1])", str(port))
    proxy = project.start(f"python proxy.py {{port}} {port} relay")
    command = f"python app.py {port}" if spelled else "python app.py"
    project.configure(command=command, url=proxy.url).commit()
    assert project.probe(*ASK).verdict == VERIFIED
    old = project.start(command, port=port)
    project.edit("logic.py")
    assert project.probe(*NEWER).verdict == VERIFIED
    assert old.process.poll() is not None
    project.freshcheck("down")
    assert (proxy.get().status, project.processes()) == (502, [])


@pytest.mark.parametrize("flags", ["", "--cache localhost:6379"])
def test_a_stranger_on_a_fixed_port_is_named_and_not_taken_for_a_proxy(project, flags):
    other = project.app().beside("other").write({"impostor.py": IMPOSTOR})
    stranger = other.start("python impostor.py 127.0.0.1 {port}")
    project.configure(command=f"python app.py {stranger.port} {flags}", url=stranger.url)
    run = project.probe(*NEWER)
    assert run.verdict == STALE and str(other.root) in run.json["stale"][0]["reason"]
    assert stranger.get().status == 200


@pytest.mark.parametrize(
    ("argv", "command", "ours"),
    [
        ("python /v/bin/uvicorn app:app --reload", "uvicorn src.app:app --port {port}", True),
        ("python /v/flask/__main__.py run", None, True),
        ("python3 manage.py runserver", "make dev", True),
        ("python3 /shop/app.py 8000", "uv run python app.py {port}", True),
        ("node server.js", "node server.js {port}", True),
        ("python /my-fastapi-shop/bin/mkdocs serve", "uvicorn app:app", False),
        ("python mkdocs serve", "make serve PORT={port}", False),
        ("python -m http.server", "make serve PORT={port}", False),
        ("node /home/dev/shop/vite", "make dev", False),
        ("python uvicorn payments:app", "uvicorn app:app --port {port}", False),
        ("python flask --app mock run", "flask --app shop run", False),
        ("python mkdocs serve", "uv run serve --port {port}", False),
        ("python uvicorn billing.main:app", "uvicorn users.main:app", False),
        ("node -r dotenv/config server.js", "node server.js", True),
        ("python other.py", "python", False),
        ("python uvicorn mock:app", "python app.py {port}", False),
        ("python fastapi dev billing.py", "fastapi dev shop.py --port {port}", False),
        ("python app.py 8000", "cd web && MODE=dev python app.py {port} >log 2>&1", True),
    ],
)
def test_which_command_line_is_the_apps(argv, command, ours):
    assert serves_the_app(argv.split(), command) is ours


def test_a_title_is_read_as_a_command_line():
    assert serves_the_app(["gunicorn: master [app:app]", "", ""], "gunicorn app:app")
    assert not serves_the_app(["gunicorn: master [mock:app]"], "gunicorn app:app")


@pytest.mark.parametrize("added", [False, True])
@pytest.mark.parametrize("server", ["gunicorn", "wsgiref"])
def test_another_app_in_the_projects_folder_is_left_alone(project, server, added):
    project.app(server, added=added).run("cp", "app.py", "mock.py")
    mock = project.start("gunicorn mock:app --bind 127.0.0.1:{port}")
    assert project.probe(*ASK).verdict == VERIFIED
    project.freshcheck("down")
    assert mock.process.poll() is None


@pytest.mark.parametrize(
    "now", ["VALUE=new\nB=1", "B=1", "VALUE=old\nB=1\nC=1", "VALUE=1\nC=\nD=\nE="]
)
def test_a_restart_never_hands_on_what_a_launcher_took_from_an_older_env_file(project, now):
    project.app(logic="import os\nvalue = lambda _: {'value': os.getenv('VALUE')}", added=True)
    project.configure().write({".env": "VALUE=old\nB=1"})
    server = project.start(f"dotenv run -- {project.command}")
    project.write({".env": now})
    run = project.probe(*ASK)
    assert run.code == 2 and "older .env" in run.json["error"]
    assert server.get().state == "stale"
    command = ("--command", f"dotenv run -- {project.command}")
    assert project.probe(*ASK, *command).verdict == VERIFIED


@pytest.mark.parametrize("added", [True, False])
def test_a_touch_of_the_env_file_does_not_hold_up_a_restart(project, added):
    project.app("gunicorn", added=added).configure().write({".env": "A=1\nB=${A}/x"})
    project.start(f"dotenv run -- {project.command}").get()
    (project.root / ".env").touch()
    assert project.probe(*ASK).verdict == VERIFIED
