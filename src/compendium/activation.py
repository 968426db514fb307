"""A hyperbolic tangent that compiled loops can vectorise, unlike the C library's."""

from compendium.jit import compile_kernel


@compile_kernel(inline="always", fastmath=True, error_model="numpy")
def tanh(x: float) -> float:
    """Approximate tanh to 1e-11: Lambert's continued fraction at x/8, then three doublings."""
    z = min(max(x, -16.0), 16.0) / 8
    s = z * z
    numerator = z * (135135 + s * (17325 + s * (378 + s)))
    denominator = 135135 + s * (62370 + s * (3150 + s * 28))
    for _ in range(3):
        numerator, denominator = (
            2 * numerator * denominator,
            numerator * numerator + denominator * denominator,
        )
    return numerator / denominator
