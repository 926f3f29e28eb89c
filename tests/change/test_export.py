import os
import shutil

import pytest

from freshcheck.change.export import old_versions, require_unmoved
from freshcheck.change.reading import read_change
from freshcheck.data.tree_copy import TreeCopy
from freshcheck.errors import FreshcheckError


def contents(folder):
    found = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(os.path.join(parent, name), "rb") as file:
                found[os.path.relpath(file.name, folder)] = file.read()
    return found


@pytest.fixture
def old(repo, tmp_path):
    def build(root=repo.root, limit=10):
        change = read_change(root)
        copy = TreeCopy(root, tmp_path / "old")
        copy.make(old_versions(root, change), shutil.copy2, limit)
        return copy.root

    return build


def test_the_base_with_its_surroundings(repo, old):
    ignored = ".env\n*.sqlite3\n.venv/\ninstance/\n"
    repo.write({"run.sh": "old"})
    (repo.root / "run.sh").chmod(0o755)
    repo.commit({".gitignore": ignored, "app.py": "x = 1", "gone.py": "y = 1", "dev.db": "old"})
    repo.git("worktree", "add", "instance/linked")
    (repo.root / "gone.py").unlink()
    local = dict.fromkeys(
        [".env", "db.sqlite3", "instance/a.cfg", "dev.db", "freshcheck.toml", "media/a.png"], b"now"
    )
    shared = [".venv/pyvenv.cfg", "env/pyvenv.cfg", "web/node_modules/a/a.js"]
    left_out = ["new.py", "out.json", "__pycache__/app.pyc", ".freshcheck/a", ".mypy_cache/a"]
    repo.write(local | dict.fromkeys(["app.py", "run.sh", *shared, *left_out], "x = 2"))
    os.utime(repo.root / ".env", (5, 5))
    before = contents(repo.root)

    root = old()

    tracked = {".gitignore": ignored.encode(), "app.py": b"x = 1", "gone.py": b"y = 1"}
    assert contents(root) == {**tracked, "run.sh": b"old", **local}
    assert (root / "instance/linked").is_symlink()
    assert all((root / name).resolve() == repo.root / name for name in shared)
    assert not (root / "db.sqlite3").samefile(repo.root / "db.sqlite3")
    assert (root / ".env").stat().st_mtime == 5
    assert os.access(root / "run.sh", os.X_OK)
    assert contents(repo.root) == before


def test_the_whole_repository_around_a_subfolder(repo, old):
    (repo.root / "link.py").symlink_to(repo.root / "lib/shared.py")
    repo.commit({"api/app.py": "x = 1", "lib/shared.py": "y = 1"})
    repo.write({"api/app.py": "x = 2", "lib/shared.py": "y = 2"})
    root = old(repo.root / "api")
    assert contents(root) == {"app.py": b"x = 1"}
    assert (root / "../lib/shared.py").read_text() == (root / "../link.py").read_text() == "y = 1"


def test_a_file_that_became_a_folder(repo, old):
    repo.commit({"thing": "file", "folder/a.py": "x = 1"})
    repo.git("rm", "-r", "thing", "folder")
    repo.write({"thing/a.py": "x = 1", "folder": "file"})
    assert contents(old()) == {"thing": b"file", "folder/a.py": b"x = 1"}


def test_a_committed_file_in_a_folder_named_like_data_is_the_old_one(repo, old):
    repo.commit({"cache/policy.json": "60", "cache/dev.db": "old"})
    repo.write({"cache/policy.json": "5", "cache/dev.db": "now"})
    assert contents(old()) == {"cache/policy.json": b"60", "cache/dev.db": b"now"}


def test_a_link_out_of_the_repository_leads_where_it_did(repo, old, tmp_path):
    (tmp_path / "media").mkdir()
    repo.commit({".gitignore": "media"})
    (repo.root / "media").symlink_to(os.path.relpath(tmp_path / "media", repo.root))
    assert (old() / "media").resolve() == tmp_path / "media"


def test_a_tree_over_the_limit_is_refused_before_anything_is_copied(repo, old, tmp_path):
    repo.commit({"app.py": "x = 1"})
    repo.write({"media/film.mp4": "0" * 2_000_000})
    with pytest.raises(FreshcheckError, match="2 MB are in media"):
        old(limit=1)
    assert not (tmp_path / "old").exists()


def test_an_edit_after_the_reading_does_not_pass_for_old(repo):
    repo.commit({"app.py": "x = 1"})
    change = read_change(repo.root)
    repo.write({"app.py": "x = 2"})
    with pytest.raises(FreshcheckError, match=r"app\.py changed while"):
        require_unmoved(repo.root, change)


def test_a_submodule_is_copied_unless_it_changed(repo, old):
    inner = type(repo)(repo.root / "vendor")
    inner.commit({"lib.py": "x = 1"})
    repo.commit({"app.py": "x = 1"})
    assert (old() / "vendor/lib.py").read_text() == "x = 1"
    inner.write({"lib.py": "x = 2"})
    with pytest.raises(FreshcheckError, match="submodule vendor"):
        old()


def test_no_commit(old):
    with pytest.raises(FreshcheckError, match="no git commit"):
        old()
