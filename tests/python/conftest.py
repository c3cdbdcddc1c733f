"""Fixtures for all tests. They use the installed package, and the programs in $PIXELTRACK_BIN or build/bin."""

import signal
import threading

import pixeltrack
import pytest

pytest.register_assert_rewrite("support", "kserve_support")

from support import PATIENCE, SOURCE, Server, reconstruct, run, simulate  # noqa: E402
from tritonclient.grpc import InferenceServerClient  # noqa: E402


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """Four small simulated events."""
    return simulate(tmp_path_factory.mktemp("sample"), "--events", 4, "--pileup", 4, "--seed", 1)


@pytest.fixture(scope="session")
def tables(sample, tmp_path_factory):
    """pixeltrack-standalone's tables and histograms for the sample."""
    return reconstruct(sample, tmp_path_factory.mktemp("tables"), "--histogram")


@pytest.fixture(scope="session")
def events(sample):
    return list(pixeltrack.read_raw(sample / "raw.bin"))


@pytest.fixture(scope="session")
def server(sample):
    """Serves the sample's conditions, with every preset. For other flags, use `support.Server`."""
    with Server(sample, "--config", SOURCE / "config" / "all-presets.toml") as server:
        yield server


@pytest.fixture
def client(server):
    with pixeltrack.Client(server.address, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def triton(server):
    with InferenceServerClient(server.address) as client:
        yield client


@pytest.fixture
def ctrl_c():
    """A function that interrupts this process, even if that was started in the background and so ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """Self-signed certificates for the server and the client, and a token."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client"):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        run(*f"{command} -addext subjectAltName=IP:127.0.0.1 -out {name}.pem -keyout {name}.key".split(), cwd=folder)
    (folder / "token").write_text("a-token-for-these-tests\n")
    return folder
