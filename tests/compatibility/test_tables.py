"""The stored events give the tables that are pinned, bit for bit."""

import itertools

import pytest
from pinned import BIN, CASES, SAMPLES, pinned_hashes, reconstruct


def test_every_case_is_pinned_and_no_two_give_the_same_tables():
    pins = pinned_hashes()
    assert set(pins) == set(itertools.product(SAMPLES, CASES))
    # A case with the tables of another would not notice if its setting were ignored.
    outcomes = {tuple(digest for sample in SAMPLES for digest in pins[sample, case].values()) for case in CASES}
    assert len(outcomes) == len(CASES)


# `checked` runs the kernels that all back ends but `cpu` share.
@pytest.mark.parametrize("backend", ["cpu", "checked"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("sample", SAMPLES)
def test_tables_have_their_pinned_hashes(data_sets, sample, case, backend):
    hashes = reconstruct(BIN, "--data", data_sets / sample, "--backend", backend, settings=CASES[case])
    assert hashes == pinned_hashes()[sample, case]
