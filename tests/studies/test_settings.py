import pytest
from matplotlib.figure import Figure

from compendium import InputError, Voyage
from compendium.pipeline.jobs import Job
from compendium.studies import pitch, roll
from compendium.studies.registry import STUDIES, get_study
from compendium.studies.report import StudyReport


@pytest.mark.parametrize("study", STUDIES)
def test_notebook_describes_exactly_the_settings_fields(study):
    parameters = get_study(study).parameters
    assert set(parameters) == set(dict(Job(study, {}).build_settings()))
    assert all(parameter.description for parameter in parameters.values())


@pytest.mark.parametrize("study", STUDIES)
def test_every_integer_parameter_has_an_upper_bound(study):
    for name, parameter in get_study(study).parameters.items():
        if type(parameter.default) is int:
            with pytest.raises(InputError, match=name):
                Job(study, {name: 10**10}).build_settings()


@pytest.mark.parametrize("text", ["[5, 10]", "5,10", "(5, 10)", "[5e0,10]"])
def test_list_is_parsed_from_text(text):
    assert roll.Settings.from_parameters(horizons=text).horizons == [5, 10]


def test_model_seeds_are_disjoint_between_repeats():
    repeats = [pitch.Settings.from_parameters(seed=seed, seeds=5).model_seeds for seed in range(4)]
    assert len({seed for seeds in repeats for seed in seeds}) == 20


def test_edited_parameter_is_an_error_until_the_settings_are_read_again(tmp_path):
    namespace = {"particles": 5, "out": str(tmp_path)}
    settings = pitch.Settings.from_notebook(namespace)
    report = StudyReport(settings, [Voyage().simulate(10)])
    namespace["particles"] = 7
    for use in (
        lambda: settings.particles,
        report.save,
        lambda: report.add_diagram("a", Figure(), ""),
    ):
        with pytest.raises(InputError, match="particles changed from 5 to 7"):
            use()
    assert pitch.Settings.from_notebook(namespace).particles == 7
    assert not list(tmp_path.iterdir())


def test_mutated_list_parameter_is_detected():
    namespace = {"horizons": [5]}
    settings = roll.Settings.from_notebook(namespace)
    namespace["horizons"].append(10)
    with pytest.raises(InputError, match="horizons changed"):
        settings.check_unchanged()
