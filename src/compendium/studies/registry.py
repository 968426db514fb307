"""The studies, as their description files and notebooks define them."""

import ast
import json
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from compendium.errors import InputError
from compendium.resources import NOTEBOOKS, read_data_file

if TYPE_CHECKING:
    from compendium.evaluation.verdicts import Claim

STUDIES = ("vehicle", "pitch", "bearings", "roll")
COMPARISON = "comparison"
"""It is run, checked and cited like a study, but has no paper and no claims."""
SIMULATED, ALL_RECORDS = "simulated", "all"
OVERVIEW = NOTEBOOKS / "00_overview.ipynb"


class Parameter(NamedTuple):
    default: Any
    description: str


@dataclass(frozen=True)
class Study:
    """The contents of `data/studies/<name>.toml`.

    Attributes
    ----------
    subpackage : str
        The subject subpackage that the study uses.
    records : list of str
        The reference runs. The notebook stores the outputs of the first.
    quick : dict
        The parameters that `--quick` sets.
    paper : dict
        The paper's citation and printed values.
    summary : dict
        The headline score of the overview and of sweeps.
    tolerances : dict of str to float
        Looser tolerances for `compendium check`, by case, model or claim.
    uses : list of str
        The other studies whose methods it runs.
    """

    name: str
    title: str
    notebook: Path
    subpackage: str
    records: list[str]
    quick: dict[str, Any]
    paper: dict[str, Any]
    claim_fields: dict[str, dict[str, Any]]
    summary: dict[str, Any]
    tolerances: dict[str, float] = field(default_factory=dict)
    uses: list[str] = field(default_factory=list)

    @property
    def bibtex(self) -> str:
        """The entries of its papers."""
        papers = [*(get_study(name).paper for name in self.uses), self.paper]
        return "\n\n".join(paper["bibtex"].strip() for paper in papers)

    @cached_property
    def claims(self) -> dict[str, "Claim"]:
        """The paper's claims, by key."""
        from compendium.evaluation.verdicts import Claim  # `compendium list` needs no pandas.

        return {key: Claim(**fields) for key, fields in self.claim_fields.items()}

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The notebook's parameters cell, which is the only source of the defaults."""
        cells = json.loads(self.notebook.read_text(encoding="utf-8"))["cells"]
        tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
        if not tagged:
            raise InputError(f"{self.notebook.name} has no cell tagged 'parameters'")
        source = "".join(tagged[0]["source"])
        lines = source.splitlines()
        return {
            name: Parameter(ast.literal_eval(value), lines[value.lineno - 1].partition("  # ")[2])
            for name, value in parse_assignments(source).items()
        }


def parse_assignments(source: str) -> dict[str, ast.expr]:
    """Parse the names that a cell assigns, with their expressions."""
    statements = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    return {ast.unparse(node.targets[0]): node.value for node in statements}


@cache
def get_study(name: str) -> Study:
    """Get a study's description.

    Parameters
    ----------
    name : {"vehicle", "pitch", "bearings", "roll", "comparison"}
    """
    if name not in (names := (*STUDIES, COMPARISON)):
        raise InputError(f"unknown study {name!r}: choose from {', '.join(names)}")
    fields = read_data_file(f"studies/{name}.toml")
    notebook, claim_fields = NOTEBOOKS / fields.pop("notebook"), fields.pop("claims")
    return Study(name=name, notebook=notebook, claim_fields=claim_fields, **fields)
