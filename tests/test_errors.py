import numpy as np
import pytest

from compendium import InputError, errors
from compendium.validation import check_integer, check_number, convert_array


@pytest.mark.parametrize(
    ("arguments", "in_python", "in_command"),
    [
        (["rate"], "rate", "--rate"),
        (["units", "deg"], 'units="deg"', "--units deg"),
        (["inputs", ["a", "b"]], 'inputs=["a", "b"]', "--inputs a,b"),
        (["columns", {"roll": "x"}], 'columns={"roll": "x"}', "--column roll=x"),
    ],
)
def test_format_option_follows_the_interface(arguments, in_python, in_command, monkeypatch):
    assert errors.format_option(*arguments) == in_python
    monkeypatch.setattr(errors, "is_command_line", True)
    assert errors.format_option(*arguments) == in_command


@pytest.mark.parametrize("value", [0, 11, 2.0, True, "3", None])
def test_check_integer_names_the_argument(value):
    with pytest.raises(InputError, match="nodes must be an integer from 1 to 10"):
        check_integer("nodes", value, 1, 10)


@pytest.mark.parametrize("value", [0, 1, np.nan, np.inf, "0.5", None])
def test_check_number_excludes_its_bounds(value):
    with pytest.raises(InputError, match="coverage must be a finite number above 0 and below 1"):
        check_number("coverage", value, 0, 1)


def test_convert_array_locates_a_missing_value():
    with pytest.raises(InputError, match=r"series must be finite; got nan at index \[1, 0\]"):
        convert_array("series", [[1, 2], [np.nan, 3]], (2,))
