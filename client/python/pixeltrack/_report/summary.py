"""The parts of the page that are numbers: the main figures, what has changed, and the table of all figures."""

from collections.abc import Iterable
from html import escape
from typing import Any

from .._analysis.changes import FEWEST_EVENTS, Change
from .._analysis.measures import Figure, Measures
from .analysis import Analysis
from .elements import SIGNIFICANCE, change_text, is_marked, name, paragraph, selection, value_text

_MAIN = ("efficiency", "fake_rate", "duplicate_rate", "resolution_pt", "resolution_tip", "vertex_efficiency")
_MAIN_WITHOUT_TRUTH = ("hits_per_event", "ntuplets_per_event", "tracks_per_event", "vertices_per_event")
_LISTED_CHANGES = 8


def _label(figure: Figure) -> str:
    return figure.label + (f" ({figure.unit})" if figure.unit else "")


def _figures(key: str, analyses: list[Analysis]) -> list[Figure | None]:
    return [analysis.measurement.figures.get(key) for analysis in analyses]


def _main_keys(analysis: Analysis) -> tuple[str, ...]:
    return _MAIN if _MAIN[0] in analysis.measurement.figures else _MAIN_WITHOUT_TRUTH


def main_figures(analyses: list[Analysis], changes: dict[str, Change]) -> str:
    cards = []
    for key in _main_keys(analyses[0]):
        ours = analyses[0].measurement.figures[key]
        lines = [f'<div class="faint">{_label(ours)}</div><div class="value">{value_text(ours)}</div>']
        if len(analyses) > 1:
            lines.append(f'<div class="faint">from {value_text(_figures(key, analyses)[1])}</div>')
            lines.append(f"<div>{change_text(changes.get(key))}</div>")
        cards.append(f'<a class="card" href="#{key}">{"".join(lines)}</a>')
    return f'<div class="cards">{"".join(cards)}</div>'


def _described(analysis: Analysis, kind: str) -> str:
    """Such as "clean (0123456789abcdef)" for the preset. Empty if the results do not say."""

    def one(entry: dict[str, Any]) -> str:
        return str(entry[kind]) + (f" ({digest})" if (digest := entry.get(f"{kind}_hash")) else "")

    return ", ".join(dict.fromkeys(filter(None, map(one, analysis.measurement.provenance))))


def origins(analyses: list[Analysis]) -> str:
    """A row for each set of results, with what made them. What differs is marked."""
    cells = {"events": [f"{analysis.measurement.events['ok']:,}" for analysis in analyses]}
    for kind, title in (("preset", "preset"), ("conditions", "conditions"), ("version", "release")):
        if any(texts := [_described(analysis, kind) for analysis in analyses]):
            cells[title] = texts
    rows = [f"<tr><th>results</th>{''.join(f'<th>{title}</th>' for title in cells)}</tr>"]
    for index, analysis in enumerate(analyses):
        row = f"<td>{name(index, analysis)}</td>"
        for texts in cells.values():
            kind = "changed" if all(texts) and len(set(texts)) > 1 else "faint"
            row += f'<td><span class="{kind}">{escape(texts[index] or "not recorded")}</span></td>'
        rows.append(f"<tr>{row}</tr>")
    return f'<div class="scroll"><table class="origins">{"".join(rows)}</table></div>'


def verdict(changes: dict[str, Change]) -> str:
    marked = sum(map(is_marked, changes.values()))
    if not changes:
        return paragraph("No figure has enough entries in both results.", "verdict")
    if not any(change.value for change in changes.values()):
        return paragraph(f"Nothing: all {len(changes)} figures are the same.", "verdict")
    start = (
        f"{marked} of the {len(changes)} figures differ"
        if marked > 1
        else f"{'One' if marked else 'No'} figure differs"
    )
    return paragraph(f"{start} by more than {SIGNIFICANCE} standard errors.", "verdict")


def clearest_changes(analyses: list[Analysis], changes: dict[str, Change]) -> str:
    others = [key for key, change in changes.items() if is_marked(change) and key not in _main_keys(analyses[0])]
    keys = sorted(others, key=lambda key: -changes[key].significance)[:_LISTED_CHANGES]
    if not keys:
        return ""
    rows = (f"<tr>{_cells(key, analyses, changes)}</tr>" for key in keys)
    return "<h3>The clearest of the other changes</h3>" + _table(analyses, rows)


def chapter_figures(title: str, analyses: list[Analysis], changes: dict[str, Change]) -> str:
    rows = [f"<tr>{_cells(key, analyses, changes)}</tr>" for key in _keys_of(title, analyses)]
    return _table(analyses, rows) if rows else ""


def _keys_of(title: str, analyses: list[Analysis]) -> list[str]:
    return list(dict.fromkeys(key for analysis in analyses for key in analysis.chapters.get(title, Measures()).figures))


def all_figures(analyses: list[Analysis], changes: dict[str, Change]) -> str:
    rows = []
    for title in analyses[0].chapters:
        keys = _keys_of(title, analyses)
        rows += [f'<tr class="chapter"><th colspan="7">{title}</th></tr>'] * bool(keys)
        rows += [f'<tr id="{key}">{_cells(key, analyses, changes)}</tr>' for key in keys]
    note = "Errors are 68% intervals."
    if not all(change.paired for change in changes.values()):
        note += f" A change with * has entries in under {FEWEST_EVENTS} events, so its error is that of both figures."
    return paragraph(note) + _table(analyses, rows)


def _cells(key: str, analyses: list[Analysis], changes: dict[str, Change]) -> str:
    figures = _figures(key, analyses)
    first = next(figure for figure in figures if figure)
    cells = f"<td>{_label(first)}</td>"
    for figure in figures:
        entries = f"{figure.entries:,}" if figure else ""
        cells += f'<td class="number">{value_text(figure)}</td><td class="number faint">{entries}</td>'
    if len(analyses) > 1:
        cells += f'<td class="number">{change_text(changes.get(key))}</td>'
    return cells + f'<td class="faint entries-are">{selection(first.denominator)}</td>'


def _table(analyses: list[Analysis], rows: Iterable[str]) -> str:
    head = "".join(
        f'<th class="number">{name(*each)}</th><th class="number">entries</th>' for each in enumerate(analyses)
    )
    head += '<th class="number">change</th>' * (len(analyses) > 1)
    return f'<div class="scroll"><table><tr><th></th>{head}<th>the entries are</th></tr>{"".join(rows)}</table></div>'
