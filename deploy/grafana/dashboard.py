"""Prints the dashboard as JSON. After a change: python3 dashboard.py > dashboards/pixeltrack.json"""

import itertools

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
CHOSEN = 'job="$job",instance=~"$instance"'
THIRD = 8  # of the grid's 24 columns


def series(metric: str, *matchers: str) -> str:
    return f"{metric}{{{','.join([CHOSEN, *matchers])}}}"


def total(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def rate(metric: str, *matchers: str, by: str = "") -> str:
    return total(f"rate({series(metric, *matchers)}[$__rate_interval])", by)


def gauge(metric: str, by: str = "") -> str:
    return total(series(metric), by)


def quantile(fraction: float, histogram: str) -> str:
    return f"histogram_quantile({fraction}, {rate(histogram + '_bucket', by='le')})"


def percentiles(histogram: str) -> dict[str, str]:
    return {f"p{percent}": quantile(percent / 100, histogram) for percent in (50, 90, 99)}


GOOD_EVENTS = rate("pixeltrack_events_total", 'status="ok"')
OTHER_EVENTS = rate("pixeltrack_events_total", 'status!="ok"')


def per_event(expression: str) -> str:
    return f"{expression} / scalar({GOOD_EVENTS})"


def query(expression: str, ref_id: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).ref_id(ref_id)


def number(title: str, unit: str, expression: str) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .unit(unit)
        .color_mode(options.BigValueColorMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(expression).instant())
        .span(4)
        .height(4)
    )


def graph(title: str, unit: str, description: str, lines: dict[str, str], from_zero: bool = True) -> timeseries.Panel:
    """`lines` maps each legend to its query."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().title(title).description(description).datasource(SOURCE).unit(unit)
    if from_zero:
        panel.min(0)
    for index, (name, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, chr(ord("A") + index)).range().legend_format(name))
    return panel.legend(legend).span(THIRD).height(8)


def servers_by(title: str, metric: str, labels: str) -> table.Panel:
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": "count"}}
    return (
        table.Panel()
        .title(title)
        .datasource(SOURCE)
        .with_target(query(gauge(metric, by=labels)).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
        .span(THIRD)
        .height(8)
    )


Panels = list[stat.Panel | timeseries.Panel | table.Panel]

SUMMARY: Panels = [
    number("Events/s", "short", GOOD_EVENTS),
    number("Without a result", "percentunit", f"{OTHER_EVENTS} / {rate('pixeltrack_events_total')}"),
    number("Latency, p99", "s", quantile(0.99, "pixeltrack_event_latency_seconds")),
    number("Ready servers", "short", gauge("pixeltrack_ready")),
    number("Workers", "short", gauge("pixeltrack_workers")),
    number("Open streams", "short", gauge("pixeltrack_open_streams")),
]

TRAFFIC: Panels = [
    graph(
        "Results by server",
        "cps",
        "Events with the status ok. Equal servers should get equal shares.",
        {"{{instance}}": rate("pixeltrack_events_total", 'status="ok"', by="instance")},
    ),
    graph(
        "Without a result",
        "cps",
        "Events answered with an error or cancelled, and calls that were refused or cut off.",
        {
            "{{status}}": rate("pixeltrack_events_total", 'status!="ok"', by="status"),
            "cancelled": rate("pixeltrack_cancelled_events_total"),
            "refused: {{reason}}": rate("pixeltrack_refused_calls_total", by="reason"),
            "cut off: {{reason}}": rate("pixeltrack_cut_offs_total", by="reason"),
        },
    ),
    graph(
        "Network",
        "bps",
        "The messages alone, without the protocols' overhead.",
        {
            "requests": f"8 * {rate('pixeltrack_request_bytes_total')}",
            "replies": f"8 * {rate('pixeltrack_reply_bytes_total')}",
        },
    ),
]

LOAD: Panels = [
    graph(
        "Latency",
        "s",
        "From reading a request to having its reply, the queue included.",
        percentiles("pixeltrack_event_latency_seconds"),
    ),
    graph(
        "Wait in the queue",
        "s",
        "It rises steeply as the servers near their capacity.",
        percentiles("pixeltrack_queue_wait_seconds"),
    ),
    graph(
        "Events held",
        "short",
        "Each includes the next. Those held and not in flight are replies that clients have yet to read.",
        {
            "held": gauge("pixeltrack_held_events"),
            "in flight": gauge("pixeltrack_events_in_flight"),
            "queued": gauge("pixeltrack_queued_events"),
        },
    ),
    graph(
        "Time per event, by stage",
        "s",
        "Only the cpu back end is timed.",
        {"{{stage}}": per_event(rate("pixeltrack_stage_seconds_total", by="stage"))},
    )
    .stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    .fill_opacity(40),
    graph(
        "Cores in use",
        "short",
        "Of the whole process, gRPC included.",
        {"{{instance}}": rate("process_cpu_seconds_total", by="instance")},
    ),
    graph(
        "Mean batch",
        "short",
        "Events in a batch. Small batches leave a GPU idle.",
        {
            "{{backend}}": rate("pixeltrack_batch_size_sum", by="backend")
            + " / "
            + rate("pixeltrack_batch_size_count", by="backend")
        },
    ),
]

PHYSICS: Panels = [
    graph(
        "Found per event",
        "short",
        "A step that the beam does not explain points to the detector or the conditions.",
        {name: per_event(rate(f"pixeltrack_{name}_total")) for name in ("hits", "tracks", "vertices")},
    )
    .min(1)
    .scale_distribution(common.ScaleDistributionConfig().type(options.ScaleDistribution.LOG).log(10)),
    graph(
        "Faults by type",
        "cps",
        "Faulty fragments and words in the raw data. A disabled link is no fault.",
        {"{{type}}": rate("pixeltrack_faults_total", by="type")},
    ),
    graph(
        "Faults by FED",
        "cps",
        "The ten worst at each moment.",
        {"{{fed}}": f"topk(10, {rate('pixeltrack_faults_total', by='fed')})"},
    ),
]


def micrometres(metric: str) -> str:
    """The servers' mean, for x and y."""
    transverse = series(metric, 'axis=~"x|y"')
    return f"1e4 * avg by (axis) ({transverse})"


DETECTOR: Panels = [
    graph(
        "Silent FEDs",
        "percentunit",
        "The share of the events in which a FED sent nothing, for the ten worst at each moment.",
        {"{{fed}}": f"topk(10, {per_event(rate('pixeltrack_fed_silent_events_total', by='fed'))})"},
    ),
    graph(
        "Words per event, by FED",
        "short",
        "The five busiest and the five quietest at each moment.",
        {
            f"{kind}: {{{{fed}}}}": f"{pick}(5, {per_event(rate('pixeltrack_fed_words_total', by='fed'))})"
            for kind, pick in (("busy", "topk"), ("quiet", "bottomk"))
        },
    ),
    graph(
        "Hits per event, by layer",
        "short",
        "In Phase-1, layers 0 to 3 are the barrel, 4 to 6 the disks at +z, and 7 to 9 those at -z.",
        {"{{layer}}": per_event(rate("pixeltrack_layer_hits_total", by="layer"))},
    ),
    graph(
        "Modules and links that are out",
        "short",
        "In the recent lumisections. `pixeltrack-client detector` names them.",
        {
            "{{state}} modules": "max by (state) (" + series("pixeltrack_modules", 'state=~"dead|noisy|masked"') + ")",
            "disabled links": per_event(rate("pixeltrack_fed_disabled_links_total")),
        },
    ),
    graph(
        "Errors per event, by CMS's type",
        "short",
        "Without type 25, which is for disabled links.",
        {"{{type}}": per_event(rate("pixeltrack_cms_errors_total", 'type!="25"', by="type"))},
    ),
    graph(
        "Beam spot, fitted less assumed",
        "suffix: µm",
        "An offset of 1 mm nearly doubles the vertices. `pixeltrack-client beam-spot` writes a new beamspot.bin.",
        {"{{axis}}": micrometres("pixeltrack_beam_spot_offset_cm")},
        from_zero=False,
    ),
    graph(
        "Beam widths",
        "suffix: µm",
        "Standard deviations across the beam.",
        {"{{axis}}": micrometres("pixeltrack_beam_spot_width_cm")},
    ),
    graph(
        "Beam spot along z",
        "suffix: cm",
        "The fitted less the assumed position, and the standard deviation.",
        {name: "avg(" + series(f"pixeltrack_beam_spot_{name}_cm", 'axis="z"') + ")" for name in ("offset", "width")},
        from_zero=False,
    ),
    graph(
        "Beam slopes",
        "suffix: µrad",
        "dx/dz and dy/dz.",
        {"{{axis}}": f"1e6 * avg by (axis) ({series('pixeltrack_beam_spot_slope')})"},
        from_zero=False,
    ),
]

MEMORY: Panels = [
    graph(
        "Resident memory",
        "bytes",
        "It levels off once every worker has seen a large event.",
        {"{{instance}}": gauge("process_resident_memory_bytes", by="instance")},
    ),
    graph(
        "Allocators and queue",
        "bytes",
        "Memory in use, kept for later, and held by requests and replies.",
        {
            "live: {{kind}}": gauge("pixeltrack_allocator_live_bytes", by="kind"),
            "cached: {{kind}}": gauge("pixeltrack_allocator_cached_bytes", by="kind"),
            "held": gauge("pixeltrack_held_bytes"),
            "queued": gauge("pixeltrack_queued_bytes"),
        },
    ),
    graph(
        "Allocations",
        "cps",
        "A warm server has few misses.",
        {
            "hits: {{kind}}": rate("pixeltrack_allocator_hits_total", by="kind"),
            "misses: {{kind}}": rate("pixeltrack_allocator_misses_total", by="kind"),
        },
    ),
]

IN_USE: Panels = [
    servers_by("Conditions", "pixeltrack_conditions_info", "name, hash"),
    servers_by("Builds and devices", "pixeltrack_build_info", "version, backend, device"),
    graph(
        "Reloads, slow and saved events",
        "short",
        "Counted since each server started.",
        {
            "reloads: {{outcome}}": gauge("pixeltrack_reloads_total", by="outcome"),
            "slow events": gauge("pixeltrack_slow_events_total"),
            "failed or slow events: {{outcome}}": gauge("pixeltrack_saved_events_total", by="outcome"),
        },
    ),
]

ROWS = {
    "Summary": SUMMARY,
    "Traffic": TRAFFIC,
    "Load": LOAD,
    "Physics": PHYSICS,
    "Detector and beam": DETECTOR,
    "Memory": MEMORY,
    "In use": IN_USE,
}


def label_variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def build() -> model.Dashboard:
    instance = label_variable("instance", 'pixeltrack_build_info{job="$job"}')
    board = (
        dashboard.Dashboard("pixeltrack")
        .uid("pixeltrack")
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(label_variable("job", "pixeltrack_build_info"))
        .with_variable(instance.multi(True).include_all(True).all_value(".+"))
    )
    ids = itertools.count(1)
    for title, panels in ROWS.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return board.build()


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=2).encode(build()))
