"""Watches mail that leaves through smtplib, aiosmtplib or one of Django's local back ends."""

from __future__ import annotations

import contextlib
from typing import Any

from ..canary.patching import Hook
from .log import EffectLog
from .watching import Watching, watch

_LARGEST = 100_000  # of a message, as far as it is read


def _sendmail(log: EffectLog, client: Any, /, *args: Any, **kwargs: Any) -> Watching:
    import email
    import email.policy

    yield
    given = dict(zip(("sender", "recipients", "message"), args, strict=False)) | kwargs
    recipients = given.get("to_addrs") or given["recipients"]
    content = (given.get("msg") or given.get("message") or b"")[:_LARGEST]
    if isinstance(content, str):
        content = content.encode(errors="replace")
    message = email.message_from_bytes(content, policy=email.policy.default)
    text = ""
    with contextlib.suppress(LookupError):  # an unknown charset
        if body := message.get_body(("plain", "html")):
            text = body.get_content()
    to = [recipients] if isinstance(recipients, str) else recipients
    log.mailed(to, str(message.get("Subject", "")), text)


def _send_messages(log: EffectLog, backend: Any, /, *args: Any, **kwargs: Any) -> Watching:
    yield
    (messages,) = (*args, *kwargs.values())
    for message in messages or ():
        log.mailed(message.recipients(), str(message.subject), str(message.body))


def _smtp(module: Any, undo: contextlib.ExitStack) -> None:
    watch(undo, module.SMTP, "sendmail", _sendmail)


def _django(module: Any, undo: contextlib.ExitStack) -> None:
    watch(undo, module.EmailBackend, "send_messages", _send_messages)


PATCHES: dict[str, Hook] = {
    "smtplib": _smtp,
    "aiosmtplib": _smtp,
    "django.core.mail.backends.console": _django,
    "django.core.mail.backends.dummy": _django,
    "django.core.mail.backends.locmem": _django,
}
