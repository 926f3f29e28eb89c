"""What an earlier release left in `.freshcheck/` still opens, with nothing lost.

Each numbered folder is the state of a real run in that format, moved to /srv/shop. A new format
gets a new folder; these files are never regenerated.
"""

import json
import shutil
from pathlib import Path

import pytest

from freshcheck import state
from freshcheck.change.git import Repository
from freshcheck.config import Config
from freshcheck.data import migrations
from freshcheck.data.migration_survey import Survey
from freshcheck.evidence.store import Store
from freshcheck.receipts import audit, digests, storage, writeup
from freshcheck.services import delegation, launches
from freshcheck.state import FORMAT

MIGRATION = "store/migrations/0001_initial.py"
APPLIED = """
    from django.db import migrations


    class Migration(migrations.Migration):
        operations = [migrations.RunSQL("create table t (x, y)")]
"""


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(project, request):
    """The state folder of a project in which only the migration is left."""
    folder = project.write({MIGRATION: APPLIED}).root / ".freshcheck"
    shutil.copytree(Path(__file__).parent / str(request.param), folder)
    for file in folder.rglob("*.json"):
        file.write_text(file.read_text().replace("/srv/shop", str(project.root)))
    return folder


def fields(file):
    return {key: value for key, value in json.loads(file.read_text()).items() if key != "format"}


def test_receipts_and_their_tree(project, stored):
    files = storage.paths(project.root)
    assert [storage.load(file).command[0] for file in files] == ["probe", "check"]
    for file in files:
        receipt = storage.load(file)
        assert receipt.passed and fields(file).items() <= receipt.to_json().items()
        today = audit.verify(Config(project.root), receipt)
        gone = [".env", ".gitignore", "app.py", "freshcheck.toml", "logic.py", "requirements.txt"]
        assert dict(today.moved) == {**dict.fromkeys(gone, "removed"), ".env": "changed"}
        assert "| ran | `logic.py:2` |" in writeup.markdown(receipt, today)


def test_the_index_of_digests(project, stored):
    digest = fields(stored / "index.json")["files"][MIGRATION][-1]
    assert digests.read(Config(project.root)) == {MIGRATION: digest}


def test_the_verified_trees(project, stored):
    old = (stored / "verified.json").read_text()
    revision = json.loads(old)["snapshots"][0]["revision"]
    head = project.commit().git("rev-parse", "HEAD").strip()
    (stored / "verified.json").write_text(old.replace(revision, head))

    store = Store(project.root, Repository.around(project.root))

    assert "logic.py" in store.shared.inputs
    assert not (store.damage or store.branch.records)


def test_a_server_record(project, stored):
    (file,) = (stored / "servers").iterdir()
    old = fields(file)
    (launch,) = launches.recorded(project.root)
    assert (launch.role, launch.leader.pid) == (
        launches.LaunchRole.BACKGROUND,
        old["leader"]["pid"],
    )
    launch.save()
    assert old.items() <= fields(file).items()


def test_a_ticket(project, stored):
    assert state.load(delegation.ticket_path(project.root))["ticket"]


def test_the_migrations_that_a_reset_applied(project, stored):
    assert not migrations.of_files(project.root, Survey(), [MIGRATION], [MIGRATION])[0]
    project.edit(MIGRATION, "(x, y)", "(x, y, z)")
    assert migrations.of_files(project.root, Survey(), [MIGRATION], [MIGRATION])[0]
