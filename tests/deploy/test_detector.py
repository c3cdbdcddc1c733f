"""A detector that fails and a beam that moves, as the client's commands and a real Prometheus show them."""

import contextlib
import json
import signal
import struct
import subprocess

import pytest
import yaml
from deployed import BIN, PATIENCE, Process, Prometheus, Server, eventually, free_port, get, read_yaml, run

CLIENT = BIN / "pixeltrack-client"
EVENTS = 25
FED = 1203
LINK = 5
MOVE = 0.02  # cm


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Enough collisions to judge modules and to fit the beam spot."""
    folder = tmp_path_factory.mktemp("busy")
    run(BIN / "pixeltrack-sim", "--output", folder, "--events", str(EVENTS), "--pileup", "30", "--seed", "2")
    return folder


def with_fed_changed(data, folder, change):
    """Writes a raw.bin in which `change` has replaced the words of one FED. None leaves the FED out."""
    raw, place, out = (data / "raw.bin").read_bytes(), 0, []
    while place < len(raw):
        (count,) = struct.unpack_from("<I", raw, place)
        place += 4
        fragments = {}
        for _ in range(count):
            fed, size = struct.unpack_from("<II", raw, place)
            fragments[fed] = raw[place + 8 : place + 8 + size]
            place += 8 + size
        old = fragments.pop(FED)
        words = change(list(struct.unpack(f"<{len(old) // 4 - 4}I", old[8:-8])))
        if words is not None:
            words += [0] * (len(words) % 2)
            fragments[FED] = old[:8] + struct.pack(f"<{len(words)}IQ", *words, 0xA << 60 | len(words) // 2 + 2 << 32)
        out += [struct.pack("<I", len(fragments))]
        out += [struct.pack("<II", fed, len(content)) + content for fed, content in fragments.items()]
    folder.mkdir()
    (folder / "raw.bin").write_bytes(b"".join(out))
    return folder


def link_gives_error(cms_type):
    return lambda words: [word for word in words if word >> 26 != LINK] + [LINK << 26 | cms_type << 21 | 1 << 20]


def beam_spot_in(file):
    return struct.unpack_from("<8f", file.read_bytes())


def stale_beam_spot(data):
    x, y, z = beam_spot_in(data / "beamspot.bin")[:3]
    return f"--beam-spot={x - MOVE},{y},{z}"


def replay(server, data, *flags):
    return run(CLIENT, "replay", f"--server={server.address()}", f"--data={data}", *flags)


def ask(command, *servers, flags=("--json",)):
    output = run(CLIENT, command, "--server=" + ",".join(server.address() for server in servers), *flags)
    return json.loads(output) if "--json" in flags else output


def fail(command, addresses):
    return subprocess.run([CLIENT, command, f"--server={addresses}"], capture_output=True, text=True, timeout=PATIENCE)


def metric(server, series):
    lines = get(f"http://{server.address('metrics')}/metrics").splitlines()
    (value,) = (float(line.split()[-1]) for line in lines if line.startswith(series + " "))
    return value


def test_each_trouble_fires_its_own_alert_and_a_disabled_link_fires_none(busy, tmp_path):
    # Each job is a farm of one server. The shipped rules know the name of the first.
    loads = {
        "pixeltrack": [f"--data={busy}"],
        "dropped": [f"--data={with_fed_changed(busy, tmp_path / 'dropped', lambda words: None)}"],
        "empty": [f"--data={with_fed_changed(busy, tmp_path / 'empty', lambda words: [])}"],
        "disabled": [f"--data={with_fed_changed(busy, tmp_path / 'disabled', link_gives_error(25))}"],
        "timeout": [f"--data={with_fed_changed(busy, tmp_path / 'timeout', link_gives_error(29))}"],
        "moved": [f"--data={busy}", stale_beam_spot(busy)],
    }
    expected = {
        ("dropped", "PixeltrackFedSilent", str(FED)),
        ("empty", "PixeltrackFedEmpty", str(FED)),
        ("timeout", "PixeltrackFedFaulty", str(FED)),
        ("moved", "PixeltrackBeamMoved", "x"),
    }
    # The rules are as shipped, but for how long their conditions must hold.
    rules = read_yaml("alerts.yml")
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        rule["for"] = "2s"
    (tmp_path / "alerts.yml").write_text(yaml.safe_dump(rules))

    with contextlib.ExitStack() as running:
        servers = {job: running.enter_context(Server(tmp_path / f"{job}.log", f"--data={busy}")) for job in loads}
        jobs = [{"job_name": job, "static_configs": [{"targets": [servers[job].address("metrics")]}]} for job in loads]
        intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = {"global": intervals, "rule_files": ["alerts.yml"], "scrape_configs": jobs}
        prometheus = running.enter_context(Prometheus(tmp_path, config))
        for job, flags in loads.items():
            load = [f"--server={servers[job].address()}", "--rate=10", f"--duration={2 * PATIENCE}", *flags]
            running.enter_context(Process(tmp_path / f"{job}-client.log", CLIENT, "replay", *load))

        def check():
            # Once every server has shown this many events, all alerts have had their chance.
            assert len(prometheus.values('increase(pixeltrack_events_total{status="ok"}[1m]) > 40')) == len(loads)
            firing = prometheus.ask("query", {"query": 'ALERTS{alertstate="firing", alertname!~".*Slow"}'})["result"]
            labels = [alert["metric"] for alert in firing]
            assert {(of.get("job"), of["alertname"], of.get("fed", of.get("axis"))) for of in labels} == expected

        eventually(check)
        (offset,) = prometheus.values('pixeltrack_beam_spot_offset_cm{job="moved", axis="x"}')
        assert offset == pytest.approx(MOVE, rel=0.05)
        (disabled,) = prometheus.values(f'pixeltrack_fed_disabled_links_total{{job="disabled", fed="{FED}"}}')
        assert disabled > 40


def test_every_fed_has_its_series_before_the_first_event(busy, tmp_path):
    with Server(tmp_path / "log", f"--data={busy}") as server:
        for name in ("fed_words", "fed_silent_events", "fed_disabled_links"):
            assert metric(server, f'pixeltrack_{name}_total{{fed="{FED}"}}') == 0
        assert metric(server, f'pixeltrack_faults_total{{fed="{FED}",type="crc_error"}}') == 0
        assert "pixeltrack_beam_spot_offset_cm" not in get(f"http://{server.address('metrics')}/metrics")
        for command in ("detector", "beam-spot"):
            refused = fail(command, server.address())
            assert refused.returncode == 1 and "no server has reconstructed an event yet" in refused.stderr


def test_the_client_adds_up_a_farm_and_names_what_is_wrong(busy, tmp_path):
    dropped = with_fed_changed(busy, tmp_path / "dropped", lambda words: None)
    disabled = with_fed_changed(busy, tmp_path / "disabled", link_gives_error(25))
    with (
        Server(tmp_path / "a.log", f"--data={busy}") as a,
        Server(tmp_path / "b.log", f"--data={busy}", "--backend=checked") as b,
    ):
        replay(a, busy, f"--output={tmp_path}/tables")
        sound = ask("detector", a)
        assert sound["silent_feds"] == sound["dead_modules"] == sound["noisy_modules"] == sound["errors"] == []
        hits = sum(module["hits"] for module in sound["modules"])
        assert hits == sum(sound["layer_hits"]) == metric(a, "pixeltrack_hits_total")
        words = next(fed["words"] for fed in sound["feds"] if fed["fed"] == FED)
        assert words == metric(a, f'pixeltrack_fed_words_total{{fed="{FED}"}}') > 0

        assert json.loads(replay(a, dropped, "--run=2", "--json"))["silent_feds"] == [FED]
        replay(b, dropped, "--run=2", "--lumi=2", "--events=3")
        farm = ask("detector", a, b)
        assert [farm[key] for key in ("run", "first_lumisection", "last_lumisection")] == [2, 1, 2]
        assert farm["events"] == farm["module_events"] == EVENTS + 3
        assert farm["silent_feds"] == [FED]
        of_fed = [module["module"] for module in farm["modules"] if module["fed"] == FED]
        assert farm["dead_modules"] == of_fed != []
        told = f"FED {FED}: nothing in {EVENTS + 3} of {EVENTS + 3} events, which leaves {len(of_fed)} modules dead"
        assert told in ask("detector", a, b, flags=())

        replay(a, disabled, "--run=3")
        partial = fail("detector", f"{a.address()},{b.address()},127.0.0.1:{free_port()}")
        assert partial.returncode == 3 and f"{b.address()} is left out" in partial.stderr
        assert f"Disabled links: 1\n  FED {FED} link {LINK}: {EVENTS}\n" in partial.stdout
        assert ask("detector", a)["errors"] == [{"fed": FED, "link": LINK, "cms_type": 25, "count": EVENTS}]


def test_a_noisy_module_is_named_and_a_reload_masks_it_for_every_preset(busy, tmp_path):
    def add_noise(words):
        # These addresses are inside both kinds of chip, and too far apart to join.
        pixels = [column << 16 | row << 8 for column in range(0, 26, 2) for row in range(4, 80, 6)]
        return [word for word in words if word >> 26 != LINK] + [LINK << 26 | 1 << 21 | at | 200 for at in pixels]

    noisy = with_fed_changed(busy, tmp_path / "noisy", add_noise)
    config = tmp_path / "server.toml"
    presets = '[[presets]]\nname = "quadruplets"\n'
    config.write_text(presets)
    with Server(tmp_path / "log", f"--data={busy}", f"--config={config}") as server:
        replay(server, noisy)
        before = ask("detector", server)
        (module,) = (before["modules"][number] for number in before["noisy_modules"])
        assert module["fed"] == FED and metric(server, 'pixeltrack_modules{state="noisy"}') == 1

        config.write_text("reconstruction.masked_modules = [99999]\n" + presets)
        server.child.send_signal(signal.SIGHUP)
        server.logged("refused a reload.*masked_modules` has 99999")
        config.write_text(f"reconstruction.masked_modules = [{module['detector_id']}]\n" + presets)
        server.child.send_signal(signal.SIGHUP)
        server.logged("reloaded")
        for run_number, preset in enumerate(("pixeltrack", "quadruplets"), 2):
            replay(server, noisy, f"--run={run_number}", f"--preset={preset}")
            after = ask("detector", server)
            assert after["masked_modules"] == [module["module"]] and after["noisy_modules"] == []
            assert after["modules"][module["module"]]["hits"] == 0


def test_the_beam_spot_of_a_farm_makes_a_file_that_a_reload_takes(busy, tmp_path):
    stale = tmp_path / "stale"
    stale.mkdir()
    for file in busy.iterdir():
        if file.name != "beamspot.bin":
            (stale / file.name).symlink_to(file)
    true = beam_spot_in(busy / "beamspot.bin")
    (stale / "beamspot.bin").write_bytes(struct.pack("<11f", true[0] - 0.1, *true[1:], 0, 0, 0))
    with Server(tmp_path / "a.log", f"--data={stale}") as a, Server(tmp_path / "b.log", f"--data={stale}") as b:
        replay(a, busy, f"--output={tmp_path}/first")
        replay(b, busy, "--events=10")
        alone = [ask("beam-spot", server) for server in (a, b)]
        farm = ask("beam-spot", a, b, flags=("--json", f"--output={stale}/beamspot.bin"))
        assert farm["tracks"] == sum(fit["tracks"] for fit in alone)
        assert farm["errors"]["x"] < min(fit["errors"]["x"] for fit in alone)
        assert farm["offset"]["x"] == pytest.approx(0.1, rel=0.05)
        order = ("x", "y", "z", "sigma_z", "sigma_x", "sigma_y", "dx_dz", "dy_dz")
        assert beam_spot_in(stale / "beamspot.bin") == pytest.approx([farm["fitted"][name] for name in order])

        # The fit alone changes no result.
        replay(a, busy, f"--output={tmp_path}/second")
        assert (tmp_path / "first/tracks.csv").read_bytes() == (tmp_path / "second/tracks.csv").read_bytes()
        a.child.send_signal(signal.SIGHUP)
        a.logged("reloaded")
        replay(a, busy, "--lumi=2")
        assert metric(a, 'pixeltrack_beam_spot_offset_cm{axis="x"}') == pytest.approx(0, abs=0.002)
        assert "assumes another beam spot" in fail("beam-spot", f"{a.address()},{b.address()}").stderr
