import pytest

from compendium import InputError
from compendium.reporting.models import ModelStyles, get_model_styles
from compendium.studies.registry import STUDIES, get_study


def test_unknown_model_is_an_error_until_it_is_added():
    styles = ModelStyles(get_model_styles("roll"))
    with pytest.raises(InputError, match="unknown model 'unknown'"):
        styles.get_line("unknown")
    styles.add("unknown", "My model")
    assert styles.get_line("unknown")["label"] == "My model"


@pytest.mark.parametrize("study", STUDIES)
def test_labels_are_unique_within_a_study(study):
    labels = [style.label for style in get_model_styles(study).values()]
    assert len(set(labels)) == len(labels)


def test_each_users_model_has_its_own_colour_and_keeps_it():
    styles = ModelStyles(get_model_styles("roll"))
    colors = {style.color for style in styles.values()}
    for name in ("a", "b", "a"):
        styles.add(name, name)
    assert len({styles["a"].color, styles["b"].color} - colors) == 2


def test_no_two_models_look_alike_in_the_headline_figure():
    names = {}
    for study in STUDIES:
        for name in get_study(study).summary["models"]:
            style = get_model_styles(study)[name]
            assert names.setdefault((style.color, style.marker), name) == name
