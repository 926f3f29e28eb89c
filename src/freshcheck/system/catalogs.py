"""Whether a gettext catalog was compiled from its `.po` file as that is now.

The messages are compared. File times would raise an alarm in every new clone.
"""

from __future__ import annotations

import codecs
import re
import struct
from collections.abc import Iterator

from . import disk

REASON = "has translations that its compiled .mo file lacks"

_FIELD = rb'(?m)^[ \t]*(?:(#,.*)|(#~)|(msg[\w\[\]]+)((?:\s*"(?:[^"\\\n]|\\.)*")+))'
_STRING = rb'"((?:[^"\\\n]|\\.)*)"'
_LITTLE_ENDIAN = b"\xde\x12\x04\x95"


def source_of(compiled: str) -> str:
    return compiled.removesuffix(".mo") + ".po"


def compiled_from(source: str) -> str:
    return source.removesuffix(".po") + ".mo"


def is_unbuilt(source: str) -> bool:
    """False for a file that cannot be understood: compiling it might cure nothing."""
    try:
        entries = list(_entries(disk.read(source) or b""))
        written = _decoded({key: text for key, text, _ in entries})
        built = _decoded(_messages(disk.read(compiled_from(source))))
    except (ValueError, LookupError, struct.error):
        return False
    for (key, text), (_, _, is_fuzzy) in zip(written.items(), entries, strict=False):
        forms, found = text.split("\0"), built.pop(key, None)
        if not key or (found is None and (is_fuzzy or not all(forms))):
            continue
        if found is None:
            return True
        # Babel fills an empty form with the English, and cuts the forms to the language's number.
        english = key.rpartition("\x04")[2].split("\0")
        for form, compiled in zip(forms, found.split("\0"), strict=False):
            if compiled != form and (form or compiled not in english):
                return True
    return bool(entries) and any(built)


def translate_alike(old: bytes | None, new: bytes | None) -> bool:
    """Whether two .mo files differ only in who compiled them, and when."""
    try:
        before, after = (_decoded(_messages(data)) for data in (old, new))
    except (ValueError, LookupError, struct.error):
        return False
    for catalog in (before, after):
        catalog[""] = "".join(re.findall(r"(?im)^plural-forms:.*", catalog.get("", "")))
    return bool(old and new) and before == after


def _entries(text: bytes) -> Iterator[tuple[bytes, bytes, bool]]:
    """Each message as a .mo file spells it, its translation, and whether that is fuzzy."""
    key, is_fuzzy, next_is_fuzzy = b"", False, False
    forms: list[bytes] = []
    for flags, obsolete, field, strings in re.findall(_FIELD, text):
        if flags or obsolete:
            next_is_fuzzy = b"fuzzy" in flags
            continue
        value = codecs.escape_decode(b"".join(re.findall(_STRING, strings)))[0]
        if field.startswith(b"msgstr"):
            forms.append(value)
            continue
        if forms:
            yield key, b"\0".join(forms), is_fuzzy
            key, forms = b"", []
        if not key:
            is_fuzzy, next_is_fuzzy = next_is_fuzzy, False
        key += {b"msgctxt": value + b"\x04", b"msgid_plural": b"\0" + value}.get(field, value)
    if forms:
        yield key, b"\0".join(forms), is_fuzzy


def _messages(data: bytes | None) -> dict[bytes, bytes]:
    if data is None:
        return {}
    order = "<" if data.startswith(_LITTLE_ENDIAN) else ">"
    count, keys, texts = struct.unpack_from(order + "3I", data, 8)

    def strings(table: int) -> Iterator[bytes]:
        for length, start in struct.iter_unpack(order + "2I", data[table : table + 8 * count]):
            yield data[start : start + length]

    return dict(zip(strings(keys), strings(texts), strict=True))


def _decoded(messages: dict[bytes, bytes]) -> dict[str, str]:
    """By the charset in the catalog's header, as msgfmt may convert to UTF-8."""
    declared = re.search(rb"charset=(?!CHARSET)([\w-]+)", messages.get(b"", b""))
    charset = declared[1].decode() if declared else "utf-8"
    return {key.decode(charset): text.decode(charset) for key, text in messages.items()}
