"""The pictures. Titles, legends and notes are the page's, where they can wrap."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np

from fairtrial.findings import Chart, Effects, Figure, Grid, Series
from fairtrial.reports.sheet import LETTER, WIDTH, Floats, Scale, Sheet, tick_labels, widest
from fairtrial.reports.svg import INK, MUTED, PAPER, RULE, SERIES, drawing, inline
from fairtrial.reports.text import line, phrase, shortened, shown

MAX_NAMES = 24
"""A larger grid has no room to name its rows."""
MAX_MARKED = 40
MARKERS = "osD^v<>p"
SHADES = 8


def plot(block: Effects | Chart | Grid, figures: Mapping[str, Figure], level: float, name: str) -> str:
    with drawing(name):
        if isinstance(block, Effects):
            sheet = _effects(block, figures, level)
        else:
            sheet = _chart(block) if isinstance(block, Chart) else _grid(block)
        return inline(sheet.figure, shortened(line(block.title), 200))


def _effects(block: Effects, figures: Mapping[str, Figure], level: float) -> Sheet:
    names = [(cell.figure, cell.low, cell.high) for _, cell in block.lines]
    value, low, high = _numbers([[figures[name] if name else None for name in three] for three in names]).T
    style = block.lines[0][1].style
    x = Scale.around(np.concatenate([value, low, high, _numbers([block.reference])]), 14, WIDTH - 14)
    y = 29 + 40 * np.arange(len(value))
    bottom = float(y[-1]) + 15
    sheet = Sheet(bottom + 40)
    ticks = x.ticks()
    sheet.strokes(x(ticks)[:, None].repeat(len(y), 1).ravel(), *_rungs(y, x(ticks)), color=RULE)
    if block.reference is not None:
        sheet.strokes(x(block.reference), y - 9, x(block.reference), y + 9, color=INK, linewidth=1.5)
    sheet.strokes(x(low), y, x(high), y, color=SERIES[0], linewidth=3, capstyle="round")
    sheet.strokes(x(value), y, x(value), y, color=SERIES[0], linewidth=10, capstyle="round")
    for (name, cell), at in zip(block.lines, y, strict=True):
        words = phrase(cell, figures, level)
        sheet.text(0, at - 14, name, WIDTH - LETTER * (len(words) + 1), color=INK)
        sheet.text(WIDTH, at - 14, words, ha="right")
    labels = tick_labels([100 * at for at in ticks] if style == "points" else ticks, style == "share")
    _x_axis(sheet, x, ticks, labels, bottom, block.axis, 34)
    return sheet


def _rungs(y: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
    return np.tile(y - 9, len(x)), x.repeat(len(y)), np.tile(y + 9, len(x))


def _chart(block: Chart) -> Sheet:
    xs = np.concatenate([_numbers(series.x) for series in block.series])
    y = _y_scale(block)
    y_ticks = y.ticks()
    y_labels = tick_labels(y_ticks, block.shares)
    x = _x_scale(block, xs, left=widest(y_labels) + 28)
    x_ticks, x_labels, slanted = _x_ticks(block, x, xs)
    depth = 34 + (0.7 * min(widest(x_labels), 100) if slanted else 0)
    sheet = Sheet(y.start + depth + 6)
    sheet.strokes(x.start, y(y_ticks), x.end, y(y_ticks), color=RULE)
    for at, label in zip(y(y_ticks), y_labels, strict=True):
        sheet.text(x.start - 6, at + 4, label, ha="right")
    sheet.text(11, (y.start + y.end) / 2, block.y_axis, y.start + 20, ha="center", rotation=90)
    _x_axis(sheet, x, x_ticks, x_labels, y.start, block.x_axis, depth, slanted)
    if block.diagonal:
        ends = [max(x.low, y.low), min(x.high, y.high)]
        sheet.line(x(ends), y(ends), color=MUTED, linestyle=(0, (4, 3)))
    for at, series in enumerate(block.series):
        _series(sheet, block, at, series, x, y)
    for at, (_, height) in enumerate(block.levels):
        sheet.line([x.start, x.end], y([height, height]), color=INK, linestyle=DASHES[at % len(DASHES)])
    return sheet


DASHES = [(0, (6, 3)), (0, (1.5, 2.5)), "solid"]
"""In the order of the page's legend: dashed, dotted, solid."""


def _y_scale(block: Chart) -> Scale:
    ends = [_numbers(values) for one in block.series for values in (one.y, one.low, one.high) if values]
    values = np.concatenate([*ends, _numbers([height for _, height in block.levels])])
    if block.shares:
        # Small shares, such as each of 77 positions, would be lost on a scale that runs to 100%.
        top = float(np.nanmax(values, initial=0))
        return Scale(0, 1 if top > 0.4 or top <= 0 or block.diagonal else 1.15 * top, 220, 12)
    return Scale.around(np.append(values, 0) if block.kind == "bars" else values, 220, 12)


def _x_scale(block: Chart, xs: Floats, left: float) -> Scale:
    if block.diagonal and block.shares:
        return Scale(0, 1, left, WIDTH - 18)
    if block.x_ticks:
        return Scale(-0.5, len(block.x_ticks) - 0.5, left, WIDTH - 8)
    half = _step(xs) / 2 if block.kind == "bars" else 0
    return Scale.around(np.concatenate([xs - half, xs + half]), left, WIDTH - 14)


def _x_ticks(block: Chart, x: Scale, xs: Floats) -> tuple[list[float], list[str], bool]:
    if not block.x_ticks:
        ticks = x.ticks(whole=bool((xs == np.round(xs)).all()) and not block.diagonal)
        return ticks, tick_labels(ticks, block.diagonal and block.shares), False
    slot, width = (x.end - x.start) / len(block.x_ticks), widest(block.x_ticks) + 5
    slanted = width > max(slot, 5 * LETTER)
    every = ceil((18 if slanted else width) / slot)
    return [float(at) for at in range(0, len(block.x_ticks), every)], block.x_ticks[::every], slanted


def _x_axis(
    sheet: Sheet,
    x: Scale,
    ticks: list[float],
    labels: list[str],
    y: float,
    title: str,
    depth: float,
    slanted: bool = False,
) -> None:
    sheet.line([x.start, x.end], [y, y], color=MUTED)
    sheet.strokes(x(ticks), y, x(ticks), y + 4, color=MUTED)
    for at, label in zip(x(ticks), labels, strict=True):
        if slanted:
            sheet.text(at + 3, y + 13, label, min(100, 1.4 * at), ha="right", rotation=45)
        else:
            sheet.text(at, y + 17, label, ha="center")
    middle = (x.start + x.end) / 2
    sheet.text(middle, y + depth, title, 2 * (WIDTH - middle), ha="center")


def _series(sheet: Sheet, block: Chart, at: int, series: Series, x: Scale, y: Scale) -> None:
    colour, across, up = SERIES[at % len(SERIES)], x(_numbers(series.x)), y(_numbers(series.y))
    few = len(across) <= MAX_MARKED
    if block.kind == "bars":
        slot = _step(x(np.concatenate([_numbers(one.x) for one in block.series])), x(1) - x(0))
        width = 0.8 * slot / len(block.series)
        across = across + width * (at - (len(block.series) - 1) / 2)
        left, top = _thinned(across, up, outline=True)
        sheet.boxes(left - max(width, 1) / 2, y(0), left + max(width, 1) / 2, top, facecolor=colour)
    elif block.x_ticks and few:
        across = across + 5 * (at - (len(block.series) - 1) / 2)
    if series.low and series.high and len(across) <= WIDTH:
        shade = INK if block.kind == "bars" else colour
        sheet.strokes(
            across, y(_numbers(series.low)), across, y(_numbers(series.high)), color=shade, alpha=0.55
        )
    if block.kind == "lines":
        sheet.line(across, up, color=colour, linewidth=1.8)
    if block.kind != "bars" and few:
        marker = MARKERS[at % len(MARKERS)]
        sheet.line(
            across, up, color=colour, linestyle="none", marker=marker, markersize=6.5, markeredgewidth=0
        )
    elif block.kind == "points":
        across, up = _thinned(across, up, outline=False)
        sheet.strokes(across, up, across, up, color=colour, linewidth=4, capstyle="round", alpha=0.8)


def _thinned(x: Floats, y: Floats, outline: bool) -> tuple[Floats, Floats]:
    """Leaves out what others would cover: bars inside the `outline`, or dots under dots."""
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) <= WIDTH:
        return x, y
    if not outline:
        kept = np.unique(np.round(x / 2) * 1e4 + np.round(y / 2), return_index=True)[1]
        return x[kept], y[kept]
    order = np.lexsort((y, np.round(x)))
    x, y = np.round(x[order]), y[order]
    edge = np.diff(x) != 0
    kept = np.flatnonzero(np.append(True, edge) | np.append(edge, True))
    return x[kept], y[kept]


def _grid(block: Grid) -> Sheet:
    counts, size = _numbers(block.counts), len(block.names)
    named = size <= MAX_NAMES
    names = block.names if named else [str(at + 1) for at in range(size)]
    room = min(widest(names), 120)
    left = room + 28
    side = min((WIDTH - left - 4) / size, 44)
    slanted = named and room > side - 2
    bottom = side * size + 2
    depth = 36 + (0.7 * room if slanted else 0)
    sheet = Sheet(bottom + depth + 6)
    x, y = Scale(-0.5, size - 0.5, left, left + side * size), Scale(-0.5, size - 0.5, 2, bottom)
    sheet.boxes(x.start, y.start, x.end, y.end, facecolor=RULE, alpha=0.35)
    shades = np.ceil(SHADES * np.nan_to_num(counts) / (np.nanmax(counts, initial=0) or 1))
    for shade in range(1, SHADES + 1):
        row, column = np.nonzero(shades == shade)
        corners = x(column - 0.5), y(row - 0.5), x(column + 0.5), y(row + 0.5)
        sheet.boxes(*corners, facecolor=SERIES[0], alpha=0.1 + 0.9 * shade / SHADES)
    if side >= LETTER * len(f"{np.nanmax(counts, initial=0):,.0f}") + 14:
        for at, across in np.argwhere(counts > 0):
            words = shown(float(counts[at, across]), "count")
            colour = PAPER if shades[at, across] > 0.7 * SHADES else INK
            sheet.text(float(x(across)), float(y(at)) + 4, words, ha="center", color=colour, size=11)
    ticks = [float(at) for at in range(0, size, 1 if named else 10 * ceil(size / 100))]
    for tick in ticks:
        sheet.text(
            left - 6,
            float(y(tick)) + 4,
            names[int(tick)],
            room,
            ha="right",
            size=min(12, side + 1) if named else 12,
        )
    sheet.text(11, bottom / 2, block.row_axis, bottom + 20, ha="center", rotation=90)
    _x_axis(sheet, x, ticks, [names[int(tick)] for tick in ticks], bottom, block.column_axis, depth, slanted)
    return sheet


def _step(values: Floats, alone: float | Floats = 1.0) -> float:
    gaps = np.diff(np.unique(values[np.isfinite(values)]))
    return float(gaps.min() if len(gaps) else alone)


def _numbers(values: Sequence[object]) -> Floats:
    """With NaN for None, which every drawing call skips."""
    return np.array(values, np.float64)
