"""A probe starts its server before it imports the slow libraries, or never imports them."""

import subprocess
import sys

SLOW = {"httpcore", "httpx", "packaging", "pg8000", "sqlglot", "tomlkit", "watchdog", "wsproto"}


def test_the_probe_command_imports_no_slow_library():
    code = "import sys, freshcheck.cli.probe; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "freshcheck.verify.run" in imported
    assert "freshcheck.data.sandbox" not in imported
    assert not SLOW.intersection(imported)
