"""One row of the benchmark: our implementation, a peer's, and a check that they agree."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Comparison(NamedTuple):
    """`compare(our_result, peer_result)` returns whether they agree, and a description."""

    ours: Callable[[], Any]
    peer: Callable[[], Any]
    compare: Callable[[Any, Any], tuple[bool, str]]


def compare_within(tolerance, quantity, relative=False):
    import numpy as np

    def compare(ours, peer):
        difference = np.max(np.abs(np.subtract(ours, peer)) / (np.abs(peer) if relative else 1))
        return difference <= tolerance, f"{quantity} within {difference:.1e}"

    return compare
