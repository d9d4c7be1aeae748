"""What the network tests do from inside a sandbox.

Usage: probe.py 'ACTION ARGUMENT...'... Prints the outcomes on one line; an error is its name.
"""
import errno
import http.client
import os
import select
import socket
import ssl
import struct
import sys
import threading
import time

socket.setdefaulttimeout(20)
ACTIONS = {}


def action(function):
    ACTIONS[function.__name__] = function
    return function


def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def drain(sock):
    return b"".join(iter(lambda: sock.recv(1 << 18), b""))


@action
def lookup(name):
    found = sorted({entry[4][0] for entry in socket.getaddrinfo(name, 80)})
    return ",".join(found) if len(found) < 5 else f"{len(found)}-addresses"


@action
def query(name, kind, transport, server="192.0.2.1"):
    """Gives the status and the number of answers. The query carries an option that must not leave."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    message = struct.pack(">6H", 7, 0x100, 1, 0, 0, 1) + labels + struct.pack(">xHH", int(kind), 1)
    message += struct.pack(">xHHIH", 41, 1232, 0, 8) + b"\xff\xfe\0\4leak"
    if transport == "tcp":
        sock = socket.create_connection((server, 53))
        for byte in struct.pack(">H", len(message)) + message:
            sock.send(bytes([byte]))
        sock.shutdown(socket.SHUT_WR)
        reply = drain(sock)[2:]
    else:
        sock = socket.socket(family_of(server), socket.SOCK_DGRAM)
        sock.sendto(b"malformed", (server, 53))
        sock.sendto(message, (server, 53))
        reply = sock.recv(2048)
    return f"{reply[3] & 15}/{reply[7]}"


@action
def connect(host, port):
    socket.create_connection((host, int(port))).close()
    return "ok"


@action
def fastopen(host, port):
    return socket.socket().sendto(b"data", socket.MSG_FASTOPEN, (host, int(port)))


@action
def talk(host, port):
    """Says one word with no line end, after the server's greeting if it has one."""
    sock = socket.create_connection((host, int(port)))
    greeting = sock.recv(100)[:3] if port == "25" else b""
    sock.send(b"ping")
    return (greeting + sock.recv(100)).decode()


@action
def udp(host, port, call="sendto"):
    sock = socket.socket(family_of(host), socket.SOCK_DGRAM)
    if call == "connect":
        sock.connect((host, int(port)))
        sock.send(b"ping")
    elif call == "sendmsg":
        sock.sendmsg([b"pi", b"ng"], [], 0, (host, int(port)))
    else:
        sock.sendto(b"ping", (host, int(port)))
    return sock.recv(100).decode()


@action
def ping(host):
    protocol, kind = (socket.IPPROTO_ICMPV6, 128) if ":" in host else (socket.IPPROTO_ICMP, 8)
    sock = socket.socket(family_of(host), socket.SOCK_DGRAM, protocol)
    sock.sendto(struct.pack(">BxHHH4s", kind, 0, 0, 1, b"pong"), (host, 0))
    return sock.recv(100)[8:].decode()


@action
def get(host, port, *names):
    """One request for each name, on one connection."""
    connection = http.client.HTTPConnection(host, int(port))
    for name in names or [host]:
        connection.request("GET", "/", headers={"Host": name})
        body = connection.getresponse().read()
    return body.decode().strip()


@action
def hello(host, port, name, step):
    """Sends a ClientHello of 8 KB in writes of `step` bytes, through a small send buffer.
    The name "-" leaves the server name out."""
    context, output = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    context.set_alpn_protocols([f"{n:0200}" for n in range(40)])
    try:
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname=None if name == "-" else name).do_handshake()
    except ssl.SSLWantReadError:
        pass
    sock = socket.create_connection((host, int(port)))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    while piece := output.read(int(step)):
        sock.sendall(piece)
    sock.shutdown(socket.SHUT_WR)
    return "answered" if sock.recv(1) else "closed"


@action
def upgrade(host):
    sock = ssl.create_default_context().wrap_socket(socket.create_connection((host, 443)), server_hostname=host)
    head = f"GET /upgrade HTTP/1.1\r\nHost: {host}\r\nUpgrade: echo\r\nAuthorization: {os.environ['TOKEN']}"
    sock.sendall(f"{head}\r\n\r\nraw\n".encode())
    return ",".join(drain(sock).decode().split()[-2:])


@action
def finish(host):
    """Sends a request over TLS, and half-closes before the response has come."""
    sock = ssl.create_default_context().wrap_socket(socket.create_connection((host, 443)), server_hostname=host)
    sock.sendall(f"GET /zeros/1000000 HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    socket.socket.shutdown(sock, socket.SHUT_WR)
    return drain(sock).count(0)


@action
def late(host):
    """Writes to a peer that has closed, and waits to hear of it."""
    sock, errors = socket.create_connection((host, 80)), select.poll()
    sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
    drain(sock)
    sock.send(b"late")
    errors.register(sock, 0)
    errors.poll(20000)
    return sock.send(b"later")


@action
def bulk(host, size):
    """Echoes random bytes, and ends with a half-close."""
    data, sock = os.urandom(int(size)), socket.create_connection((host, 7))
    threading.Thread(target=lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR))).start()
    return "intact" if drain(sock) == data else "damaged"


@action
def leave(host, size):
    """Writes and does not wait."""
    socket.create_connection((host, 9)).sendall(bytes(int(size)))
    return "ok"


@action
def flee(host, port):
    """Fills every buffer on the way, and does not wait. Returns how much it wrote."""
    sock, size = socket.create_connection((host, int(port)), timeout=60), 0
    sock.setblocking(False)
    while size < 50_000_000 and select.select([], [sock], [], 0.2)[1]:
        size += sock.send(bytes(100_000))
    return size


@action
def crowd(host, count):
    socks = [socket.create_connection((host, 7)) for _ in range(int(count))]
    for sock in socks:
        sock.send(b"\0")
    return sum(len(sock.recv(1)) for sock in socks)


@action
def reset(host):
    sock = socket.create_connection((host, 104))
    sock.send(b"\0")
    time.sleep(0.1)
    print(sock.recv(100).decode(), end=",")
    return sock.recv(100)


@action
def serve(host, port, count):
    """Echoes one message on each of `count` connections."""
    server = socket.create_server((host, int(port)), family=family_of(host))
    for _ in range(int(count)):
        with server.accept()[0] as sock:
            sock.send(sock.recv(100))
    return "served"


@action
def serve_udp(port):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("", int(port)))
    server.sendto(*server.recvfrom(100))
    return "served"


@action
def timeout(seconds):
    socket.setdefaulttimeout(float(seconds))
    return "-"


for index, words in enumerate(map(str.split, sys.argv[1:])):
    print(" " if index else "", end="")
    try:
        print(ACTIONS[words[0]](*words[1:]), end="")
    except socket.gaierror as error:
        print({socket.EAI_NONAME: "NXDOMAIN", socket.EAI_NODATA: "NODATA"}.get(error.errno, error), end="")
    except OSError as error:
        print(errno.errorcode.get(error.errno, error), end="")
print()
