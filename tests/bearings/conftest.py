import pytest

from compendium.studies.bearings import Settings


@pytest.fixture(scope="session")
def encounter():
    """The paper's scenario under the default reading."""
    return Settings.from_parameters().build_encounter()
