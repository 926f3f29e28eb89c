"""Scratch projects whose commands run as on other people's machines."""

import os
import pwd
import sys
from pathlib import Path

from tests.programs import require
from tests.scratch import Project

_WITH_NO_KERNEL_HELP = """
from freshcheck.cli import main
from freshcheck.services.host import landlock, seccomp

landlock.version = lambda: 0
seccomp.filter_this_thread = lambda: None
main()
"""


class OnLinux(Project):
    """The kernel holds a sandbox. `HOME` is the folder `home`, beside the project."""

    has_kernel_help = True

    def __init__(self, root):
        super().__init__(root)
        self.home = self.beside("home").root
        self.env["HOME"] = str(self.home)
        self.env.pop("XDG_CACHE_HOME", None)

    def words(self, argv):
        """The command line that runs `argv` on this machine."""
        return argv

    def run(self, *argv, input=""):
        return super().run(*self.words(argv), input=input)


class HookAlone(OnLinux):
    """As on a Mac, there is neither Landlock nor seccomp."""

    has_kernel_help = False
    warm = None

    def words(self, argv):
        if os.path.basename(argv[0]) != "freshcheck":
            return argv
        return (sys.executable, "-c", _WITH_NO_KERNEL_HELP, *argv[1:])


class PlainUser(OnLinux):
    """Where the tests run as root, commands run as `nobody`, who is given the test's files.

    Python and the test's folder may lie where only root can read, so `nobody` may read anywhere.
    """

    warm = None

    def __init__(self, root):
        super().__init__(root)
        trust = {"COUNT": "1", "KEY_0": "safe.directory", "VALUE_0": "*"}
        self.env |= {f"GIT_CONFIG_{name}": value for name, value in trust.items()}

    def words(self, argv):
        if os.geteuid() != 0:
            return argv
        user = pwd.getpwnam("nobody")
        for path in (self.root.parent, *self.root.parent.rglob("*")):
            if os.path.lexists(path) and path.lstat().st_uid == 0:
                os.lchown(path, user.pw_uid, user.pw_gid)
        who = (f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups")
        reads = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
        return (require("setpriv"), *who, *reads, "--securebits=+no_setuid_fixup", *argv)

    def note_path(self, name):
        if self._notes is None:
            script = "import tempfile; from freshcheck.system.mailbox import user_box; "
            script += "print(tempfile.mkdtemp(dir=user_box()), end='')"
            self._notes = Path(self.run("python", "-c", script).out)
        return self._notes / name
