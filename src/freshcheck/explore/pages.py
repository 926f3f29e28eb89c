"""The requests that an answer offers: its links, its redirect, its forms and htmx's requests."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .. import redaction
from ..client import origins, values
from ..client.forms import Field, FormError, Submission
from ..client.request import Request
from ..client.response import Response
from ..expect import css
from .candidate import MADE_UP_TOKEN, Candidate, Keys, Source, quoted, with_csrf_token
from .cookies import attributes_by_cookie
from .hints import Hints
from .uploads import Uploads

_LARGEST = 2_000_000
_LINKS = 1000  # of one answer
_HTMX = 100  # elements of one method, in one answer
_CHOICES = 4  # further ways to fill in one form
_NO_HINTS = Hints()
_LINK_ATTRIBUTE = re.compile(r"href|src|hx-get|data-[\w-]*(url|href|src)")
_CSRF_FIELD = re.compile(r"(?i)[\w-]*[cx]srf[\w-]*|nonce")
_CSRF_IN_A_SCRIPT = r"(?i)[cx]srf[\w-]*\W? ?[:=] ?\W([\w.+/=-]{16,})"
_BY_TYPE = {
    "email": "someone@example.com",
    "url": "https://example.com/",
    "number": "1",
    "range": "1",
    "tel": "+12025550123",
    "date": "2030-01-01",
    "time": "12:00",
    "datetime-local": "2030-01-01T12:00",
    "color": "#000000",
}
_BY_NAME = {"mail": "email", "url": "url", "phone": "tel", "date": "date"}
_BY_NAME |= dict.fromkeys(("count", "quantity", "qty", "amount", "price"), "number")
_BY_NAME |= dict.fromkeys(("integer", "decimal", "float", "boolean"), "number")
_NOT_TYPED = ("hidden", "submit", "button", "image", "reset", "file", "checkbox", "password")


def sample_for(name: str, kind: str = "", *, declared_as: str = "") -> str:
    """A value that a field is likely to accept, by its HTML type, its class or its name.

    Each field has a text of its own, so that one which is stored in another's column shows.
    """
    texts = (declared_as.lower(), name.lower())
    guessed = next((_BY_NAME[word] for text in texts for word in _BY_NAME if word in text), "")
    text = "my-" + re.sub(r"[^a-z0-9]", "", name.lower())[-12:]
    return _BY_TYPE.get(kind) or _BY_TYPE.get(guessed, text)


class Page:
    """`home` is the server's URL, and `origin` is what the app takes for its own."""

    def __init__(self, path: str, response: Response, home: str, origin: str) -> None:
        self._path, self._response, self._home, self._origin = path, response, home, origin
        self.is_readable = len(response.body) < _LARGEST
        is_html = self.is_readable and response.is_html
        self._document = LexborHTMLParser(response.text if is_html else "")

    def links(self) -> Iterator[Candidate]:
        for link in itertools.islice(dict.fromkeys(self._links()), _LINKS):
            if path := self._local(link):
                yield Candidate("GET", path, source=Source.LINK)

    def _links(self) -> Iterator[str]:
        response = self._response
        yield response.header("Location") or ""
        if self.is_readable and response.is_json:
            texts = (leaf for leaf in values.leaves(response.json) if isinstance(leaf, str))
            yield from (text for text in texts if re.fullmatch(r"(/|https?://)\S*", text))
        for node in self._document.css("*"):
            pairs = node.attributes.items()
            yield from (value for name, value in pairs if value and _LINK_ATTRIBUTE.fullmatch(name))

    def _local(self, link: str) -> str | None:
        """The path to request, unless the link leaves the server."""
        try:
            url = urljoin(self._response.url, link.strip())
        except ValueError:
            return None
        if not (origins.same(url, self._home) or origins.same(url, self._origin)):
            return None
        mount, path = urlsplit(self._home).path.rstrip("/"), origins.path_of(url)
        return quoted(path[len(mount) :]) if path.startswith(mount + "/") else None

    def forms(
        self, hints: Hints = _NO_HINTS, uploads: Uploads | None = None
    ) -> Iterator[Candidate]:
        """Each with the choices that the edit names, then just filled in, then as it stands."""
        for form in self._document.css("form"):
            target = self._local(form.attributes.get("action") or "")
            # A button may send the form elsewhere, even to a path that is never to be requested.
            if target is None or form.css_first("[formaction]"):
                continue
            blanks = dict(_blanks(form))
            choices = list(dict.fromkeys(_hinted(form, hints)))[:_CHOICES]
            if (form.attributes.get("method") or "").lower() != "post":
                for fields in (*(blanks | dict([choice]) for choice in choices), blanks):
                    yield from self._as_a_query(form, target, fields)
                continue
            for control in form.css("input[type=file][name]"):
                name, accept = control.attributes["name"], control.attributes.get("accept")
                if name and uploads:
                    blanks[name] = f"@{uploads.path_for(name, accept or '')}"
            switches = [each for each in form.css("[name]") if _is_named(each, hints.switches)]
            source = Source.EARLIER if switches else Source.LINK
            for selector in self._ways_to_submit(form, switches):
                for fields in (*(blanks | dict([choice]) for choice in choices), blanks, {}):
                    filled = (("field", f"{name}={value}") for name, value in fields.items())
                    keys = (("submit", selector), *filled)
                    if "${" not in repr(keys):
                        yield Candidate("POST", target, keys, self._path, source)
                source = Source.LINK

    def htmx_requests(self) -> Iterator[Candidate]:
        """As htmx sends them: with its header, the fields of the form around, and `hx-vals`."""
        for method in ("get", "post", "put", "patch", "delete"):
            for node in self._document.css(f"[hx-{method}], [data-hx-{method}]")[:_HTMX]:
                target = self._local(_htmx(node, method))
                if target is None:
                    continue
                keys: Keys = (("headers", "HX-Request: true"),)
                if (aim := _htmx(node, "target")).startswith("#"):
                    keys += (("headers", f"HX-Target: {aim[1:]}"),)
                query = urlencode(self._htmx_fields(node, with_form=method != "get"))
                if method != "get":
                    keys += made_up_token(self._response)
                if method in ("get", "delete") and query:
                    target += ("&" if "?" in target else "?") + query
                elif query:
                    keys += (("data_raw", query),)
                if "${" not in repr(keys):
                    yield Candidate(method.upper(), target, keys, source=Source.LINK)

    def _htmx_fields(self, node: LexborNode, *, with_form: bool) -> dict[str, str]:
        form: LexborNode | None = node
        while with_form and form and form.tag != "form":
            form = form.parent
        scope = form or node
        fields = {}
        for control in scope.css("input[name], textarea[name]"):
            kind = (control.attributes.get("type") or "").lower()
            if kind not in ("checkbox", "radio", "submit") or "checked" in control.attributes:
                value = control.attributes.get("value") or control.text()
                fields[control.attributes["name"] or ""] = value
        for select in scope.css("select[name]"):
            if option := select.css_first("option[selected]"):
                fields[select.attributes["name"] or ""] = option.attributes.get("value") or ""
        fields |= _blanks(scope)
        if node.tag == "button" and node.attributes.get("name"):
            fields[node.attributes["name"] or ""] = node.attributes.get("value") or ""
        with contextlib.suppress(ValueError, AttributeError):
            fields |= {key: str(value) for key, value in json.loads(_htmx(node, "vals")).items()}
        return {
            name: value for name, value in fields.items() if not redaction.is_secret(name, value)
        }

    def _as_a_query(
        self, form: LexborNode, target: str, fields: Mapping[str, str]
    ) -> Iterator[Candidate]:
        """A form that names no method may also be one that a script posts."""
        filled = tuple(Field(name, value) for name, value in fields.items())
        try:
            submission = Submission(next(self._ways_to_submit(form), "form"), filled)
            sent = submission.request(self._response, Request(self._path)).path
        except FormError:
            return
        pairs = parse_qsl(sent.partition("?")[2], keep_blank_values=True)
        query = urlencode([pair for pair in pairs if not redaction.is_secret(*pair)])
        if query:
            yield Candidate("GET", f"{target.partition('?')[0]}?{query}", source=Source.LINK)
        if query and "method" not in form.attributes:
            token = self.csrf_token
            keys, page = (with_csrf_token(token), self._path) if token else ((), "")
            yield Candidate("POST", target, (*keys, ("data_raw", query)), page, Source.LINK)

    def _ways_to_submit(
        self, form: LexborNode, switches: Sequence[LexborNode] = ()
    ) -> Iterator[str]:
        """A button among `switches`, the form itself, and each further button that has a name."""
        options = [_having("form", form, key) for key in ("id", "action", "name", "class")]
        options += [f"form:has({_having('', each, 'name')})" for each in form.css("[name]")]
        if selector := next(filter(self._is_unique, ("form", *options)), None):
            buttons = form.css("button[name], input[type=submit][name]")
            wanted = {each.mem_id for each in switches}
            named = {b.attributes["name"]: b for b in reversed(buttons) if b.mem_id in wanted}
            yield from (_pressing(selector, button) for button in named.values())
            yield selector
            yield from (_pressing(selector, button) for button in buttons[1:4])

    def _is_unique(self, selector: str) -> bool:
        return css.is_selector(selector) and len(self._document.css(selector)) == 1

    @cached_property
    def csrf_token(self) -> str:
        """What would capture the page's CSRF token: from a field, a meta tag or a script."""
        for tag, attribute in (("input", "value"), ("meta", "content")):
            for node in self._document.css(f"{tag}[name][{attribute}]"):
                if _CSRF_FIELD.fullmatch(node.attributes["name"] or ""):
                    return f"css [name={node.attributes['name']}] @{attribute}"
        if self._response.is_html and re.search(_CSRF_IN_A_SCRIPT, self._response.text[:_LARGEST]):
            return f"body matches {json.dumps(_CSRF_IN_A_SCRIPT)}"
        return ""


def made_up_token(page: Response) -> Keys:
    """Django takes any token that equals its cookie, which it sets with each page that has one."""
    names = [name for name in attributes_by_cookie(page) if name.endswith("csrftoken")]
    if not names:
        return ()
    return ("cookies", f"{names[0]}={MADE_UP_TOKEN}"), ("headers", f"X-CSRFToken: {MADE_UP_TOKEN}")


def _htmx(node: LexborNode, name: str) -> str:
    return node.attributes.get(f"hx-{name}") or node.attributes.get(f"data-hx-{name}") or ""


def _hinted(form: LexborNode, hints: Hints) -> Iterator[tuple[str, str]]:
    """The fields of the form, each with a value that the edit names or compares it with."""
    for control in form.css("input[name], textarea[name], select[name]"):
        name, kind = control.attributes["name"] or "", control.attributes.get("type")
        offered = [each.attributes.get("value") or each.text() for each in control.css("option")]
        if kind in ("radio", "checkbox"):
            offered = [control.attributes.get("value") or "on"]
        for value in offered:
            if value in hints.strings or (kind == "checkbox" and name in hints.strings):
                yield name, value
        if kind not in ("file", "password", "submit"):
            yield from (pair for pair in hints.pairs if pair[0] == name)


def _is_named(control: LexborNode, names: Collection[str]) -> bool:
    return control.attributes.get("name") in names or control.attributes.get("value") in names


def _pressing(form: str, button: LexborNode) -> str:
    pressed = f"{form} {_having('', button, 'name')}"
    return _having(pressed, button, "value") if "value" in button.attributes else pressed


def _having(selector: str, node: LexborNode, attribute: str) -> str:
    value = node.attributes.get(attribute) or ""
    if attribute == "id" and re.fullmatch(r"[A-Za-z][\w-]*", value):
        return f"{selector}#{value}"
    return f"{selector}[{attribute}={json.dumps(value, ensure_ascii=False)}]"


def _blanks(form: LexborNode) -> Iterator[tuple[str, str]]:
    """A value for each field that a person would have to fill in."""
    chosen = {each.attributes.get("name") for each in form.css("[checked]")}
    for control in form.css("input[name], textarea[name], select[name]"):
        attributes = control.attributes
        name, kind = attributes["name"] or "", (attributes.get("type") or "").lower()
        is_required = "required" in attributes
        if not name or "=" in name or "disabled" in attributes or name in chosen:
            continue
        if control.tag == "select":
            offered = (
                each.attributes.get("value") for each in control.css("option:not([disabled])")
            )
            first = next(filter(None, offered), None)
            if first and not control.css("[selected]:not([value=''])"):
                yield name, first
        elif kind == "radio" or (kind == "checkbox" and is_required):
            chosen.add(name)
            yield name, attributes.get("value") or "on"
        elif kind not in _NOT_TYPED and not (attributes.get("value") or control.text().strip()):
            yield name, attributes.get("min") or sample_for(name, kind)
