"""What the command and the server's process tell each other, beyond the stamp.

The command leaves a `Plan` in a folder that only its OS user can open, under a random name,
and sends that name in the `Freshcheck-Probe` header. The worker that gets the request reads
the plan and leaves its `Report` beside it. So the name is a secret that is good for one
request, the right worker answers however many there are, and nothing but the stamp and an echo
of the name ever crosses the network.

The records are named tuples: a dataclass takes a millisecond to define, which every boot would pay.
"""

from __future__ import annotations

import enum
import json
import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from . import codec
from .stamp import Stamp, State

#: Raise it in each release that changes a record here. The stored files have `state.FORMAT`.
WIRE_VERSION = 2
PROBE_HEADER = "Freshcheck-Probe"
HELLO_PATH = "/.freshcheck"  # which the middleware answers in the place of the app
#: How many seconds a probe waits for the work that its request set off, after the answer.
AFTERMATH = 3.0
STATE_FOLDER = ".freshcheck"

ENV_SWITCH = "FRESHCHECK"  # "0" turns everything off
ENV_ROOT = "FRESHCHECK_ROOT"  # the project root of a launched server
ENV_LAUNCH = "FRESHCHECK_LAUNCH"  # an id that every process of one launch carries
ENV_TASK = "FRESHCHECK_TASK"  # the same for a check's command
ENV_SERVICE = "FRESHCHECK_SERVICE"  # the name of a launched service
ENV_COMMAND = "FRESHCHECK_COMMAND"  # "TOKEN:ROOT", for a command that runs under canaries
ENV_HEAL = "FRESHCHECK_HEAL"  # replace old bytecode, do not just report it
ENV_REFUSE = "FRESHCHECK_REFUSE"  # answer 503 while stale
ENV_BANNER = "FRESHCHECK_BANNER"  # put a banner on HTML pages while not fresh
ENV_DOTENV = "FRESHCHECK_DOTENV"  # what the .env files held at launch, as salted digests
ENV_SANDBOX = "FRESHCHECK_SANDBOX"  # the socket at which a process asks for its copies of the data
ENV_ORIGINAL = "FRESHCHECK_ORIGINAL"  # in a sandbox: the working tree that its copy stands in for


class Kind(str, enum.Enum):
    """How an input shaped the process."""

    MODULE = "module"
    FILE = "file"
    MISSING = "missing"
    LISTING = "listing"
    LIBRARY = "library"
    DEPENDENCY = "dependency"


class Cause(str, enum.Enum):
    """Why an input is at fault. Each cause has its own remedy."""

    CHANGED = "changed"
    BYTECODE = "bytecode"
    INHERITED = "inherited"
    COPY = "copy"
    UNBUILT = "unbuilt"
    UNSYNCED = "unsynced"
    SHADOWED = "shadowed"
    RELINKED = "relinked"
    RESPONDER = "responder"
    ERROR = "error"
    WORKER = "worker"  # one that was started by hand
    VERSION = "version"  # the process has another version of freshcheck
    JOB = "job"  # no service of this checkout finished it


class Fault(NamedTuple):
    """One reason why a process is not fresh. Times are seconds since the epoch."""

    path: str
    state: State
    cause: Cause
    reason: str
    loaded: float | None = None
    changed: float | None = None
    product: str = ""  # for `Cause.UNBUILT`: the built file that is behind `path`


def state_of(faults: Iterable[Fault]) -> State:
    """The worst state among the faults."""
    states = {fault.state for fault in faults}
    if State.STALE in states:
        return State.STALE
    if states:
        return State.UNKNOWN
    return State.FRESH


class Input(NamedTuple):
    """An input as the process took it. The path is relative to the root, with forward slashes."""

    path: str
    kind: Kind
    digests: tuple[str, ...]  # one for each version held; for a listing, the names it found
    kept: bool  # False for what was read while serving, or only guessed at
    guessed: bool = False
    late: bool = False  # first taken after boot
    built_from: tuple[str, ...] = ()  # for a built file: its sources, and theirs


class Anchor(str, enum.Enum):
    """Where a mark goes, relative to its syntax node."""

    BEFORE = "before"  # before a statement
    AROUND = "around"  # just before an expression is evaluated
    AFTER = "after"  # once an expression has been evaluated
    GONE = "gone"  # nowhere: it names a deleted branch, which only the old code can be seen to take
    START = "start"  # first in the node's `block`
    END = "end"  # last in the node's `block`; for "handlers", when no handler matched
    READ = "read"  # when a name or an attribute gives the declaration that `block` names


TEMPLATE = "template"  # the `node` of a mark in a template
FILE = "file"  # the `node` of a mark that fires when its file is opened for reading
SETTING = "setting"  # of one that fires when Django's settings or Flask's config give its name
INSTANCE = "instance"  # of one that fires when an instance of its class gives one of its attributes
#: The marks that stand for a framework's reads, and for no expression in the project.
BY_A_FRAMEWORK = (SETTING, INSTANCE)


class When(str, enum.Enum):
    """The `block` of a mark in a template: what else must hold for it to fire."""

    ALWAYS = ""
    NO_BRANCH = "no branch"  # at an end tag: the `if` took no branch, or the `for` had no item
    SINGULAR = "singular"  # at a translated block: its count is 1
    PLURAL = "plural"
    UNKNOWN = "unknown"  # the new source cannot show it, so the mark is never watched


class Mark(NamedTuple):
    """The spot of one canary: a syntax node, told by its class name and its span in `ast` terms.

    A `match_case` has no span, so it goes by the span of its pattern.

    In a template, BEFORE fires when rendering passes the start of the span, AROUND when the operand
    in the span is evaluated, and START when any of the template is rendered. Columns there count
    characters.
    """

    path: str
    node: str
    span: tuple[int, int, int, int]  # line, column, end line, end column
    anchor: Anchor = Anchor.BEFORE
    block: str = ""


class Plan(NamedTuple):
    """What the command asks of the worker that gets one request."""

    hello: bool = False  # report, and do not call the app
    linger: float = 0.0  # stay busy this long, so that another worker takes the next hello
    marks: tuple[Mark, ...] = ()
    sources: Mapping[str, str] = MappingProxyType({})  # digest of each marked file
    reloader: bool = False  # also ask the framework's reloader what it watches
    log_in: str = ""  # with `hello`: open a Django session for this user
    log_out: tuple[str, ...] = ()  # with `hello`: end these sessions
    routes: bool = False  # with `hello`: list the app's routes
    templates: tuple[str, ...] = ()  # with `hello`: these were edited, so empty the engines' caches
    tests: tuple[str, ...] = ()  # for a command: run no tests but these, by id, class or file
    spare_tests: tuple[str, ...] = ()  # those of them that are skipped after `spare_seconds` in all
    spare_seconds: float = 0.0
    is_a_rerun: bool = False  # for a command on old code: report a module that fails to import

    def dumps(self) -> str:
        return _dumps(self)

    @classmethod
    def loads(cls, text: str) -> Plan:
        """Of another version's plan only `hello` is read. The report then shows the mismatch."""
        data = json.loads(text)
        if data["format"] != WIRE_VERSION:
            return cls(hello=data["hello"])
        return codec.decode(cls, data, trusted=True)


class Crash(NamedTuple):
    """An exception that nothing handled, at the project's innermost frame, if it has one."""

    type: str
    message: str
    path: str
    line: int
    function: str  # empty in a template
    caused_status: bool  # the response's status is its doing, so it did not come after or beside


class Raised(NamedTuple):
    """A canary whose statement raised each time that it was reached, and so has not fired."""

    mark: Mark
    error: str
    is_an_answer: bool  # a test caught it, or a framework did and it was raised on purpose


class Tested(NamedTuple):
    """One test of a command, or a module or a class of tests that could not be set up."""

    id: str
    passed: bool | None  # None if it was skipped or broken off
    error: str
    fired: tuple[int, ...]  # positions in the plan's marks
    raised: tuple[Raised, ...]
    began: float  # by `ticks`
    ended: float


def ticks() -> float:
    """Seconds, on a clock that all processes share and that freezegun leaves alone."""
    return os.times().elapsed


class Job(NamedTuple):
    """A job that the work enqueued. A retry or a scheduled one has no ticket."""

    ticket: str
    name: str
    queue: str


class Statement(NamedTuple):
    """SQL as the driver was given it, and how often. `dialect` is sqlglot's name for it."""

    text: str
    dialect: str
    times: int


class Written(NamedTuple):
    """The committed executions of a statement that writes."""

    text: str
    dialect: str
    rows: int
    uncounted: int  # the executions for which the driver gave no number of rows
    samples: tuple[Any, ...]  # in a sandbox, the parameters of the first few


class Mail(NamedTuple):
    to: tuple[str, ...]
    subject: str
    text: str = ""  # only in a sandbox


class Recorded(NamedTuple):
    """What one process saw a request, a job or a command do, besides answering."""

    queries: int = 0
    statements: tuple[Statement, ...] = ()
    writes: tuple[Written, ...] = ()
    mail: tuple[Mail, ...] = ()
    calls: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    deleted_files: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    unwatched: tuple[tuple[str, str], ...] = ()  # each field that may lack something, and why
    has_values: bool = False  # of rows and of mail


class Route(NamedTuple):
    """One entry of the app's route table, with every prefix and mount put before it."""

    pattern: str  # as in `/users/{key}`
    regex: str  # for a whole path
    name: str  # by which templates link to it
    methods: tuple[str, ...]  # empty if the framework does not know
    handlers: tuple[tuple[str, str], ...]  # the project's own, as `change.leads.Handler`
    logs_out: bool
    rows: tuple[tuple[str, str], ...] = ()  # parameters, with values that the database has
    ends: tuple[tuple[str, str], ...] = ()  # the same, of each table's oldest and newest row


class Report(NamedTuple):
    """A worker's account of itself and of one request."""

    stamp: Stamp
    pid: int
    root: str
    launch: str
    attached: bool
    python: str  # the interpreter's path
    python_version: str
    prefix: str  # its virtual environment
    faults: tuple[Fault, ...]
    inputs: tuple[Input, ...]  # dependencies are left out
    written: tuple[str, ...]  # the app's own writes in the project
    fired: tuple[int, ...] = ()  # positions in the plan's marks
    named: tuple[str, ...] = ()  # hand-placed canaries that fired
    reloader: str = ""  # "werkzeug" or "django", if one runs in this process and was asked for
    watched: tuple[str, ...] = ()  # the inputs that it watches
    done: bool = True  # False while the app still works on the request
    unwatched: tuple[Mark, ...] = ()  # marks that may have been reached without firing
    import_path: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()  # the top-level names that it has imported
    shadowed: tuple[str, ...] = ()  # variables that hide another value in a .env file
    host: str = ""  # a name that the app allows, if it refuses 127.0.0.1
    crashes: tuple[Crash, ...] = ()
    #: For `log_in`: the cookie's name and value, then the CSRF header, cookie and token.
    session: tuple[str, ...] = ()
    opened: tuple[str, ...] = ()  # files that this very work read, in the project or in a cache
    login_error: str = ""
    routes: tuple[Route, ...] = ()
    effects: Recorded | None = None  # None if it did not watch for them
    service: str = ""  # its name, in a service or a worker
    jobs: tuple[Job, ...] = ()
    raised: tuple[Raised, ...] = ()
    tests: tuple[Tested, ...] = ()
    is_a_test_run: bool = False  # pytest or unittest has looked for tests, and may have found none
    broke_import: bool = False  # a crash came from importing one of the project's modules
    unserved: bool = False  # no request has reached the app, in any process of its launch

    def dumps(self) -> str:
        return _dumps(self)

    @classmethod
    def loads(cls, text: str) -> Report:
        data = json.loads(text)
        if data["format"] != WIRE_VERSION:
            raise OtherVersionError
        return codec.decode(cls, data, trusted=True)


class OtherVersionError(ValueError):
    """The process that wrote a report has another version of freshcheck."""


def _dumps(record: Plan | Report) -> str:
    """The inner records stay arrays, which `json` writes by itself. A plan may have thousands."""
    return json.dumps({"format": WIRE_VERSION, **record._asdict()}, default=dict)
