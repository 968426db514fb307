"""Output that does not disturb progress bars: results on standard output, notes in a log."""

import logging
import sys
from types import SimpleNamespace
from typing import Any

LOGGER = logging.getLogger("compendium")
_LOG_INTERVAL_S = 30


def get_progress_options() -> dict[str, Any]:
    """Get `tqdm` options that draw a bar on a terminal, and elsewhere log an occasional line."""
    if sys.stderr.isatty():
        return {}

    def write(text: str) -> None:
        if text.strip():
            LOGGER.info(text.strip())

    return {
        "file": SimpleNamespace(write=write),
        "bar_format": "{desc}: {unit} {n} of {total} after {elapsed}",
        **{"delay": _LOG_INTERVAL_S, "mininterval": _LOG_INTERVAL_S, "miniters": 1, "position": 0},
    }


def print_result(line: str) -> None:
    from tqdm import tqdm

    tqdm.write(line)
    sys.stdout.flush()


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


def configure_logging() -> None:
    """Send the package's notes and warnings to standard error."""
    LOGGER.addHandler(_StandardErrorHandler())
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
