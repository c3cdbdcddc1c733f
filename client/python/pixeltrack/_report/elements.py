"""The pieces of HTML that the page is made of. Users' text is escaped here, or where it is put in."""

import base64
import math
from html import escape

from matplotlib.figure import Figure as Plot

from .._analysis.changes import Change
from .._analysis.measures import Figure
from . import plots
from .analysis import Analysis

# A change is marked if it is this many errors from 0. With some 50 figures, two would often mark one by chance.
SIGNIFICANCE = 3


def paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""


def selection(text: str) -> str:
    """Says which entries a figure has. A browser would break the line within |η|."""
    return escape(text).replace("|η|", '<span class="whole">|η|</span>')


def name(index: int, analysis: Analysis) -> str:
    return f'<span class="name" style="border-color:{plots.COLOURS[index]}">{escape(analysis.name)}</span>'


def picture(plot: Plot, description: str, caption: str, kind: str = "svg") -> str:
    """`caption` is HTML."""
    media = "svg+xml" if kind == "svg" else kind
    source = f"data:image/{media};base64,{base64.b64encode(plots.encode(plot, kind)).decode()}"
    return f'<figure><img alt="{escape(description)}" src="{source}"><figcaption>{caption}</figcaption></figure>\n'


def _number(value: float, error: float, sign: str = "") -> str:
    """With as many decimals as it takes to show two digits of `error`."""
    decimals = min(max(1 - math.floor(math.log10(error)), 0), 5) if error > 0 else 0
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−")


def value_text(figure: Figure | None) -> str:
    if figure is None:
        return "none"
    if figure.value is None or figure.low is None or figure.high is None:
        return "too few"
    error = (figure.high - figure.low) / 2
    up, down = figure.high - figure.value, figure.value - figure.low
    errors = f'<span class="errors">+{_number(up, error)}<br>−{_number(down, error)}</span>'
    is_even = abs(up - down) <= 0.4 * error
    return f"<b>{_number(figure.value, error)}</b> {f'± {_number(error, error)}' if is_even else errors}"


def is_marked(change: Change | None) -> bool:
    return change is not None and change.significance > SIGNIFICANCE


def change_text(change: Change | None) -> str:
    if change is None:
        return ""
    if not change.value:
        return '<span class="faint">same</span>'
    error = change.error or abs(change.value)
    text = f"{_number(change.value, error, '+')} ± {_number(change.error, error)}{'' if change.paired else '*'}"
    return f'<span class="{"changed" if is_marked(change) else "faint"}">{text}</span>'
