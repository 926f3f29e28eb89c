"""The command that brings a built file up to date."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from ...config import Config
from ...protocol import Fault
from ...system import catalogs
from ...system.products.twins import UNPACKERS
from .. import commands


def advice(config: Config, fault: Fault) -> str:
    """A sentence without its full stop, for a fault of `Cause.UNBUILT`."""
    root, product = config.root, Path(fault.product)
    if fault.path.endswith(".po"):
        return f"Run `{_compile_command(root, fault.path)}`"
    if product.parent.suffix in (".dist-info", ".egg-info"):
        return f"Run `{_install_command(root, fault.path)}`"
    if config.build:
        return f"Run `{commands.text(config.build)}`"
    if product.suffix in UNPACKERS:
        return f"Compress {fault.path} again, or delete {fault.product}"
    if (root / "manage.py").exists() and _is_collected(product, Path(fault.path)):
        return "Run `python manage.py collectstatic`"
    return f"Rebuild {fault.product or 'it'} (see the `build` setting)"


def _is_collected(product: Path, source: Path) -> bool:
    """A collected file keeps its name, but for a hash before the ending."""
    is_named_alike = product.name.startswith(source.stem + ".") and product.suffix == source.suffix
    return is_named_alike and "static" in source.parts and product.parent != source.parent


def _install_command(root: Path, manifest: str) -> str:
    if (root / "uv.lock").exists():
        return "uv sync"
    if (root / "poetry.lock").exists():
        return "poetry install"
    return shlex.join(("pip", "install", "-e", os.path.dirname(manifest) or "."))


def _compile_command(root: Path, source: str) -> str:
    path = Path(source)
    if (root / "manage.py").exists():
        return "python manage.py compilemessages"
    if (root / "babel.cfg").exists() and path.parent.name == "LC_MESSAGES" and path.parts[2:]:
        return shlex.join(("pybabel", "compile", "-d", path.parents[2].as_posix(), "-D", path.stem))
    return shlex.join(("msgfmt", "-o", catalogs.compiled_from(source), source))
