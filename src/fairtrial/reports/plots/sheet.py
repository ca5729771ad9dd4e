"""The ground that plots are drawn on: a figure measured in pixels, with a frame and its scales.

matplotlib's own ticks and layout would take most of a report's time, so margins are fixed and each
label is one text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike, NDArray
from rich.cells import cell_len, set_cell_size

from fairtrial.reports.plots.svg import MUTED
from fairtrial.reports.text import line

WIDTH = 420
"""A phone shows it at four fifths of this, where the labels are still easy to read."""
LETTER = 6.6
"""The mean width of a character."""

Floats = NDArray[np.float64]


class Sheet:
    """x runs from the left and y from the top."""

    def __init__(self, height: float) -> None:
        self.figure = Figure(figsize=(WIDTH / 72, height / 72), dpi=72)
        self.place = Affine2D().scale(1, -1).translate(0, height)

    def text(self, x: float, y: float, words: str, room: float = WIDTH, **style: Any) -> None:
        words, most = line(words), max(int(room / LETTER), 3)
        words = words if cell_len(words) <= most else set_cell_size(words, most - 1).rstrip() + "…"
        style = {"color": MUTED, "va": "baseline", "rotation_mode": "anchor"} | style
        self.figure.text(x, y, words, transform=self.place, **style)

    def line(self, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        style.setdefault("linewidth", 1)
        self.figure.add_artist(Line2D(x, y, transform=self.place, **style))

    def strokes(self, x1: ArrayLike, y1: ArrayLike, x2: ArrayLike, y2: ArrayLike, **style: Any) -> None:
        """Many separate lines as one path. One of no length, with round caps, is a dot."""
        self._path([x1, y1, x2, y2], 2, fill=False, **({"linewidth": 1} | style))

    def boxes(self, x1: ArrayLike, y1: ArrayLike, x2: ArrayLike, y2: ArrayLike, **style: Any) -> None:
        self._path([x1, y1, x2, y1, x2, y2, x1, y2], 4, linewidth=0, **style)

    def axis(
        self,
        x: "Scale",
        ticks: list[float],
        labels: list[str],
        y: float,
        title: str,
        depth: float,
        slanted: bool = False,
    ) -> None:
        """The horizontal axis, with its title `depth` below it."""
        self.line([x.start, x.end], [y, y], color=MUTED)
        self.strokes(x(ticks), y, x(ticks), y + 4, color=MUTED)
        for at, label in zip(x(ticks), labels, strict=True):
            if slanted:
                self.text(at + 3, y + 13, label, min(100, 1.4 * at), ha="right", rotation=45)
            else:
                self.text(at, y + 17, label, ha="center")
        middle = (x.start + x.end) / 2
        self.text(middle, y + depth, title, 2 * (WIDTH - middle), ha="center")

    def _path(self, columns: list[ArrayLike], corners: int, **style: Any) -> None:
        shapes = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, columns)))
        shapes = shapes[np.isfinite(shapes).all(axis=1)]
        if len(shapes):
            codes = np.tile([Path.MOVETO] + [Path.LINETO] * (corners - 1), len(shapes))
            path = Path(shapes.reshape(-1, 2), codes)
            path.should_simplify = False
            self.figure.add_artist(PathPatch(path, transform=self.place, **style))


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    """Where `low` lies on the sheet."""
    end: float

    @classmethod
    def around(cls, values: Floats, start: float, end: float) -> "Scale":
        known = values[np.isfinite(values)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0)
        return cls(low - margin, high + margin, start, end)

    def __call__(self, values: ArrayLike) -> Floats:
        along = (np.asarray(values, np.float64) - self.low) / (self.high - self.low)
        return self.start + along * (self.end - self.start)

    def ticks(self, whole: bool = False) -> list[float]:
        found = MaxNLocator(7, steps=[1, 2, 5, 10], integer=whole).tick_values(self.low, self.high)
        slack = 1e-9 * (self.high - self.low)
        return [
            0.0 if abs(at) < slack else float(at)
            for at in found
            if self.low - slack <= at <= self.high + slack
        ]


def tick_labels(ticks: Sequence[float], percent: bool = False) -> list[str]:
    if percent:
        return [f"{100 * at:g}%" for at in ticks]
    for size, mark in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(map(abs, ticks), default=0) >= 10 * size:
            return [f"{at / size:g}{mark}" if at else "0" for at in ticks]
    return [f"{at:g}" for at in ticks]


def widest(labels: Sequence[str]) -> float:
    return LETTER * max((cell_len(line(label)) for label in labels), default=0)


def numbers(values: Sequence[object]) -> Floats:
    """With NaN for None, which every drawing call skips."""
    return np.array(values, np.float64)
