"""Puts the report together as one page, with no script and nothing to fetch."""

import base64
import math
from html import escape
from importlib import resources
from pathlib import Path

from matplotlib.figure import Figure as Plot

from .. import __version__
from . import matching, modules, plots, vertex_study
from .analysis import Analysis
from .event_display import plot_event
from .measures import Figure
from .occupancy_map import plot_occupancy

_INTRODUCTIONS = {
    "Track finding": f"A track belongs to a particle that made more than {matching.MIN_SHARE_OF_HITS:.0%} of its hits, "
    "and is otherwise a fake. Of a particle's tracks, all but the best (most hits, then least χ²) are duplicates. "
    "Efficiency is against the true values, the other rates against the fitted ones. Bars are binomial 68% intervals.",
    "Resolutions": "A found primary is a charged one, measured by its best track. A resolution is half the range "
    "that holds the central 68.3% of fitted less true values. That of q/pT is relative, and so is also that of pT.",
    "Pulls": "Fitted less true value, over the fit's own error. A fit that knows its errors has mean 0 and width 1. "
    "A fit that goes wrong now and then changes neither, and shows in the share of large pulls.",
    "Vertices": "A vertex belongs to the collision that most of its matched tracks come from, if that is within "
    f"{10 * matching.MAX_VERTEX_DISTANCE:g} mm, and is otherwise a fake. A collision with several vertices is split. A "
    f"vertex is merged if it holds {vertex_study.MIN_MERGED_TRACKS} or more tracks of a collision that has no vertex.",
    "Distributions": "The histograms of pixeltrack-standalone --histogram, for good tracks. The tables have no pixels, "
    "so digi_adc is shown only if the run's histograms_*.txt lies beside them.",
    "Modules": "Each module is held against the median of its ring: those that differ from it in azimuth alone. A dead "
    f"one has no hit, a weak one {modules.FACTOR} times fewer, and a noisy one {modules.FACTOR} times more. A barrel "
    "layer has z to the right and φ upward. On Phase-1's disks, the two inner circles are the faces of the inner ring.",
    "Event display": "Tracks have the colour of their vertex: red for the first, and grey for none. In r–z, r has the "
    "sign of y, and the lower panel enlarges the beam line. The x–y view has only the barrel's modules.",
}
_RATIO_NOTE = "Lower panels show blue over orange. The band is the statistical error of orange."


def to_html(analyses: list[Analysis], truth: Path | None) -> str:
    """The report is about the first analysis. If there is a second, the first is compared with it."""
    with plots.style():
        sections = {"Summary": _summary(analyses)}
        sections |= {title: _chapter(title, analyses) for title in _shared_chapters(analyses)}
        sections["Modules"] = "".join(_modules(index, analysis) for index, analysis in enumerate(analyses))
        sections["Event display"] = _displays(analyses[0])
    sections = {title: body for title, body in sections.items() if body}
    links = "".join(f'<a href="#{_anchor(title)}">{title}</a>' for title in sections)
    legend = "".join(_name(index, analysis) for index, analysis in enumerate(analyses))
    bodies = "".join(
        f'<section id="{_anchor(title)}"><h2>{title}</h2>{_paragraph(_INTRODUCTIONS.get(title, ""))}{body}</section>\n'
        for title, body in sections.items()
    )
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>pixeltrack report: {escape(analyses[0].name)}</title>
<style>{resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style></head>
<body><header><nav>{links}</nav><div>{legend}</div></header>
<main><h1>pixeltrack report</h1>{_preface(analyses, truth)}
{bodies}</main><footer>pixeltrack-report {__version__}</footer></body></html>
"""


def _shared_chapters(analyses: list[Analysis]) -> list[str]:
    return [title for title in analyses[0].chapters if all(title in analysis.chapters for analysis in analyses)]


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def _paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""


def _name(index: int, analysis: Analysis) -> str:
    return f'<span class="name" style="border-color:{plots.COLOURS[index]}">{escape(analysis.name)}</span>'


def _preface(analyses: list[Analysis], truth: Path | None) -> str:
    subjects = ", against ".join(f"{analysis.events['ok']:,} events of {analysis.name}" for analysis in analyses)
    truth_words = f"The truth is that of {truth}." if truth else "With --truth, it would also measure efficiencies."
    warnings = [f"{analysis.name}: {warning}" for analysis in analyses for warning in analysis.warnings]
    preface = _paragraph(f"{subjects}. {truth_words} {_RATIO_NOTE if len(analyses) > 1 else ''}")
    return preface + "".join(_paragraph(warning, "warning") for warning in warnings)


def _decimals(figure: Figure) -> int:
    """How many decimals it takes to show two digits of the figure's error."""
    error = (figure.high or 0) - (figure.low or 0)
    return min(max(1 - math.floor(math.log10(error / 2)), 0), 4) if error > 0 else 0


def _cells(figure: Figure) -> str:
    text = "too few"
    if figure.value is not None and figure.low is not None and figure.high is not None:
        value, up, down = (
            f"{number:z,.{_decimals(figure)}f}"
            for number in (figure.value, figure.high - figure.value, figure.value - figure.low)
        )
        text = f"<b>{value.replace('-', '−')}</b> " + (
            f"± {up}" if up == down else f'<span class="errors">+{up}<br>−{down}</span>'
        )
    return f'<td class="number">{text}</td><td class="number faint">{figure.entries:,}</td>'


def _change(ours: Figure, theirs: Figure) -> str:
    if ours.value is None or theirs.value is None or theirs.low is None or theirs.high is None:
        return "<td></td>"
    change = ours.value - theirs.value
    kind = "changed" if abs(change) > theirs.high - theirs.low else "faint"
    text = f"{change:+,.{_decimals(theirs)}f}".replace("-", "−") if change else "none"
    return f'<td class="number {kind}">{text}</td>'


def _summary(analyses: list[Analysis]) -> str:
    compared = len(analyses) > 1
    head = "".join(
        f'<th class="number">{_name(*each)}</th><th class="number">entries</th>' for each in enumerate(analyses)
    )
    head += '<th class="number">change</th>' * compared
    rows = [f"<tr><th></th>{head}<th>denominator: the entries are</th></tr>"]
    for title in _shared_chapters(analyses):
        chapter = analyses[0].chapters[title]
        rows += [f'<tr class="chapter"><th colspan="7">{title}</th></tr>'] * bool(chapter.figures)
        for key, first in chapter.figures.items():
            figures = [analysis.chapters[title].figures[key] for analysis in analyses]
            cells = "".join(map(_cells, figures)) + (_change(*figures) if compared else "")
            label = first.label + (f" ({first.unit})" if first.unit else "")
            rows.append(
                f'<tr id="{key}"><td>{label}</td>{cells}<td class="faint">{escape(first.denominator)}</td></tr>'
            )
    note = "Errors are 68% intervals." + " A change is marked if it exceeds twice the error of orange." * compared
    return f'{_paragraph(note)}<div class="scroll"><table>{"".join(rows)}</table></div>'


def _picture(plot: Plot, description: str, caption: str, kind: str = "svg") -> str:
    """`caption` is HTML."""
    media = "svg+xml" if kind == "svg" else kind
    source = f"data:image/{media};base64,{base64.b64encode(plots.encode(plot, kind)).decode()}"
    return f'<figure><img alt="{escape(description)}" src="{source}"><figcaption>{caption}</figcaption></figure>\n'


def _chapter(title: str, analyses: list[Analysis]) -> str:
    chapters = [analysis.chapters[title] for analysis in analyses]
    pictures = []
    for key, first in chapters[0].curves.items():
        curves = [chapter.curves[key] for chapter in chapters]
        if all(point.value is None for curve in curves for point in curve.points):
            continue
        plot = plots.plot_curves(curves)
        pictures.append(_picture(plot, f"{first.label} against {first.axis.label}", f"Of {escape(first.denominator)}"))
    for key in chapters[0].histograms:
        histograms = [chapter.histograms[key] for chapter in chapters if key in chapter.histograms]
        if not any(histogram.counts.any() for histogram in histograms):
            continue
        plot = plots.plot_histograms(histograms, [analysis.events["ok"] for analysis in analyses[: len(histograms)]])
        outside = [(h.counts[0] + h.counts[-1]) / max(h.counts.sum(), 1) for h in histograms]
        beyond = f": {' and '.join(f'{share:.2%}' for share in outside)} out of range" if max(outside) >= 1e-4 else ""
        pictures.append(_picture(plot, histograms[0].label, f"<code>{key}</code>{beyond}"))
    empty = len(chapters[0].curves) + len(chapters[0].histograms) - len(pictures)
    note = _paragraph(f"Left out for too few entries: {empty} of {empty + len(pictures)} plots.") if empty else ""
    return note + (f'<div class="plots">{"".join(pictures)}</div>' if pictures else "")


def _modules(index: int, analysis: Analysis) -> str:
    occupancy = analysis.occupancy
    lists = [
        f"<b>{len(found)} {kind}</b>{': ' * bool(found)}{', '.join(map(str, found))}."
        for kind, found in (("dead", occupancy.dead), ("weak", occupancy.weak), ("noisy", occupancy.noisy))
    ]
    if occupancy.unjudged:
        lists.append(f"The rings of {len(occupancy.unjudged):,} modules have too few hits to tell a dead one.")
    plot = plot_occupancy(occupancy, analysis.events["ok"], analysis.detector)
    return _picture(plot, "Hits in each module", f"{_name(index, analysis)} {' '.join(lists)}", "webp")


def _displays(analysis: Analysis) -> str:
    return "".join(
        _picture(
            plot_event(event, analysis.outlines, analysis.detector),
            f"Event {event.number}",
            f"{_name(0, analysis)} <b>Event {event.number}</b>: {len(event.hits):,} hits, "
            f"{len(event.tracks):,} good tracks, {len(event.vertices):,} vertices.",
            "webp",
        )
        for event in analysis.displayed
    )
