"""The shapes that charts are made of, as SVG markup. A `style` is a class of page.css.

Positions are in pixels from the top left. Labels stay text, which the browser sets in its fonts.
"""

from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

from stacking.reports.wording import printable, shortened

Points = Iterable[Sequence[float]]


def _tag(name: str, style: str, content: str = "", **attributes: object) -> str:
    """`content` is markup already."""
    pairs = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"' for key, value in attributes.items()
    )
    return f'<{name} class="{style}"{pairs}>{content}</{name}>'


def tooltip(words: object) -> str:
    return f"<title>{escape(printable(words))}</title>"


def text(
    words: object, x: float, y: float, *, style: str = "middle", letters: int = 80, degrees: int = 0
) -> str:
    """A label of more than so many letters is shortened, and is whole in its tooltip."""
    whole = printable(words)
    shown = shortened(whole, letters)
    content = str(escape(shown))
    if shown != whole:
        content += tooltip(whole)
    transform = f"translate({x:g} {y:g})"
    if degrees:
        transform += f" rotate({degrees})"
    return _tag("text", style, content, transform=transform)


def line(points: Points, style: str) -> str:
    distinct = dict.fromkeys(f"{x:g},{y:g}" for x, y in points)
    return _tag("polyline", style, points=" ".join(distinct))


def dot(x: float, y: float, style: str) -> str:
    return _tag("circle", style, cx=x, cy=y, r=3.5)


def box(
    *,
    left: float,
    top: float,
    right: float,
    bottom: float,
    style: str,
    content: str = "",
    **attributes: object,
) -> str:
    return _tag(
        "rect",
        style,
        content,
        x=round(left, 1),
        y=round(top, 1),
        width=round(right - left, 1),
        height=round(bottom - top, 1),
        **attributes,
    )


def picture(
    title: str, shapes: Iterable[str], *, width: float, height: float, style: str = "chart"
) -> Markup:
    element = _tag(
        "svg",
        style,
        "".join(shapes),
        role="img",
        aria_label=printable(title),
        viewBox=f"0 0 {width:g} {height:g}",
        width=f"{width:g}",
    )
    return Markup(element)
