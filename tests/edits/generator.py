"""Ordinary edits to a small view, drawn from a seed.

A view is a few fragments, of which one is edited. In a fragment, `|` ends a line and `N` is a
number. A line that starts with `-` is only in the old code, and one with `+` only in the new. A
line that ends in `#!` does the edit's work, as opposed to deciding whether that is done.
"""

import re
from dataclasses import dataclass

INPUTS = range(10)
FIXES = {
    "fixed branch": "if x == N:|- out.append('a') #!|+ out.append('b') #!",
    "fixed else": "if x != N:| out.append('a')|else:|- out.append('b') #!|+ out.append('c') #!",
    "changed condition": "-if x > N:|+if x >= N:| out.append('big')",
    "narrowed condition": "-if x in (N, 9):|+if x in (N, 9) and x != 9:| out.append('in')",
    "added guard": "+if x == N:|+ return {'value': 'blocked'} #!",
    "guard by a temporary": "+rest = x - N|+hit = rest == 0|+if hit:|+ return {'value': 'no'} #!",
    "guard by a helper": "+def hit():|+ return x == N|+if hit():|+ return {'value': 'no'} #!",
    "removed guard": "-if x == N:|- return {'value': 'closed'} #!",
    "lost condition": "-if x != N:|- out.append('now')|+out.append('now')",
    "added elif": "if x == 0:| out.append('zero')|+elif x == N:|+ out.append('n') #!",
    "removed elif": "if x == 0:| out.append('zero')|-elif x == N:|- out.append('n') #!",
    "added handler": "-find(x, N)|+try:|+ find(x, N)|+except KeyError:|+ out.append('lost') #!",
    "removed handler": "-try:|- find(x, N)|-except KeyError:|- out.append('lost') #!|+find(x, N)",
    "fixed handler": "try:| find(x, N)|except KeyError:|- out.append('a') #!|+ out.append('b') #!",
    "added case": "match x:| case 0:|  out.append('nil')|+ case N:|+  out.append('n') #!",
    "removed case": "match x:|- case N:|-  out.append('n') #!| case 0:|  out.append('nil')",
    "reordered": (
        "-if x >= N:|- return {'value': 'many'}|if x == 9:| return {'value': 'nine'}"
        "|+if x >= N:|+ return {'value': 'many'}"
    ),
    "later method": (
        "try:|- out.append(find(x, N).lower()) #!|+ out.append(find(x, N).upper()) #!"
        "|except KeyError:| out.append('none')"
    ),
    "new sort key": (
        "-out += sorted(range(x - N))|+out += sorted(range(x - N), key=lambda item:|+ -item) #!"
    ),
    "conditional value": "-out.append('a' if x == N else 'z')|+out.append('b' if x == N else 'z')",
    "template": "+log.info('rendering')|out.append(pages.get_template('page.html').render(x=x))",
}
REFACTORS = {
    "nothing": "",
    "a log line": "+log.debug('asked for %s', x)",
    "a rename": "-size = x * 2|-out.append(size)|+double = x * 2|+out.append(double)",
    "an annotation": "-half = x // 2|+half: int = x // 2|out.append(half)",
    "a local import": "+import math",
    "a dedent": "if x < 0:| return {'value': 'below'}|-else:|- out.append(0)|+out.append(0)",
}
MODULE = """\
import logging
{imports}
log = logging.getLogger(__name__)


def find(x, missing):
    if x == missing:
        raise KeyError(x)
    return "Ada"


def value(query):
    try:
        return view(int(query["x"]), [])
    except KeyError:
        return {{"value": "not found"}}


def view(x, out):
{body}
    return {{"value": " ".join(map(str, out))}}
"""
JINJA = """import os

import jinja2

pages = jinja2.Environment(loader=jinja2.FileSystemLoader(os.path.dirname(__file__)))"""
PAGE = "Hello\n{%% if x == %d %%}\n%s\n{%% endif %%}\n"


@dataclass(frozen=True)
class Edit:
    fix: str
    refactor: str
    old: dict
    new: dict


def generate(chance, fix):
    refactor, number = chance.choice(list(REFACTORS)), chance.randint(2, 7)
    others = chance.sample([name for name in FIXES if name not in (fix, "template")], 2)
    fragments = [numbered(FIXES[fix], number)]
    for name in others:
        lines = side(numbered(FIXES[name], chance.randint(2, 7)), chance.choice("-+"))
        fragments.append("|".join(lines).replace(" #!", ""))
    chance.shuffle(fragments)
    whole = "|".join([REFACTORS[refactor], *fragments])

    def files(sign, word):
        body = "\n".join("    " + line for line in side(whole, sign))
        if fix != "template":
            return {"logic.py": MODULE.format(imports="", body=body)}
        logic = MODULE.format(imports=JINJA, body=body)
        return {"logic.py": logic, "page.html": PAGE % (number, word)}

    return Edit(fix, refactor, files("-", "friend"), files("+", "stranger"))


def numbered(fragment, number):
    return re.sub(r"\bN\b", str(number), fragment)


def side(fragment, sign):
    other = "+" if sign == "-" else "-"
    return [line.removeprefix(sign) for line in fragment.split("|") if line and line[0] != other]
