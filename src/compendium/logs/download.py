"""Download the public records."""

import logging
import time
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests
from urllib3.exceptions import MaxRetryError

from compendium.errors import InputError
from compendium.logs.files import hash_files
from compendium.logs.registry import RECORDS, RecordFile

RETRY_DELAYS_S = (0.5, 1.0, 2.0)
TIMEOUTS_S = (5.0, 30.0)
"""For connecting, and for each read."""
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


def fetch(names: Iterable[str] = ()) -> list[Path]:
    """Download public records, and verify their hashes.

    A file that has the right hash is kept, and a failed download leaves no partial file. A
    transient server error is retried, and a host that cannot be reached is tried only once.

    Parameters
    ----------
    names : iterable of str
        The records. The default is all of them.

    Returns
    -------
    list of Path
        Their files.

    Raises
    ------
    InputError
        If any record is still missing after all have been tried.
    """
    names = [names] if isinstance(names, str) else list(names) or list(RECORDS)
    if unknown := [name for name in names if name not in RECORDS]:
        raise InputError(f"There is no record {unknown[0]!r}. Choose from {', '.join(RECORDS)}.")
    unreachable_hosts: set[str] = set()
    missing_by_cause: dict[str, list[str]] = {}
    for name in names:
        for file, path in zip(RECORDS[name].files, RECORDS[name].paths, strict=True):
            if cause := _fetch_file(file, path, unreachable_hosts):
                missing_by_cause.setdefault(cause, []).append(name)
                break
    if missing_by_cause:
        causes = (f"{', '.join(records)} ({cause})" for cause, records in missing_by_cause.items())
        raise InputError(f"Could not fetch {'; '.join(causes)}. `compendium fetch` tries again.")
    return [path for name in names for path in RECORDS[name].paths]


def _fetch_file(file: RecordFile, path: Path, unreachable_hosts: set[str]) -> str | None:
    """Download `file` to `path` unless it is there. Return the cause of a failure, or None."""
    if path.is_file() and hash_files([path]) == file.sha256:
        return None
    host = urlsplit(file.url).netloc
    cause = unreachable = f"cannot connect to {host}; check the network"
    if host in unreachable_hosts:
        return cause
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUTS_S, chunk_size=2**16)
    for delay_s in (0, *RETRY_DELAYS_S):
        if delay_s:
            logging.getLogger("compendium").info("%s: retrying in %g s", cause, delay_s)
            time.sleep(delay_s)
        try:
            sha256 = f"sha256:{file.sha256}"
            pooch.retrieve(file.url, sha256, path.name, path.parent, downloader=downloader)
        except requests.HTTPError as error:
            status = getattr(error.response, "status_code", None)
            cause = f"HTTP {status} for {file.url}"
            if status not in _TRANSIENT_STATUSES:
                break
        except requests.RequestException as error:
            # requests wraps a failure to connect, unlike a dropped connection, in MaxRetryError.
            if isinstance(error, requests.ReadTimeout) or any(
                isinstance(argument, MaxRetryError) for argument in error.args
            ):
                unreachable_hosts.add(host)
                return unreachable
            cause = f"{type(error).__name__} for {file.url}"
        except ValueError:
            return f"{file.url} does not have the registered SHA-256 hash, and was discarded"
        except OSError as error:
            return f"{error.strerror}; set COMPENDIUM_DATA to a writable directory"
        else:
            return None
    return cause
