"""The seeds of a study's models, derived from the study's own seed."""

_STRIDE = 100_003  # Above any `count` that a study allows, and coprime with 2³².


def derive_seeds(seed: int, count: int) -> list[int]:
    """Derive seeds that studies with neighbouring values of `seed` do not share.

    Parameters
    ----------
    seed : int
        The study's `seed` parameter.
    count : int
        The number of repeats. A shorter list is a prefix of a longer one.

    Examples
    --------
    >>> derive_seeds(0, 3), derive_seeds(1, 2)
    ([0, 1, 2], [100003, 100004])
    """
    return [(seed * _STRIDE + index) % 2**32 for index in range(count)]
