"""What became of each step, and for one that failed, the cause that its answer gives."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...client import origins, values
from ...client.response import Ending, Response
from ...errors import UsageError
from ...evidence.verdict import Ground
from ...expect import css
from ...expect.expectation import Outcome
from ..result import ProbeResult, StepResult
from ..scenario import Login, Scenario
from . import old_files
from .visitor import Played, Visitor

_LOGIN_PAGE = re.compile(r"(?i)(?<![a-z])(log[_-]?(in|on)|sign[_-]?in|authorize|sso|auth/?$)")
_LOGOUT_PAGE = re.compile(r"(?i)(log|sign)[_-]?(out|off)")
_REASON_KEYS = ("detail", "message", "error_description", "error", "errors")
_MESSAGES_SHOWN = 10


def added_to(result: ProbeResult, scenario: Scenario, playback: Sequence[Played]) -> ProbeResult:
    """The result with its steps, and with the cause of a failure where the answer shows one."""
    result = replace(result, steps=_results(scenario, playback, result.expectations))
    if result.ground is Ground.EXPECTATION:
        summary, advice = _explain(scenario, playback)
        result = replace(result, summary=summary or result.summary, next=advice or result.next)
    return old_files.named_in(result, playback)


def require_login(visitor: Visitor, login: Login) -> None:
    """Log in, for a command that has no steps to report a failure in."""
    if failed := visitor.log_in(login):
        unmet = next(each for each in failed.findings if not each.passed)
        raise UsageError(
            f"The login {login.name!r} failed at {failed.step.name}, which answered "
            f"{failed.response.status}: `{unmet.expect}` does not hold.",
            next=f"Check its credentials, and its steps under [logins.{login.name}].",
        )


def _results(
    scenario: Scenario, playback: Sequence[Played], outcomes: Sequence[Outcome]
) -> tuple[StepResult, ...]:
    failed = {outcome.step for outcome in outcomes if not outcome.passed}
    found = []
    for position, played in enumerate(playback):
        passed = played.passed and scenario.number(position) not in failed
        name = f"login {played.login}: {played.step.name}" if played.login else played.step.name
        details = {} if passed else _details(played)
        found.append(StepResult(name, passed, played.response.status, details))
    reached = sum(not played.login for played in playback)
    return (*found, *(StepResult(step.name, None) for step in scenario.steps[reached:]))


def _explain(scenario: Scenario, playback: Sequence[Played]) -> tuple[str, str]:
    """A summary and a next step if the last step failed. They are empty if no cause is known."""
    played = playback[-1]
    if played.passed:
        return "", ""
    if played.login:
        return (
            f"The login {played.login!r} failed at {played.step.name}.",
            f"Check its credentials, and its steps under [logins.{played.login}].",
        )
    subject = f"Step {len(playback)}" if len(scenario.steps) > 1 else "The request"
    cause, advice = _cause(played, scenario)
    if not cause and len(playback) < len(scenario.steps):
        # A line that did not run may well have been a later step's to reach.
        cause, advice = "does not hold", "Fix the code or that step, then run the probe again."
    if not cause:
        return "", ""
    return f"The server is fresh. {subject} {cause}.", advice


def _cause(played: Played, scenario: Scenario) -> tuple[str, str]:
    response = played.response
    status = response.status
    is_wanted = _has_a_wanted_status(played)
    if _is_sent_to_log_in(played, is_wanted):
        return "was sent to the login page", _log_in(scenario)
    if not is_wanted and status in (400, 403) and "csrf" in response.text.lower():
        also = "" if scenario.login else " If it needs a login, add --as NAME."
        if not played.step.submission:
            also += " On Django, --as USERNAME gives a JSON write its token."
        return "was refused by a CSRF check", (
            "Send the page's form with --submit SELECTOR and --field NAME=VALUE, or --capture "
            f"its token in an earlier step.{also}"
        )
    if not is_wanted and status in (401, 403):
        return f"was refused with {status}", _log_in(scenario)
    if played.obstacle:
        return f"could not be made: {str(played.obstacle).rstrip('.')}", played.obstacle.next
    if not is_wanted and 300 <= status < 400:
        return "was redirected", "Add -L to follow it, or expect `header Location`."
    if played.dead_ends:
        return "found nothing to capture", "Correct the --capture, or the code."
    if played.timed_out:
        return "did not come to hold in time", "Fix the code or the expectation, or allow longer."
    return "", ""


def _has_a_wanted_status(played: Played) -> bool:
    step, response = played.step, played.response
    if not all(each.check(response).passed for each in step.expectations if each.about_status):
        return 200 <= response.status < 300
    return step.unwanted_status(response.status) is None


def _is_sent_to_log_in(played: Played, is_wanted: bool) -> bool:
    response, asked = played.response, played.step.request.path.partition("?")[0]
    if _LOGIN_PAGE.search(asked) or _LOGOUT_PAGE.search(asked):
        return False
    is_redirect = 300 <= response.status < 400 and not is_wanted
    target = (response.header("Location") or "") if is_redirect else response.url
    return bool(_LOGIN_PAGE.search(re.sub(r"^\w+://[^/]*|\?.*", "", target)))


def _log_in(scenario: Scenario) -> str:
    if scenario.login:
        name = scenario.login.name
        return f"Check that the login {name!r} works and may do this, or use --as with another."
    return "Log in with --as NAME: a table under [logins], or on Django a username."


def _details(played: Played) -> dict[str, Any]:
    response, step = played.response, played.step
    details: dict[str, Any] = {}
    if step.request.follow or step.submission:
        details["url"] = response.url if response.left else origins.path_of(response.url)
    if 300 <= response.status < 400:
        details["location"] = response.header("Location")
    if 400 <= response.status < 500:
        details["reason"] = _reason(response)
    elif step.submission and not played.obstacle and response.is_html:
        complaints = css.texts(".errorlist, .invalid-feedback, .error, [role=alert]", response.text)
        details["reason"] = values.excerpt("; ".join(filter(None, complaints)), reach=150)
    details = {key: value for key, value in details.items() if value}
    if response.messages is not None:
        details["messages"] = list(response.messages[-_MESSAGES_SHOWN:])
        ending = response.ending or Ending.ENDED
        details["stream"] = f"{len(response.messages)} came before {ending.value}"
    return details


def _reason(response: Response) -> Any:
    """What a refusal says: the detail in its JSON, or the headings and paragraphs of its page."""
    if response.is_json:
        keys = _REASON_KEYS if isinstance(response.json, dict) else ()
        return next((response.json[key] for key in keys if key in response.json), response.json)
    text = response.text
    if response.is_html:
        parts = [part for tag in ("h1", "pre", "p") for part in css.texts(tag, text)[:2]]
        text = " ".join(parts or css.texts("body", text))
    return values.excerpt(" ".join(text.split()), reach=150)
