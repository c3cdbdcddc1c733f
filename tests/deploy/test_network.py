"""A replay across a network that delays and drops packets. Each host is a network namespace of this test's own, with
no route but to the others:

    near server -- veth -- client -- tap, wirefilter, tap -- far server

The delay comes from wirefilter, since not every kernel has netem.
"""

import contextlib
import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from deployed import BIN, PATIENCE, Process, Server, eventually, run, total

SUBNETS = {"near": "10.213.1", "far": "10.213.2"}  # the client is host 1 of each, and the server host 2
DELAY_MS = 20  # each way
JITTER_MS = 5
MOST_ROUNDS = 3000  # of the sample's events


class Host(contextlib.AbstractContextManager):
    def __init__(self, role):
        self.name = f"pixeltrack-{os.getpid()}-{role}"
        self.launcher = ("ip", "netns", "exec", self.name)
        if not shutil.which("ip"):
            pytest.skip("ip is not on the PATH; scripts/test installs it")
        made = subprocess.run(["ip", "netns", "add", self.name], capture_output=True, text=True)
        if made.returncode != 0:
            pytest.skip(f"this user cannot make a network namespace: {made.stderr.strip()}")

    def __exit__(self, *_):
        run("ip", "netns", "delete", self.name)

    def run(self, command):
        return run(*self.launcher, *command.split())

    def start(self, log, *command):
        return Process(log, *self.launcher, *command)

    def bring_up(self, link, address):
        for command in ("link set lo up", f"address add {address}/24 dev {link}", f"link set {link} up"):
            self.run(f"ip {command}")

    @contextlib.contextmanager
    def cut_off(self):
        """Drops all packets but those on loopback, without a word to either end."""
        self.run("nft add table inet cut")
        for hook, link in (("input", "iifname"), ("output", "oifname")):
            self.run(f"nft add chain inet cut {hook} {{ type filter hook {hook} priority 0 ; }}")
            self.run(f"nft add rule inet cut {hook} {link} != lo drop")
        yield
        self.run("nft delete table inet cut")


@pytest.fixture
def hosts(tmp_path_factory):
    for program in ("nft", "vde_switch", "wirefilter"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not on the PATH; it takes root, and the packages that scripts/test installs")
    if not os.path.exists("/dev/net/tun"):
        pytest.skip("there is no /dev/net/tun")
    folder = tmp_path_factory.mktemp("wire")
    with contextlib.ExitStack() as made:
        client, near, far = (made.enter_context(Host(role)) for role in ("client", "near", "far"))
        client.run(f"ip link add name near type veth peer name wire netns {near.name}")

        # Both programs end when their standard input does, so they get a pipe that stays open.
        def start_with_input(*command):
            child = subprocess.Popen([*client.launcher, *command], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            made.enter_context(child)
            made.callback(child.kill)

        start_with_input("vde_switch", "--hub", "--tap", "far", "--sock", folder / "hub")
        eventually(lambda: (client.run("ip link show far"), (folder / "hub/ctl").stat()))
        start_with_input("wirefilter", "-v", f"{folder}/hub:tap://wire", "-d", f"{DELAY_MS}+{JITTER_MS}")
        eventually(lambda: client.run(f"ip link set wire netns {far.name}"))
        for role, host in (("near", near), ("far", far)):
            client.bring_up(role, f"{SUBNETS[role]}.1")
            host.bring_up("wire", f"{SUBNETS[role]}.2")
        yield client, {"near": near, "far": far}


@pytest.mark.parametrize("everywhere", ["0.0.0.0", "[::]"])
def test_a_server_on_all_addresses_can_call_itself_without_ipv6(everywhere, sample, tmp_path):
    with Host("alone") as host:
        host.run("ip link set lo up")
        host.run("ip -6 address flush dev lo")
        flags = (f"--data={sample}", f"--listen={everywhere}:50051", "--insecure")
        with Server(tmp_path / "server.log", *flags, launcher=host.launcher) as server:
            server.logged("listening on")


def test_a_replay_loses_nothing_through_delay_and_partitions_that_heal(hosts, sample, tmp_path):
    client, machines = hosts
    addresses = {role: f"{subnet}.2:50051" for role, subnet in SUBNETS.items()}

    finished = threading.Event()
    os.mkfifo(tmp_path / "raw.bin")

    def replay(servers, data, *flags):
        return (BIN / "pixeltrack-client", "replay", f"--server={servers}", f"--data={data}", "--json", *flags)

    def feed_the_client(descriptor):
        """Returns how often it has written the sample. The replay lasts as long as the test, however slow."""
        rounds = 0
        with open(descriptor, "wb", buffering=0) as pipe:
            while rounds < MOST_ROUNDS and not finished.wait(0.1):
                pipe.write((sample / "raw.bin").read_bytes())
                rounds += 1
        return rounds

    def answered(role):
        page = machines[role].run(f"curl -s --noproxy * http://{servers[role].address('metrics')}/metrics")
        return total(page, r'pixeltrack_events_total\S*status="ok"')

    def wait_for_work_on(*roles):
        before = {role: answered(role) for role in roles}

        def check():
            assert all(answered(role) >= before[role] + 5 for role in roles)

        eventually(check)

    with contextlib.ExitStack() as running:
        servers = {}
        for role, host in machines.items():
            flags = (f"--data={sample}", f"--listen={addresses[role]}", "--insecure")
            servers[role] = running.enter_context(Server(tmp_path / f"{role}.log", *flags, launcher=host.launcher))
            servers[role].address()
        alone = json.loads(run(*client.launcher, *replay(addresses["far"], sample, "--in-flight=1")))
        assert alone["latency_ms"]["p50"] > 2 * (DELAY_MS - JITTER_MS), "the delay is not there"

        command = replay(",".join(addresses.values()), tmp_path, "--timeout=2", f"--outage-timeout={PATIENCE}")
        pool = running.enter_context(ThreadPoolExecutor(1))
        sender = running.enter_context(client.start(tmp_path / "client.log", *command))
        running.callback(finished.set)
        # Opening the pipe fails until the client has its other end.
        pipe = eventually(lambda: os.open(tmp_path / "raw.bin", os.O_WRONLY | os.O_NONBLOCK))
        os.set_blocking(pipe, True)
        feeding = pool.submit(feed_the_client, pipe)
        wait_for_work_on("near", "far")
        # The client gives one server up, and sends its events to the other.
        with machines["near"].cut_off():
            sender.logged(addresses["near"])
            wait_for_work_on("far")
        wait_for_work_on("near", "far")
        # The client has no server for longer than it waits for a reply.
        with client.cut_off():
            time.sleep(3)
        wait_for_work_on("near", "far")
        finished.set()
        rounds = feeding.result(PATIENCE)
        assert sender.child.wait(PATIENCE) == 0, sender.log.read_text()

    text = sender.log.read_text()
    summary = json.loads(text[text.index("{") : text.rindex("}") + 1])
    assert summary["events"]["ok"] == rounds * alone["sent"] > summary["resent"] > 0, text
    assert summary["tracks"] == rounds * alone["tracks"] > 0
