"""Charts as inline SVG. Labels stay text, which the browser sets in its own fonts. Colours come from page.css."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup, escape

from stacking.reports.wording import figure, percent, printable, shortened

WIDTH, LEFT, RIGHT, TOP = 480, 54, 460, 12
FEW_BINS = 8
LETTER = 6.6  # about the width of one, in a label
Points = Iterable[Sequence[float]]


@dataclass
class Axis:
    low: float
    high: float
    start: float  # where `low` is drawn
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low or 1)
        return round(self.start + min(max(share, 0), 1) * (self.end - self.start), 1)

    def ticks(self, most: int = 6, least_step: float = 0) -> list[float]:
        if not 0 < (rough := max((self.high - self.low) / most, least_step)) < math.inf:
            return [self.low]
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough * (1 - 1e-9))
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [index * step for index in range(first, last + 1)]


def _tag(name: str, style: str, content: str = "", **attributes: Any) -> str:
    """`content` is markup already."""
    pairs = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"' for key, value in attributes.items()
    )
    return f'<{name} class="{style}"{pairs}>{content}</{name}>'


def _tip(text: object) -> str:
    return f"<title>{escape(printable(text))}</title>"


def _text(
    text: object, x: float, y: float, style: str = "middle", most: int = 80, turn: int = 0
) -> str:
    shown = shortened(whole := printable(text), most)
    content = str(escape(shown)) + (_tip(whole) if shown != whole else "")
    return _tag(
        "text",
        style,
        content,
        transform=f"translate({x:g} {y:g})" + (f" rotate({turn})" if turn else ""),
    )


def _line(points: Points, style: str) -> str:
    return _tag(
        "polyline", style, points=" ".join(dict.fromkeys(f"{x:g},{y:g}" for x, y in points))
    )


def _box(
    left: float, top: float, right: float, bottom: float, style: str, content: str = "", **more: Any
) -> str:
    size = {"width": round(right - left, 1), "height": round(bottom - top, 1)}
    return _tag("rect", style, content, x=round(left, 1), y=round(top, 1), **size, **more)


def _svg(
    title: str, parts: Iterable[str], width: float, height: float, style: str = "chart"
) -> Markup:
    size = {"viewBox": f"0 0 {width:g} {height:g}", "width": f"{width:g}"}
    return Markup(
        _tag("svg", style, "".join(parts), role="img", aria_label=printable(title), **size)
    )


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.7g}{suffix}"
    return f"{value + 0.0:,.7g}"


def _share_tick(value: float) -> str:
    return f"{100 * value:.4g}%"


def _grid(x: Axis, y: Axis, label: Callable[[float], str], most: int = 6) -> list[str]:
    return [
        _line([(x.start, y(tick)), (x.end, y(tick))], "grid")
        + _text(label(tick), x.start - 8, y(tick) + 4, "end")
        for tick in y.ticks(most)
    ]


def bar(value: float | None, most: float, colour: int = 0) -> Markup:
    """For a cell of a table."""
    length = Axis(0, most, 0, 120)(value or 0)
    return _svg(
        figure(value),
        [_box(0, 1, max(length, 1) if value else 0, 11, f"solid c{colour}")],
        120,
        12,
        "bar",
    )


def lines(
    series: Sequence[tuple[int, Points]],
    x_title: str,
    y_title: str,
    high: float = 1,
    diagonal: bool = False,
    dots: bool = False,
    threshold: float | None = None,
) -> Markup:
    """Each series is a colour and its points. Both axes run from 0 to `high`."""
    x, y = Axis(0, high, LEFT, RIGHT), Axis(0, high, 250, TOP)
    parts = _grid(x, y, _tick) + [_text(_tick(tick), x(tick), 268) for tick in x.ticks()]
    parts += [
        _text(x_title, 257, 290, "middle axis"),
        _text(y_title, 12, 131, "middle axis", turn=-90),
    ]
    if diagonal:
        parts.append(_line([(x.start, y.start), (x.end, y.end)], "guide"))
    if threshold is not None:
        parts.append(_line([(x(threshold), y.start), (x(threshold), y.end)], "guide"))
    for colour, points in series:
        placed = [(x(across), y(up)) for across, up in points]
        parts.append(_line(placed, f"line c{colour}"))
        parts += [
            _tag("circle", f"solid c{colour}", cx=cx, cy=cy, r=3.5) for cx, cy in placed if dots
        ]
    return _svg(f"{y_title} against {x_title}", parts, WIDTH, 298)


def grouped_bars(
    title: str, labels: Sequence[str], series: Sequence[tuple[int, Sequence[float]]]
) -> Markup:
    """Shares, with one group of bars for each label."""
    x, y = (
        Axis(0, len(labels), LEFT, 970),
        Axis(0, max(max(shares) for _, shares in series) * 1.1, 170, TOP),
    )
    parts, width = _grid(x, y, _share_tick, 4), 0.7 / len(series)
    for group, label in enumerate(labels):
        parts.append(_text(label, x(group + 0.5), 188))
        for place, (colour, shares) in enumerate(series):
            left, share = group + 0.15 + place * width, shares[group]
            parts.append(
                _box(
                    x(left),
                    y(share),
                    x(left + width) - 2,
                    y(0),
                    f"solid c{colour}",
                    _tip(percent(share)),
                )
            )
    return _svg(title, parts, 980, 196)


def _histogram(
    x: Axis, y: Axis, edges: Sequence[float], shares: list[float], group: int, groups: int
) -> list[str]:
    if len(shares) <= FEW_BINS:  # outlines of a few wide bins would hide each other
        room = (x.end - x.start) / len(shares)
        width = min(0.8 * room / groups, 36)
        lefts = [x(edge) + room / 2 + (group - groups / 2) * width for edge in edges[:-1]]
        return [
            _box(left, y(share), left + width - 1, y.start, f"solid c{group}")
            for left, share in zip(lefts, shares, strict=True)
        ]
    steps = [
        (x(edge), y(share))
        for place, share in enumerate(shares)
        for edge in edges[place : place + 2]
    ]
    style = "area" if groups <= 2 else "line thin"
    return [_line([(x.start, y.start), *steps, (x.end, y.start)], f"{style} c{group}")]


def distribution(
    title: str, edges: Sequence[float], groups: Sequence[dict[str, Any]], whole: bool
) -> Markup:
    """For each group a histogram and, below on the same axis, a box whose whiskers end at the fences."""
    shares = [[count / (group["rows"] or 1) for count in group["counts"]] for group in groups]
    x, y = Axis(edges[0], edges[-1], LEFT, RIGHT), Axis(0, max(map(max, shares)) * 1.05, 120, TOP)
    parts = _grid(x, y, _share_tick, 4)
    for colour, (group, own) in enumerate(zip(groups, shares, strict=True)):
        if not group["rows"]:
            continue
        parts += _histogram(x, y, edges, own, colour, len(groups))
        level, style = 138 + 20 * colour, f"line thin c{colour}"
        lower, median, upper = map(x, group["quartiles"])
        low, high = map(x, group["whiskers"])
        parts += [
            _line([(start, level), (end, level)], style)
            for start, end in ((low, lower), (upper, high))
        ]
        parts += [_line([(end, level - 4), (end, level + 4)], style) for end in (low, high)]
        parts.append(_box(lower, level - 6, upper, level + 6, f"area c{colour}"))
        parts.append(_line([(median, level - 6), (median, level + 6)], f"line c{colour}"))
    bottom = 146 + 20 * len(groups)
    parts += [_text(_tick(tick), x(tick), bottom) for tick in x.ticks(least_step=whole)]
    return _svg(title, parts, WIDTH, bottom + 8)


def heat_map(title: str, names: Sequence[str], values: Sequence[Sequence[float | None]]) -> Markup:
    """Correlations, from -1 to 1."""
    most_letters, cell = 24, 46 if len(names) <= 14 else 32
    margin = 14 + LETTER * min(max(len(name.encode()) for name in names), most_letters)
    top, parts = 14 + margin * 0.72, []
    for row, name in enumerate(names):
        y = top + row * 30
        parts.append(_text(name, margin - 8, y + 19, "end axis", most_letters))
        parts.append(
            _text(name, margin + (row + 0.5) * cell, top - 8, "axis", most_letters, turn=-45)
        )
        for column, value in enumerate(values[row][: len(names)]):
            x, strength = margin + column * cell, abs(value or 0)
            style = "grid" if value is None or row == column else f"solid c{int(value < 0)}"
            parts.append(
                _box(
                    x, y, x + cell - 1, y + 29, style, fill_opacity=f"{0.04 + 0.96 * strength:.2f}"
                )
            )
            if value is not None and row != column:
                style = "middle small " + ("light" if strength > 0.7 else "axis")
                parts.append(_text(f"{round(value, 2) + 0.0:.2f}", x + cell / 2, y + 18, style))
    return _svg(
        title, parts, round(margin * 1.65 + cell * len(names)), round(top + 30 * len(names))
    )
