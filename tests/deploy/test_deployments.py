"""Each way to deploy, against the real programs: their flags, settings, ports and probes."""

import copy
import functools
import operator
import re
import shlex
import subprocess
import tomllib

import pytest
import yaml
from deployed import BIN, DEPLOY, PATIENCE, Server, get, read_yaml, run
from tritonclient.grpc import InferenceServerClient

UNIT = (DEPLOY / "pixeltrack.service").read_text()
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
POD = read_yaml("kubernetes/base/deployment.yaml")["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
SERVICES = read_yaml("compose/compose.yaml")["services"]
SUPERSONIC = read_yaml("supersonic-values.yaml")["triton"]


def image(instruction):
    return yaml.safe_load(re.search(rf"^{instruction} (.*)", DOCKERFILE, re.MULTILINE)[1])


def exec_start(unit):
    """Writes each flag and its value as one word, like the other files."""
    line = re.search(r"^ExecStart=(.+)", unit.replace("\\\n", ""), re.MULTILINE)[1]
    return shlex.split(re.sub(r"(--\S+) +(?=[^-])", r"\1=", line.removeprefix("/usr/bin/")))


def patched_pod(overlay):
    """Applies an overlay's steps for the pod, as JSON Patch defines them."""
    pod = copy.deepcopy(POD)
    patches = read_yaml(f"kubernetes/{overlay}/kustomization.yaml")["patches"]
    for step in (step for patch in patches for step in yaml.safe_load(patch["patch"])):
        if not step["path"].startswith("/spec/template/spec/"):
            continue
        *way, last = (int(part) if part.isdigit() else part for part in step["path"].split("/")[4:])
        parent = functools.reduce(operator.getitem, way, pod)
        if step["op"] == "test":
            assert parent[last] == step["value"]
        elif last == "-":
            parent.append(step["value"])
        else:
            parent[last] = step["value"]
    return pod


SONIC_POD = patched_pod("sonic")


def compose_command(name):
    return SERVICES[name].get("entrypoint", image("ENTRYPOINT")) + SERVICES[name]["command"]


SERVERS = {
    "kubernetes": image("ENTRYPOINT") + CONTAINER["args"],
    "kubernetes for SONIC": image("ENTRYPOINT") + SONIC_POD["containers"][0]["args"],
    "compose": compose_command("server"),
    "supersonic": SUPERSONIC["command"] + SUPERSONIC["args"],
    "systemd": exec_start(UNIT),
    "systemd drop-in": exec_start((DEPLOY.parent / "docs/operations.md").read_text()),
}
COMMANDS = SERVERS | {
    "kubernetes on GPUs": image("ENTRYPOINT") + patched_pod("gpu")["containers"][0]["args"],
    "image": image("ENTRYPOINT") + image("CMD"),
    "compose's simulator": compose_command("simulate"),
    "compose's client": compose_command("load"),
}


@pytest.fixture
def local_flags(sample, access, tmp_path):
    """Gives a server's flags, with files of this test in the place of those that it is deployed with."""

    def flags_of(name):
        settings = DEPLOY / ("kubernetes/base/server.toml" if name.startswith("kubernetes") else "server.toml")
        (tmp_path / "server.toml").write_text(re.sub(r'folder = ".*"', f'folder = "{sample}"', settings.read_text()))
        places = {
            "/conditions/initial": sample,
            "/conditions": sample,
            "/etc/pixeltrack/server.toml": tmp_path / "server.toml",
            "/etc/pixeltrack": access,
            "/run/secrets/pixeltrack": access,
            "%d": access,
        }
        return [re.sub("|".join(places), lambda found: str(places[found[0]]), flag) for flag in SERVERS[name][1:]]

    return flags_of


@pytest.fixture
def settings_of(local_flags):
    return lambda name: tomllib.loads(run(BIN / "pixeltrack-server", *local_flags(name), "--check-config"))["server"]


def on_loopback(flags):
    """They also lose the time to linger, which a test need not wait for."""
    return [re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", flag) for flag in flags if not flag.startswith("--linger")]


def port(address):
    return int(address.rpartition(":")[2])


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_known(name):
    program, *words = COMMANDS[name]
    subcommand = [word for word in words if not word.startswith("-")]
    options = run(BIN / program, *subcommand, "--help")
    known = re.findall(r"^ +(?:-\w,)?(--[\w-]+)", options, re.MULTILINE)
    flags = {word.partition("=")[0] for word in words if word.startswith("-")}
    assert flags and flags <= set(known)


@pytest.mark.parametrize("name", SERVERS)
def test_the_server_starts_answers_probes_reloads_and_stops(name, local_flags, settings_of, tmp_path):
    assert settings_of(name), "the real addresses must be allowed too"
    flags = on_loopback(local_flags(name))
    paths = [CONTAINER[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")]
    with Server(tmp_path / "server.log", *flags) as server:
        server.address()
        for path in [*paths, "/v2/health/ready"]:
            get(f"http://{server.address('health')}{path}")  # raises on any status but success
        program, *words = re.search(r"^ExecReload=/usr/bin/(.+)", UNIT, re.MULTILINE)[1].split()
        run(BIN / program, *(word.replace("$MAINPID", str(server.child.pid)) for word in words))
        server.logged("reloaded the conditions")
        server.child.terminate()
        assert server.child.wait(PATIENCE) == 0


@pytest.mark.parametrize("name", ["kubernetes for SONIC", "supersonic"])
def test_a_client_without_a_token_finds_the_model_for_sonic(name, local_flags, access, tmp_path):
    files = {"root_certificates": "tls.crt", "certificate_chain": "tls.crt", "private_key": "tls.key"}
    tls = {} if name == "supersonic" else {"ssl": True} | {key: access / file for key, file in files.items()}
    with (
        Server(tmp_path / "server.log", *on_loopback(local_flags(name))) as server,
        InferenceServerClient(server.address(), **tls) as client,
    ):
        assert "pixeltrack-sonic" in [model.name for model in client.get_model_repository_index().models]


def test_jobs_have_left_a_pod_for_sonic_before_it_drains(settings_of, monkeypatch):
    variable = SONIC_POD["containers"][0]["env"][-1]
    monkeypatch.setenv(variable["name"], variable["value"])
    settings = settings_of("kubernetes for SONIC")
    assert 0 < 2 * settings["max_connection_seconds"] <= settings["linger_seconds"]


def test_the_ports_are_those_that_the_server_opens(settings_of):
    pod = settings_of("kubernetes")
    declared = {entry["name"]: f"0.0.0.0:{entry['containerPort']}" for entry in CONTAINER["ports"]}
    assert declared == {"grpc": pod["listen"], "metrics": pod["metrics"], "health": pod["health"]}

    compose = settings_of("compose")
    assert f"http://{compose['health']}/readyz" in SERVICES["server"]["healthcheck"]["test"]
    assert [port(entry) for entry in SERVICES["server"]["ports"]] == [port(compose["listen"])]
    (job,) = read_yaml("compose/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [compose["metrics"].replace("0.0.0.0", "server")]}]

    chart = settings_of("supersonic")
    assert [chart[kind] for kind in ("health", "listen", "metrics")] == [f"0.0.0.0:{n}" for n in (8000, 8001, 8002)]


def test_a_server_has_time_to_drain_before_it_is_killed(settings_of):
    grace = {
        "kubernetes": POD["terminationGracePeriodSeconds"],
        "kubernetes for SONIC": SONIC_POD["terminationGracePeriodSeconds"],
        "supersonic": 60,  # the chart's
        "compose": int(SERVICES["server"]["stop_grace_period"].removesuffix("s")),
        "systemd": int(re.search(r"TimeoutStopSec=(\d+)", UNIT)[1]),
    }
    for name, seconds in grace.items():
        settings = settings_of(name)
        assert settings["linger_seconds"] + settings["drain_seconds"] + 5 <= seconds, name


def test_a_pod_takes_its_threads_from_its_variable(settings_of, monkeypatch):
    (variable,) = CONTAINER["env"]
    monkeypatch.setenv(variable["name"], "7")
    assert settings_of("kubernetes")["threads"] == 7


def test_compose_publishes_on_loopback_only():
    published = [entry for service in SERVICES.values() for entry in service.get("ports", [])]
    assert published and all(entry.startswith("127.0.0.1:") for entry in published)


def test_every_file_names_the_image_of_this_version():
    version = run(BIN / "pixeltrack-server", "--version").split()[-1]
    assert {CONTAINER["image"], SERVICES["server"]["image"], SUPERSONIC["image"]} == {f"pixeltrack:{version}"}
    assert read_yaml("kubernetes/gpu/kustomization.yaml")["images"][0]["newTag"] == f"{version}-cuda"


@pytest.mark.parametrize("misspelt", [False, True])
def test_systemd_accepts_the_unit_and_would_not_a_misspelt_one(misspelt, tmp_path):
    # The program must exist.
    text = UNIT.replace("/usr/bin/pixeltrack-server", f'"{BIN}/pixeltrack-server"')
    unit = tmp_path / "pixeltrack.service"
    unit.write_text(text.replace("ProtectHome", "ProtectHouse") if misspelt else text)
    # Without the flag, an unknown key is only a warning.
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True)
    assert (done.returncode != 0, unit.name in done.stderr) == (misspelt, misspelt), done.stderr
