"""Charts as inline SVG. A colour is a number, which page.css gives a meaning as `c0` to `c9`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from markupsafe import Markup

from stacking.reports import svg
from stacking.reports.wording import figure, percent

# In pixels: a chart of half the page, and the edges of its plot.
WIDTH = 480
LEFT = 54
RIGHT = 460
TOP = 12
LETTER_WIDTH = 7.6  # about that of one letter in a label
FEW_BINS = 8
ROUNDING = 1e-9


class Group(TypedDict):
    """The values of one column in some of the rows, such as those of one class."""

    rows: int
    counts: list[int]  # for each bin
    quartiles: list[float]
    whiskers: list[float]


@dataclass
class Axis:
    """Called with a value, it gives the pixel. A value beyond the axis is drawn at its end."""

    low: float
    high: float
    start: float  # where `low` is drawn
    end: float  # where `high` is drawn

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low or 1)
        share = min(max(share, 0), 1)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int = 6, least_step: float = 0) -> list[float]:
        """Round values, whose step is 1, 2 or 5 times a power of ten."""
        rough_step = max((self.high - self.low) / most, least_step)
        if not 0 < rough_step < math.inf:
            return [self.low]
        power = 10.0 ** math.floor(math.log10(rough_step))
        round_steps = [factor * power for factor in (1, 2, 5, 10)]
        step = min(step for step in round_steps if step >= rough_step * (1 - ROUNDING))
        first = math.ceil(self.low / step - ROUNDING)
        last = math.floor(self.high / step + ROUNDING)
        return [index * step for index in range(first, last + 1)]


def _tick_label(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.7g}{suffix}"
    return f"{value + 0.0:,.7g}"  # adding zero turns -0 into 0


def _share_label(value: float) -> str:
    return f"{100 * value:.4g}%"


def _grid(x: Axis, y: Axis, label: Callable[[float], str], most: int = 6) -> list[str]:
    """Level lines, each with its value on the left."""
    shapes = []
    for tick in y.ticks(most):
        shapes.append(svg.line([(x.start, y(tick)), (x.end, y(tick))], "grid"))
        shapes.append(svg.text(label(tick), x.start - 8, y(tick) + 4, style="end"))
    return shapes


def bar(value: float | None, most: float, colour: int = 0) -> Markup:
    """For a cell of a table. Any value but zero can be seen."""
    x = Axis(low=0, high=most, start=0, end=120)
    length = max(x(value), 1) if value else 0
    shape = svg.box(left=0, top=1, right=length, bottom=11, style=f"solid c{colour}")
    return svg.picture(figure(value), [shape], width=x.end, height=12, style="bar")


def lines(
    series: Sequence[tuple[int, svg.Points]],
    *,
    x_title: str,
    y_title: str,
    high: float = 1,
    diagonal: bool = False,
    dots: bool = False,
    threshold: float | None = None,
) -> Markup:
    """Each series is a colour and its points. Both axes run from 0 to `high`."""
    x = Axis(low=0, high=high, start=LEFT, end=RIGHT)
    y = Axis(low=0, high=high, start=250, end=TOP)
    shapes = _grid(x, y, _tick_label)
    shapes += [svg.text(_tick_label(tick), x(tick), y.start + 18) for tick in x.ticks()]
    shapes.append(svg.text(x_title, (x.start + x.end) / 2, y.start + 40, style="middle axis"))
    shapes.append(svg.text(y_title, 12, (y.start + y.end) / 2, style="middle axis", degrees=-90))
    if diagonal:
        shapes.append(svg.line([(x.start, y.start), (x.end, y.end)], "guide"))
    if threshold is not None:
        shapes.append(svg.line([(x(threshold), y.start), (x(threshold), y.end)], "guide"))
    for colour, points in series:
        pixels = [(x(across), y(up)) for across, up in points]
        shapes.append(svg.line(pixels, f"line c{colour}"))
        if dots:
            shapes += [svg.dot(across, down, f"solid c{colour}") for across, down in pixels]
    return svg.picture(f"{y_title} against {x_title}", shapes, width=WIDTH, height=y.start + 48)


def grouped_bars(
    title: str, labels: Sequence[str], series: Sequence[tuple[int, Sequence[float]]]
) -> Markup:
    """One group of bars for each label. Each series is a colour, and a share for each label."""
    highest = max(max(shares) for _, shares in series)
    x = Axis(low=0, high=len(labels), start=LEFT, end=970)
    y = Axis(low=0, high=highest * 1.1, start=170, end=TOP)
    width = 0.7 / len(series)
    shapes = _grid(x, y, _share_label, most=4)
    for group, label in enumerate(labels):
        shapes.append(svg.text(label, x(group + 0.5), y.start + 18))
        for position, (colour, shares) in enumerate(series):
            left = group + 0.15 + position * width
            shape = svg.box(
                left=x(left),
                top=y(shares[group]),
                right=x(left + width) - 2,
                bottom=y(0),
                style=f"solid c{colour}",
                content=svg.tooltip(percent(shares[group])),
            )
            shapes.append(shape)
    return svg.picture(title, shapes, width=x.end + 10, height=y.start + 26)


def _histogram(
    x: Axis, y: Axis, *, edges: Sequence[float], shares: list[float], colour: int, groups: int
) -> list[str]:
    """An outline of steps. A few wide bins would hide each other, so they are bars side by side."""
    if len(shares) > FEW_BINS:
        outline = [(x.start, y.start)]
        for index, share in enumerate(shares):
            outline += [(x(edges[index]), y(share)), (x(edges[index + 1]), y(share))]
        outline.append((x.end, y.start))
        style = "area" if groups <= 2 else "line thin"
        return [svg.line(outline, f"{style} c{colour}")]

    room = (x.end - x.start) / len(shares)
    width = min(0.8 * room / groups, 36)
    style = f"solid c{colour}"
    bars = []
    for edge, share in zip(edges[:-1], shares, strict=True):
        left = x(edge) + room / 2 + (colour - groups / 2) * width
        right = left + width - 1
        bars.append(svg.box(left=left, top=y(share), right=right, bottom=y.start, style=style))
    return bars


def _box_plot(x: Axis, group: Group, *, middle: float, colour: int) -> list[str]:
    lower, median, upper = map(x, group["quartiles"])
    low, high = map(x, group["whiskers"])
    thin = f"line thin c{colour}"
    return [
        svg.line([(low, middle), (lower, middle)], thin),
        svg.line([(upper, middle), (high, middle)], thin),
        svg.line([(low, middle - 4), (low, middle + 4)], thin),
        svg.line([(high, middle - 4), (high, middle + 4)], thin),
        svg.box(
            left=lower, top=middle - 6, right=upper, bottom=middle + 6, style=f"area c{colour}"
        ),
        svg.line([(median, middle - 6), (median, middle + 6)], f"line c{colour}"),
    ]


def distribution(
    title: str, edges: Sequence[float], groups: Sequence[Group], whole: bool
) -> Markup:
    """For each group a histogram and, below it, a box whose whiskers end at the fences.

    A column of `whole` numbers gets no ticks between them.
    """
    shares = [[count / (group["rows"] or 1) for count in group["counts"]] for group in groups]
    x = Axis(low=edges[0], high=edges[-1], start=LEFT, end=RIGHT)
    y = Axis(low=0, high=max(map(max, shares)) * 1.05, start=120, end=TOP)
    shapes = _grid(x, y, _share_label, most=4)
    for colour, group in enumerate(groups):
        if not group["rows"]:
            continue
        shapes += _histogram(
            x, y, edges=edges, shares=shares[colour], colour=colour, groups=len(groups)
        )
        shapes += _box_plot(x, group, middle=y.start + 18 + 20 * colour, colour=colour)
    bottom = y.start + 26 + 20 * len(groups)
    ticks = x.ticks(least_step=1 if whole else 0)
    shapes += [svg.text(_tick_label(tick), x(tick), bottom) for tick in ticks]
    return svg.picture(title, shapes, width=WIDTH, height=bottom + 8)


def _heat_cell(
    value: float | None, *, left: float, top: float, width: int, on_diagonal: bool
) -> str:
    strength = abs(value or 0)
    style = "grid"
    label = ""
    if value is not None and not on_diagonal:
        style = "solid c1" if value < 0 else "solid c0"
        ink = "light" if strength > 0.7 else "axis"
        rounded = round(value, 2) + 0.0  # adding zero turns -0 into 0
        label = svg.text(f"{rounded:.2f}", left + width / 2, top + 18, style=f"middle small {ink}")
    background = svg.box(
        left=left,
        top=top,
        right=left + width - 1,
        bottom=top + 29,
        style=style,
        fill_opacity=f"{0.04 + 0.96 * strength:.2f}",
    )
    return background + label


def heat_map(title: str, names: Sequence[str], values: Sequence[Sequence[float | None]]) -> Markup:
    """Correlations, from -1 to 1. Rows and columns beyond the names are left out."""
    letters = 24
    cell_width = 46 if len(names) <= 14 else 32
    cell_height = 30
    longest = max(len(name.encode()) for name in names)
    margin = 14 + LETTER_WIDTH * min(longest, letters)
    header = 14 + margin * 0.72  # the names above the columns are slanted
    shapes = []
    for row, name in enumerate(names):
        top = header + row * cell_height
        centre = margin + (row + 0.5) * cell_width  # of the column that has this name
        shapes += [
            svg.text(name, margin - 8, top + 19, style="end axis", letters=letters),
            svg.text(name, centre, header - 8, style="axis", letters=letters, degrees=-45),
        ]
        for column, value in enumerate(values[row][: len(names)]):
            left = margin + column * cell_width
            shapes.append(
                _heat_cell(value, left=left, top=top, width=cell_width, on_diagonal=row == column)
            )
    return svg.picture(
        title,
        shapes,
        width=round(margin * 1.65 + cell_width * len(names)),
        height=round(header + cell_height * len(names)),
    )
