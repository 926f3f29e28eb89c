import pytest

from freshcheck.config import Config, load_config
from freshcheck.errors import UsageError
from freshcheck.setup.settings import editing
from freshcheck.system.root import input_globs, remembers_requests
from freshcheck.verify.steps.logins import read_login

EVERY_KEY = """\
command = "uvicorn app:app --port {port}"
url = "http://127.0.0.1:8000/"
ready = "health"
inputs = ["config/*.yaml"]
ignore = ["généré/**"]
build = ["make", "-j2"]
reset = "./reset-db.sh"
restart-command = "docker compose restart web"
openapi = "openapi.yaml"

[[checks]]
name = "email survives"
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / ".git").mkdir()
    return tmp_path.resolve()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("freshcheck.toml", EVERY_KEY),
        ("freshcheck.toml", "\ufeff" + EVERY_KEY.replace("\n", "\r\n")),
        ("pyproject.toml", "[tool.freshcheck]\n" + EVERY_KEY.replace("[[", "[[tool.freshcheck.")),
    ],
    ids=["own", "bom-crlf", "pyproject"],
)
def test_every_key_is_read_from_a_subfolder(root, name, text):
    (root / name).write_bytes(text.encode())
    (root / "app").mkdir()
    assert load_config(root / "app") == Config(
        root=root,
        file=root / name,
        command="uvicorn app:app --port {port}",
        url="http://127.0.0.1:8000",
        ready="/health",
        inputs=("config/*.yaml",),
        ignore=("généré/**",),
        build=("make", "-j2"),
        reset="./reset-db.sh",
        restart_command="docker compose restart web",
        openapi="openapi.yaml",
        checks=({"name": "email survives"},),
    )


LOGINS_AND_SERVICES = """\
sandbox = true
sandbox-allow = ["bücher.example"]
avoid = ["/résumé/*/envoyer"]

[logins."zoë"]
steps = [{ path = "/entrée", submit = "form", field = ["prénom=Zoë"] }]

[services.worker]
command = '''
rq worker \\
  tâches'''
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_logins_services_and_the_sandbox_load_alike_however_saved(root, encoding, line_end):
    file = root / "freshcheck.toml"
    file.write_text(LOGINS_AND_SERVICES, encoding=encoding, newline=line_end)

    assert load_config(root) == Config(
        root=root,
        file=file,
        sandbox=True,
        sandbox_allow=("bücher.example",),
        avoid=("/résumé/*/envoyer",),
        logins={"zoë": {"steps": [{"path": "/entrée", "submit": "form", "field": ["prénom=Zoë"]}]}},
        services={"worker": {"command": "rq worker \\\n  tâches"}},
    )


def test_a_login_is_found_however_its_accent_is_composed(root):
    (root / "freshcheck.toml").write_text(LOGINS_AND_SERVICES, encoding="utf-8")

    assert len(read_login(load_config(root), "zoe\N{COMBINING DIAERESIS}").steps) == 1


def test_a_project_without_settings_gets_the_defaults(root, monkeypatch):
    (root / "pyproject.toml").write_text("[tool.other\n")
    monkeypatch.chdir(root)
    assert load_config() == Config(root)


def test_the_own_file_wins_and_flags_win_over_it(root):
    (root / "pyproject.toml").write_text('[tool.freshcheck]\ncommand = "a"\nreset = "a"')
    (root / "freshcheck.toml").write_text('command = "b"\nbuild = "b"')
    config = load_config(root, command=None, build=("c",), restart_command="d")
    assert (config.command, config.reset) == ("b", None)
    assert (config.build, config.restart_command) == (("c",), "d")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'\ncomand = "x"', "line 2: unknown key `comand`. Did you mean `command`?"),
        (b'restart_command = "x"', "Did you mean `restart-command`?"),
        (b"zzz = 1", "The keys are command, url,"),
        (b'[tool.freshcheck]\ncommand = "x"', "the keys go at the top"),
        (b'command = " "', "`command` is empty"),
        (b"command = []", "`command` is empty"),
        (b"command = true", "a string or a list of strings, not a boolean"),
        (b'command = ["serve", 8000]', "item 2 is a number"),
        (b'command = "a\\u0000"', "NUL"),
        (b'inputs = "*.yaml"', "must be a list of strings, not a string"),
        (b'ready = "http://localhost/up"', "a path on the server"),
        (b"[checks]\nname = 1", "a list of tables"),
        (b'url = "a"\ncommand = oops\n', "line 2"),
        (b'url = "a"\ninputs = [', "line 2"),
        ('\ncommand = "é"'.encode("latin-1"), "line 2: not UTF-8"),
    ],
)
def test_a_mistake_in_the_file_is_pointed_at(root, content, said):
    (root / "freshcheck.toml").write_bytes(content)
    with pytest.raises(UsageError, match=r"freshcheck\.toml") as caught:
        load_config(root)
    assert said in f"{caught.value} {caught.value.next}"


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("localhost:8000", "must start with http"),
        ("ftp://localhost", "must start with http"),
        ("http://", "no valid host"),
        ("http://[::1", "no valid host"),
        ("http://a..b", "no valid host"),
        ("http://localhost:99999", "port"),
        ("http://localhost:0", "port"),
        ("http://localhost:{port}", "port"),
        ("http://localhost/?a=1", "query"),
        ("http://ada:hunter2@localhost", "-u"),
    ],
)
def test_a_bad_url_is_blamed_on_its_flag(root, url, said):
    with pytest.raises(UsageError, match=f"^--url .*{said}") as caught:
        load_config(root, url=url)
    assert "hunter2" not in str(caught.value)


def test_a_no_break_space_in_a_command_is_named(tmp_path):
    (tmp_path / "freshcheck.toml").write_text('command = "flask\\u00a0run"')
    with pytest.raises(UsageError, match="no-break space"):
        load_config(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["freshcheck.toml", "pyproject.toml"])
def test_settings_are_read_and_edited_in_the_encoding_that_they_have(tmp_path, name, encoding):
    heading = "[tool.freshcheck]\r\n" if name == "pyproject.toml" else ""
    text = f'{heading}ignore = ["é"]\r\nremember-requests = false\r\n'
    (tmp_path / name).write_bytes(text.encode(encoding))

    with editing(tmp_path / name) as table:
        table["command"] = "serve"

    assert (tmp_path / name).read_bytes() == f'{text}command = "serve"\r\n'.encode(encoding)
    assert load_config(tmp_path).ignore == ("é",)
    assert input_globs(str(tmp_path)) == ([], ["é"])
    assert not remembers_requests(str(tmp_path))
