"""CSS selectors, and the text of the elements that they select."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_OF_A_TABLE = re.compile(
    r"(?i)<((?P<whole>html|body|template|script|table)|t[rdh]|tbody|thead|tfoot|caption|colgroup)\b"
)
_ADDED = "data-freshcheck-added"
_UNREAD = {"script", "style", "template"}
# Elements that a browser sets apart, so that `<td>1</td><td>2</td>` does not read as "12".
_SET_APART = {"br", "hr", "p", "div", "li", "dt", "dd", "tr", "td", "th", "option", "pre"}
_SET_APART |= {"h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "nav"}


def is_selector(selector: str) -> bool:
    try:
        LexborHTMLParser("").css(selector)
    except (SelectolaxError, ValueError):
        return False
    return True


def texts(selector: str, html: str) -> list[str]:
    """The text of each selected element, with runs of white space as one space."""
    return [_text(element) for element in _select(parse(html), selector)]


def attributes(selector: str, name: str, html: str) -> list[str]:
    """The attribute's value in each selected element that has it."""
    found = (element.attributes for element in _select(parse(html), selector))
    return [each[name.lower()] or "" for each in found if name.lower() in each]


def without(selector: str, html: str) -> str:
    """The page without the selected elements."""
    page = parse(html)
    # Children go first, as they are freed with their parent.
    for element in reversed(_select(page, selector)):
        if element.tag == "html":
            return ""
        element.decompose()
    return page.html or ""


def parse(html: str) -> LexborHTMLParser:
    """Parse a page. Bare table rows, as htmx is sent, get a table, or their tags would be lost."""
    first = _OF_A_TABLE.search(html)
    is_a_fragment = first and not first["whole"]
    return LexborHTMLParser(f"<table {_ADDED}>{html}</table>" if is_a_fragment else html)


def _select(page: LexborHTMLParser, selector: str) -> list[LexborNode]:
    # An element comes once for each selector in a list that it matches.
    found = {element.mem_id: element for element in page.css(selector)}
    return [element for element in found.values() if _ADDED not in element.attributes]


def _text(element: LexborNode) -> str:
    pieces = []
    pending: list[LexborNode | str] = [*_children_last_first(element)]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif node.tag == "-text":
            pieces.append(node.text_content or "")
        elif node.tag not in _UNREAD:
            gap = " " if node.tag in _SET_APART else ""
            pending += [gap, *_children_last_first(node), gap]
    return " ".join("".join(pieces).split())


def _children_last_first(node: LexborNode) -> list[LexborNode]:
    return list(node.iter(include_text=True))[::-1]
