"""pixeltrack-train: trains a classifier on results and their truth, and writes its weights."""

import argparse
import importlib.util
import itertools
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from .._analysis.detector_files import find_detector
from .._analysis.event_result import EventResult
from .._analysis.matching import WrongTruth, match_event
from .._analysis.truth_files import TruthSource
from .._command_line import count_argument, make_parser, path_argument, progress, run, threads_argument, write_output
from .._errors import Error
from .._formats.csv_table import parsing_pool
from .._formats.reading import open_results
from .._result import Result
from .._rows import Array
from .features import features_of

_DESCRIPTION = """Trains the classifier that tells real tracks from fakes, on simulated events, and
writes its weights for the setting reconstruction.classifier.weights."""
_EXAMPLE = """example:
  sed '/^weights = /d' config/clean.toml > untrained.toml
  pixeltrack-sim --output sample --events 200
  pixeltrack-standalone --data sample --config untrained.toml --output results
  pixeltrack-train --sample results sample --output weights.toml"""
_UNITS = (32, 16)  # the most that the engine takes
_FEWEST_OF_A_KIND = 100
# The learning rate and the passes over the tracks, for each stage of the training.
_SCHEDULE = ((3e-3, 12), (1e-3, 10), (2e-4, 6), (4e-5, 2))


def _read_sample(path: Path, folder: Path, options: argparse.Namespace) -> Iterator[tuple[dict[str, Array], Array]]:
    """For each event, the inputs of its good tracks, and whether one particle has made each track."""
    pool, detector = parsing_pool(options.threads), find_detector(options.detector, folder)
    stored = open_results(path, "high_purity", pool)
    total = min(stored.total, options.events or stored.total)
    with closing(TruthSource(folder, detector, pool)) as truth:
        for outcome in progress(itertools.islice(stored, options.events), f"Reading {path}", total):
            if not isinstance(outcome, Result) or len(outcome.tracks) == 0:
                continue
            if (outcome.tracks.score >= 0).any():
                raise Error(f'{path}: a classifier has chosen these tracks. Make them with `classifier.weights = ""`.')
            if cause := detector.unknown_module(outcome.hits.module):
                raise Error(f"{path}: event {outcome.number} {cause}.")
            result = EventResult(outcome)
            try:
                is_real = match_event(result, truth.take(result.number)).particle >= 0
            except WrongTruth as error:
                raise Error(f"{folder} is not the truth of {path}: {error.finding}.") from None
            yield features_of(result, detector), is_real


def _read_samples(options: argparse.Namespace) -> tuple[list[str], Array, Array]:
    """The names of the inputs, a row of inputs for each good track, and whether one particle has made that track."""
    names: list[str] = []
    rows, labels = [], []
    for path, folder in options.sample:
        for features, real in _read_sample(path, folder, options):
            names = list(features)
            rows.append(np.column_stack(list(features.values())).astype(np.float32))
            labels.append(real)
    is_real = np.concatenate(labels) if labels else np.zeros(0, bool)
    if min(is_real.sum(), (~is_real).sum()) < _FEWEST_OF_A_KIND:
        raise Error(
            f"the samples have {is_real.sum()} real tracks and {(~is_real).sum()} fakes, but training needs at least "
            f"{_FEWEST_OF_A_KIND} of each. Give more events, and each folder of results with its own truth."
        )
    return names, np.concatenate(rows), is_real


def _train(inputs: Array, is_real: Array, seed: int, threads: int | None) -> list[Array]:
    """For each layer, a row for each unit: its bias, and then its weights."""
    from sklearn.exceptions import ConvergenceWarning  # type: ignore[import-untyped]
    from sklearn.neural_network import MLPClassifier  # type: ignore[import-untyped]
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]  # comes with scikit-learn

    mean, spread = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float)
    spread[spread < 1e-6] = 1
    scaled = ((inputs - mean) / spread).astype(np.float32)
    model: Any = MLPClassifier(_UNITS, batch_size=min(512, len(inputs)), random_state=seed, warm_start=True, tol=0)
    print(f"Training on {is_real.sum():,} real tracks and {(~is_real).sum():,} fakes", file=sys.stderr)
    for stage, (rate, passes) in enumerate(_SCHEDULE, 1):
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # scikit-learn turns Ctrl-C into this warning, and would leave the weights half trained.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                model.set_params(learning_rate_init=rate, max_iter=passes).fit(scaled, is_real)
            except UserWarning:
                raise KeyboardInterrupt from None
        print(f"Stage {stage} of {len(_SCHEDULE)}: the loss is {model.loss_:.4f}", file=sys.stderr)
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


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = make_parser("pixeltrack-train", _DESCRIPTION, _EXAMPLE)
    add = parser.add_argument
    add(
        "--sample",
        nargs=2,
        type=path_argument,
        action="append",
        required=True,
        metavar=("RESULTS", "TRUTH"),
        help="results that were made without a classifier, as a folder of tables or a Parquet file, and the --output "
        "folder of pixeltrack-sim that they come from; may repeat",
    )
    add("--output", type=path_argument, required=True, metavar="FILE", help="where to write the weights")
    add(
        "--detector",
        type=path_argument,
        metavar="PATH",
        help="a detector.toml or TrackML's detectors.csv (default: the one in TRUTH, or else CMS Phase-1)",
    )
    add("--events", type=count_argument, metavar="N", help="use only the first N events of each sample (default: all)")
    add("--threads", type=threads_argument, metavar="N", help="threads that read and train (default: all cores)")
    add("--seed", type=int, default=1, help="the same seed gives the same weights on one machine (default: 1)")
    options = parser.parse_args(arguments)
    if not 0 <= options.seed < 2**32:
        parser.error(f"--seed must be from 0 to {2**32 - 1}")
    return options


def _work(options: argparse.Namespace) -> None:
    if importlib.util.find_spec("sklearn") is None:  # said before the samples are read, which may take minutes
        raise Error("training needs scikit-learn: install the package with its extra `train`.")
    names, inputs, is_real = _read_samples(options)
    write_output(options.output, _format(names, _train(inputs, is_real, options.seed, options.threads), is_real))


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    return run("pixeltrack-train", lambda: _work(options))
