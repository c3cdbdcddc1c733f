"""pixeltrack-train, and that the engine scores tracks as the training has seen them."""

import tomllib

import numpy as np
import pytest
from pixeltrack import match, read_results, read_truth
from pixeltrack._analysis.detector import PHASE1
from pixeltrack._analysis.event_result import EventResult
from pixeltrack._train.features import features_of
from pixeltrack._train.main import main
from support import SOURCE, reconstruct, report, simulate

UNTRAINED = "\n".join(
    line for line in (SOURCE / "config/clean.toml").read_text().splitlines() if not line.startswith("weights")
)


def with_weights(file, min_score):
    rest = UNTRAINED[UNTRAINED.index("[reconstruction.clusters]") :]
    return f'[reconstruction.classifier]\nweights = "{file}"\nmin_score = {min_score}\n{rest}'


def test_weights_of_ones_own_remove_fakes_and_mean_the_same_to_the_engine(tmp_path, capsys):
    data = simulate(tmp_path / "data", "--events", 10, "--pileup", 50, "--seed", 3)
    untrained = reconstruct(data, tmp_path / "untrained", settings=UNTRAINED)
    weights = tmp_path / "weights.toml"
    assert main(["--sample", str(untrained), str(data), "--output", str(weights)]) == 0

    results = reconstruct(data, tmp_path / "trained", settings=with_weights(weights, 0.3))
    figures = report(tmp_path, results, "--truth", data)["results"]["figures"]
    assert figures["fake_rate"]["value"] < 8 and figures["efficiency"]["value"] > 92

    network = tomllib.loads(weights.read_text())
    everything = reconstruct(data, tmp_path / "scored", settings=with_weights(weights, 0))
    for result in map(EventResult, read_results(everything)):
        values = np.column_stack(list(features_of(result, PHASE1).values()))
        for name in ("first_layer", "second_layer", "output"):
            units = np.array(network[name])
            sums = units[:, 0] + values @ units[:, 1:].T
            values = np.maximum(sums, 0)
        assert result.tracks["score"] == pytest.approx(1 / (1 + np.exp(-sums[:, 0])), abs=0.002)

    assert main(["--sample", str(results), str(data), "--output", str(weights)]) == 1
    assert "a classifier has chosen these tracks" in capsys.readouterr().err


def test_too_small_a_sample_is_refused(sample, tables, tmp_path, capsys):
    assert main(["--sample", str(tables), str(sample), "--output", str(tmp_path / "weights.toml")]) == 1
    assert "needs at least 100 of each" in capsys.readouterr().err
    flags = ["--events", "1", "--threads", "1", "--output", str(tmp_path / "weights.toml")]
    assert main(["--sample", str(tables), str(sample), *flags]) == 1
    real = (match(next(read_results(tables)), next(read_truth(sample))).particle >= 0).sum()
    assert f"the samples have {real} real tracks" in capsys.readouterr().err
