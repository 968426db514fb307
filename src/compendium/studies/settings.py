"""Validated study parameters, from the command, papermill or a notebook cell."""

import json
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic
from pydantic import BeforeValidator, Field, PositiveFloat

from compendium.errors import InputError
from compendium.evaluation.seeds import derive_seeds
from compendium.logs import ReadOptions
from compendium.studies.registry import get_study, parse_assignments

T = TypeVar("T")


def _parse_list(value: Any) -> Any:
    """papermill and the command pass lists as text: `[5, 10]`, `5,10` or `5`."""
    if isinstance(value, str):
        return [item.strip(" '\"") for item in value.strip("[]() ").split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _parse_files(value: Any) -> Any:
    """Like `_parse_list`, but a file's name may hold commas and brackets."""
    if isinstance(value, str):
        return json.loads(value) if value.startswith('["') else [value]
    return value


def _parse_mapping(value: Any) -> Any:
    """Parse JSON, or `roll=2,pitch=1`."""
    if isinstance(value, str) and value.startswith("{"):
        return json.loads(value)
    if isinstance(value, str):
        return dict(pair.partition("=")[::2] for pair in _parse_list(value))
    return value


def _parse_limit(value: Any) -> Any:
    return value.split(":") if isinstance(value, str) and ":" in value else value


def _parse_none(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() in ("none", "null") else value


ListOf = Annotated[list[T], BeforeValidator(_parse_list)]
Nullable = Annotated[T | None, BeforeValidator(_parse_none)]
FileList = Annotated[list[str], BeforeValidator(_parse_files)]
_Limit = Annotated[PositiveFloat | tuple[float, float], BeforeValidator(_parse_limit)]
Limits = Annotated[dict[str, _Limit], BeforeValidator(_parse_mapping)]
Fraction = Annotated[float, Field(gt=0, lt=1)]


class StudySettings(pydantic.BaseModel):
    """The parameters that every study has. Its notebook describes them and holds the defaults."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )
    study: ClassVar[str]

    data: Any
    out: str
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    rate: Nullable[PositiveFloat]
    units: Nullable[Literal["deg", "rad"]]
    columns: Annotated[dict[str, str], BeforeValidator(_parse_mapping)]
    dates: Nullable[Literal["day-first", "month-first"]]
    figure_width: Nullable[Literal["column", "page"]] = None

    _namespace: Mapping[str, Any] = pydantic.PrivateAttr(default_factory=dict)
    _snapshot: dict[str, str] = pydantic.PrivateAttr(default_factory=dict)

    @classmethod
    def from_parameters(cls, **parameters: Any) -> Self:
        """Validate parameters.

        Parameters
        ----------
        **parameters
            Values that replace the notebook's defaults.
        """
        for name in parameters.keys() - cls.model_fields.keys():
            similar = get_close_matches(name, cls.model_fields, n=1)
            hint = f"did you mean {similar[0]!r}?" if similar else "see `compendium list`"
            raise InputError(f"{cls.study} has no parameter {name!r}: {hint}")
        defaults = {name: p.default for name, p in get_study(cls.study).parameters.items()}
        try:
            return cls(**defaults | parameters)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            subject = f" parameter {first['loc'][0]} = {first['input']!r}" if first["loc"] else ""
            raise InputError(f"{cls.study}{subject}: {cause}") from None

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Validate a notebook's parameters.

        If one of those variables changes later, reading any setting raises `InputError`, because
        the data and models in memory no longer match it.

        Parameters
        ----------
        namespace : mapping
            The notebook's `globals()`.
        """
        # papermill injects unknown parameters without an error, in a cell that starts like this.
        injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
        names = {*cls.model_fields, *parse_assignments(injected[-1] if injected else "")}
        parameters = {name: namespace[name] for name in sorted(names & namespace.keys())}
        settings = cls.from_parameters(**parameters)
        settings._namespace = namespace
        settings._snapshot = {name: repr(value) for name, value in parameters.items()}
        return settings

    def check_unchanged(self) -> None:
        """Raise `InputError` if a notebook's parameter changed after `from_notebook` read it."""
        namespace = self._namespace
        for name, expected in self._snapshot.items():
            if (actual := repr(namespace.get(name))) != expected:
                raise InputError(
                    f"parameter {name} changed from {expected} to {actual[:80]} after the settings "
                    "were read: run the cell that calls Settings.from_notebook, and those below it"
                )

    def get_cache_key(self) -> dict[str, Any]:
        """Get the parameters that can change a result."""
        return self.model_dump(mode="json", exclude={"out", "figure_width"})

    def __getattribute__(self, name: str) -> Any:
        if name in type(self).__pydantic_fields__:
            self.check_unchanged()
        return super().__getattribute__(name)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _reject_boolean(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation not in (bool, bool | None):
            raise ValueError("this parameter is not a boolean")
        return value

    @property
    def model_seeds(self) -> list[int]:
        """One seed for each repeat of a stochastic model."""
        return derive_seeds(self.seed, getattr(self, "seeds", 1))

    @property
    def read_options(self) -> ReadOptions:
        """The parameters that are also options of `read_log`."""
        names = {field.name for field in fields(ReadOptions)} & type(self).model_fields.keys()
        return ReadOptions(**{name: getattr(self, name) for name in names})
