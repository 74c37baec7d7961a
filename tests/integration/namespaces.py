"""Hosts in network namespaces, on a bridge in one more. No packet leaves them.

with Lan() as lan:
    head, worker = lan.host(), lan.host()
    Server(model, "--host", head.address, preexec_fn=head.enter)
    subprocess.Popen(worker.command(SNUG, "join", ...))

The namespaces have no names: each lasts as long as a process that waits for this one's pipe to
close, so not even a kill leaves one behind.
"""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess

import pytest

CLONE_NEWNET = 0x40000000
SUBNET = "10.77.0"
LIBC = ctypes.CDLL(None, use_errno=True)


def move_into(descriptor):
    if LIBC.setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Namespace:
    def __init__(self):
        self.keeper = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo ready && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (said := self.keeper.stdout.readline().strip()) != "ready":
            self.close()
            pytest.skip(f"cannot make a network namespace: {said}")
        self.path = f"/proc/{self.keeper.pid}/ns/net"

    def command(self, *words):
        """Runs `words` here, as the same process."""
        return ["nsenter", f"--net={self.path}", *map(str, words)]

    def enter(self):
        """Moves the calling thread here, as for `preexec_fn`."""
        with open(self.path) as namespace:
            move_into(namespace.fileno())

    @contextlib.contextmanager
    def inside(self):
        """Sockets, threads and processes that this thread makes in the block are here, and stay."""
        with open("/proc/thread-self/ns/net") as before:
            self.enter()
            try:
                yield self
            finally:
                move_into(before.fileno())

    def run(self, line):
        return subprocess.check_output(self.command(*line.split()), stderr=subprocess.STDOUT)

    def run_or_skip(self, line):
        try:
            self.run(line)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this kernel refuses `{line}`: {error.output.decode().strip()}")

    def close(self):
        self.keeper.kill()
        self.keeper.communicate()


class Host(Namespace):
    """Its one link is `eth0`, at `address`."""

    def plug_into(self, switch, number):
        self.switch, self.port, self.address = switch, f"port{number}", f"{SUBNET}.{number}"
        switch.run_or_skip(f"ip link add {self.port} type veth peer eth0 netns {self.keeper.pid}")
        switch.run(f"ip link set {self.port} master bridge0 up")
        self.run(f"ip address add {self.address}/24 broadcast + dev eth0")
        self.run("ip link set eth0 up")
        self.run("ip link set lo up")

    def cut(self):
        """Packets vanish both ways, and the host sees no change in its link."""
        self.switch.run(f"ip link set {self.port} nomaster")

    def mend(self):
        self.switch.run(f"ip link set {self.port} master bridge0")

    def delay(self, milliseconds):
        """Of what it receives, and so of a round trip. Skips the test where there is no netem."""
        self.switch.run_or_skip(
            f"tc qdisc replace dev {self.port} root netem delay {milliseconds}ms limit 100000"
        )

    def received_bytes(self):
        """On the wire, with every header."""
        return json.loads(self.run("ip -json -stats link show eth0"))[0]["stats64"]["rx"]["bytes"]


class Lan(contextlib.ExitStack):
    """Stop what was started on its hosts before leaving the block."""

    def __enter__(self):
        for program in ("ip", "tc", "unshare", "nsenter"):
            if not shutil.which(program):
                pytest.skip(f"needs `{program}`; run scripts/setup test")
        if os.geteuid() != 0:
            pytest.skip("only root can make network namespaces")

        with contextlib.ExitStack() as undo:
            self.switch, self.hosts = undo.enter_context(contextlib.closing(Namespace())), []
            self.switch.run_or_skip("ip link add bridge0 up type bridge")
            self.push(undo.pop_all())
        return self

    def host(self):
        host = self.enter_context(contextlib.closing(Host()))
        self.hosts.append(host)
        host.plug_into(self.switch, len(self.hosts))
        return host
