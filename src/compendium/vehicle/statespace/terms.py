"""The terms of the equations of motion, as products of the integrator's signals.

The rigid-body terms are those of Mν̇ + C(ν)ν + D(ν)ν + g(η) = Bu for a diagonal M and D (Fossen,
Handbook of Marine Craft Hydrodynamics and Motion Control, Wiley, 2011).
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement, permutations
from typing import Literal, NamedTuple

from compendium.vehicle.dataset import Layout
from compendium.vehicle.statespace.integrator import (
    ATTITUDE_SIGNALS,
    CONTROL_SIGNALS,
    TRANSIENT_SIGNALS,
    VELOCITY_SIGNALS,
)

MAX_PAIRED_CONTROLS = 4
"""With more controls than this, their products with each other are too many to estimate."""
_ANTISYMMETRIC = "vpr"
"""The velocities that change sign when port and starboard are exchanged."""
_RIGID_BODY_TRIPLES = ("uvr", "uwq", "vwp", "pqr")
_RESTORING = {"u": "x", "v": "y", "w": "z", "p": "yz", "q": "xz", "r": "xy"}


class Term(NamedTuple):
    """One coefficient of the model.

    Attributes
    ----------
    equation : str
        The velocity whose acceleration has the term.
    signals : tuple of str
        The factors, named as in `list_signals`. Control j is named "c{j}".
    kind : {"coriolis", "damping", "force", "control", "transient"}
        Coriolis terms conserve energy together, damping is not positive, and the rest are bounded.
    is_rigid_body : bool
        Whether the term belongs to the smallest form of the model.
    """

    equation: str
    signals: tuple[str, ...]
    kind: Literal["coriolis", "damping", "force", "control", "transient"] = "force"
    is_rigid_body: bool = False


def list_signals(velocities: Sequence[str], control_count: int) -> list[str]:
    """List the names of the integrator's signals, in its order."""
    return [
        "1",
        *(pattern.format(name) for pattern in VELOCITY_SIGNALS for name in velocities),
        *ATTITUDE_SIGNALS,
        *(pattern.format(f"c{j}") for pattern in CONTROL_SIGNALS for j in range(control_count)),
    ]


def list_network_inputs(layout: Layout, controls: Sequence[str]) -> list[tuple[str, ...]]:
    """List the terms that the residual network reads, starting with the constant."""
    names = [f"~{name}" for name in layout.velocities]
    names += ["gx", "gy"] * layout.has_tilt + ["wind_x", "wind_y"] * layout.has_body_wind
    names += [pattern.format(name) for pattern in ("~{}", "rate2({})") for name in controls]
    return [(), *((name,) for name in names)]


def list_terms(layout: Layout, controls: Sequence[str]) -> list[Term]:
    """List by equation the terms for the states of `layout` and the varying `controls`."""
    terms = list(_list_coriolis_terms(layout.velocities))
    for equation in layout.velocities:
        terms += _list_velocity_terms(equation, layout.velocities)
        terms += _list_environment_terms(equation, layout)
        terms += _list_control_terms(equation, layout.velocities, controls)
    return sorted(terms, key=lambda term: layout.velocities.index(term.equation))


def _list_coriolis_terms(velocities: Sequence[str]) -> Iterator[Term]:
    """Yield the terms by which a port-starboard symmetric body moves energy between axes."""
    for triple in combinations_with_replacement(velocities, 3):
        if len(set(triple)) > 1 and sum(name in _ANTISYMMETRIC for name in triple) % 2 == 0:
            for equation in dict.fromkeys(triple):
                others = tuple((Counter(triple) - Counter(equation)).elements())
                yield Term(equation, others, "coriolis", "".join(triple) in _RIGID_BODY_TRIPLES)


def _list_velocity_terms(equation: str, velocities: Sequence[str]) -> Iterator[Term]:
    yield Term(equation, (equation,), "damping", True)
    for other in velocities:
        yield Term(equation, (equation, f"|{other}|"), "damping", other == equation)
        if other != equation and (other in _ANTISYMMETRIC) == (equation in _ANTISYMMETRIC):
            yield Term(equation, (f"~{other}",))
            yield Term(equation, (f"~{other}", f"|~{other}|"))
            yield Term(equation, (f"~{other}", f"|~{equation}|"))


def _list_environment_terms(equation: str, layout: Layout) -> Iterator[Term]:
    # Near level trim, a constant cannot be told from the restoring terms in gz.
    yield Term(equation, (), is_rigid_body=not layout.has_tilt)
    if layout.has_tilt:
        for axis in "xyz":
            is_restoring = axis in _RESTORING[equation]
            if is_restoring or axis != "z":
                yield Term(equation, (f"g{axis}",), is_rigid_body=is_restoring)
    if layout.has_body_wind:
        for name in ("wind_x", "wind_y"):
            is_aligned = (name == "wind_y") == (equation in _ANTISYMMETRIC)
            yield Term(equation, (name, "|wind|"), is_rigid_body=is_aligned)
            yield Term(equation, (name,))
        yield Term(equation, ("wind_x", "wind_y"))


def _list_control_terms(
    equation: str, velocities: Sequence[str], controls: Sequence[str]
) -> Iterator[Term]:
    """Yield thrust curves, actuator transients, and control surfaces in the flow or a race.

    No control is known to be a propeller or a rudder, so each gets the terms of both.
    """
    products: list[tuple[str, ...]] = []
    for name in controls:
        yield Term(equation, (name,), "control", True)
        value, magnitude = f"~{name}", f"|~{name}|"
        products += [(value, magnitude), (value, value), (f"sat({name})",)]
        yield from (Term(equation, (s.format(name),), "transient") for s in TRANSIENT_SIGNALS)
        products.append((magnitude, f"~{equation}"))
        if "u" in velocities:
            products.append((value, "~u"))
        if "u" in velocities and len(controls) <= MAX_PAIRED_CONTROLS:
            products += [(value, "~u", "|~u|"), (value, value, "~u")]
            products += [(value, f"~{other}") for other in velocities if other != "u" == equation]
    if len(controls) <= MAX_PAIRED_CONTROLS:
        products += [(f"~{a}", f"~{b}") for a, b in combinations(controls, 2)]
        for a, b in permutations(controls, 2):
            products += [(f"~{a}", f"|~{b}|"), (f"~{a}", f"~{b}", f"|~{b}|")]
            products.append((f"~{a}", f"~{b}", f"~{b}"))
    yield from (Term(equation, signals, "control") for signals in products)
