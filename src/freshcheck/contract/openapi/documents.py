"""From the bytes of a JSON or YAML document to JSON values."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

import yaml

from ... import texts
from ...errors import UsageError
from . import yaml_values

SIZE_LIMIT = 32 * 1024 * 1024
_FIX = "Fix the description."


def parse(content: bytes, name: str) -> Any:
    """Without a suffix, as in a server's path, the content decides between JSON and YAML."""
    text = texts.decode(content, name)
    try:
        if not (name.lower().endswith(".json") or text.lstrip().startswith(("{", "["))):
            return _parse_yaml(text, name)
        try:
            return json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError as error:
            if name.lower().endswith((".yaml", ".yml")):
                return _parse_yaml(text, name)
            place = f"{name}, line {error.lineno}, column {error.colno}"
            raise UsageError(f"{place}: not valid JSON: {error.msg}.", next=_FIX) from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply.", next=_FIX) from None
    except ValueError as error:
        raise UsageError(f"{name}: {str(error).partition(';')[0]}.", next=_FIX) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key `{key}` is there twice in one object")
    return found


def _parse_yaml(text: str, name: str) -> Any:
    try:
        return yaml_values.load(text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"{name}, line {mark.line + 1}, column {mark.column + 1}" if mark else name
        problem = ", ".join(filter(None, (error.context, error.problem)))
        line = "".join(text.split("\n")[mark.line : mark.line + 1]) if mark else ""
        if mark and line[mark.column : mark.column + 1] == "\t":
            problem = "a tab, where YAML allows only spaces"
        raise UsageError(f"{place}: not valid YAML: {problem}.", next=_FIX) from None
    except yaml.YAMLError as error:
        problem = str(error).partition("\n")[0]
        raise UsageError(f"{name}: not valid YAML: {problem}.", next=_FIX) from None
