"""Figure rendering to PDF and PNG, with a data label and reproducible bytes."""

import textwrap
from copy import deepcopy
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.reporting.layout import FigureWidth, resize_figure
from compendium.reporting.style import apply_style

PNG_DPI, PREVIEW_DPI = 240, 130
_FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "SimHei")
_SUBJECT_PLACEHOLDER = "#" * 240


class RenderedFigure(NamedTuple):
    """A figure's files, and a smaller PNG to store in a notebook."""

    pdf: bytes
    png: bytes
    preview: bytes


def save_figure(
    figure: Figure, path: str | Path, width: FigureWidth | None = None, data_label: str = ""
) -> None:
    """Save a figure at its printed size.

    Parameters
    ----------
    figure : Figure
        From one of the package's plotting functions or `create_figure`. It is not modified.
    path : str or Path
        Ends in `.pdf`, which embeds its fonts, or in `.png`.
    width : {"column", "page"}, optional
        3.5 or 7.2 inches. The text keeps its size, and panels are stacked to fit a column.
    data_label : str
        A note under the figure, such as "Simulated data".
    """
    if (suffix := Path(path).suffix.lower()) not in (".pdf", ".png"):
        raise InputError(f"path must end in .pdf or .png; got {str(path)!r}")
    figure = deepcopy(figure)
    with mpl.rc_context():
        apply_style()
        resize_figure(figure, width)
        add_data_label(figure, data_label)
        rendered = render_figure(figure, Path(path).stem, "")
    Path(path).write_bytes(getattr(rendered, suffix[1:]))


def format_data_label(origin: str, record: str) -> str:
    """Describe a figure's data. A user's log may be measured or simulated, so it is only named."""
    labels = {"measured": f"Measured data: {record}", "user": f"Data from log: {record}"}
    return labels.get(origin, "Simulated data")


def add_data_label(figure: Figure, label: str) -> None:
    """Write `label` under the figure, in a margin that the layout leaves free."""
    if label:
        text = textwrap.fill(label, int(20 * figure.get_figwidth()))
        margin = (0.14 + 0.11 * text.count("\n")) / figure.get_figheight()
        engine = figure.get_layout_engine()
        options = engine.get() if isinstance(engine, ConstrainedLayoutEngine) else {}
        figure.set_layout_engine("constrained", **options | {"rect": (0, margin, 1, 1 - margin)})
        font: dict[str, Any] = {"size": 6.5, "color": "#555555", "parse_math": False}
        figure.text(0.995, 0.014 / figure.get_figheight(), text, ha="right", va="bottom", **font)
    _select_fonts(figure)


def render_figure(figure: Figure, title: str, provenance: str) -> RenderedFigure:
    """Render a figure, with `title` and the ASCII text `provenance` in each file's metadata."""
    # The provenance changes with any edit, so it is added after the cached rendering.
    rendered = _draw_figure(figure, title, dict(dict.items(mpl.rcParams)))
    placeholder = f"({_SUBJECT_PLACEHOLDER})".encode()
    subject = f"({provenance[: len(_SUBJECT_PLACEHOLDER)]})".encode().ljust(len(placeholder))
    metadata, png = PngInfo(), BytesIO()
    metadata.add_text("Title", title)
    metadata.add_text("Description", provenance)
    Image.open(BytesIO(rendered.png)).save(png, "png", pnginfo=metadata, dpi=(PNG_DPI, PNG_DPI))
    return rendered._replace(pdf=rendered.pdf.replace(placeholder, subject), png=png.getvalue())


@cache_result
def _draw_figure(figure: Figure, title: str, rc_params: dict[str, Any]) -> RenderedFigure:
    """`rc_params` only extends the cache key. Each format is drawn once; `savefig` draws twice."""
    pdf, png, preview = BytesIO(), BytesIO(), BytesIO()
    figure.set_dpi(PNG_DPI)
    (canvas := FigureCanvasAgg(figure)).draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    _quantize(image, 256).save(png, "png", compress_level=1)
    image.thumbnail((image.width * PREVIEW_DPI // PNG_DPI, image.height), Image.Resampling.LANCZOS)
    _quantize(image, 64).save(preview, "png")
    figure.set_layout_engine(None)
    metadata = {"Title": title, "Subject": _SUBJECT_PLACEHOLDER, "CreationDate": None}
    figure.savefig(pdf, format="pdf", dpi=PNG_DPI, metadata=metadata)
    return RenderedFigure(pdf.getvalue(), png.getvalue(), preview.getvalue())


def _quantize(image: Image.Image, color_count: int) -> Image.Image:
    """Convert to a palette, which halves a PNG. Pillow's own methods tint a plot's pale areas."""
    histogram = image.getcolors(2**15) or image.getcolors(2**24)  # The larger table takes 0.2 s.
    counts, colors = map(np.array, zip(*histogram, strict=True))  # type: ignore[misc]
    channels, palette = colors.T.astype(np.int32, order="C"), []
    errors, nearest = np.full(len(colors), 2**18), np.zeros(len(colors), np.uint8)
    for index in range(min(color_count, len(colors))):
        palette.append(color := channels[:, np.argmax(counts * errors)])
        distances = ((channels - color[:, None]) ** 2).sum(axis=0)
        nearest[distances < errors] = index
        errors = np.minimum(errors, distances)
    lookup = np.zeros(2**24, np.uint8)
    lookup[colors @ (1, 2**8, 2**16)] = nearest
    pixels = np.frombuffer(image.tobytes("raw", "RGBX"), "<u4") & 0xFFFFFF
    result = Image.frombytes("P", image.size, lookup[pixels].tobytes())
    result.putpalette(np.concatenate(palette).tolist())
    return result


def _select_fonts(figure: Figure) -> None:
    """Use an installed Chinese font where the text needs one, and "?" where no font helps."""
    installed = font_manager.get_font_names()
    families = [family for family in _FONTS if family in installed]
    fonts = [font_manager.get_font(font_manager.findfont(family)) for family in families]
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(families)
            text.set_text(
                "".join(
                    c if c == "\n" or any(font.get_char_index(ord(c)) for font in fonts) else "?"
                    for c in text.get_text()
                )
            )
