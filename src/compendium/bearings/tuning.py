"""Selection of the network settings that the paper leaves open."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from compendium.bearings.mlp import Network
from compendium.caching import cache_result
from compendium.parallel import map_in_threads


class SearchResult(NamedTuple):
    """The selected network, and the error of every network that was tried."""

    best: Network
    errors: dict[Network, float]


@cache_result
def search_grid(
    network: Network,
    grid: Mapping[str, Sequence[Any]],
    compute_error: Callable[[Network], float],
    joint_fields: Sequence[str] = ("output", "weight_limit"),
) -> SearchResult:
    """Minimise an error by coordinate descent, until no change of one field lowers it.

    Parameters
    ----------
    network : Network
        The starting point. A field whose value is not in `grid` starts at the grid's first.
    grid : mapping of str to sequence
        The values of each field to search.
    compute_error : callable
        From a network to its training error. It is called once for each network, from any thread.
    joint_fields : sequence of str
        Fields that are searched in all their combinations, because they interact.

    Examples
    --------
    >>> from compendium.bearings.mlp import SwarmNetwork
    >>> grid = {"hidden": (3, 6, 12)}
    >>> search_grid(SwarmNetwork(), grid, lambda network: abs(network.hidden - 11)).best.hidden
    12
    """
    outside = {name: v[0] for name, v in grid.items() if getattr(network, name) not in v}
    best = replace(network, **outside)
    blocks = [[name for name in grid if name in joint_fields]]
    blocks += [[name] for name in grid if name not in joint_fields]
    errors, previous = {best: compute_error(best)}, None
    while best != previous:
        previous = best
        for names in blocks:
            combinations = product(*(grid[name] for name in names))
            candidates = [replace(best, **dict(zip(names, c, strict=True))) for c in combinations]
            untried = [candidate for candidate in candidates if candidate not in errors]
            errors.update(zip(untried, map_in_threads(compute_error, untried), strict=True))
            best = min(errors, key=errors.__getitem__)
    return SearchResult(best, errors)
