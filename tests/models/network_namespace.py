"""A Linux network namespace that has only a loopback interface, for running a program with no network access."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

# This program keeps the namespace alive until its standard input, a Unix socket, closes. For each byte that it reads,
# it returns a TCP socket that it has bound inside the namespace.
_HOLDER_PROGRAM = """
import socket

assert [name for _, name in socket.if_nameindex()] == ["lo"]
channel = socket.socket(fileno=0)
channel.send(b".")
while channel.recv(1):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
"""
_UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "sh", "-c"]
_ENABLE_LOOPBACK_SCRIPT = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"'


class NetworkNamespace(NamedTuple):
    holder_pid: int
    channel: socket.socket

    @property
    def command_prefix(self):
        """The arguments that make the command after them run inside the namespace."""
        return ["nsenter", f"--target={self.holder_pid}", "--user", "--net", "--preserve-credentials"]

    def create_listener(self):
        """Return a socket on the namespace's 127.0.0.1, on which this process can accept connections."""
        self.channel.send(b".")
        _, (descriptor,), _, _ = socket.recv_fds(self.channel, 1, 1)
        return socket.socket(fileno=descriptor)


@contextmanager
def create_network_namespace():
    channel, holder_channel = socket.socketpair()
    command = [*_UNSHARE_COMMAND, _ENABLE_LOOPBACK_SCRIPT, "sh", sys.executable, "-c", _HOLDER_PROGRAM]
    with holder_channel:
        holder = subprocess.Popen(command, stdin=holder_channel)
    with holder, channel:
        assert channel.recv(1), "Failed to create the network namespace"
        yield NetworkNamespace(holder.pid, channel)
