"""The one way in which Jinja's reload of a template leaves the old one in use."""

from __future__ import annotations

from types import FrameType


def is_held_by_an_importer(frame: FrameType | None) -> bool:
    """Whether the template being read is imported by another file of macros.

    Jinja runs such a file once and keeps the result, old macros and all. It has no public way to
    ask, so a release that renames these parts is taken to keep nothing.
    """
    while frame is not None and frame.f_code.co_name != "_load_template":
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") != "jinja2.environment":
        return False
    try:
        name, cache = frame.f_locals["name"], frame.f_locals["self"].cache
        importers = (template for template in cache.values() if template._module is not None)
        return any(
            name != template.name and name in template.root_render_func.__code__.co_consts
            for template in importers
        )
    except (AttributeError, KeyError):
        return False
