"""Attaches freshcheck to an interpreter that was started with this folder on PYTHONPATH.

It loads freshcheck from where this file lies and adds nothing else to the import path, so the
app's environment needs no freshcheck and gains none of its dependencies. Older Pythons import this
too, as the server's subprocesses, so it keeps to syntax that they know.
"""

import gc
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def attach() -> None:
    from importlib import import_module, util

    package = os.path.dirname(os.path.dirname(HERE))
    spec = util.spec_from_file_location("freshcheck", os.path.join(package, "__init__.py"))
    assert spec and spec.loader
    sys.modules["freshcheck"] = module = util.module_from_spec(spec)
    # These imports make no garbage, yet would bring the app's first full collection into its boot.
    collecting = gc.isenabled()
    gc.disable()
    try:
        spec.loader.exec_module(module)
        import_module("freshcheck.attach").attach(HERE)
    finally:
        # Straight to the oldest generation, or the collector would search them twice on the way.
        gc.freeze()
        gc.unfreeze()
        if collecting:
            gc.enable()


def run_the_hidden_sitecustomize() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    try:
        if sys.version_info[:2] >= (3, 10):  # noqa: UP036
            attach()
    finally:
        run_the_hidden_sitecustomize()
