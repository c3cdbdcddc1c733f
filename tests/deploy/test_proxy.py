"""The health checks and TLS of haproxy.cfg. The client's tests cover failover through it."""

import queue

import grpc
import pytest
from deployed import BIN, PATIENCE, Server, free_port, proxy, run
from pixeltrack._ending import Kind, explain


@pytest.mark.parametrize("check", ["grpc", "readyz"])
@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_a_server_gets_events_once_it_is_healthy(check, tls, sample, access, tmp_path):
    listen, health_port = f"127.0.0.1:{free_port()}", free_port()
    server_flags = [f"--data={sample}", f"--listen={listen}", f"--health=127.0.0.1:{health_port}"]
    client_flags = [f"--data={sample}", "--validation", "--timeout=5"]
    variables = {"HEALTH_PORT": health_port} if check == "readyz" else {}
    if tls:
        both = tmp_path / "both.pem"
        both.write_text((access / "tls.crt").read_text() + (access / "tls.key").read_text())
        variables |= {"TLS_CERT": both, "TLS_CA": access / "tls.crt"}
        server_flags += [f"--tls-cert={access}/tls.crt", f"--tls-key={access}/tls.key", f"--token-file={access}/token"]
        client_flags += [f"--tls-ca={access}/tls.crt", f"--token-file={access}/token"]

    haproxy, address = proxy(tmp_path, listen, **variables)
    with haproxy:
        for name in ("server1", "server2", "server3"):
            haproxy.logged(f"{name} is DOWN")
        with Server(tmp_path / "server.log", *server_flags):
            haproxy.logged("server1 is UP")
            assert "Replayed 4 events" in run(BIN / "pixeltrack-client", "replay", f"--server={address}", *client_flags)


def test_a_drain_is_told_from_a_death_though_the_proxy_resets_the_stream(sample, tmp_path):
    requests = queue.SimpleQueue()
    with Server(tmp_path / "server.log", f"--data={sample}") as server:
        haproxy, address = proxy(tmp_path, server.address())
        with haproxy, grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            method = channel.stream_stream("/pixeltrack.v1.Reconstruction/ReconstructStream")
            replies = method(iter(requests.get, None), timeout=PATIENCE, wait_for_ready=True)
            requests.put(b"")
            next(replies)
            server.child.terminate()
            with pytest.raises(grpc.RpcError) as ended:
                next(replies)
            requests.put(None)
    kind, error = explain(address, ended.value)
    assert kind is Kind.AWAY and "the server is stopping" in str(error)
