"""`freshcheck contract` on what FastAPI really publishes."""

import json

import pytest

from tests.scratch import FAILED, UNPROVEN, VERIFIED

STREAM = """
    from collections.abc import Iterable

    from fastapi import FastAPI
    from fastapi.sse import EventSourceResponse
    from pydantic import BaseModel

    app = FastAPI()

    class Item(BaseModel):
        name: str

    @app.get("/lines")
    def lines() -> Iterable[Item]:
        yield Item(name="a")

    @app.get("/events", response_class=EventSourceResponse)
    def events() -> Iterable[Item]:
        yield Item(name="b")
"""


def contract(project, *args):
    return project.freshcheck("contract", "--json", *args)


@pytest.mark.long
def test_a_field_replaced_in_a_stream_breaks_clients(project):
    project.app("uvicorn").write({"app.py": STREAM}).commit()
    run = contract(project)
    assert run.verdict == VERIFIED and "note" not in run.json["operations"][0], run
    project.write({"app.py": STREAM.replace("name", "title")})
    run = contract(project, "--base", "HEAD")
    assert run.verdict == FAILED, run
    assert {(each["operation"], each["path"]) for each in run.json["breaking"]} == {
        ("GET /lines", "response 200 $[*].name"),
        ("GET /events", "response 200 $[*].data.name"),
    }


FILES = """
    from fastapi import FastAPI, Path

    app = FastAPI()

    @app.get("/files/{name:path}")
    def read(name: str = Path(examples=["a/b.txt"])) -> list[str]:
        return name.split("/")
"""
SERVE = "import sys, uvicorn\nuvicorn.run('app:app', port=int(sys.argv[1]), root_path='/api')"


@pytest.mark.parametrize("by", ["flag", "code"])
def test_a_root_path_and_a_parameter_with_slashes(project, by):
    project.app("uvicorn").write({"app.py": FILES, "serve.py": SERVE})
    commands = {"flag": "uvicorn app:app --root-path /api --port", "code": "python serve.py"}
    project.configure(command=f"{commands[by]} {{port}}").commit()
    run = contract(project, "--keep")
    assert run.verdict == VERIFIED, run
    flags = ("--contract", "--restart", "never", "--require", "none")
    assert project.probe("/files/x/y.txt", *flags).verdict == VERIFIED


def test_a_prefix_that_the_app_does_not_serve_still_fails(project):
    app = FILES.replace("FastAPI()", "FastAPI(servers=[{'url': '/v1'}])")
    assert contract(project.app("uvicorn").write({"app.py": app})).verdict == FAILED


NOTES = """
    from fastapi import APIRouter, FastAPI, HTTPException
    from pydantic import BaseModel, Field

    app, router = FastAPI(), APIRouter(prefix="/notes")
    NOTES = {41: {"id": 41, "code": "OLD-1"}}

    class Draft(BaseModel):
        code: str = Field(pattern=r"^[A-Z]{3}-[0-9]$")

    class Note(Draft):
        id: int

    @router.delete("/{note_id}")
    def delete(note_id: int) -> Note:
        return NOTES.pop(note_id)

    @router.put("/{note_id}")
    def update(note_id: int, draft: Draft) -> Note:
        NOTES[note_id]["code"] = draft.code
        return NOTES[note_id]

    @router.get("/{note_id}")
    def read(note_id: int) -> Note:
        return NOTES[note_id]

    @router.post("/")
    def create(draft: Draft) -> Note:
        return NOTES.setdefault(42, {"id": 42, "code": draft.code})

    @router.get("/")
    def index() -> list[Note]:
        return list(NOTES.values())

    @app.get("/search")
    def search(word: str) -> int:
        raise HTTPException(404)

    app.include_router(router)
"""


def sent(run):
    return [each["request"] for each in run.json["operations"]]


@pytest.mark.long
def test_ids_come_from_answers_and_only_created_records_are_changed(project):
    project.app("uvicorn").write({"app.py": NOTES}).commit()
    run = contract(project, "-X", "put,delete")
    assert (run.verdict, sent(run)) == (VERIFIED, ["GET /notes/", "GET /notes/41"]), run

    run = contract(project, "-X", "all")
    assert run.verdict == VERIFIED, run
    assert sent(run) == [
        *("GET /notes/", "POST /notes/", "GET /notes/"),
        *("GET /notes/42", "PUT /notes/42", "DELETE /notes/42"),
    ]
    assert run.json["coverage"] == {"checked": 5, "described": 6}
    assert "404 to guessed values" in json.dumps(run.json["skipped"])


@pytest.mark.long
def test_the_report_opens_with_the_count_and_names_a_skipped_edit(project):
    project.app("uvicorn").write({"app.py": NOTES}).commit()
    project.edit("app.py", "NOTES.pop(note_id)", "NOTES.pop(note_id, None)")
    first, second, *_ = project.freshcheck("contract").out.splitlines()
    assert first == "verified  contract /openapi.json  2 of 6 operations checked"
    assert second.endswith("Edited, but not checked: DELETE /notes/{note_id}.")
    assert contract(project, "--require", "all").verdict == UNPROVEN


SHARED = """
    import os
    from fastapi import FastAPI
    from pydantic import BaseModel

    app = FastAPI()

    class Receipt(BaseModel):
        total: int = 1

    def price():
        return 2

    def label():
        return "old"

    @app.get("/label")
    def read() -> str:
        return label()

    @app.post("/orders")
    def order() -> Receipt:
        return Receipt(total=price() + len(label()))

    @app.get("/session/end")
    def logout() -> None:
        os._exit(1)

    @app.get("/billing/run")
    def bill() -> None:
        os._exit(1)
"""


def shared(project):
    project.app("uvicorn", avoid=["/billing"], contract_headers=["Cookie: id=1"])
    return project.write({"app.py": SHARED}).commit()


@pytest.mark.parametrize(
    ("old", "new", "is_named"),
    [("return 2", "return 3", True), ("= 1", "= 0", True), ('"old"', '"new"', False)],
)
def test_a_helper_or_model_needs_one_checked_operation_that_uses_it(project, old, new, is_named):
    shared(project).edit("app.py", old, new)
    run = contract(project)
    assert run.verdict == VERIFIED, run
    assert ("POST /orders" in run.json["summary"]) == is_named


def test_log_outs_avoided_paths_and_checks_with_a_login_are_listed_as_skipped(project):
    with (shared(project).root / "freshcheck.toml").open("a") as settings:
        settings.write('[[checks]]\nname = "mine"\npath = "/label"\nlogin = "ada"\n')
    run = contract(project.commit())
    assert (run.verdict, sent(run)) == (VERIFIED, ["GET /label"]), run
    reasons = {each.get("check", each["operation"]): each["reason"] for each in run.json["skipped"]}
    assert reasons["GET /session/end"] == "it logs out"
    assert reasons["GET /billing/run"] == "it is in `avoid`"
    assert "`freshcheck check` runs it" in reasons["mine"]


ACCOUNTS = """
    from fastapi import FastAPI

    app = FastAPI()

    @app.post("/recovery/{email}")
    def recover(email: str) -> str:
        return email

    @app.post("/accounts")
    def create() -> dict:
        return {"id": 1, "email": "new@example.com"}
"""


def test_a_sandbox_gets_every_method_and_a_created_address_fits_any_path(project):
    project.app("uvicorn").write({"app.py": ACCOUNTS}).commit()
    run = contract(project, "--sandbox")
    assert run.verdict == VERIFIED, run
    assert sent(run) == ["POST /accounts", "POST /recovery/new%40example.com"]
