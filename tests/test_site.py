"""The static site, built from the stored results."""

import re
import subprocess
import sys
from html import unescape
from urllib.parse import unquote

import pytest

from compendium.resources import CHECKOUT
from compendium.studies.registry import STUDIES, get_study


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "docs.site", directory], cwd=CHECKOUT, check=True)
    return directory


def list_link_targets(page):
    links = re.findall(r'(?:href|src)="([^"#]+)[^"]*"', page.read_text("utf-8"))
    paths = (unquote(unescape(link)).partition("?")[0] for link in set(links) if ":" not in link)
    return {(page.parent / path).resolve() for path in paths}


def test_every_local_link_resolves(site):
    targets = set().union(*map(list_link_targets, site.rglob("*.html")))
    assert len(targets) > 100 and not [path for path in targets if not path.exists()]


@pytest.mark.parametrize("study", STUDIES)
def test_study_page_and_ledger_link_to_each_run_whose_title_names_its_record(site, study):
    pages = [site / "ledger.html", site / f"notebooks/{get_study(study).notebook.stem}.html"]
    for record in get_study(study).records:
        run = site / "figures" / study / record / "notebook.html"
        assert all(run in list_link_targets(page) for page in pages)
        assert f"<title>{study.capitalize()} on {record}:" in run.read_text("utf-8")


def test_figure_links_to_its_files_citation_and_source(site):
    run = site / "figures/roll/gould"
    expected = {run / "fig03_attractor.pdf", run / "fig03_attractor_page.html"}
    assert expected <= list_link_targets(run / "notebook.html")
    page = (run / "fig03_attractor_page.html").read_text("utf-8")
    assert "add_figure" in page and "hou_roll" in page and "There is no CSV" in page


def test_api_reference_links_to_the_source(site):
    source = site / "_modules/compendium/optimize/svr.html"
    assert source in list_link_targets(site / "api/index.html")
