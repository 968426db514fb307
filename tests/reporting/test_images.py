import re
from io import BytesIO

import pytest
from PIL import Image

from compendium import InputError, caching, save_figure
from compendium.reporting import images
from compendium.reporting.layout import resize_figure
from compendium.reporting.plotted_values import extract_plotted_values
from compendium.reporting.style import add_legend, create_figure


def create_example(color="red"):
    figure, (left, right) = create_figure(1, 2, sharey=True)
    left.plot([1, 2], [0, 1], color=color, label="Model")
    right.plot([3.5], [1.2], "o", label="_Hidden from the legend")
    left.set(xlabel="error (deg)", ylabel="ship", title="Roll")
    left.set_yticks([0, 1], ["first", "second\nship"])
    add_legend(figure)
    return figure


@pytest.mark.parametrize(("width", "expected"), [("column", 3.5), ("page", 7.2)])
def test_saved_figure_has_the_printed_width_and_the_original_is_unchanged(
    width, expected, tmp_path
):
    figure = create_example()
    for name in ("a.png", "a.PDF"):
        save_figure(figure, tmp_path / name, width, "Data from log: $x^$")
    assert Image.open(tmp_path / "a.png").width == expected * images.PNG_DPI
    box = re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", (tmp_path / "a.PDF").read_bytes())
    assert float(box[1]) == pytest.approx(72 * expected)
    assert figure.get_figwidth() == 7.2 and not figure.texts


def test_column_stacks_the_panels_and_labels_each():
    resize_figure(figure := create_example(), "column")
    figure.draw_without_rendering()
    upper, lower = figure.axes
    assert lower.bbox.y1 < upper.bbox.y0 and lower.get_ylabel() == "ship"
    assert [label.get_text() for label in lower.get_yticklabels()] == ["first", "second\nship"]


@pytest.mark.parametrize(("name", "width"), [("a.jpg", None), ("a.pdf", "wide")])
def test_bad_argument_writes_nothing(name, width, tmp_path):
    with pytest.raises(InputError):
        save_figure(create_example(), tmp_path / name, width)
    assert not list(tmp_path.iterdir())


def test_cached_rendering_follows_the_figure_and_has_the_new_provenance(monkeypatch, tmp_path):
    monkeypatch.setenv("COMPENDIUM_CACHE", str(tmp_path))
    monkeypatch.setenv(caching.KEY_VARIABLE, "key")
    first, second, other = (
        images.render_figure(create_example(color), "title", provenance)
        for color, provenance in (("red", "code a"), ("red", "code bb"), ("blue", "code a"))
    )
    assert len(list(tmp_path.glob("calls/*"))) == 2 and first.preview != other.preview
    assert b"/Subject (code bb)" in second.pdf and len(first.pdf) == len(second.pdf)
    assert Image.open(BytesIO(second.png)).text["Description"] == "code bb"


def test_plotted_values_name_their_series_axes_and_source():
    table = extract_plotted_values(create_example(), "roll/a/fig01")
    assert table["series"].tolist() == ["Model", "Model", "Hidden from the legend"]
    assert table["y_category"].tolist() == ["first", "second ship", "second ship"]
    assert table["y_label"].tolist() == ["ship", "", "ship"]
    expected = ["line", "Roll", "error (deg)", "roll/a/fig01"]
    assert table.loc[0, ["kind", "panel_title", "x_label", "source"]].tolist() == expected


def test_palette_keeps_pale_areas_and_line_colours_exact():
    figure = create_example("#d55e00")
    figure.axes[0].axhspan(0, 0.5, color="#f3f3f3")
    image = Image.open(BytesIO(images.render_figure(figure, "", "").png)).convert("RGB")
    assert {(255, 255, 255), (243, 243, 243), (213, 94, 0)} <= {c for _, c in image.getcolors()}
