"""Puts the report together as one page, with no script and nothing to fetch."""

from functools import partial
from html import escape
from importlib import resources
from itertools import islice
from pathlib import Path

from .. import __version__
from .._analysis import matching, vertex_study
from .._analysis.changes import Change
from .._analysis.event_result import EventResult
from .._analysis.measurement import GRADES_TITLE
from .._command_line import progress
from . import modules, plots, summary
from .analysis import Analysis
from .chapters import Picture, draw_chapter, grid
from .elements import SIGNIFICANCE, name, paragraph, picture
from .event_display import plot_event
from .occupancy_map import plot_occupancy
from .processes import Job, run_jobs

_INTRODUCTIONS = {
    "Track finding": f"A track belongs to a particle that made more than {matching.MIN_SHARE_OF_HITS:.0%} of its hits, "
    "and is otherwise a fake. Of a particle's tracks, all but the best (most hits, then least χ²) are duplicates. "
    "Efficiency is against the true values, the other rates against the fitted ones. Bars are binomial 68% intervals.",
    GRADES_TITLE: "Below the good tracks come the grades tight, strict and loose. "
    "The score is the classifier's estimate that one particle made a track. Plots against the "
    "least score show what a limit at each bin's lower edge would give.",
    "Resolutions": "A found primary is a charged one, measured by its best track. A resolution is half the range "
    "that holds the central 68.3% of fitted less true values. That of q/pT is relative, and so is also that of pT.",
    "Pulls": "Fitted less true value, over the fit's own error. A fit that knows its errors has mean 0 and width 1. "
    "A fit that goes wrong now and then changes neither, and shows in the share of large pulls.",
    "Vertices": "A vertex belongs to the collision that most of its matched tracks come from, if that is within "
    f"{10 * matching.MAX_VERTEX_DISTANCE:g} mm, and is otherwise a fake. A collision with several vertices is split. A "
    f"vertex is merged if it holds {vertex_study.MIN_MERGED_TRACKS} or more tracks of a collision that has no vertex.",
    "Distributions": "Hits, good tracks and vertices, with the names and bins of pixeltrack-standalone --histogram.",
    "Modules": "Each module is held against the median of its ring: those that differ from it in azimuth alone. A dead "
    f"one has no hit, a weak one {modules.FACTOR} times fewer, and a noisy one {modules.FACTOR} times more. A barrel "
    "layer has z to the right and φ upward. On Phase-1's disks, the two inner circles are the faces of the inner ring.",
    "Event display": "Tracks have the colour of their vertex: red for the first, and grey for none. In r–z, r has the "
    "sign of y, and the lower panel enlarges the beam line. The x–y view has only the barrel's modules.",
}
_COMPARISON_NOTE = (
    "A change is blue less orange. Its error comes from the differences event by event, so what two results of the "
    "same events share does not count. A plot's lower panel shows that change, with its error as a band around 0."
)
_LEADING_PLOTS = 3


def to_html(analyses: list[Analysis], truth: Path | None, processes: int = 1) -> str:
    """The report is about the first analysis. If there is a second, the first is compared with it."""
    compared = len(analyses) > 1
    changes = analyses[0].measurement.changes_from(analyses[1].measurement) if compared else {}
    chapters, modules_html, displays_html = _draw(analyses, processes)
    if compared:
        pictures = [each for _, drawn in chapters.values() for each in drawn]
        sections = {"What changed": _what_changed(analyses, changes, pictures)}
    else:
        sections = {"At a glance": summary.main_figures(analyses, changes)}
    sections["All figures"] = summary.all_figures(analyses, changes)
    sections |= {title: body for title, (body, _) in chapters.items()}
    sections[GRADES_TITLE] = summary.chapter_figures(GRADES_TITLE, analyses, changes) + sections[GRADES_TITLE]
    sections |= {"Modules": modules_html, "Event display": displays_html}
    sections = {title: body for title, body in sections.items() if body}
    links = "".join(f'<a href="#{_anchor(title)}">{title}</a>' for title in sections)
    legend = "".join(name(index, analysis) for index, analysis in enumerate(analyses))
    bodies = "".join(
        f'<section id="{_anchor(title)}"><h2>{title}</h2>{paragraph(_INTRODUCTIONS.get(title, ""))}{body}</section>\n'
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


def _draw(analyses: list[Analysis], processes: int) -> tuple[dict[str, tuple[str, list[Picture]]], str, str]:
    """Gives each chapter by its title, and the HTML of the modules and of the event display."""
    first = analyses[0]
    jobs: list[Job] = [partial(draw_chapter, title, analyses) for title in first.chapters]
    jobs += [partial(_modules, index, analyses) for index in range(len(analyses))]
    jobs += [partial(_display, event, first) for event in first.displayed]
    with plots.style():
        parts = iter(list(progress(run_jobs(jobs, processes), "Drawing", len(jobs), "parts")))
    chapters = {title: next(parts) for title in first.chapters}
    return chapters, "".join(islice(parts, len(analyses))), "".join(parts)


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def _preface(analyses: list[Analysis], truth: Path | None) -> str:
    truth_words = f"The truth is that of {truth}." if truth else "With --truth, it would also measure efficiencies."
    warnings = [f"{analysis.name}: {warning}" for analysis in analyses for warning in analysis.warnings]
    return summary.origins(analyses) + paragraph(truth_words) + "".join(paragraph(each, "warning") for each in warnings)


def _what_changed(analyses: list[Analysis], changes: dict[str, Change], pictures: list[Picture]) -> str:
    # Curves come first, since they say what a change does to the physics.
    changed = [each for each in pictures if each.significance > 2 * SIGNIFICANCE]
    changed.sort(key=lambda each: (not each.is_curve, -each.significance))
    return (
        summary.verdict(changes)
        + summary.main_figures(analyses, changes)
        + paragraph(_COMPARISON_NOTE)
        + summary.clearest_changes(analyses, changes)
        + "<h3>The plots that changed most</h3>" * bool(changed)
        + grid(changed[:_LEADING_PLOTS])
    )


def _modules(index: int, analyses: list[Analysis]) -> str:
    analysis = analyses[index]
    occupancy = analysis.occupancy
    if not any(occupancy.hits):
        return ""
    if index and occupancy == analyses[0].occupancy:
        return f'<p class="note">{name(index, analysis)} has the same number of hits in every module.</p>'
    lists = [
        f"<b>{len(found)} {kind}</b>{': ' * bool(found)}{', '.join(map(str, found))}."
        for kind, found in (("dead", occupancy.dead), ("weak", occupancy.weak), ("noisy", occupancy.noisy))
    ]
    if occupancy.unjudged:
        lists.append(f"The rings of {len(occupancy.unjudged):,} modules have too few hits to tell a dead one.")
    plot = plot_occupancy(occupancy, analysis.measurement.events["ok"], analysis.detector)
    return picture(plot, "Hits in each module", f"{name(index, analysis)} {' '.join(lists)}", "webp")


def _display(event: EventResult, analysis: Analysis) -> str:
    return picture(
        plot_event(event, analysis.outlines, analysis.detector),
        f"Event {event.number}",
        f"{name(0, analysis)} <b>Event {event.number}</b>: {len(event.hits):,} hits, "
        f"{len(event.tracks):,} good tracks, {len(event.vertices):,} vertices.",
        "webp",
    )
