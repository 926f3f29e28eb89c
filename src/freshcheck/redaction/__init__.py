"""The rules for secrets: what counts as one, and how it is hidden.

A value is a secret if it has a token's shape (`shapes`), or if it stands beside a name such as
`password` (`naming`). `search` applies that rule to requests, answers, commands and running text.
A `Redactor` hides what the rule finds, and every value that was registered with it.

Verdicts are reached on the real values. Redact a result once, as it leaves for the user.
"""

from .naming import is_identifier, is_secret
from .redactor import MASK, SHORTEST_SECRET, Redactor
from .search import FIELD, SHORTEST_COOKIE, in_answer, in_arguments, in_headers, in_request
from .token_shapes import tokens_in, without_tokens

__all__ = [
    "FIELD",
    "MASK",
    "SHORTEST_COOKIE",
    "SHORTEST_SECRET",
    "Redactor",
    "in_answer",
    "in_arguments",
    "in_headers",
    "in_request",
    "is_identifier",
    "is_secret",
    "tokens_in",
    "without_tokens",
]
