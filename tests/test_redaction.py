"""One set of rules says what a secret is, and no output shows one."""

import json
import random
import string
from urllib.parse import quote

import pytest

from freshcheck.redaction import (
    MASK,
    Redactor,
    in_answer,
    in_arguments,
    in_headers,
    in_request,
    is_secret,
)
from tests.scratch import BAD_USAGE, FAILED, STALE, VERIFIED, free_port


def hidden_in(name, value):
    """For each place that the pair can stand in, whether it is taken for a secret."""
    return {
        value not in Redactor(environ=[(name, value)]).text(f"saw {value}"),
        value in in_headers([(name, value)]),
        value in in_request(f"/?{name}={value}", None),
        value in in_arguments([f"--{name}", value]),
        value in in_answer([], "", {"a": [{name: value}]}),
        value not in Redactor().text(json.dumps({name: value})),
        Redactor().data({"a": {name: value}}) == {"a": {name: MASK}},
    }


@pytest.mark.parametrize(
    "name", ["DB_PASS", "jwt", "access_token", "refreshToken", "X-Api-Key", "PGPASSWORD", "salt"]
)
def test_a_secrets_name_counts_everywhere(name):
    assert hidden_in(name, "planted") == {True}


@pytest.mark.parametrize(
    "name", ["token_type", "author", "passenger", "sort_key", "keyboard", "DESKTOP_SESSION"]
)
def test_a_harmless_name_counts_nowhere(name):
    assert hidden_in(name, "planted") == {False}


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("assert 'Qm7vTz4KbW8n...LmP9fQ2xRc3Yh' == 'x'", f"assert '{MASK}...{MASK}' == 'x'"),
        ("'Qm7v[9 chars]c3YhD5LmP9fQ' != 'x'", f"'Qm7v[9 chars]{MASK}' != 'x'"),
        ("a long message, Qm7vTz4Kb...", f"a long message, {MASK}..."),
        ("assert 'unrelated te...t of any kind' == 'x'", None),
    ],
)
def test_a_secret_that_was_shortened_is_hidden_too(line, shown):
    assert Redactor(["Qm7vTz4KbW8nRc3YhD5LmP9fQ2xRc3Yh"]).text(line) == (shown or line)


@pytest.mark.parametrize(
    "line",
    [
        "GET /reset?user=1&token=planted HTTP/1.1",
        "login {'user': 'ada', 'password': 'it is planted'}",
        "level=info password=planted user=ada",
        "Authorization: Bearer planted1",
        "X-Api-Key: planted1",
        "new password: planted1",
        "could not reach postgres://ada:planted@db/shop",
        "pid 1 (redis-server --requirepass planted) in /srv",
        "The server (API_KEY=planted python app.py) exited",
        '<input name="csrf_token" type="hidden" value="planted">',
        "issued eyJhbGciOiJIUzI1NiJ9.eyJplantedIn0.c2ln",
    ],
)
def test_a_secret_is_known_by_its_place_in_text(line):
    hidden, blotted = Redactor().text(line), Redactor().same_length(line.encode())
    assert "planted" not in hidden and Redactor().text(hidden) == hidden
    assert b"planted" not in blotted and len(blotted) == len(line)


@pytest.mark.parametrize(
    "line",
    [
        "return login(user, password=password, token=make_token(user))",
        "rows.sort(key=len)",
        "Authorization: Bearer ${TOKEN}",
        "KeyError: 'access_token'",
        '{"password": "This field is required.", "key": "colour", "max_tokens": "10000"}',
    ],
)
def test_code_and_messages_about_secrets_stay_readable(line):
    assert Redactor().text(line) == line


def test_a_value_that_is_added_later_is_hidden_however_it_is_escaped():
    redactor = Redactor(["first-one"])
    assert redactor.text('a "b"&c') == 'a "b"&c'
    redactor.add('a "b"&c')
    for text in ('a "b"&c', r"a \"b\"&c", "a%20%22b%22%26c", "a &quot;b&quot;&amp;c", "first-one"):
        assert redactor.text(text) == MASK


def test_a_secret_is_found_below_its_name():
    answer = {"tokens": ["a"], "session": {"id": 7, "user": "ada"}, "pin_secret": 1234, "n": 1}
    hidden = {"tokens": [MASK], "session": {"id": MASK, "user": "ada"}, "pin_secret": MASK, "n": 1}
    assert Redactor().data(answer) == hidden


@pytest.mark.parametrize("value", ["127.0.0.1", "localhost", "http://127.0.0.1:8000", "10.0.0.12"])
def test_an_address_in_dotenv_stays_readable(value):
    redactor = Redactor(dotenv=[("SMTP_HOST", value), ("AUTH_URL", value), ("A", "plain value")])
    assert redactor.text(f"{value} plain value") == f"{value} {MASK}"


LOGIN = """
    def value(query):
        print("issued planted-old", {"jwt": "planted too"}, flush=True)
        return {"access_token": "planted-old", "user": {"DB_PASS": "planted"}, "a": "planted-old"}
"""


def test_a_token_in_an_answer_is_in_no_output_and_no_stored_file(project):
    project.app(logic=LOGIN).commit().edit("logic.py")
    ask = ("/value", "--changed", "$.access_token", "-e", "$.user exists", "-e", "body exists")
    runs = [project.probe(*ask, "--save", "login"), project.freshcheck("probe", *ask)]
    assert runs[0].verdict == VERIFIED
    assert runs[0].json["diff"][0]["after"] == MASK
    runs.append(project.probe("/value", "-e", "$.access_token == 1"))
    assert runs[-1].verdict == FAILED
    runs += [project.freshcheck(*line.split()) for line in ("logs", "receipt show --json")]
    runs.append(project.freshcheck("check", "--junit", "junit.xml"))
    stored = [p for p in (project.root / ".freshcheck").rglob("*") if p.is_file()]
    stored.append(project.root / "junit.xml")
    for text in (*(run.out + run.err for run in runs), *(path.read_text() for path in stored)):
        assert "planted" not in text


def test_a_token_that_breaks_its_schema_is_not_quoted(project):
    schema = {"properties": {"access_token": {"type": "integer"}}}
    answer = {"description": "A token", "content": {"application/json": {"schema": schema}}}
    paths = {"/value": {"get": {"responses": {"200": answer}}}}
    description = json.dumps({"openapi": "3.1.0", "info": {}, "paths": paths})
    project.app(logic=LOGIN, openapi="api.json").write({"api.json": description})
    run = project.freshcheck("contract", "--no-drift", "--json", "--junit", "junit.xml")
    assert run.verdict == FAILED and "$.access_token" in run.out
    assert "planted" not in run.out + (project.root / "junit.xml").read_text()


def test_errors_hide_secrets_and_keep_the_servers_url(project):
    project.app().write({".env": "SMTP_HOST=127.0.0.1"})
    stranger = project.beside("other").app().start("python app.py {port} --password planted")
    run = project.probe("/value", "-e", "body exists", "--url", stranger.url)
    assert run.verdict == STALE and "planted" not in run.out
    assert stranger.url in run.json["stale"][0]["reason"]
    url = f"http://127.0.0.1:{free_port()}"
    assert url in project.status("--url", url).json["summary"]
    run = project.probe(
        "/value", "-e", "body exists", "--command", "no-such-program --token planted"
    )
    assert run.verdict == BAD_USAGE and "planted" not in run.out


INVITE = "Zx81kQp0Lm27Vb93Ty65RaWq"
GITHUB = "ghp_" + "planted0" * 4
HOOK = "https://hooks.slack.com/services/T000/B000/plantedplanted"


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        (f"GET /invite/{INVITE}/accept", INVITE),
        (f"GET /feeds/{INVITE}.ics", INVITE),
        (f"freshcheck probe /feeds/{INVITE}.ics", INVITE),
        ("Location: /invite/9f86d081884c7d659a2feaa0", "9f86d081"),
        (f"next=%2Finvite%2F{INVITE}", INVITE),
        ("GET /reset/MQ/c3x9ab-9f86d081884c7d659a2feaa0c55ad015/", "9f86d081"),
        ("https://9f86d081884c7d659a2feaa0c55ad015@sentry.example.com/7", "9f86d081"),
        (f'{{"note": "use {GITHUB}"}}', "planted"),
        (f"posting to {HOOK}", "planted"),
        ("hook=" + quote(HOOK, safe=""), "planted"),
        ("user=ada pw=planted", "planted"),
        ("postgres://ada:plan/zzz@db/shop", "zzz"),
        ("postgres://ada:123/p@zzz@db/shop", "zzz"),
        ("redis://:plan/zzz@db/0", "zzz"),
    ],
)
def test_a_token_is_known_by_its_shape(line, secret):
    hidden = Redactor().text(line)
    assert secret not in hidden and Redactor().text(hidden) == hidden


@pytest.mark.parametrize(
    "line",
    [
        "GET /orders/12345678901234567890",
        "GET /checks/5d1c0b2e-7a54-4c1e-9d3f-0a1b2c3d4e5f/log",
        "GET /events/01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "GET /blog/what-is-new-in-python-3-12",
        "GET /blog/szczebrzeszyn-chrzaszcz-brzmi-w-trzcinie",
        "GET /wiki/Donaudampfschifffahrtsgesellschaft",
        "GET http://localhost:8000/@ada?mail=ada@example.com",
        "GET http://[::1]:8000/@ada",
        "migrations/versions/4e4d5a9ea000_add_type_to_awards.py:12",
        f"static/app.{INVITE}.js",
        "OAuth2PasswordRequestForm XMLHttpRequestUpload test_b64encode_utf8_on_x86_64",
        "the base is 9f86d081884c7d659a2feaa0c55ad0159f86d081, receipt 20261225T141339.281779",
    ],
)
def test_ids_names_and_files_stay_readable(line):
    assert Redactor().text(line) == line


@pytest.mark.parametrize(
    "alphabet",
    [
        string.ascii_letters + string.digits + "-_",
        string.ascii_letters,
        string.ascii_lowercase + string.digits,
        string.ascii_lowercase,
        "0123456789abcdef",
    ],
)
def test_random_tokens_are_found_whatever_their_alphabet(alphabet):
    draw = random.Random(1)
    tokens = ["".join(draw.choices(alphabet, k=24)) for _ in range(1000)]
    missed = [token for token in tokens if token not in in_request(f"/invite/{token}", None)]
    assert len(missed) <= (15 if alphabet == string.ascii_lowercase else 5)


def test_a_folder_with_a_random_name_stays_readable(tmp_path):
    (tmp_path / INVITE).mkdir()
    line = f'sandbox-allow = ["{tmp_path / INVITE}/cache"], {tmp_path}/gone/{INVITE}.log'
    assert Redactor().text(line) == line


def test_a_plain_word_is_hidden_alone_and_not_in_a_path():
    settings = [("SITE", "bookmarks"), ("ADMIN_USER", "administrator"), ("MEDIA", "data/uploads")]
    redactor = Redactor(["admin"], dotenv=settings)
    line = "CTFd/admin/__init__.py admin.py bookmarks/views.py data/uploads administrator"
    assert redactor.text(line) == line
    assert redactor.text("it is admin.") == f"it is {MASK}."


def test_a_token_in_a_request_is_in_no_output_and_no_stored_file(project):
    logic = """
        def value(query):
            return {"value": "old", "note": os.environ["NOTE"]}
        import os
    """
    project.env["NOTE"] = f"{GITHUB} {HOOK}"
    project.app(logic=logic).commit().edit("logic.py")
    form = ("-X", "GET", "-d", f"pw=planted&a={GITHUB}&b={HOOK}&c=postgres://a:x/planted@db/x")
    ask = (f"/value?invite={INVITE}", *form, "-e", "$.note exists", "-e", '$.value == "newer"')
    runs = [project.probe(*ask, "--save", "invite")]
    assert runs[0].verdict == VERIFIED
    runs.append(project.probe(f"/invite/{INVITE}", "-e", f'$.note == "{GITHUB}"'))
    for line in ("logs", "receipt show", "proof --markdown", "proof --json", "diff"):
        runs.append(project.freshcheck(*line.split()))
    stored = [p for p in (project.root / ".freshcheck").rglob("*") if p.is_file()]
    stored.append(project.root / "freshcheck.toml")
    for text in (*(run.out + run.err for run in runs), *(path.read_text() for path in stored)):
        assert "planted" not in text and INVITE not in text


def test_a_username_and_a_folder_of_that_name_stay_readable(project):
    project.env |= {"WHO": "admin", "LOGIN_NAME": "grace"}
    project.app(logic="from admin.views import value")
    project.write({"admin/views.py": "def value(query):\n    return {'value': 1}"}).commit()
    project.edit("admin/views.py", "1", "1 / 0")
    path = "/value?a=${WHO}&b=${LOGIN_NAME}&password=admin"
    run = project.freshcheck("probe", path, "-e", "$.value == 1")
    assert "admin/views.py" in run.out and f"{MASK}/views" not in run.out
    assert "password=admin" not in run.out


def test_a_plain_route_is_no_secret_under_any_name():
    assert not is_secret("tokenUrl", "/api/v1/login/access-token")
    assert is_secret("webhook_url", "/hooks/Zx81kQp0")
