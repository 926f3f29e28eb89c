"""What the size of the change adds to each request of `diff`'s search."""

import itertools
from statistics import median

from benchmarks import rig
from benchmarks.rig import alternate, ratio_row

PAGES, FUNCTIONS = 40, 500
# Every page may lead to the edit and none does, so the search requests them all.
APP = """
    import time

    from flask import Flask

    import logic

    app = Flask(__name__)


    def page(number):
        with open({log!r}, "a") as log:
            print(time.time(), file=log)
        if number < 0:
            logic.everything()
        return "A page"
"""
ROUTE = """
@app.get("/page{0}")
def page{0}():
    return page({0})
"""


def _write_logic(project, changed):
    """Functions in ten modules. The first `changed` of them, taken in turn, are edited."""
    modules = {f"part{number}.py": "" for number in range(10)}
    calls = ""
    for number in range(FUNCTIONS):
        body = f"return {number} + {int(number < changed)}"
        modules[f"part{number % 10}.py"] += f"def function{number}():\n    {body}\n\n\n"
        calls += f"    part{number % 10}.function{number}()\n"
    imports = "".join(f"import part{number}\n" for number in range(10))
    project.write({**modules, "logic.py": f"{imports}\n\ndef everything():\n{calls}"})


def _per_request(project, log, changed):
    def sample():
        _write_logic(project, changed)
        log.write_text("")
        run = project.freshcheck("diff", "--json")
        assert len(run.json["not_reached"]) == changed, run
        arrivals = [float(line) for line in log.read_text().split()]
        assert len(arrivals) >= PAGES, run
        return median(later - earlier for earlier, later in itertools.pairwise(arrivals))

    return sample


def rows():
    with rig.scratch() as project:
        log = project.note_path("arrivals")
        project.app("flask").write({"app.py": APP.format(log=str(log))})
        with (project.root / "app.py").open("a") as app:
            app.writelines(ROUTE.format(number) for number in range(PAGES))
        _write_logic(project, changed=0)
        project.commit()
        times = alternate(3, _per_request(project, log, 500), _per_request(project, log, 5))
    yield ratio_row(
        "`diff` with 500 changed places, for each request, against 5", *times, "ms", at_most=2
    )
