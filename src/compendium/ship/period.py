"""The time scale of a motion."""

import numpy as np

from compendium.arrays import Floats


def estimate_period(x: Floats) -> float:
    """Estimate the mean period in samples of the 1-D series `x`, from its mean crossings.

    A hysteresis of ±0.3 standard deviations keeps noise from adding crossings.
    """
    centred = x - x.mean()
    signs = np.sign(centred[np.abs(centred) > 0.3 * centred.std()])
    return 2 * len(x) / max(int(np.count_nonzero(np.diff(signs))), 1)
