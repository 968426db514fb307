"""BibTeX entries for the compendium, its results and the public records."""

import re
from importlib.metadata import version

from pylatexenc.latexencode import unicode_to_latex

from compendium.logs import Record

TITLE = "Marine Motion Compendium"
AUTHOR = f"The {TITLE} authors"


def format_entry(key: str, /, **fields: str) -> str:
    """Format one entry. Double braces keep BibTeX from changing case or splitting a name."""
    lines = [
        f"  {name} = {{{{{unicode_to_latex(text, unknown_char_warning=False)}}}}}"
        for name, text in fields.items()
    ]
    return "@misc{" + ",\n".join([re.sub(r"[^A-Za-z0-9:_-]+", ":", key), *lines]) + "\n}"


def format_software_entry() -> str:
    release = f"Version {version('marine-motion-compendium')}"
    return format_entry("compendium", author=AUTHOR, title=TITLE, howpublished=release)


def format_record_entry(record: Record) -> str:
    return format_entry(
        f"data:{record.name}",
        key=record.name,  # BibTeX sorts and labels by this where there is no author.
        title=record.description,
        howpublished="https://github.com/" + "/".join(record.files[0].url.split("/")[3:5]),
        note=f"Credit: {record.credit}. Terms: {record.terms}",
    )
