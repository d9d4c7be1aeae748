#!/usr/bin/python3
"""A client that outlives updates. It loads its certificates once, and keeps its connections.

  client.py serve &     in the sandbox
  client.py HOST [new]  has that fetch https://HOST/echo with $TOKEN, and prints the outcome
"""
import os
import socket
import sys

ADDRESS = "\0client"


def serve():
    import http.client
    import ssl

    trust, kept = ssl.create_default_context(), {}
    listener = socket.create_server(ADDRESS, family=socket.AF_UNIX)
    for asker, _ in iter(listener.accept, None):
        host, *new = asker.recv(100).decode().split()
        if new or host not in kept:
            kept[host] = http.client.HTTPSConnection(host, context=trust)
        try:
            kept[host].request("GET", "/echo", headers={"Authorization": os.environ.get("TOKEN", "none")})
            asker.sendall(kept[host].getresponse().read())
        except OSError as error:
            asker.sendall(b"cut" if isinstance(error, (ConnectionError, ssl.SSLEOFError)) else repr(error).encode())
        asker.close()


if sys.argv[1] == "serve":
    serve()
with socket.socket(socket.AF_UNIX) as sock:
    sock.connect(ADDRESS)
    sock.sendall(" ".join(sys.argv[1:]).encode())
    print(sock.recv(1000).decode())
