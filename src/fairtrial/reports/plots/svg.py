"""A matplotlib figure as inline SVG: the same bytes each time, in the page's own colours and font."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from typing import Any
from xml.etree import ElementTree

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

# These are never seen. Each stands for a CSS variable, so that dark mode and print can recolour a plot.
INK, MUTED, RULE, PAPER = "#0000a0", "#0000a1", "#0000a2", "#0000a3"
SERIES = [f"#0000b{at}" for at in range(8)]
_VARIABLES = {INK: "ink", MUTED: "muted", RULE: "rule", PAPER: "card"} | {
    colour: f"series{at}" for at, colour in enumerate(SERIES)
}

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "text.color": INK,
    "font.family": "DejaVu Sans",
    "font.size": 12,
    "figure.facecolor": "none",
    "path.snap": False,
}


@contextmanager
def drawing(name: str) -> Iterator[None]:
    """Sets the reader's own matplotlibrc aside. `name` keeps a plot's ids apart from another's."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE | {"svg.hashsalt": name}), warnings.catch_warnings():
        # The browser draws the text, with whatever font has the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def inline(figure: Figure, label: str) -> str:
    written = StringIO()
    FigureCanvasSVG(figure).print_svg(written, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))  # type: ignore[no-untyped-call]
    root = ElementTree.fromstring(written.getvalue())
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
        node.attrib = {key.rpartition("}")[2]: _value(key, value) for key, value in node.attrib.items()}
        node.tail = None
        if node.tag != "text":
            node.text = None
        if node.tag == "g":
            node.attrib.pop("id", None)
    root.remove(root[0])  # A style sheet that would apply to the whole page.
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label}
    return ElementTree.tostring(root, encoding="unicode")


def _value(key: str, value: str) -> str:
    if key == "style":
        value = re.sub(r"font-family: [^;]*;? ?", "", value)
        return re.sub(r"#0000[ab]\d", lambda found: f"var(--{_VARIABLES[found[0]]})", value)
    if key in ("d", "x", "y", "transform"):
        return " ".join(re.sub(r"(\.\d)\d+", r"\1", value).split())
    return value
