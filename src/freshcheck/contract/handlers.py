"""Finds the operations that lead to edited lines which no request ran."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ..change.leads import Leads
from ..change.place import Place
from ..protocol import Route
from ..verify.route_table import RouteTable
from ..verify.run import Run
from .openapi.description import Operation, shape_of


def edited_but_unchecked(
    run: Run, table: RouteTable, operations: Sequence[Operation], checked: Collection[str]
) -> list[Operation]:
    """Of several operations that share an edited helper or model, one is enough if it used that."""
    leads = Leads(run.config.root)
    missed: list[Operation] = []
    for place in run.target.edit:
        fired = [canary.mark in run.seen.fired for canary in place.canaries]
        if place.runs and all(fired):
            continue
        routes = table.nearest(leads.to(place))
        nearest = [each for route in routes for each in _served(route, place, operations)]
        was_used = any(fired) or not place.runs
        if not (was_used and any(each.name in checked for each in nearest)):
            missed += [each for each in nearest if each.name not in checked]
    return list(dict.fromkeys(missed))


def _served(route: Route, place: Place, operations: Sequence[Operation]) -> Iterator[Operation]:
    # A class has one function for each method.
    own = [method for method in route.methods if method.lower() == place.name.rpartition(".")[2]]
    for operation in operations:
        has_method = operation.method in (own or route.methods or [operation.method])
        if has_method and shape_of(operation.path) == shape_of(route.pattern):
            yield operation
