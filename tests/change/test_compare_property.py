"""Mutate a generated program, and hold its canaries against what the program itself logs."""

import contextlib
import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshcheck.change.astdiff.compare import compare_source
from freshcheck.runtime.canary.instrument import BEGIN, FIRE, RAISED, instrument

# `#` becomes a number of its own, `?` one of the inputs, and `@` a block.
SIMPLE = [
    ["log(#)"],
    ["y = log(#)"],
    ["y = (", "    log(#)", ")"],
    ["return log(#)"],
    ["raise KeyError(log(#))"],
    ["log(#) if ? else log(#)"],
    ["? and log(#)"],
    ["[log(#) for _ in range(?)]"],
    ["call(?, lambda: log(#))"],
]
COMPOUND = [
    ["if ?:", "@"],
    ["if ?:", "@", "else:", "@"],
    ["if ?:", "@", "elif ?:", "@", "else:", "@"],
    ["for _ in range(?):", "@", "else:", "@"],
    ["with suppress(KeyError):", "@"],
    ["try:", "@", "except KeyError:", "@", "else:", "@"],
    ["try:", "@", "finally:", "@"],
    ["match ?:", "  case 0:", "@", "  case _:", "@"],
    ["def inner():", "@", "call(?, inner)"],
]
INPUTS = list(itertools.product((0, 1), repeat=3))
NEW = 9999


@st.composite
def programs(draw):
    numbers = itertools.count()

    def block(depth):
        for _ in range(draw(st.integers(1, 3))):
            for line in draw(st.sampled_from(SIMPLE + COMPOUND * (depth < 3))):
                if line == "@":
                    yield from block(depth + 1)
                else:
                    line = re.sub("#", lambda _: str(next(numbers)), line)
                    yield "    " * depth + line.replace("?", draw(st.sampled_from("abc")))

    return ["def f(a, b, c):", *block(1)]


def run(lines, inputs, canaries=()):
    logged, fired = [], set()
    space = {
        FIRE: fired.add,
        BEGIN: id,
        RAISED: id,
        "log": logged.append,
        "call": lambda wanted, function: wanted and function(),
        "suppress": contextlib.suppress,
    }
    exec(instrument(encoded(lines), "app.py", dict(enumerate(c.mark for c in canaries))), space)
    with contextlib.suppress(KeyError):
        space["f"](*inputs)
    return logged, any(not (canaries[n].guards or canaries[n].is_a_side) for n in fired)


def encoded(lines):
    return "\n".join(lines).encode()


def check(old, new, witness):
    """The edit is exercised exactly when `witness` logs the new number."""
    canaries = compare_source("app.py", encoded(old), encoded(new)).canaries
    for inputs in INPUTS:
        logged, exercised = run(new, inputs, canaries)
        assert logged == run(new, inputs)[0]
        assert exercised == (NEW in run(witness, inputs)[0]), "\n".join([*old, *new, str(inputs)])


def with_line(program, data, added):
    starts = [n for n, line in enumerate(program) if re.match(r" +(y|if|for|try|ret|rai|\[)", line)]
    position = data.draw(st.sampled_from([*starts, len(program)]))
    beside = program[position] if position < len(program) else program[1]
    indent = beside[: len(beside) - len(beside.lstrip())]
    return [*program[:position], *(indent + line for line in added), *program[position:]]


seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.mark.long
@seeded
@given(programs(), st.data())
def test_a_changed_call(program, data):
    text = "\n".join(program)
    call = data.draw(st.sampled_from(re.findall(r"log\(\d+\)", text)))
    changed = text.replace(call, f"log({NEW})").split("\n")
    check(program, changed, changed)


@seeded
@given(programs(), st.data())
def test_an_added_statement_or_branch(program, data):
    added = data.draw(st.sampled_from([[f"log({NEW})"], ["if a == b:", f"    log({NEW})"]]))
    longer = with_line(program, data, added)
    check(program, longer, longer)


@pytest.mark.long
@seeded
@given(programs(), st.data())
def test_a_deleted_statement(program, data):
    longer = with_line(program, data, [f"log({NEW})"])
    check(longer, program, longer)


@pytest.mark.long
@seeded
@given(programs())
def test_a_new_branch_beside_everything(program):
    body = [f"    {line}" for line in program[1:]]
    forked = [program[0], "    if a == b:", f"        log({NEW})", "    else:", *body]
    check(program, forked, forked)


@pytest.mark.long
@seeded
@given(programs())
def test_a_new_handler_around_everything(program):
    body = [f"    {line}" for line in program[1:]]
    wrapped = [program[0], "    try:", *body, "    except LookupError:", f"        log({NEW})"]
    check(program, wrapped, wrapped)
