"""The options that supply what a file does not state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from compendium.errors import InputError, format_option
from compendium.validation import check_number

_CHOICES = {"units": ("deg", "rad"), "dates": ("day-first", "month-first")}


@dataclass(frozen=True)
class ReadOptions:
    """The reading options, named as on the command line.

    Parameters
    ----------
    rate : float, optional
        The sampling rate in hertz. It replaces times that disagree with it.
    units : {"deg", "rad"}, optional
        The unit of angles and angular rates that the file leaves unlabelled.
    columns : mapping of str to str
        The file's column for a channel: `NAME`, `TABLE/NAME`, or its number from 1. A unit in
        brackets, as in `timestamp(us)`, labels a column that has none.
    inputs : sequence of str
        A vehicle's input columns.
    dates : {"day-first", "month-first"}, optional
        The order within a date such as 01/02/2024.
    covariates : sequence of str
        Further columns of a ship's log to forecast from: `NAME`, or `FILE` or `FILE:NAME` for a
        second file with its own times.

    Examples
    --------
    >>> ReadOptions(rate=10, columns={"roll": "gyro_2"}).rate
    10
    """

    rate: float | None = None
    units: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    inputs: Sequence[str] = ()
    dates: str | None = None
    covariates: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.rate is not None:
            check_number(format_option("rate"), self.rate, 0)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(
                    f"{format_option(name)} must be {' or '.join(choices)}; got {value!r}"
                )
        for name in ("inputs", "covariates"):
            if isinstance(value := getattr(self, name), str):
                raise InputError(f"{name} must be a list of column names; got {value!r}")
        if not isinstance(self.columns, Mapping):
            raise InputError(f"columns must map channels to column names; got {self.columns!r}")
        object.__setattr__(self, "columns", {key: str(name) for key, name in self.columns.items()})

    @property
    def requested_names(self) -> tuple[str, ...]:
        """Every column name that the user gave."""
        names = [name for name in (*self.inputs, *self.covariates) if name not in self.columns]
        return (*self.columns.values(), *names)

    def apply_defaults(self, defaults: "ReadOptions") -> "ReadOptions":
        """Return these options, with the value from `defaults` for each that is unset."""
        values: dict[str, Any] = {
            name: value or getattr(defaults, name) for name, value in vars(self).items()
        }
        values["columns"] = {**defaults.columns, **self.columns}
        return ReadOptions(**values)


NO_OPTIONS = ReadOptions()


def format_units_option() -> str:
    """Write both values of the `units` option, for a message."""
    return " or ".join(format_option("units", unit) for unit in _CHOICES["units"])


def format_column_option(channel: str, name: object = "NAME") -> str:
    """Write the `columns` option for one channel, for a message."""
    return format_option("columns", {channel: str(name)})
