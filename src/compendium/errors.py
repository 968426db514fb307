"""The exceptions that users see, and how their messages name an option."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

is_command_line = False
"""Set by the `compendium` command, so that messages name its options and not Python arguments."""

_OPTION_NAMES = {"columns": "column", "limits": "limit", "output_directory": "out"}


class InputError(ValueError):
    """A file or argument cannot be used. The message names the cause and, if any, the fix."""


class RunError(RuntimeError):
    """A notebook failed for a reason other than its input."""


def format_option(name: str, value: Any = None) -> str:
    """Write an option as the caller would: for the command, or as a Python argument.

    Parameters
    ----------
    name : str
        The Python argument's name.
    value : str, number, list or mapping, optional
        A value to show with it.

    Examples
    --------
    >>> print(format_option("columns", {"roll": "NAME"}))  # --column roll=NAME in the command
    columns={"roll": "NAME"}
    """
    if not is_command_line:
        return name if value is None else f"{name}={json.dumps(value, ensure_ascii=False)}"
    option = "--" + _OPTION_NAMES.get(name, name).replace("_", "-")
    if isinstance(value, Mapping):
        return " ".join(f"{option} {shlex.quote(f'{key}={item}')}" for key, item in value.items())
    if isinstance(value, list | tuple):
        value = shlex.quote(",".join(map(str, value)))
    return option if value is None else f"{option} {value}"
