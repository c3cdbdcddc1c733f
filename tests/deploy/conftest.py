import pytest
from deployed import BIN, run


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    run(BIN / "pixeltrack-sim", "--output", folder, "--events", "4", "--pileup", "3", "--seed", "1")
    return folder


@pytest.fixture(scope="session")
def access(tmp_path_factory):
    """A folder like the Secret: a certificate for loopback that is its own authority, its key, and a token."""
    folder = tmp_path_factory.mktemp("access")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout tls.key -out tls.crt"
    run("openssl", *request.split(), "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", cwd=folder)
    (folder / "ca.crt").write_text((folder / "tls.crt").read_text())
    (folder / "token").write_text("a-token-for-these-tests\n")
    return folder
