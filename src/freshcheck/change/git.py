"""Every call to git. None of them writes to the repository."""

from __future__ import annotations

import contextlib
import difflib
import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import FreshcheckError, UsageError
from ..protocol import STATE_FOLDER
from ..system import names

LINK, SUBMODULE = "120000", "160000"
DETACHED = "(detached)"

# A git hook sets these for its own repository and index, which need not be the project's.
_HOOK_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        "DIR",
        "WORK_TREE",
        "INDEX_FILE",
        "COMMON_DIR",
        "PREFIX",
        "NAMESPACE",
        "OBJECT_DIRECTORY",
        "ALTERNATE_OBJECT_DIRECTORIES",
    )
)
_EXCLUDES = (
    "--exclude-standard",
    *(f"--exclude={name}/" for name in (*sorted(names.TOOL_FOLDERS), STATE_FOLDER)),
)


class GitError(FreshcheckError):
    """Git ran, and refused."""


class Blob(NamedTuple):
    """A file of some commit."""

    mode: str
    id: str

    def holds(self, content: bytes) -> bool:
        return _object_id("blob", content, like=self.id) == self.id


class Repository(NamedTuple):
    """A git checkout and its current commit. Paths are relative to `top`, with forward slashes."""

    top: Path
    head: str | None

    @classmethod
    def around(cls, folder: Path) -> Repository | None:
        """The repository that holds the folder. None outside one, or without git."""
        try:
            done = _git(folder, "rev-parse", "--show-toplevel", "--verify", "--quiet", "HEAD")
        except FileNotFoundError:
            return None
        output = os.fsdecode(done.stdout).removesuffix("\n")
        if done.returncode == 0:
            top, _, head = output.rpartition("\n")
            return cls(Path(top), head)
        if done.returncode == 1 and output:
            return cls(Path(output), None)
        if _is_outside(done):
            return None
        raise _refusal(folder, "rev-parse", done)

    def commit(self, revision: str) -> str:
        """The id of the commit that a revision names. Raises UsageError if it names none."""

        def verify(name: str) -> str:
            done = _git(self.top, "rev-parse", "--verify", "--quiet", name)
            return done.stdout.decode().strip() if done.returncode == 0 else ""

        # Two steps, because a suffix would become part of a search such as `:/fix`.
        named = "" if revision.startswith(("-", "^")) else verify(revision)
        if named and (commit := verify(f"{named}^{{commit}}")):
            return commit
        if self.head is None:
            raise UsageError(
                f"Unknown revision {revision!r}: this repository has no commit yet.",
                next="Leave out --base.",
            )
        refs = self._run(
            "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags", "refs/remotes"
        )
        choices = [*os.fsdecode(refs).split(), "HEAD"]
        nearest = difflib.get_close_matches(revision, choices, 1, 0)[0]
        raise UsageError(
            f"Unknown revision {revision!r}. The nearest is {nearest!r}.",
            next=f"Try --base {nearest}",
        )

    def differences(self) -> tuple[dict[str, Blob | None], list[str], list[str]]:
        """The changed tracked files, the untracked ones, and the environments that git lists.

        Nested repositories and the insides of those environments are left out. The two calls
        each walk the whole tree, so they run side by side.
        """
        with _start(self.top, "ls-files", "-z", "--others", *_EXCLUDES) as listing:
            dirty, done = self._dirty(), _finish(listing)
        if done.returncode:
            raise _refusal(self.top, "ls-files", done)
        return dirty, *_without_environments(_split(done.stdout))

    def _dirty(self) -> dict[str, Blob | None]:
        """The tracked paths that may differ from HEAD, and what HEAD has there.

        `git diff` would rewrite the index, whatever GIT_OPTIONAL_LOCKS says.
        """
        options = ("--untracked-files=no", "--no-renames", "--ignore-submodules=untracked")
        found = {}
        for record in self._records("status", "--porcelain=v2", "-z", *options):
            if record.startswith("1 "):
                _, _, _, mode, _, _, blob, _, path = record.split(" ", 8)
            elif record.startswith("u "):
                _, _, _, _, mode, _, _, _, blob, _, path = record.split(" ", 10)
            else:
                continue
            found[path] = _blob(mode, blob)
        return found

    def branch(self) -> str:
        done = _git(self.top, "symbolic-ref", "--short", "--quiet", "HEAD")
        return os.fsdecode(done.stdout).strip() or DETACHED

    def branches(self) -> list[str]:
        listed = self._run("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        return os.fsdecode(listed).splitlines()

    def other_worktrees(self) -> list[Path]:
        lines = os.fsdecode(self._run("worktree", "list", "--porcelain")).splitlines()
        tops = (Path(x.removeprefix("worktree ")) for x in lines if x.startswith("worktree "))
        return [top for top in tops if top != self.top]

    def leads_here(self, revision: str) -> bool:
        """Whether HEAD is that revision, or comes after it."""
        ancestry = ("merge-base", "--is-ancestor", "--end-of-options", revision, "HEAD")
        return _git(self.top, *ancestry).returncode == 0

    def merge_base(self, revision: str) -> str | None:
        done = _git(self.top, "merge-base", "--end-of-options", revision, "HEAD")
        return done.stdout.decode().strip() or None

    def committed_since(self, moment: float) -> dict[str, list[Blob | None]]:
        """Each path's versions in the commits that were made in this checkout since then.

        Resolving a conflict makes a commit. Pulling one, or rebasing it cleanly, does not.
        """
        commits = "".join(f"{commit}\n" for commit in self._made_since(int(moment)))
        listing = (
            "diff-tree",
            "--stdin",
            "--no-commit-id",
            "--no-renames",
            "--root",
            "-c",
            "-r",
            "-z",
        )
        records = _split(self._run(*listing, "--raw", input=commits.encode()))
        blobs: dict[str, list[Blob | None]] = {}
        for record, path in zip(records[::2], records[1::2], strict=True):
            fields = record.split(" ")  # a mode and an id for each parent and for the commit
            blobs.setdefault(path, []).append(_blob(fields[len(fields) // 2 - 1], fields[-2]))
        return blobs

    def _made_since(self, moment: int) -> list[str]:
        """The commits that were made in this checkout since then, by git's reflog.

        Another tool's entry, such as `export from jj`, does not say how HEAD moved. There, all
        that HEAD came to hold and that was committed since then counts.
        """
        entries = self._run("log", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs")
        made, moved_to = [], []
        for commit, at, how in re.findall(r"(?m)^(\w+) \S*\{(\d+)\} ?(.*)", os.fsdecode(entries)):
            if int(at) < moment:
                continue
            if re.match(r"commit|cherry-pick|revert|am\b|.*\(continue\):", how):
                made.append(commit)
            elif not re.match(r"(checkout|clone|merge|pull|rebase|reset|branch)\b", how, re.I):
                moved_to.append(commit)
        if moved_to:
            made += self._run("rev-list", f"--max-age={moment}", *moved_to, "--").decode().split()
        return made

    def commits_by_path(self, old: str, new: str) -> dict[str, list[bool]]:
        """For each path, the commits that changed it and that only one of the two revisions has.

        Each is True if it is the new one's.
        """
        listing = ("log", "--left-right", "--no-renames", "--name-only", "-z", "--format=%x01%m")
        found: dict[str, list[bool]] = {}
        for commit in os.fsdecode(self._run(*listing, f"{old}...{new}", "--")).split("\x01")[1:]:
            for path in filter(None, commit[1:].lstrip("\0\n").split("\0")):
                found.setdefault(path, []).append(commit[0] == ">")
        return found

    def is_clean(self) -> bool:
        return not self._run("status", "--porcelain")

    def between(self, old: str | None, new: str) -> dict[str, Blob | None]:
        """The paths that differ between two commits, and what the old one has there."""
        old = old or _object_id("tree", b"", like=new)
        records = self._records("diff-tree", "-r", "-z", "--no-renames", old, new, "--")
        fields = (record.lstrip(":").split(" ") for record in records[::2])
        return {path: _blob(f[0], f[2]) for f, path in zip(fields, records[1::2], strict=True)}

    def tracked(self, under: Path | None = None) -> list[str]:
        """The tracked files. With `under`, those of that folder, relative to it."""
        here = self._replace(top=under or self.top)
        return list(dict.fromkeys(here._records("ls-files", "-z", "--cached")))

    def unwatched(self) -> list[str]:
        """The tracked files marked assume-unchanged or skip-worktree, whose edits git hides."""
        return [each[2:] for each in self._records("ls-files", "-z", "-v") if each[0] not in "HM"]

    def ignored(self) -> list[str]:
        """The ignored paths. A folder that is ignored as a whole is one entry."""
        paths = self._records("ls-files", "-z", "--others", "--ignored", "--directory", *_EXCLUDES)
        return [path.rstrip("/") for path in paths]

    def contents(self, blobs: Iterable[Blob]) -> dict[Blob, bytes]:
        """The content of each blob, as git stores it."""
        wanted = list(dict.fromkeys(blobs))
        if not wanted:
            return {}
        request = "".join(f"{blob.id}\n" for blob in wanted).encode()
        output = self._run("cat-file", "--batch", input=request)
        found, position = {}, 0
        for blob in wanted:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise GitError(f"Git has no object {blob.id} in {self.top}.", next="git fsck")
            found[blob] = output[start : start + int(size)]
            position = start + int(size) + 1
        return found

    def file_at(self, revision: str, path: str) -> bytes:
        return self._run("cat-file", "--filters", f"{revision}:{path}")

    def checked_out(self, path: str, blob: Blob) -> bytes:
        """The blob as git would write it, with line endings converted and filters applied."""
        return self._run("cat-file", "--filters", f"--path={path}", blob.id)

    def filtered(self, paths: Iterable[str]) -> set[str]:
        """The paths that git rewrites on their way in or out, other than for line endings."""
        request = b"".join(os.fsencode(path) + b"\0" for path in paths)
        if not request:
            return set()
        attributes = ("filter", "ident", "working-tree-encoding")
        records = _split(self._run("check-attr", "-z", "--stdin", *attributes, input=request))
        values = zip(records[::3], records[2::3], strict=True)
        return {path for path, value in values if value not in ("unspecified", "unset")}

    def cleaned(self, path: str, content: bytes) -> bytes:
        """The content as git would store it. Git has to store it to tell, in a scratch folder."""
        with tempfile.TemporaryDirectory() as objects:
            store = ("hash-object", "-w", "--stdin", f"--path={path}")
            stored = self._run(*store, input=content, objects=objects).decode().strip()
            return self._run("cat-file", "blob", stored, objects=objects)

    def _records(self, *arguments: str) -> list[str]:
        return _split(self._run(*arguments))

    def _run(self, *arguments: str, input: bytes = b"", objects: str = "") -> bytes:
        done = _git(self.top, *arguments, input=input, objects=objects)
        if done.returncode:
            raise _refusal(self.top, arguments[0], done)
        return done.stdout


def files_under(folder: Path) -> list[str] | None:
    """The tracked and the untracked files in one call, relative to `folder`. None outside git."""
    try:
        done = _git(folder, "ls-files", "-z", "-t", "--cached", "--others", *_EXCLUDES)
    except FileNotFoundError:
        return None
    if _is_outside(done):
        return None
    if done.returncode:
        raise _refusal(folder, "ls-files", done)
    records = _split(done.stdout)
    tracked = dict.fromkeys(record[2:] for record in records if record[0] != "?")
    untracked, _ = _without_environments([record[2:] for record in records if record[0] == "?"])
    return [*tracked, *untracked]


def _without_environments(paths: list[str]) -> tuple[list[str], list[str]]:
    """The files outside any virtual environment, and the folders of those environments."""
    environments = []
    for sign in names.ENVIRONMENT_SIGNS:
        for path in paths:
            folder, found, _ = f"{path}/".partition(f"/{sign}/")
            if found and folder not in environments:
                environments.append(folder)
    inside = tuple(f"{folder}/" for folder in environments)
    files = [path for path in paths if not path.endswith("/") and not path.startswith(inside)]
    return files, environments


def _is_outside(done: subprocess.CompletedProcess[bytes]) -> bool:
    reasons = (b"not a git repository", b"in a work tree")
    return done.returncode != 0 and any(reason in done.stderr for reason in reasons)


def _git(
    folder: Path, *arguments: str, input: bytes = b"", objects: str = ""
) -> subprocess.CompletedProcess[bytes]:
    with _start(folder, *arguments, objects=objects) as git:
        return _finish(git, input)


@contextlib.contextmanager
def _start(folder: Path, *arguments: str, objects: str = "") -> Iterator[subprocess.Popen[bytes]]:
    environment = {k: v for k, v in os.environ.items() if k not in _HOOK_VARIABLES}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    if objects:
        environment["GIT_OBJECT_DIRECTORY"] = objects
    pipe = subprocess.PIPE
    with subprocess.Popen(
        ["git", *arguments], cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe
    ) as git:
        try:
            yield git
        finally:
            git.kill()  # or an interrupt would wait for a slow walk to end


def _finish(git: subprocess.Popen[bytes], input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    output, complaints = git.communicate(input)
    return subprocess.CompletedProcess(git.args, git.returncode, output, complaints)


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _refusal(folder: Path, command: str, done: subprocess.CompletedProcess[bytes]) -> GitError:
    reason = done.stderr.decode(errors="replace").strip()
    return GitError(
        f"`git {command}` failed in {folder}: {reason}", next="Make `git status` work there."
    )


def _blob(mode: str, id: str) -> Blob | None:
    return Blob(mode, id) if id.strip("0") else None


def _object_id(kind: str, content: bytes, *, like: str) -> str:
    hashed = f"{kind} {len(content)}\0".encode() + content
    algorithm = "sha1" if len(like) == 40 else "sha256"
    return hashlib.new(algorithm, hashed, usedforsecurity=False).hexdigest()
