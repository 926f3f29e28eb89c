"""Cuts the links that lead out of a copied PostgreSQL database.

The relay reads what the app sends. It cannot see what a stored routine, a view or a foreign table
then does, so those are changed in the copy, to raise an error.
"""

from __future__ import annotations

from typing import Any

from . import postgres_sql
from .postgres_sql import quoted

_USER_MAPPINGS = "select usename, srvname from pg_user_mappings"
_ROUTINES = """
    select quote_ident(nspname) || '.' || quote_ident(proname),
        pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), prokind = 'p',
        pg_get_functiondef(p.oid),
        lanname <> 'c' or exists (
            select from pg_depend where refobjid = p.oid and refclassid = 'pg_proc'::regclass)
    from pg_proc p
        join pg_namespace n on n.oid = pronamespace join pg_language l on l.oid = prolang
    where prokind in ('f', 'p') and nspname not in ('pg_catalog', 'information_schema')
        and prorettype <> 'fdw_handler'::regtype and proname <> 'dblink_fdw_validator'
        and (proname like 'dblink%' or not exists (
            select from pg_depend
            where objid = p.oid and classid = 'pg_proc'::regclass and deptype = 'e'))
"""


def cut(connection: Any) -> None:
    """`connection` is pg8000's, to the copy. It raises if the role may not change one of them."""
    for user, server in connection.run(_USER_MAPPINGS):
        who = "public" if user == "public" else quoted(user)
        connection.run(f"drop user mapping for {who} server {quoted(server)}")
    for row in connection.run(_ROUTINES):
        name, arguments, result, is_procedure, definition, runs_unseen = row
        what = postgres_sql.refusal_of(definition)
        if not what or not runs_unseen:  # the relay refuses a direct call of dblink
            continue
        head = f"function {name}({arguments}) returns {result}"
        if is_procedure:
            head = f"procedure {name}({arguments})"
        body = f"begin raise exception using message = {postgres_sql.marked(what)}; end"
        connection.execute_simple(f"create or replace {head} language plpgsql as $${body}$$")
