"""Alembic's account of its migrations, through the project's own `env.py`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from importlib import import_module, util
from typing import Any

from ...system import disk
from . import schema_claims

# Autogenerate also reports types, indexes and other programs' tables, and is often wrong there.
_OF_A_COLUMN = {"add_column": "add the column", "remove_column": "remove the column"}


class Alembic:
    def __init__(self, ini: str, flask_app: str) -> None:
        folder = os.path.dirname(ini)
        sys.path += [os.getcwd(), folder]
        if "current_app" in disk.read_text(os.path.join(folder, "env.py")):
            self._config = _of_flask_migrate(folder, flask_app)
        else:
            self._config = _of_alembic(ini)
        self._script = import_module("alembic.script").ScriptDirectory.from_config(self._config)

    def _with_each_database(self, look: Callable[[Any, Any], list[Any]]) -> list[Any]:
        """As `alembic current` does it, which changes nothing."""
        found = []

        def visit(heads: Any, context: Any) -> list[Any]:
            found.extend(look(heads, context))
            return []

        environment = import_module("alembic.runtime.environment").EnvironmentContext
        with environment(self._config, self._script, fn=visit, dont_mutate=True):
            self._script.run_env()
        return found

    def migrations(self) -> list[dict[str, Any]]:
        return self._with_each_database(self._migrations_in)

    def _applied(self, heads: Any) -> set[str]:
        return {each.revision for each in self._script.iterate_revisions(heads, "base")}

    def _migrations_in(self, heads: Any, context: Any) -> list[dict[str, Any]]:
        applied = self._applied(heads) if heads else set()
        database = os.path.basename(context.connection.engine.url.database or "the database")
        application = _application(context) if heads else {}
        found = []
        for script in self._script.walk_revisions():
            entry = {"path": os.path.abspath(script.path), "database": database, "application": ""}
            if script.revision in applied:
                entry |= application
                entry |= {"is_timed": False, "is_head": script.revision in heads}
                entry["edited_since_import"] = _edited_since_import(script.path)
                if list(heads) == [script.revision]:
                    inspector = import_module("sqlalchemy").inspect(context.connection)
                    source = disk.read(script.path) or b""
                    entry["is_contradicted"] = schema_claims.contradict(source, inspector)
            found.append(entry)
        return found

    def migrate(self) -> None:
        import_module("alembic.command").upgrade(self._config, "heads")

    def go_back_before(self, paths: list[str]) -> None:
        """Make these revisions pending. One that was only stamped may have nothing to take down."""
        command, wanted = import_module("alembic.command"), set(map(os.path.realpath, paths))
        for script in self._script.walk_revisions():
            applied = {each["path"] for each in self.migrations() if each["application"]}
            path = os.path.abspath(script.path)
            if path in applied and os.path.realpath(path) in wanted:
                parents = script.down_revision or "base"
                parent = parents if isinstance(parents, str) else parents[0]
                try:
                    command.downgrade(self._config, parent)
                except Exception:
                    command.stamp(self._config, parents)

    def drifts(self) -> list[dict[str, Any]]:
        """What autogenerate would write, each with the name that the model's source has for it."""
        return self._with_each_database(self._drifts_in)

    def _drifts_in(self, heads: Any, context: Any) -> list[dict[str, Any]]:
        metadata = context.opts.get("target_metadata")
        # A head that another revision `depends_on` has no row, so heads cannot be compared.
        every = {script.revision for script in self._script.walk_revisions()}
        if metadata is None or every != (self._applied(heads) if heads else set()):
            return []
        found = []
        for diff in import_module("alembic.autogenerate").compare_metadata(context, metadata):
            if isinstance(diff, list):
                nullable = (each for each in diff if each[0] == "modify_nullable")
                found += [{"what": f"alter {d[2]}.{d[3]}", "name": d[3]} for d in nullable]
            elif diff[0] == "add_table":
                found.append({"what": f"add the table {diff[1].name}", "name": diff[1].name})
            elif diff[0] in _OF_A_COLUMN:
                what = f"{_OF_A_COLUMN[diff[0]]} {diff[2]}.{diff[3].name}"
                found.append({"what": what, "name": diff[3].name})
        return found


def _of_alembic(ini: str) -> Any:
    config = import_module("alembic.config").Config
    folder = os.path.dirname(ini)
    toml = os.path.join(folder, "pyproject.toml")
    more = {"toml_file": toml} if "[tool.alembic" in disk.read_text(toml) else {}
    found = config(ini if os.path.exists(ini) else None, **more)
    location = found.get_main_option("script_location") or ""
    if not (location and os.path.isdir(location)):  # its paths start at its own folder
        os.chdir(folder)
    return found


def _of_flask_migrate(folder: str, name: str) -> Any:
    cli = import_module("flask.cli")
    cli.load_dotenv()
    app = cli.ScriptInfo(app_import_path=name or os.environ.get("FLASK_APP")).load_app()
    app.app_context().push()
    return app.extensions["migrate"].migrate.get_config(folder)


def _application(context: Any) -> dict[str, Any]:
    """Alembic keeps no time. This is something that differs once a migration has run again."""
    connection, text = context.connection, import_module("sqlalchemy").text

    def rows(query: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in connection.execute(text(query))]

    if connection.dialect.name == "sqlite":
        schema = [rows("pragma schema_version"), rows("select sql from sqlite_master")]
        file = rows("pragma database_list")[0][2]
        at = max(os.path.getmtime(each) for each in (file, file + "-wal") if _has_content(each))
        return {"application": disk.digest(ascii(schema).encode()), "at": at, "file": file}
    quote = connection.dialect.identifier_preparer.quote
    table = ".".join(
        map(quote, filter(None, (context.version_table_schema, context.version_table)))
    )
    if connection.dialect.name != "postgresql":
        return {"application": ascii(sorted(rows(f"select version_num from {table}")))}
    found = {"application": ascii(sorted(rows(f"select xmin::text, version_num from {table}")))}
    if rows("show track_commit_timestamp") != [("on",)]:
        return found
    # As an age, since a server in a virtual machine has a clock of its own.
    age = "extract(epoch from clock_timestamp() - pg_xact_commit_timestamp(xmin))"
    ages = [each for (each,) in rows(f"select {age} from {table}")]
    return found if None in ages else {**found, "at": time.time() - float(min(ages))}


def _has_content(path: str) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


def _edited_since_import(path: str) -> bool:
    """Applying a migration leaves its bytecode, which has the time and the size of the source."""
    cached, status = disk.read(util.cache_from_source(path)), os.stat(path)
    if not cached or any(cached[4:8]):
        return False
    then = [int.from_bytes(cached[start : start + 4], "little") for start in (8, 12)]
    return then != [int(status.st_mtime) & 0xFFFFFFFF, status.st_size]
