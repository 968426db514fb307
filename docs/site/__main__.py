"""Build the static site from the stored outputs: `python -m docs.site DIRECTORY`."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from compendium.resources import CHECKOUT
from compendium.studies.overview import Overview
from docs.site import reference, results


def stage_sources(source):
    """Copy the pages with the checkout's layout, so that relative links resolve."""
    ignored = shutil.ignore_patterns(".*", "predictions.csv", "site", "__pycache__")
    for directory in ("docs", "notebooks", "figures", "data", "src"):
        shutil.copytree(CHECKOUT / directory, source / directory, ignore=ignored)
    for file in ("CHANGELOG.md", "CITATION.cff", "LICENSE"):
        shutil.copy(CHECKOUT / file, source)
    results.write_pages(source, Overview(source / "figures"))
    reference.write_pages(source)

    readme = (CHECKOUT / "README.md").read_text("utf-8")
    manual = re.findall(r"^\| \[.*?\]\((docs/[\w-]+)\.md\)", readme, re.M)
    contents = {
        "Findings": [*list_pages(source, "notebooks/0*.ipynb"), "ledger", "gallery"],
        "Tutorials": list_pages(source, "notebooks/tutorial*.ipynb"),
        "Manual": [*manual, "api/index", "CHANGELOG"],
    }
    trees = [
        "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", *names, "```"])
        for caption, names in contents.items()
    ]
    (source / "index.md").write_text("\n\n".join([readme, *trees]), "utf-8")


def list_pages(source, pattern):
    paths = sorted(source.glob(pattern))
    return [path.relative_to(source).with_suffix("").as_posix() for path in paths]


def build_site(output_directory):
    with tempfile.TemporaryDirectory() as temporary_directory:
        source, cache, html = (
            Path(temporary_directory, name) for name in ("source", "cache", "html")
        )
        stage_sources(source)
        options = ["-c", str(Path(__file__).parent), "-d", str(cache), "-q", "-W", "-j", "auto"]
        if status := build_main([*options, str(source), str(html)]):
            sys.exit(status)
        # The pages link to the result files and notebooks at their paths in the checkout.
        ignored = shutil.ignore_patterns(".*", "predictions.csv")
        for directory in ("figures", "notebooks"):
            shutil.copytree(
                CHECKOUT / directory, html / directory, ignore=ignored, dirs_exist_ok=True
            )
        shutil.copytree(source / "thumbnails", html / "thumbnails")
        shutil.copytree(html, output_directory, dirs_exist_ok=True)
    print(f"Open {Path(output_directory, 'index.html')}")


build_site(sys.argv[1])
