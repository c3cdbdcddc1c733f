"""Trains a classifier on result tables and their truth, and writes its weights."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import Error, file_errors
from .._report.detector import PHASE1, Detector, read_description
from .._report.inputs import read_interruption, read_results
from .._report.matching import match
from .._report.measures import Array
from .._report.sources import open_truth
from .features import features_of

_UNITS = (32, 16)  # the most that the engine takes
_FEWEST_OF_A_KIND = 100
# The learning rate and the passes over the tracks, for each stage of the training.
_SCHEDULE = ((3e-3, 12), (1e-3, 10), (2e-4, 6), (4e-5, 2))


def _read_samples(samples: Sequence[Sequence[Path]], detector: Detector) -> tuple[list[str], Array, Array]:
    """The names of the inputs, a row of inputs for each good track, and whether one particle has made that track."""
    names: list[str] = []
    rows, labels = [], []
    for results, truth_folder in samples:
        truth = open_truth(truth_folder, detector)
        for result in read_results(results, read_interruption(results) is not None, detector):
            if len(result.tracks) == 0:
                continue
            if (result.tracks["score"] >= 0).any():
                raise Error(
                    f'{results}: a classifier has chosen these tracks. Make them with `classifier.weights = ""`.'
                )
            if np.isnan(result.hits["iphi"]).any():
                raise Error(f"{results / 'hits.csv'}: it has no column `iphi`.")
            features = features_of(result, detector)
            names = list(features)
            rows.append(np.column_stack(list(features.values())).astype(np.float32))
            labels.append(match(result, truth.take(result.number)).particle >= 0)
    is_real = np.concatenate(labels) if labels else np.zeros(0, bool)
    if min(is_real.sum(), (~is_real).sum()) < _FEWEST_OF_A_KIND:
        raise Error(
            f"the samples have {is_real.sum()} real tracks and {(~is_real).sum()} fakes, but training needs at least "
            f"{_FEWEST_OF_A_KIND} of each. Give more events, and each folder of results with its own truth."
        )
    return names, np.concatenate(rows), is_real


def _train(inputs: Array, is_real: Array, seed: int) -> list[Array]:
    """For each layer, a row for each unit: its bias, and then its weights."""
    try:
        from sklearn.exceptions import ConvergenceWarning  # type: ignore[import-untyped]
        from sklearn.neural_network import MLPClassifier  # type: ignore[import-untyped]
    except ImportError as error:
        raise Error("training needs scikit-learn: install the package with its extra `train`.") from error

    mean, spread = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float)
    spread[spread < 1e-6] = 1
    scaled = ((inputs - mean) / spread).astype(np.float32)
    model: Any = MLPClassifier(_UNITS, batch_size=min(512, len(inputs)), random_state=seed, warm_start=True, tol=0)
    for rate, passes in _SCHEDULE:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(learning_rate_init=rate, max_iter=passes).fit(scaled, is_real)
        print(f"loss {model.loss_:.4f} at the learning rate {rate:g}", file=sys.stderr)
    weights, biases = list(model.coefs_), list(model.intercepts_)
    # The first layer takes over the scaling of the inputs.
    weights[0] = weights[0] / spread[:, None]
    biases[0] = biases[0] - mean @ weights[0]
    return [np.column_stack((bias, matrix.T)) for bias, matrix in zip(biases, weights, strict=True)]


def _format(names: list[str], layers: list[Array], is_real: Array) -> str:
    quoted = ", ".join(f'"{name}"' for name in names)
    text = (
        f"# Trained by pixeltrack-train on {is_real.sum()} real tracks and {(~is_real).sum()} fakes.\n"
        f"# Each unit is its bias, and then a weight for each of its inputs.\nversion = 1\nfeatures = [{quoted}]\n"
    )
    for key, units in zip(("first_layer", "second_layer", "output"), layers, strict=True):
        # A dead unit's weights decay until they are too small for a float, and those would slow a processor down.
        lines = (", ".join(f"{weight:.6g}" for weight in np.where(np.abs(unit) < 1e-9, 0, unit)) for unit in units)
        text += f"{key} = [\n" + "".join(f"  [{line}],\n" for line in lines) + "]\n"
    return text


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="pixeltrack-train",
        description=__doc__,
        epilog="Example: pixeltrack-train --sample results sample --output weights.toml",
    )
    parser.add_argument(
        "--sample",
        nargs=2,
        type=Path,
        action="append",
        required=True,
        metavar=("RESULTS", "TRUTH"),
        help="tables from the preset without a classifier, and the folder with their truth; may repeat",
    )
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="for the weights")
    parser.add_argument("--detector", type=Path, metavar="FILE", help="a detector.toml (default: CMS Phase-1)")
    parser.add_argument(
        "--seed", type=int, default=1, help="the same seed gives the same weights on one machine (default: 1)"
    )
    options = parser.parse_args(arguments)
    if not 0 <= options.seed < 2**32:
        parser.error(f"--seed must be from 0 to {2**32 - 1}")
    try:
        detector = PHASE1 if options.detector is None else read_description(options.detector)
        names, inputs, is_real = _read_samples(options.sample, detector)
        text = _format(names, _train(inputs, is_real, options.seed), is_real)
        with file_errors(options.output, "write"):
            options.output.write_text(text)
    except Error as error:
        print(f"pixeltrack-train: {error}", file=sys.stderr)
        return 1
    return 0
