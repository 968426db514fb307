"""The pages of the reference results: each run, figure and table, the gallery and the ledger."""

import html
import os
import re
from pathlib import Path

import nbformat
from PIL import Image

from compendium.pipeline.citation import format_citation
from compendium.reporting.directories import MANIFEST, read_manifest
from compendium.reporting.ledger import format_ledger
from compendium.studies.registry import COMPARISON, OVERVIEW, STUDIES, get_study

THUMBNAIL_SIZE = (480, 320)


def write_pages(source, overview):
    runs = [run.directory for run in overview.runs]
    summaries = sorted({path.parent for path in source.glob(f"figures/*/*/{MANIFEST}")} - set(runs))
    notebooks = {run: run / "notebook.ipynb" for run in [*runs, *summaries]}
    notebooks[source / "figures/overview/all"] = source / "notebooks" / OVERVIEW.name
    for run, notebook in notebooks.items():
        write_artifact_pages(run, notebook)
    gallery = [format_gallery(source, run) for run in [*summaries, *runs]]
    (source / "gallery.md").write_text("\n\n".join(["# Gallery", *gallery]), "utf-8")
    (source / "ledger.md").write_text(format_ledger_page(overview), "utf-8")

    results = {notebook: run for run, notebook in notebooks.items()}
    for study in map(get_study, (*STUDIES, COMPARISON)):
        run = source / "figures" / study.name / study.records[0]
        results[source / "notebooks" / study.notebook.name] = run
    for notebook in {*results, *source.glob("notebooks/*.ipynb")}:
        link_notebook(notebook, results.get(notebook))


def link_notebook(path, run):
    """Add links to the notebook's own file and, after each caption, to that artifact's files."""
    notebook = nbformat.read(path, 4)
    title, _, text = notebook.cells[0].source.partition("\n")
    links = [f'<a href="{path.name}" download>Download this notebook</a>']
    if path.parent == run:
        study, record = run.parts[-2:]
        notebook.metadata.orphan = True
        title = f"# {study.capitalize()} on {record}: {title.partition(': ')[2] or title[2:]}"
        links.append(f"[All records of this study]({get_study(study).notebook.name})")
    notebook.cells[0].source = f"{title}\n\n{' · '.join(links)}\n{text}"
    for cell in notebook.cells:
        # Jupyter's heading anchors keep their case, and MyST's do not.
        cell.source = re.sub(r"\]\(#[\w-]+\)", lambda match: match[0].lower(), cell.source)
        if path.parent == run:
            cell.source = re.sub(
                r"\]\(([\w./-]+\.(?:ipynb|md|toml|py))", r"](../../../notebooks/\1", cell.source
            )
        for output in cell.get("outputs", []) if run else []:
            if name := get_artifact_name(output):
                prefix = Path(os.path.relpath(run, path.parent)).as_posix()
                links = [
                    *list_file_links(run, name, prefix),
                    f'<a href="{prefix}/{name}_page.html">Citation and source</a>',
                ]
                output.data["text/html"] = output.data["text/html"].replace(
                    "</em>", f"</em> {' · '.join(links)}", 1
                )
    nbformat.write(notebook, path)


def get_artifact_name(output):
    match = re.search(
        r"<em>((?:fig|table|extra)[\w-]+)\. ", output.get("data", {}).get("text/html", "")
    )
    return match and match[1]


def list_file_links(run, name, prefix="."):
    files = [run / f"{name}.{suffix}" for suffix in ("pdf", "png", "csv", "tex")]
    return [
        f'<a href="{prefix}/{file.name}">{file.suffix[1:].upper()}</a>'
        for file in files
        if file.exists()
    ]


def write_artifact_pages(run, notebook_path):
    manifest, link = read_manifest(run), Path(os.path.relpath(notebook_path, run)).as_posix()
    for cell in nbformat.read(notebook_path, 4).cells:
        for name in filter(None, map(get_artifact_name, cell.get("outputs", []))):
            caption, _, bibtex = format_citation(str(run / name)).partition("\n\n")
            parts = [
                "---\norphan: true\nnosearch: true\n---",
                f"# {run.parent.name.capitalize()} on {run.name}: {name}",
                f'<img src="{name}.png" alt="{html.escape(caption)}">'
                * (name in manifest["figures"]),
                f"<p>{html.escape(caption)}</p>",
                " · ".join([*list_file_links(run, name), '<a href="run.json">run.json</a>']),
                explain_missing_values(run, name),
                f"## Source\n\nThis cell of [the executed notebook]({link}) made it. "
                "The [API reference](../../../api/index.rst) has the package's source.",
                f"```python\n{cell.source}\n```",
                f"## Citation\n\n```bibtex\n{bibtex}\n```",
            ]
            (run / f"{name}_page.md").write_text("\n\n".join(filter(None, parts)), "utf-8")


def explain_missing_values(run, name):
    if (run / f"{name}.csv").exists():
        return ""
    return (
        "There is no CSV: a diagram has no plotted values, and a public record's samples are "
        "not ours to redistribute. `compendium fetch` downloads those from their source."
    )


def format_gallery(source, run):
    """Write a run's thumbnails, and return its section of the gallery."""
    manifest, path = read_manifest(run), run.relative_to(source).as_posix()
    cards = []
    for name, caption in manifest["figures"].items():
        thumbnail = Path("thumbnails", *run.parts[-2:], f"{name}.png")
        (source / thumbnail).parent.mkdir(parents=True, exist_ok=True)
        with Image.open(run / f"{name}.png") as image:
            image.thumbnail(THUMBNAIL_SIZE)
            image.save(source / thumbnail)
        text = html.escape(caption.removesuffix(f" {manifest['data_label']}."))
        cards.append(
            f'<a href="{path}/{name}_page.html"><img src="{thumbnail.as_posix()}" alt="" '
            f'loading="lazy"><strong>{name}</strong> {text}</a>'
        )
    title = f"## {manifest['study'].capitalize()}: {manifest['record']}"
    link = f" [The run]({path}/notebook.ipynb)." * (run / "notebook.ipynb").exists()
    return (
        f'{title}\n\n{manifest["data_label"]}.{link}\n\n<div class="gallery">{"".join(cards)}</div>'
    )


def format_ledger_page(overview):
    """Format a section for each claim, with a row for each record that links to its run."""
    parts = [
        "# Ledger",
        f"Every claim, with our number on each record. [The overview](notebooks/{OVERVIEW.name}) "
        "explains the verdicts and the pooling. Brackets hold 95% intervals.",
    ]
    for study, verdicts in overview.verdicts.groupby("study", sort=False):
        parts.append(f"## {study.capitalize()}")
        for _, overall in verdicts.groupby("key", sort=False):
            table = format_ledger(overview.ledger, overall)
            first, level = table.iloc[0], "####" if overall["variant_of"].iloc[0] else "###"
            lines = ["| Record | Data | Ours | Verdict |", "|---|---|---|---|"]
            for row in table.iloc[1:].itertuples():
                link = f"figures/{study}/{row.record.partition(', ')[0]}/notebook.ipynb"
                lines.append(
                    f"| [{row.record}]({link}) | {row.data} | {row.ours} | {row.verdict} |"
                )
            parts += [
                f"{level} {first['claim']}",
                f"**{first['verdict'].capitalize()}.** "
                f"{first['quantity']}: {first['ours'] or 'no pooled value'}. "
                f"Published: {first['published']}. Rule: {first['rule']}",
                "\n".join(lines),
            ]
    return "\n\n".join(parts)
