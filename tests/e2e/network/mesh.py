"""A service mesh's proxy, in small. It answers each connection with where that was going.

Usage: mesh.py. As user 1337, whom the rules exempt, it also passes outbound connections on.
"""
import contextlib
import os
import select
import socket
import struct

INBOUND, OUTBOUND, PROXY_USER, SO_ORIGINAL_DST = 15006, 15001, 1337, 80


def original_destination(sock: socket.socket) -> tuple[str, int]:
    port, address = struct.unpack(">2xH4s8x", sock.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16))
    return socket.inet_ntoa(address), port


def serve(listener: socket.socket) -> None:
    with listener.accept()[0] as sock:
        destination, data = original_destination(sock), sock.recv(100)
        if listener.getsockname()[1] == OUTBOUND:
            with socket.create_connection(destination) as upstream:
                upstream.send(data)
                data = upstream.recv(100)
        sock.send(data + b"-via-proxy-to-%s:%d" % (destination[0].encode(), destination[1]))


os.setuid(PROXY_USER)
listeners = [socket.create_server(("", port)) for port in (INBOUND, OUTBOUND)]
while True:
    for ready in select.select(listeners, [], [])[0]:
        with contextlib.suppress(OSError):
            serve(ready)
