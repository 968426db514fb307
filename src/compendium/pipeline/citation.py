"""`compendium cite`: BibTeX for a figure, a table, a run, a study or a public record."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compendium.errors import InputError
from compendium.logs import RECORDS
from compendium.logs.registry import SHIP_RECORDS
from compendium.pipeline.console import LOGGER
from compendium.reporting import bibtex, directories, provenance
from compendium.studies.registry import COMPARISON, STUDIES, get_study


def format_citation(target: str) -> str:
    """Format BibTeX, after a caption for a result, with entries for its paper and its data.

    Parameters
    ----------
    target : str
        A study, a public record, or a figure, table or run given by its path or by an id such as
        `roll/gould/fig03_attractor` or `roll/gould`.
    """
    if target in RECORDS:
        return bibtex.format_record_entry(RECORDS[target])
    if target in (*STUDIES, COMPARISON):
        study = get_study(target)
        names = SHIP_RECORDS if target == COMPARISON else study.records
        data = [bibtex.format_record_entry(RECORDS[name]) for name in names if name in RECORDS]
        return "\n\n".join([bibtex.format_software_entry(), study.bibtex, *data])

    directory, stem = _find_run(target)
    manifest = directories.read_manifest(directory)
    captions = manifest["figures"] | manifest["tables"]
    name = stem and _match_name(directory, stem, list(captions))
    for file, digest in manifest["outputs"].items():
        is_cited = Path(file).stem == name or (not name and file != "notebook.ipynb")
        if is_cited and directories.hash_file(directory / file) not in (digest, "absent"):
            raise InputError(f"{file} was changed after its run, so its citation would be wrong")
    caption = (
        captions[name] if name else f"The {manifest['study']} study. {manifest['data_label']}."
    )
    identifier = "/".join(filter(None, [manifest["study"], manifest["record"], name]))
    caveats = _list_caveats(manifest)
    for caveat in caveats:
        LOGGER.warning(f"warning: {identifier}: {caveat}")
    version = manifest["versions"]["marine-motion-compendium"]
    commit = f", commit {manifest['commit']}" if manifest["commit"] else ""
    entry = bibtex.format_entry(
        f"compendium:{identifier}",
        author=bibtex.AUTHOR,
        title=caption,
        howpublished=f"{bibtex.TITLE} {version}{commit}",
        note="; ".join(
            [identifier, provenance.format_provenance(manifest).partition("; ")[2], *caveats]
        ),
    )
    studies = manifest.get("studies", [manifest["study"]])
    papers = [get_study(study).bibtex for study in studies]
    data = [
        bibtex.format_record_entry(record)
        for record in RECORDS.values()
        if {file.sha256 for file in record.files} & set(manifest["inputs"])
    ]
    return "\n\n".join([caption, entry, *papers, *data])


def _find_run(target: str) -> tuple[Path, str]:
    """Find the result directory that `target` names, and the figure's or table's stem if any."""
    path = Path(target)
    for run, stem in ((path, ""), (path.parent, path.stem)):
        if directories.read_manifest(run):
            return run, stem
        # Another log with the same name has the same id, in a directory with a suffix.
        pattern = f"{glob.escape(run.as_posix())}*/{directories.MANIFEST}"
        roots = filter(None, (directories.FIGURES, Path("results")))
        manifests = [
            file
            for root in roots
            if len(run.parts) == 2 and not run.anchor
            for file in root.glob(pattern)
        ]
        matches = [
            file.parent
            for file in sorted(manifests)
            if run.name in (file.parent.name, directories.read_manifest(file.parent)["record"])
        ]
        if len(matches) > 1:
            paths = " or ".join(str(match / stem) for match in matches)
            raise InputError(f"{target} is ambiguous: give the path, {paths}")
        if matches:
            return matches[0], stem
    raise InputError(
        f"{target} is no study, record or result: give a path, or an id like roll/gould/fig03"
    )


def _match_name(directory: Path, stem: str, names: list[str]) -> str:
    matches = [name for name in names if stem in (name, name.partition("_")[0])]
    if len(matches) == 1:
        return matches[0]
    if not matches and (
        commit := provenance.find_last_commit(directory.resolve() / f"{stem}[._]*")
    ):
        raise InputError(f"{directory} no longer holds {stem}: commit {commit} has it")
    raise InputError(f"{directory} has no single {stem}: choose from {', '.join(names)}")


def _list_caveats(manifest: Mapping[str, Any]) -> list[str]:
    """List how a run departs from the compendium's own method."""
    caveats = []
    if edited := manifest.get("edited_code"):
        caveats.append(f"made by an edited notebook (code {edited[:12]}, in edited_code.py)")
    runs = {manifest["study"]: manifest["parameters"]}
    reduced = set()
    for run, parameters in (manifest["parameters"] if "studies" in manifest else runs).items():
        study = get_study(run.partition("/")[0])
        defaults = {name: parameter.default for name, parameter in study.parameters.items()}
        reduced |= {
            name
            for name in study.quick.keys() & parameters.keys()
            if isinstance(defaults[name], int | float) and parameters[name] < defaults[name]
        }
    if reduced:
        caveats.append(f"reduced budgets, as from --quick ({', '.join(sorted(reduced))})")
    return caveats
