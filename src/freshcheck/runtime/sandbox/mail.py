"""Hands outgoing mail to the sandbox: from smtplib, aiosmtplib and Django's local back ends."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any

from ..import_hooks import Patches
from .line import ask

_FEATURES = [
    b"250-freshcheck",
    b"250-8BITMIME",
    b"250-SMTPUTF8",
    b"250-STARTTLS",
    b"250 AUTH PLAIN",
]
_REPLIES = {b"EHLO": _FEATURES, b"AUTH": [b"235 ok"], b"DATA": [b"354 ok"], b"QUIT": [b"221 ok"]}


def _deliver(recipients: Iterable[str], content: bytes) -> None:
    ask("mail", recipients=list(recipients), content=content.decode("latin-1"))


class _Server:
    """Stands where smtplib has its socket, and accepts everything."""

    def __init__(self, *address: object) -> None:
        self._replies = [b"220 freshcheck"]
        self._recipients: list[str] = []
        self._content: bytes | None = None

    def sendall(self, data: bytes) -> None:
        if self._content is None:
            self._obey(data)
            return
        self._content += data
        if self._content.endswith(b"\r\n.\r\n"):
            _deliver(self._recipients, re.sub(rb"(?m)^\.", b"", self._content[:-3]))
            self._content = None
            self._replies.append(b"250 ok")

    def _obey(self, line: bytes) -> None:
        verb = line[:4].upper()
        if verb == b"MAIL":
            self._recipients = []
        elif verb == b"RCPT":
            self._recipients += re.findall("<(.*?)>", line.decode())
        elif verb == b"DATA":
            self._content = b""
        self._replies += _REPLIES.get(verb, [b"250 ok"])

    def makefile(self, mode: str) -> _Server:
        return self

    def readline(self, limit: int) -> bytes:
        return self._replies.pop(0) + b"\r\n" if self._replies else b""

    def close(self) -> None:
        pass


def _smtplib(module: Any) -> None:
    for name in ("SMTP", "SMTP_SSL"):
        getattr(module, name, module.SMTP)._get_socket = staticmethod(_Server)
    module.SMTP.starttls = lambda *args, **kwargs: (220, b"ok")


def _aiosmtplib(module: Any) -> None:
    async def accept(*args: Any, **kwargs: Any) -> Any:
        return module.SMTPResponse(250, "ok")

    async def sendmail(self: Any, sender: str, recipients: Any, message: Any, **kwargs: Any) -> Any:
        content = message.encode() if isinstance(message, str) else message
        _deliver([recipients] if isinstance(recipients, str) else recipients, content)
        return {}, "ok"

    greetings = ("connect", "ehlo", "helo", "_ehlo_or_helo_if_needed", "starttls", "login")
    for name in (*greetings, "noop", "rset", "quit"):
        setattr(module.SMTP, name, accept)
    module.SMTP.sendmail = sendmail


def _django_backend(module: Any) -> None:
    original = module.EmailBackend.send_messages

    @functools.wraps(original)
    def send_messages(self: Any, messages: Any) -> Any:
        messages = list(messages)
        for message in messages:
            _deliver(message.recipients(), message.message().as_bytes())
        return original(self, messages)

    module.EmailBackend.send_messages = send_messages


PATCHES: Patches = {
    "smtplib": _smtplib,
    "aiosmtplib": _aiosmtplib,
    "django.core.mail.backends.console": _django_backend,
    "django.core.mail.backends.dummy": _django_backend,
    "django.core.mail.backends.locmem": _django_backend,
}
