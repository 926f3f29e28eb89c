"""Marks each control with the form that was open where it stands in the page's source.

A browser's parser gives a control to that form, even where the tree has it elsewhere: in
`<table><form><tr>` the form is left empty, and the rows follow it. The tree does not keep this.
"""

from __future__ import annotations

from html.parser import HTMLParser
from itertools import accumulate

#: The attribute that a form and its controls get, with the same value.
MARK = "data-freshcheck-form"

_CONTROLS = ("input", "select", "textarea", "button")


def marked(page: str) -> str:
    parser = _Owners(page)
    parser.feed(page)
    pieces: list[str] = []
    done = 0
    for offset, form in parser.marks:
        pieces += page[done:offset], f' {MARK}="{form}" '
        done = offset
    return "".join((*pieces, page[done:]))


class _Owners(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        #: The offset after a tag's name, with the offset of its form.
        self.marks: list[tuple[int, int]] = []
        self._line_starts = [0, *accumulate(len(line) + 1 for line in page.split("\n"))]
        self._form: int | None = None
        self._inert = ""  # the element whose content is not part of the page

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if self._inert:
            return
        line, column = self.getpos()
        offset = self._line_starts[line - 1] + column + len(f"<{tag}")
        if tag == "form" and self._form is None:
            self._form = offset
        if tag in ("form", *_CONTROLS) and self._form is not None:
            self.marks.append((offset, self._form))
        if tag in ("textarea", "template"):
            self._inert = tag

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self.handle_starttag(tag, attrs)  # in HTML the slash closes nothing

    def handle_endtag(self, tag: str) -> None:
        if tag == self._inert:
            self._inert = ""
        elif tag == "form" and not self._inert:
            self._form = None

    def parse_marked_section(self, i: int, report: int = 1) -> int:
        """A browser reads `<![` as a comment, where some Pythons raise."""
        return self.parse_bogus_comment(i)
