"""Steps with captures, polling, logins and forms, on real apps."""

import json
import shlex

import pytest

from freshcheck.probe import probe
from tests.scratch import BAD_USAGE, FAILED, UNPROVEN, VERIFIED

API = """
    import secrets
    from urllib.parse import unquote

    from fastapi import Depends, FastAPI, HTTPException, Request, Response
    from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm

    import shapes

    PREFIX = "/v1"
    app = FastAPI()
    bearer = OAuth2PasswordBearer(tokenUrl=f"{PREFIX}/token")
    TOKEN, items, polls = "t0k" + secrets.token_hex(8), [], []


    def user(token: str = Depends(bearer)):
        if token != TOKEN:
            raise HTTPException(401, "Bad token")


    @app.post("/v1/token")
    def token(form: OAuth2PasswordRequestForm = Depends()):
        if (form.username, form.password) != ("ada", "pa&ss+w0rd"):
            raise HTTPException(400, "Incorrect password")
        print("issued", TOKEN, "for", form.password)
        return {"access_token": TOKEN}


    @app.post("/items", dependencies=[Depends(user)])
    def create(item: dict):
        items.append(item)
        return {"id": len(items) - 1}


    @app.get("/items/{id}", dependencies=[Depends(user)])
    def read(id: int):
        return {**items[id], "state": "old"}


    @app.get("/me", dependencies=[Depends(user)], responses={401: {}})
    def me():
        return {"name": "ada", "seen": TOKEN}


    @app.post("/exports", status_code=202)
    def export(request: Request, response: Response, to: str = ""):
        response.headers["Location"] = to or f"{request.base_url}job"
        response.set_cookie("visit", "c00kie-0123456789", secure=True)


    @app.get("/job")
    def job(request: Request):
        polls.append(1)
        print("polled", len(polls))
        return {"state": "done" if len(polls) > 2 else "running", "cookies": list(request.cookies)}


    @app.get("/first")
    def first():
        return shapes.FIRST


    @app.api_route("/echo/{rest:path}", methods=["GET", "POST"])
    async def echo(request: Request):
        return {
            "parts": request.scope["raw_path"].decode().count("/"),
            "query": dict(request.query_params),
            "body": (await request.body()).decode(),
            "origin": request.headers.get("origin") == str(request.base_url)[:-1],
        }
"""
NASTY = 'a/../b?c=1&d="e" #f'


@pytest.fixture
def api(project):
    project.app("uvicorn").write({"app.py": API, "shapes.py": f"FIRST = {{'text': {NASTY!r}}}\n"})
    project.env |= {"LOGIN_USERNAME": "ada", "LOGIN_PASSWORD": "pa&ss+w0rd"}
    assert "--as user" in project.freshcheck("init").out
    return project.commit()


def run(project, line):
    return project.probe(*shlex.split(line))


def stored(project):
    files = [*project.root.glob("*.toml"), *(project.root / ".freshcheck").rglob("*")]
    return "".join(file.read_text(errors="replace") for file in files if file.is_file())


CREATE_AND_READ = """/items --data-json '{"title": "pen"}' --capture 'id=$.id'
    --then '/items/${id}' -e '$.title == "pen"' -e '$.state == "newer"' --as user"""


@pytest.mark.long
def test_password_flow_then_create_and_read_is_one_command_that_saves_and_replays(api):
    api.edit("app.py", '"old"', '"newer"')
    done = run(api, f"{CREATE_AND_READ} --save pens")
    assert (done.verdict, done.json["ground"]) == (VERIFIED, "canary"), done
    assert [step["request"] for step in done.json["steps"]] == ["POST /items", "GET /items/${id}"]
    assert api.freshcheck("receipt", "replay", "--json").verdict == VERIFIED
    assert api.freshcheck("check", "--json").verdict == VERIFIED
    assert "id" not in [
        each["path"] for each in api.freshcheck("doctor", "--json").json["findings"]
    ]


def test_tokens_and_passwords_reach_no_output_and_no_file(api):
    done = api.freshcheck("probe", "/me", "--as", "user", "-e", '$.seen == "x"', "-e", "log == 1")
    assert done.code == 1 and "[redacted]" in done.out
    for text in (done.out + done.err, stored(api)):
        assert "t0k" not in text and "w0rd" not in text


def test_a_login_fires_no_canaries(api):
    api.edit("app.py", '{"access_token": TOKEN}', '{"access_token": TOKEN, "expires": 60}')
    assert run(api, "/me --as user -e '$.name exists'").verdict == UNPROVEN


def test_refusals_give_their_cause(api):
    done = run(api, "/me -e '$.name exists'")
    assert done.verdict == FAILED and "--as" in done.json["next"]
    assert done.json["steps"][0]["reason"] == "Not authenticated"
    api.env["LOGIN_PASSWORD"] = "not-the-one"
    done = api.freshcheck("probe", "/me", "--as", "user", "-e", "$.name exists")
    assert done.code == 1 and "login user: POST /v1/token" in done.out
    assert "Incorrect password" in done.out and "skip  1" in done.out
    done = run(api, "/me --as usr -e '$.name exists'")
    assert done.verdict == BAD_USAGE and "Did you mean `user`" in done.json["error"]


def test_a_failed_step_stops_the_rest_and_alone_has_detail(api):
    line = "/first -e '$.text exists' --then /job -e '$.state == 1' --then /exports -X POST"
    done = api.freshcheck("probe", *shlex.split(line))
    assert "pass  1  200  GET /first\n  FAIL  2  200  GET /job\n        FAIL  $.state" in done.out
    assert "Step 2 does not hold" in done.out
    assert "skip  3  ---  POST /exports" in done.out and "$.text" not in done.out


@pytest.mark.long
def test_a_captured_link_is_polled_with_the_cookies_so_far(api):
    done = run(
        api,
        """/exports -X POST -b given=1 --capture 'job=header Location' --then '${job}' --wait 20
        -e '$.state == "done"' -e '$.cookies == ["given", "visit"]' -e 'url == "/job"'
        -e 'log contains "polled 3"'""",
    )
    assert done.verdict == VERIFIED, done


def test_part_of_a_text_can_be_captured(api):
    capture = r'n=log matches "polled (\\d+)"'
    done = api.probe(
        "/job", "--capture", capture, "--then", "/echo/?n=${n}", "-e", '$.query.n == "1"'
    )
    assert done.verdict == VERIFIED, done


def test_a_captured_link_to_another_origin_is_not_followed(api):
    other = api.beside("other").app().start()
    start = f"'/exports?to={other.url}/value' -X POST --capture 'job=header Location'"
    done = run(api, start + " --then '${job}' -e '$.value exists'")
    assert done.verdict == FAILED and "Step 2" in done.json["summary"], done
    assert "another origin" in done.json["summary"] and "/value" not in other.output()
    assert run(api, f"{other.url}/value -e '$.value exists'").verdict == BAD_USAGE


def test_a_captured_value_stays_data(api):
    steps = [
        {"path": "/echo/${t}?q=${t}", "expect": ["$.parts == 2", '$.query == {"q": ${t}}']},
        {
            "path": "/echo/",
            "data-json": '{"a": "${t}", "b": ${t}}',
            "expect": "$.body == " + json.dumps(json.dumps({"a": NASTY, "b": NASTY})),
        },
        {"path": "/echo/", "data": "a=${t}", "expect": '$.body matches "^a=[^&=]+$"'},
    ]
    api.configure(
        command=api.command.replace("uvicorn", f"{api.env['PATH'].split(':')[0]}/uvicorn")
    )
    result = probe("/first", capture="t=$.text", then=steps, root=api.root)
    assert result.verdict == "verified", result


@pytest.mark.long
def test_old_code_that_lacks_the_captured_field_is_a_before(api):
    api.write({"shapes.py": "FIRST = {'text': 'x', 'next': '/job'}\n"})
    steps = "/first --capture 'next=$.next' --then '${next}' -e '$.state exists'"
    done = run(api, steps)
    assert (done.verdict, done.json["ground"]) == (VERIFIED, "used"), done
    done = run(api, f"{steps} --unchanged status")
    assert done.verdict == UNPROVEN and "did not get as far" in done.out, done


def test_the_old_code_logs_in_and_captures_for_itself(api):
    api.write({"shapes.py": "FIRST = {'text': 'x'}\n"})
    line = "/me --as user --then /first --capture 't=$.text' --then '/echo/?q=${t}'"
    done = run(api, f"{line} --changed '$.query.q'")
    assert (done.verdict, done.json["before"]["status"]) == (VERIFIED, 200), done


@pytest.mark.long
def test_a_copied_curl_and_a_full_url_go_to_the_projects_server(api):
    server = api.up()
    copied = """curl 'https://shop.example/echo/?a=1' -H 'Origin: https://shop.example' \\
      -b 'sessionid=abcdef0123456789' --data-raw $'it\\'s' --compressed"""
    expect = ("-e", '$.body == "it\'s"', "-e", "$.origin == true", "-e", '$.query.a == "1"')
    assert api.probe("--curl", copied, *expect, "--save", "copied").verdict == VERIFIED
    assert "abcdef" not in stored(api) and "shop.example" not in stored(api)
    line = f"""{server.url}/echo/ -sG --data-urlencode 'q=a b&c' -e '$.query.q == "a b&c"'"""
    assert run(api, line).verdict == VERIFIED


@pytest.mark.long
def test_contract_and_the_fixture_take_logins(api):
    done = api.freshcheck("contract", "--json", "--as", "user")
    assert {"GET /me": 200}.items() <= {
        o["operation"]: o["status"] for o in done.json["operations"]
    }.items()
    test = """
        def test_me(fresh_client, fresh_client_as):
            assert fresh_client.get("/me").status_code == 401
            assert fresh_client_as("user").get("/me").json()["name"] == "ada"
    """
    done = api.write({"test_me.py": test}).run("pytest", "-q", "test_me.py")
    assert done.code == 0, done


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "'/a/${id}' --then /b --capture 'id=$.id' -e '$.a exists'",
            "In step 1: ${id} is used before",
        ),
        ("/a --capture 'id=$.id' --then /b -e '$.a != ${di}'", "In step 2: `$.a != ${di}` uses"),
        ("/a -e '$.a exists' --then /b --capture id", "In step 2: --capture needs NAME=SUBJECT"),
        ("/a -e '$.a exists' --curl 'curl \"/b'", "In step 2: The curl command cannot be read"),
        ("/a -e '$.a exists' --field a=b", "--field needs --submit"),
        ("/a -e '$.a exists' -X POST --wait 3", "--wait repeats its step"),
        (
            "/a --capture 'f=$.f' --then /b -d '@${f}' -e '$.a exists'",
            "cannot come from the captured",
        ),
        ("/a --then /b", "A bare 200"),
        ("-e '$.a exists'", "needs a path or a curl"),
    ],
)
def test_bad_steps_are_refused_before_any_server_starts(project, line, message):
    done = run(project.configure(command="false"), line)
    assert done.verdict == BAD_USAGE and message in done.json["error"], done


FLASK = """
    from flask import Flask, redirect, render_template_string
    from flask_wtf import CSRFProtect, FlaskForm
    from flask_wtf.file import FileField
    from wtforms import BooleanField, SelectField, StringField, SubmitField

    app = Flask(__name__)
    app.secret_key = "for tests"
    CSRFProtect(app)
    rows = []


    class Note(FlaskForm):
        title = StringField()
        colour = SelectField(choices=[("r", "Red"), ("g", "Green")])
        public = BooleanField(default=True)
        photo = FileField()
        save = SubmitField()


    @app.route("/new", methods=["GET", "POST"])
    def new():
        form = Note()
        if form.validate_on_submit():
            photo = form.photo.data.read().decode() if form.photo.data else "none"
            rows.append(f"old {form.title.data} {form.colour.data} {form.public.data} {photo}")
            return redirect("/notes")
        page = '<form id=note method=post enctype="multipart/form-data">'
        return render_template_string(page + "{% for f in form %}{{ f }}{% endfor %}", form=form)


    @app.route("/notes")
    def notes():
        return render_template_string("<ul>{% for r in rows %}<li>{{ r }}{% endfor %}", rows=rows)
"""


def test_a_flask_wtf_form_then_the_page_that_shows_its_row(project):
    project.app("flask").write({"app.py": FLASK, "a.txt": "pixels"}).commit().edit("app.py")
    done = run(
        project,
        """/new --submit form --field title=Hi --field colour=Green --field photo=@a.txt
        -e 'status == 302' --then /notes -e 'css li == "newer Hi g True pixels"'""",
    )
    assert (done.verdict, done.json["ground"]) == (VERIFIED, "canary"), done
    done = run(
        project, """/new --submit form --field public=off -L -e 'css li contains "r False none"'"""
    )
    assert done.verdict == VERIFIED, done
    done = run(project, "/new -d title=Hi -e 'status == 302'")
    assert "--submit" in done.json["next"] and "CSRF token is missing" in done.out
    done = run(project, "/new --submit form --field titel=Hi -e 'status == 302'")
    assert done.verdict == FAILED and "it has title, colour" in done.json["summary"]
