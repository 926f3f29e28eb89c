"""Fills in a page's form and makes the request that a browser would, with no JavaScript."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode, urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..errors import UsageError
from . import form_owners, input_values, origins
from .outgoing import Part, multipart
from .request import Request, to_bytes
from .response import Response

_BUTTONS = ("submit", "image")
_NO_FILE = "freshcheck-no-file"
_CHOICES = ("checkbox", "radio")
_ON, _OFF = ("on", "true", "yes", "1"), ("", "off", "false", "no", "0")


class FormError(UsageError):
    """The page does not have the form or the field that the step names."""


@dataclass(frozen=True)
class Upload:
    filename: str = ""
    content: bytes = field(default=b"", repr=False)
    media_type: str = "application/octet-stream"


@dataclass(frozen=True)
class Field:
    """A `--field`. For `NAME=@FILE`, `upload` is that file if there is one."""

    name: str
    value: str = field(repr=False)
    upload: Upload | None = None


@dataclass(frozen=True)
class Submission:
    """One `--submit` with its fields. `selector` finds a form, or the button to press."""

    selector: str
    fields: tuple[Field, ...] = ()

    def request(self, page: Response, base: Request) -> Request:
        """The request that submits the form on `page`. `base` has the step's headers and flags."""
        document = LexborHTMLParser(form_owners.marked(page.text))
        form = self._choose(document)
        names = form.names()
        if unknown := [each.name for each in self.fields if each.name not in names]:
            raise FormError(
                f"the form has no field `{unknown[0]}`; it has {', '.join(names) or 'none'}",
                next="Name one of those with --field.",
            )
        start = document.css_first("base[href]")
        home = urljoin(page.url, _attribute(start, "href")) if start else page.url
        action = form.setting("action", self.fields).strip()
        url = urljoin(home, action) if action else page.url
        origin = origins.of(page.url, base.header("Host"))
        if not (origins.same(url, page.url) or origins.same(url, origin)):
            raise FormError(
                f"the form goes to another origin, {origins.of(url)}",
                next="Choose a form that this server handles.",
            )
        request = replace(base, path=origins.path_of(url), rooted=True)
        request = request.with_defaults([("Referer", origin + origins.path_of(page.url))])
        entries = list(form.entries(self.fields))
        if form.setting("method", self.fields).lower() != "post":
            return replace(request, path=f"{request.path.partition('?')[0]}?{_encoded(entries)}")
        media_type, body = _body(entries, form.setting("enctype", self.fields).lower())
        request = request.with_defaults([("Origin", origin), ("Content-Type", media_type)])
        return replace(request, method="POST", body=body)

    def _choose(self, document: LexborHTMLParser) -> _Form:
        """The one form that the selector and the fields single out. Raises FormError otherwise."""
        forms = [_Form(document, node) for node in document.css("form")]
        selected = {node.mem_id for node in document.css(self.selector)}
        found = []
        for form in forms:
            buttons = [each for each in form.buttons if each.mem_id in selected]
            if form.node.mem_id in selected:
                found.append(form)
            elif buttons:
                found.append(_Form(document, form.node, buttons[0]))
        wanted = {each.name for each in self.fields}
        found = [form for form in found if wanted <= set(form.names())] or found
        if len(found) == 1:
            return found[0]
        listed = ", ".join(form.label for form in (found or forms)[:20]) or "none"
        if found:
            raise FormError(
                f"`{self.selector}` matches {len(found)} forms: {listed}",
                next="Give --submit a selector that matches one.",
            )
        raise FormError(
            f"no form or submit button matches `{self.selector}`; the page's forms are {listed}",
            next="Give --submit one of those, or the path of the page that has the form.",
        )


class _Form:
    """A form and its enabled controls. `pressed` is the button that the selector found."""

    def __init__(
        self, document: LexborHTMLParser, node: LexborNode, pressed: LexborNode | None = None
    ) -> None:
        self.node, self._pressed = node, pressed
        everything = document.css("input, select, textarea, button")
        self._controls = [each for each in everything if self._owns(each) and _is_enabled(each)]
        self.buttons = [each for each in self._controls if _type(each) in _BUTTONS]

    def _owns(self, control: LexborNode) -> bool:
        if "form" in control.attributes:
            return _attribute(control, "form") == self.node.attributes.get("id")
        if opened := _attribute(control, form_owners.MARK):
            return opened == _attribute(self.node, form_owners.MARK)
        return any(each.mem_id == self.node.mem_id for each in _ancestors(control))

    @property
    def label(self) -> str:
        if name := _attribute(self.node, "id"):
            return f"form#{name}"
        for key in ("name", "action", "class"):
            if value := _attribute(self.node, key):
                return f'form[{key}="{value}"]'
        return f"form with {'/'.join(self.names()) or 'no field'}"

    def names(self) -> list[str]:
        return list(filter(None, dict.fromkeys(_attribute(c, "name") for c in self._controls)))

    def setting(self, name: str, fields: Sequence[Field]) -> str:
        """`action`, `method` or `enctype`, which the pressed button may override."""
        button = self._button(fields)
        return (_attribute(button, f"form{name}") if button else "") or _attribute(self.node, name)

    def _button(self, fields: Sequence[Field]) -> LexborNode | None:
        """The button to press: the selected one, one that a field names, or that of Enter."""
        given = {each.name: each.value for each in fields}
        named = [each for each in self.buttons if _attribute(each, "name") in given]
        exact = [b for b in named if _attribute(b, "value") == given[_attribute(b, "name")]]
        return self._pressed or next(iter(exact or named or self.buttons), None)

    def entries(self, fields: Sequence[Field]) -> Iterator[tuple[str, str | Upload]]:
        """The names and values to send, in the page's order. A field replaces all of its name."""
        button, done = self._button(fields), set()
        for control in self._controls:
            name, kind = _attribute(control, "name"), _type(control)
            given = [each for each in fields if each.name == name]
            if kind in _BUTTONS and not (button and control.mem_id == button.mem_id):
                continue
            if kind == "image":
                yield from ((f"{name}.{axis}".lstrip("."), "0") for axis in "xy")
            elif name and not given:
                yield from ((name, value) for value in _defaults(control))
            elif name and name not in done:
                done.add(name)
                group = [each for each in self._controls if _attribute(each, "name") == name]
                yield from ((name, value) for each in given for value in _given(group, each))


def _defaults(control: LexborNode) -> Sequence[str | Upload]:
    """What a control sends if nobody touches it."""
    kind = _type(control)
    if kind in _CHOICES:
        return [_choice(control)] if "checked" in control.attributes else []
    if kind == "select":
        options = control.css("option")
        chosen = [each for each in options if "selected" in each.attributes]
        if "multiple" not in control.attributes:
            chosen = chosen[-1:] or list(filter(_is_enabled, options))[:1]
        return [_option(each) for each in chosen if _is_enabled(each)]
    if kind == "textarea":
        return [control.text()]
    if kind == "file":
        return [Upload()]
    return [] if kind in ("button", "reset") else [input_values.cleaned(kind, control.attributes)]


def _given(group: Sequence[LexborNode], given: Field) -> Sequence[str | Upload]:
    """What to send for a `--field`. A value that the page does not offer is sent as it is."""
    kinds = [_type(each) for each in group]
    if "file" in kinds and given.value:
        if given.upload is None:
            raise FormError(
                f"`{given.name}` takes a file, and none that can be read was named",
                next=f"For example: --field {given.name}=@photo.png",
            )
        return [given.upload]
    boxes = [_choice(each) for each in group if _type(each) == "checkbox"]
    if boxes and given.value not in boxes:
        if given.value.lower() in _OFF:
            return [_attribute(each, "value") for each in group if _type(each) == "hidden"]
        if len(boxes) == 1 and given.value.lower() in _ON:
            return boxes
    options = [option for each in group for option in each.css("option")]
    if given.value not in map(_option, options):
        labelled = [each for each in options if " ".join(each.text().split()) == given.value]
        return [_option(labelled[0]) if labelled else given.value]
    return [given.value]


def _body(entries: Sequence[tuple[str, str | Upload]], enctype: str) -> tuple[str, bytes]:
    if enctype == "multipart/form-data" and entries:
        body, boundary = multipart([_part(name, value) for name, value in entries])
        # httpx leaves out an empty file name, which is how a browser says "no file".
        blank = f'filename="{_NO_FILE}"'.encode()
        return f"{enctype}; boundary={boundary}", body.replace(blank, b'filename=""')
    if enctype == "text/plain":
        return enctype, b"".join(b"%s=%s\r\n" % (to_bytes(n), _bytes(v)) for n, v in entries)
    return "application/x-www-form-urlencoded", _encoded(entries).encode()


def _part(name: str, value: str | Upload) -> Part:
    if isinstance(value, Upload):
        return name, (value.filename or _NO_FILE, value.content, value.media_type)
    return name, (None, _bytes(value), None)


def _encoded(entries: Sequence[tuple[str, str | Upload]]) -> str:
    return urlencode([(name, _bytes(value)) for name, value in entries])


def _bytes(value: str | Upload) -> bytes:
    text = value.filename if isinstance(value, Upload) else value
    return to_bytes(re.sub(r"\r\n|\r|\n", "\r\n", text))


def _type(control: LexborNode) -> str:
    if control.tag in ("select", "textarea"):
        return control.tag
    return _attribute(control, "type").lower() or ("submit" if control.tag == "button" else "text")


def _choice(control: LexborNode) -> str:
    return _attribute(control, "value") if "value" in control.attributes else "on"


def _option(option: LexborNode) -> str:
    if "value" in option.attributes:
        return _attribute(option, "value")
    return " ".join(option.text().split())


def _is_enabled(control: LexborNode) -> bool:
    groups = (each for each in _ancestors(control) if each.tag in ("fieldset", "optgroup"))
    return not any("disabled" in each.attributes for each in (control, *groups))


def _ancestors(node: LexborNode) -> Iterator[LexborNode]:
    while parent := node.parent:
        yield parent
        node = parent


def _attribute(node: LexborNode, name: str) -> str:
    return node.attributes.get(name) or ""
