"""The private folders where freshcheck keeps its state, and safe writes into them."""

from __future__ import annotations

import contextlib
import errno
import os
import stat

from ..protocol import ENV_SANDBOX, STATE_FOLDER
from . import disk


def project_folder(root: str) -> str:
    """`.freshcheck/` in the root, made if need be. It ignores itself for git."""
    folder = os.path.join(root, STATE_FOLDER)
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    ignore = os.path.join(folder, ".gitignore")
    if not os.path.exists(ignore):
        write(ignore, b"*\n")
    return folder


def user_folder() -> str:
    """This OS user's folder outside any project, made if need be.

    It does not follow TMPDIR, because a server and the command must agree on it from different
    shells.
    """
    if os.name == "nt":
        folder = os.path.join(os.path.expanduser("~"), STATE_FOLDER)
    else:
        folder = f"/tmp/freshcheck-{os.geteuid()}"
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    if os.name != "nt" and (
        not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077
    ):
        raise PermissionError(f"{folder} is not a private folder of this user")
    return folder


def notes_folder() -> str:
    """Where a server's processes leave notes for each other. In a sandbox, that has its own."""
    return os.environ.get(ENV_SANDBOX, "").removesuffix(".sock") or user_folder()


def write(path: str, content: bytes, mode: int = 0o600) -> None:
    """Replace a file in one step, so that no reader and no crash sees half of it."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with disk.open_file(draft, "xb", opener=lambda name, how: os.open(name, how, mode)) as file:
            file.write(content)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def rewrite(path: str, content: bytes) -> None:
    """Replace a file of the user's in one step. It keeps its mode and owner, and a link stays."""
    path = os.path.realpath(path)
    old = disk.status_of(path)
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    write(path, content, mode)
    if old:
        os.chmod(path, mode)  # the umask may have cut it
        with contextlib.suppress(OSError, AttributeError):
            os.chown(path, old.st_uid, old.st_gid)


def blind(digest: str) -> str:
    """Mix in this user's key, or a stored digest would confirm a guess at a password."""
    try:
        path = os.path.join(user_folder(), "key")
        if not os.path.exists(path):
            draft = f"{path}.{os.getpid()}"
            write(draft, os.urandom(32))
            # Unlike a rename, a link fails if another worker got there first.
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
            os.unlink(draft)
        key = disk.read(path)
    except OSError:
        key = None
    return disk.digest(key + digest.encode()) if key else ""
