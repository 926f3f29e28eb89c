"""Finds the changed operands of `a and b` and `a if b else c`, which may go unevaluated."""

from __future__ import annotations

from .parser import OUTPUT, Element, Word

Operand = tuple[str, list[Word]]  # the keyword before it, and its words


def changed_operands(old: Element, new: Element) -> list[list[Word]]:
    """The words of each operand that differs. Empty if the tag counts as changed in whole."""
    if old.name != new.name or new.name not in (OUTPUT, "if", "elif", "set"):
        return []
    (old_lead, before), (new_lead, after) = _split(old), _split(new)
    if old_lead != new_lead or len(after) < 2 or not all(words for _, words in after):
        return []
    keywords = [keyword for keyword, _ in after]
    if keywords[: len(before)] != [keyword for keyword, _ in before]:
        return []
    if "if" in keywords[len(before) :]:
        return []
    return [
        words
        for index, (_, words) in enumerate(after)
        if index >= len(before) or _texts(words) != _texts(before[index][1])
    ]


def sides_in(tag: Element) -> list[list[Word]]:
    """The operands that may be skipped, but for lone literals and names, which cannot raise."""
    if tag.name not in (OUTPUT, "if", "set"):
        return []
    operands = _split(tag)[1]
    is_conditional = any(keyword == "if" for keyword, _ in operands)
    sides = []
    for keyword, words in operands:
        may_be_skipped = keyword in ("and", "or", "else") or (not keyword and is_conditional)
        is_lone = len(words) == 1 and (words[0].text[0] in "\"'" or "." not in words[0].text)
        if may_be_skipped and words and not is_lone:
            sides.append(words)
    return sides


def _split(tag: Element) -> tuple[list[str], list[Operand]]:
    """The words before the tag's expression, and the operands outside any brackets."""
    texts = _texts(list(tag.words))
    lead = 0 if tag.name == OUTPUT else 1
    if tag.name == "set":
        lead = texts.index("=") + 1 if "=" in texts else len(texts)
    operands: list[Operand] = [("", [])]
    depth = 0
    for word in tag.words[lead:]:
        depth += (word.text in ("(", "[", "{")) - (word.text in (")", "]", "}"))
        if depth == 0 and word.text == ",":
            return texts[:lead], []
        if depth == 0 and word.text in ("and", "or", "if", "else"):
            operands.append((word.text, []))
        else:
            operands[-1][1].append(word)
    return texts[:lead], operands


def _texts(words: list[Word]) -> list[str]:
    return [word.text for word in words]
