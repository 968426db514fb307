import json

import pytest

from compendium.pipeline.cache import SUMMARY_TAG
from compendium.reporting.models import get_model_styles
from compendium.studies.registry import STUDIES, get_study


@pytest.mark.parametrize("study", STUDIES)
def test_claims_are_distinct_and_variants_name_a_counted_claim(study):
    claims = get_study(study).claims
    assert len({claim.text for claim in claims.values()}) == len(claims)
    for claim in claims.values():
        assert claim.quantity and claim.rule and None in (claim.below, claim.above)
        assert claim.variant_of is None or claims[claim.variant_of].variant_of is None


@pytest.mark.parametrize("study", STUDIES)
def test_headline_compares_the_paper_a_baseline_and_improved(study):
    styles = [get_model_styles(study)[model] for model in get_study(study).summary["models"]]
    assert {"paper", "baseline", "improved"} <= {style.role for style in styles}
    assert len({style.marker for style in styles}) == len(styles)


@pytest.mark.parametrize("study", STUDIES)
def test_notebook_summary_links_to_every_reference_run(study):
    cells = json.loads(get_study(study).notebook.read_bytes())["cells"]
    (summary,) = (cell for cell in cells if SUMMARY_TAG in cell["metadata"].get("tags", []))
    for record in get_study(study).records:
        assert f"(../figures/{study}/{record}/notebook.ipynb)" in "".join(summary["source"])
