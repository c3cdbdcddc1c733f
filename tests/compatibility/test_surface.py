"""What users of release 0.1.0 have typed and stored still works: flags, settings, saved events and metric names."""

import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from calls import read_calls
from pinned import BIN, HERE, pinned_hashes, reconstruct, run
from surface import RELEASE, flags_of, metrics_of, write_server_settings

SETTINGS = RELEASE / "settings"
DEFAULT_CASE = ("collisions", "pixeltrack/broken_line/density")


def missing_from(lines, name):
    released = (RELEASE / name).read_text().splitlines()
    assert released
    return [line for line in released if line not in lines]


def test_every_released_flag_is_still_there():
    assert missing_from(flags_of(BIN, [Path(sys.executable).with_name("pixeltrack-report")]), "flags.txt") == []


def test_every_released_metric_keeps_its_type_and_labels(data, tmp_path):
    metrics = metrics_of(BIN, write_server_settings(data, tmp_path), read_calls(RELEASE / "calls.tar.xz"))
    assert missing_from(metrics, "metrics.txt") == []


def test_a_saved_event_replays_as_it_did(data):
    hashes = reconstruct(BIN, "--replay", RELEASE / "saved-event", "--conditions", data, "--backend", "cpu")
    assert hashes == json.loads((RELEASE / "table-hashes.json").read_text())["saved event"]


def values_in(text):
    """Gives the settings of a file by their dotted names, without the two lists."""

    def walk(prefix, table):
        for key, value in table.items():
            if isinstance(value, dict):
                yield from walk(f"{prefix}{key}.", value)
            elif not isinstance(value, list):
                # The programs hold fractions in single precision.
                yield prefix + key, np.float32(value) if isinstance(value, float) else value

    return dict(walk("", tomllib.loads(text)))


def settings_in_force(*flags, **options):
    return run(BIN / "pixeltrack-server", "--check-config", *flags, **options)


@pytest.mark.parametrize("name", sorted(path.name for path in SETTINGS.iterdir()))
def test_a_released_settings_file_gives_the_values_that_it_states(data, tmp_path, name):
    file = shutil.copytree(SETTINGS, tmp_path / "settings") / name
    text = re.sub(r"/srv/pixeltrack/\w+", str(data), file.read_text())
    file.write_text(text)
    stated = tomllib.loads(text)
    in_force = settings_in_force("--config", file, *([] if "conditions" in stated else ["--data", data]))
    values = values_in(in_force)
    assert {key: values.get(key) for key in values_in(text)} == values_in(text)
    for kind in ("conditions", "presets"):
        listed = {entry["name"] for entry in tomllib.loads(in_force).get(kind, [])}
        assert {entry["name"] for entry in stated.get(kind, [])} <= listed


def test_the_defaults_are_those_of_the_release_but_for_the_corrected_cut(data):
    released = values_in((SETTINGS / "every-setting.toml").read_text())
    today = values_in(settings_in_force("--data", data))
    assert [key for key in released if today.get(key) != released[key]] == ["reconstruction.links.two_sided_curvature"]


def test_every_released_setting_keeps_its_environment_variable(data):
    stated = values_in((SETTINGS / "every-setting.toml").read_text())
    stated |= values_in((HERE / "other-cuts.toml").read_text())
    variables = {"PIXELTRACK_" + re.sub("[.-]", "_", key).upper(): str(value).lower() for key, value in stated.items()}
    values = values_in(settings_in_force("--data", data, env=os.environ | variables))
    assert {key: values.get(key) for key in stated} == stated


def test_a_tuned_file_and_every_released_team_size_give_the_pinned_tables(data):
    tuned = (SETTINGS / "tuned.toml").read_text()
    released = values_in((SETTINGS / "every-setting.toml").read_text())
    sizes = [f"{key} = 64\n" for key in released if ".team_sizes." in key and key not in values_in(tuned)]
    assert sizes
    for settings in (tuned, tuned + "".join(sizes)):
        assert reconstruct(BIN, "--data", data, settings=settings) == pinned_hashes()[DEFAULT_CASE]
