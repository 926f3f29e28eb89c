"""Edits with several places, with or without a crash planted in one, held against the proof.

Each edit has three views from the generator, a conditional value, a constant and a field. What is
broken and what each request answers is found by running the code, without freshcheck.
"""

import json
import random
import re
import shutil

from freshcheck.config import load_config
from freshcheck.probe import probe
from freshcheck.proof.api import read_proof
from tests.edits.generator import FIXES, INPUTS, numbered, side

KINDS = ("statement", "side", "constant", "field")
VIEW = """

def {name}(query):
    x, out = int(query["x"]), []
    try:
{body}
    except KeyError:
        out.append("not found")
    return {{"value": " ".join(map(str, out))}}
"""
HEAD = """\
DIVISOR = {constant}


class Limits:
    step = {field}


def find(x, missing):
    if x == missing:
        raise KeyError(x)
    return "Ada"
"""
SHARED = (
    "if x == 1:| out.append(60 // DIVISOR)|if x == 2:| out.append(60 // Limits.step)"
    "|+out.append(str(x) if x == N else 'z')|-out.append('a')|+out.append('b')"
)
WORKING = [name for name, fix in FIXES.items() if re.search(r"\+[^|]*append[^|]*#!", fix)]


def generate(chance, kind):
    """The old and the new source. `kind` is where the new one crashes, if anywhere."""
    others = [name for name in FIXES if name != "template"]
    names = [chance.choice(WORKING), *chance.sample(others, 2)]
    fragments = [numbered(FIXES[name], chance.randint(2, 7)) for name in names]
    fragments.append(numbered(SHARED, chance.randint(3, 7)))
    if kind == "statement":
        fragments[0] = re.sub(r"(\+[^|]*append\()([^|]*#!)", r"\1typo or \2", fragments[0])
    elif kind == "side":
        fragments[-1] = fragments[-1].replace("str(x) if", "tsr(x) if")

    def source(sign, constant, field):
        text = HEAD.format(constant=constant, field=field)
        for number, fragment in enumerate(fragments):
            body = "\n".join(" " * 8 + line for line in side(fragment, sign) or ["pass"])
            text += VIEW.format(name=f"view{number}", body=body)
        return text

    return source("-", 2, 3), source("+", 4 * (kind != "constant"), 5 * (kind != "field"))


def answers(source):
    """By path, for the requests that do not crash."""
    names, found = {}, {}
    exec(source, names)
    for view in (name for name in names if name.startswith("view")):
        for x in INPUTS:
            try:
                found[f"/{view}?x={x}"] = names[view]({"x": x})["value"]
            except (NameError, ZeroDivisionError):
                continue
    return found


def is_complete(project, chance, kind):
    """Whether the proof is, after every request that avoids the crash, in one or two probes."""
    old, new = generate(chance, kind)
    before, after = answers(old), answers(new)
    assert (len(after) < len(before)) == bool(kind), new
    project.write({"logic.py": old}).commit().write({"logic.py": new})
    shutil.rmtree(project.root / ".freshcheck", ignore_errors=True)
    steps = []
    for path, value in chance.sample(list(after.items()), len(after)):
        steps.append({"path": path, "expect": f"$.value == {json.dumps(value)}"})
        if before[path] == value and chance.random() < 0.1:
            steps[-1]["unchanged"] = "body"
    cut = chance.choice([0, chance.randrange(len(steps))])
    for first, *later in filter(None, (steps[:cut], steps[cut:])):
        result = probe(**first, then=later, root=project.root)
        assert result.verdict in ("verified", "unproven"), (new, result)
    return read_proof(load_config(project.root)).verdict == "verified"


def trials(project, count, seed):
    """For each, the kind of crash and whether the proof was complete. Every other one has none."""
    chance = random.Random(seed)
    project.app()
    for number in range(count):
        for kind in (KINDS[number % len(KINDS)], None):
            yield kind, is_complete(project, chance, kind)
