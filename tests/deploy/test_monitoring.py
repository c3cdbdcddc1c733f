"""The dashboard, the alerts and the autoscalers, against a real Prometheus that scrapes a server under load."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from deployed import BIN, DEPLOY, PATIENCE, ROOT, Process, Prometheus, Server, get, read_yaml, run

DASHBOARD = DEPLOY / "grafana/dashboards/pixeltrack.json"
ALERTS = [rule for group in read_yaml("alerts.yml")["groups"] for rule in group["rules"]]
ALERT_CASES = Path(__file__).with_name("alert_cases.yml")
TRITON_METRICS = ["nv_inference_queue_duration_us", "nv_inference_exec_count"]
LABELS = {"namespace": "farm", "pod": "one"}  # as deploy/kubernetes/prometheus-job.yml adds them


@pytest.fixture(scope="module")
def prometheus(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitoring")
    with contextlib.ExitStack() as running:
        server = running.enter_context(Server(folder / "server.log", f"--data={sample}"))
        config = read_yaml("prometheus.yml")
        config["global"]["scrape_interval"] = "1s"
        config["rule_files"] = [str(DEPLOY / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [server.address("metrics")], "labels": LABELS}]
        scraper = running.enter_context(Prometheus(folder, config))
        load = [f"--server={server.address()}", f"--data={sample}", "--rate=50", f"--duration={2 * PATIENCE}"]
        running.enter_context(Process(folder / "client.log", BIN / "pixeltrack-client", "replay", *load))

        scraper.wait_for('increase(pixeltrack_events_total{status="ok"}[1m]) > 20')
        scraper.wait_for('pixeltrack_beam_spot_width_cm{axis="x"}')
        yield scraper


def substitute(query, variables):
    return re.sub(r"\$(\w+)", lambda match: variables[match[1]], query)


def selectors(query):
    return re.findall(r"\b(?:up\b|(?:pixeltrack|process)_\w+)(?:\{[^}]*\})?", query)


def test_the_dashboard_is_what_its_program_writes():
    written = run(sys.executable, DEPLOY / "grafana/dashboard.py")
    assert DASHBOARD.read_text() == written, "run deploy/grafana/dashboard.py again"


@pytest.mark.parametrize("all_servers", [True, False])
def test_every_query_of_the_dashboard_returns_data(prometheus, all_servers):
    dashboard = json.loads(DASHBOARD.read_text())
    variables = {"__rate_interval": "1m"}
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            (value,) = prometheus.label_values(substitute(variable["query"], variables))
            variables[variable["name"]] = variable["allValue"] if all_servers and variable["includeAll"] else value

    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    assert panels and all(panel["targets"] for panel in panels)
    for target in (target for panel in panels for target in panel["targets"]):
        query = substitute(target["expr"], variables)
        assert not re.search(r"\b(vector|absent)\(", query), "that would hide missing data"
        assert prometheus.values(query), f"no data for {query}"
        # Grouping by a label that does not exist is no error, but gives a line without a name.
        for label in re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query))):
            assert prometheus.label_values(f"label_values({selectors(query)[0]}, {label})"), f"no {label} in {query}"


def test_every_series_that_an_alert_reads_exists(prometheus):
    for alert in ALERTS:
        assert selectors(alert["expr"]), alert["alert"]
        for selector in selectors(alert["expr"]):
            assert prometheus.values(f"count({selector})"), f"{alert['alert']} reads {selector}, which does not exist"


def test_no_alert_holds_for_a_healthy_server(prometheus):
    # Whether events wait, or take long, depends on the machine's speed.
    steady = [alert for alert in ALERTS if not alert["alert"].endswith("Slow")]
    assert [alert["alert"] for alert in steady if prometheus.values(alert["expr"])] == []


def test_the_autoscaler_gets_its_metric(prometheus):
    (rule,) = read_yaml("kubernetes/prometheus-adapter-values.yaml")["rules"]["custom"]
    metrics = read_yaml("kubernetes/base/autoscaler.yaml")["spec"]["metrics"]
    assert [metric["pods"]["metric"]["name"] for metric in metrics if "pods" in metric] == [rule["name"]["as"]]
    assert prometheus.values(rule["seriesQuery"])
    query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod").replace("<<.LabelMatchers>>", 'pod="one"')
    (wait,) = prometheus.values(query)
    assert wait > 0


@pytest.mark.parametrize("metric", TRITON_METRICS)
def test_supersonic_gets_its_metrics(prometheus, metric):
    assert prometheus.values(metric)


def test_promtool_passes_the_metrics(prometheus):
    page = get(f"http://{prometheus.target}/metrics")
    lint = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True, text=True)
    remarks = (lint.stdout + lint.stderr).splitlines()
    assert [remark for remark in remarks if remark.split()[0] not in TRITON_METRICS] == []
    assert lint.returncode == (3 if remarks else 0)


def test_promtool_passes_the_rules_and_configurations():
    run("promtool", "test", "rules", ALERT_CASES)
    run("promtool", "check", "config", DEPLOY / "prometheus.yml", DEPLOY / "compose/prometheus.yml")


@pytest.mark.parametrize("file", [ALERT_CASES, ROOT / "docs/operations.md"], ids=["tested", "documented"])
def test_every_alert_is(file):
    assert set(re.findall(r"Pixeltrack\w+", file.read_text())) == {alert["alert"] for alert in ALERTS}
