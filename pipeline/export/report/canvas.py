"""The look of every chart, and its way into the page as SVG."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator

from pipeline.formatting import number

INK, MUTED, GRID, BLUE, ORANGE = "#1d2733", "#5d6b7a", "#e6eaef", "#2465a8", "#d4691e"
# In points. The page scales a chart to its column, so its text is near this size on a phone too.
HALF, WHOLE, HEIGHT = 330, 700, 245

Drawing = Callable[[Axes], None]

_STYLE: dict[str, Any] = {
    # The browser sets the text, and so has a glyph for every script. A $ in a name is no formula.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": "#b8c1cc",
    "axes.labelcolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "text.color": INK,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.6,
}
_SCREEN_DPI = 110
_YEAR = 365.2425
_UNITS = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))


class DisplayedFigure(Figure):
    """A notebook shows it whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with _styled():
            self.savefig(buffer, format="png", dpi=_SCREEN_DPI)
        return buffer.getvalue()


def figure(title: str, drawing: Drawing, width: int = HALF, height: int = HEIGHT) -> Figure:
    """A chart on its own, for Python."""
    with _styled():
        chart = _drawn(drawing, width, height)
        chart.suptitle(title, x=0.01, ha="left", weight="bold")
        # Ticks are made when they are first drawn, and take the style that holds then.
        chart.draw_without_rendering()
    return chart


def svg(name: str, drawing: Drawing, width: int = HALF, height: int = HEIGHT) -> Markup:
    """`name` keeps this chart's ids apart from the others' on the page."""
    buffer = io.StringIO()
    with _styled(name):
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        _drawn(drawing, width, height).savefig(buffer, format="svg", transparent=True, metadata=nothing)
    text = buffer.getvalue()
    # Users' text has its angle brackets escaped, so these patterns meet only Matplotlib's own tags.
    text = re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])
    return Markup(re.sub(r">\s+<", "><", text))


@contextmanager
def _styled(salt: str | None = None) -> Iterator[None]:
    with style.context(["default", _STYLE | {"svg.hashsalt": salt}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def _drawn(drawing: Drawing, width: int, height: int) -> Figure:
    chart = DisplayedFigure((width / 72, height / 72), layout="constrained")
    axes = chart.add_subplot()
    for axis, ticks in ((axes.xaxis, width // 65), (axes.yaxis, 5)):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_Ticks())
    drawing(axes)
    return chart


def is_wide(axes: Axes) -> bool:
    return bool(72 * axes.figure.bbox.width / axes.figure.dpi > (HALF + WHOLE) / 2)


def legend(axes: Axes, columns: int = 4) -> None:
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderpad=0,
        handlelength=1.3,
        columnspacing=1.1,
    )


def as_dates(axes: Axes) -> None:
    """For an x in days since 1970."""
    low, high = axes.get_xlim()
    if high - low > 500 * _YEAR or high > 7000 * _YEAR:
        # 9999-12-31 often stands for no end, and Matplotlib's calendar stops there.
        axes.xaxis.set_major_formatter(lambda day, _: f"{1970 + day / _YEAR:.0f}")
        return
    fewest = 4 if is_wide(axes) else 2
    locator = AutoDateLocator(minticks=fewest, maxticks=3 * fewest)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def as_logarithm(axis: Axis, low: float, high: float) -> None:
    """Only where the values span enough for it to help."""
    if low <= 0 or high < 30 * low:
        return
    (axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale)("log")
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 1e3 * low else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: _Ticks().format_ticks([value])[0])


class _Ticks(Formatter):
    """Short labels, with as many digits as it takes to tell them apart."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        largest = max(map(abs, values), default=0.0) or 1.0
        step = abs(values[1] - values[0]) if len(values) > 1 else largest
        digits = max(math.floor(math.log10(largest)) - math.floor(math.log10(step or largest)) + 2, 3)
        units = _UNITS if 1e4 <= largest < 1e13 and digits < 5 else ()
        unit, suffix = next((pair for pair in units if pair[0] <= largest), (1.0, ""))
        return ["0" if abs(v) < 1e-9 * step else number(v / unit, digits) + suffix for v in values]
