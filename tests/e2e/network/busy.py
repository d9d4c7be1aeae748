#!/usr/bin/python3
"""Both ends of many busy connections to good.test, for the tests of `picket update --revoke`.

  busy.py watch PEM COUNT COMMAND...  the server: once COUNT connections are sending, it runs
                                      COMMAND, and counts what arrives after that has returned
  busy.py send KIND=COUNT...          a guest: prints how each kind of connection ended
"""
import errno
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time

SLOW, DEAF, SECURE_SLOW, SECURE_DEAF = 7100, 7101, 7443, 7444
HEAD = b"POST / HTTP/1.1\r\nHost: good.test:%d\r\nContent-Length: 9999999999\r\n\r\n"
BYTES_RECEIVED = 128  # its place in struct tcp_info


def spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def received(sock):
    return struct.unpack_from("Q", sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256), BYTES_RECEIVED)[0]


def count_datagrams(sock):
    count = 0
    try:
        while sock.recv(100, socket.MSG_DONTWAIT):
            count += 1
    except BlockingIOError:
        return count


def watch(pem, wanted, *command):
    """It reads slowly or not at all, so that every buffer on the way is full."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    revoked, busy = threading.Event(), []

    def read(sock, port):
        raw = sock.dup()
        try:
            if port >= SECURE_SLOW:
                sock = context.wrap_socket(sock, server_side=True)
            sock.recv(1)
            busy.append((raw, threading.current_thread()))
            while sock.recv(1024 if port in (DEAF, SECURE_DEAF) else 16384):
                revoked.wait(None if port in (DEAF, SECURE_DEAF) else 0.05)
        except OSError:
            pass

    def listen(port):
        listener = socket.create_server(("192.0.2.1", port), backlog=256)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        spawn(lambda: [spawn(read, sock, port) for sock, _ in iter(listener.accept, None)])

    for port in (SLOW, DEAF, SECURE_SLOW, SECURE_DEAF):
        listen(port)
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("192.0.2.1", SLOW))
    print("ready", flush=True)
    datagrams.recv(100)
    while len(busy) < int(wanted):
        time.sleep(0.05)
    time.sleep(0.3)

    subprocess.run(command, check=True)
    before = sum(received(raw) for raw, _ in busy)
    count_datagrams(datagrams)
    revoked.set()
    deadline = time.monotonic() + 20
    for _, thread in busy:
        thread.join(max(deadline - time.monotonic(), 0))
    time.sleep(0.2)
    print("open", sum(thread.is_alive() for _, thread in busy), "of", len(busy),
          "bytes", sum(received(raw) for raw, _ in busy) - before, "datagrams", count_datagrams(datagrams))


def dial(port):
    sock = socket.create_connection(("good.test", port))
    if port >= SECURE_SLOW:
        sock = TRUST.wrap_socket(sock, server_hostname="good.test")
    sock.sendall(HEAD % port)
    return sock


def flood(port):
    sock = dial(port)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32768)
    while True:
        sock.sendall(bytes(16384))


def leave(port):
    """Closes in good order, with bytes that the server has yet to take."""
    with dial(port) as sock:
        sock.sendall(bytes(30000))
        sock.settimeout(0.1)
        try:
            sock.recv(1)  # takes TLS tickets, lest the close be a reset
        except OSError:
            pass


def chatter(port):
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.connect(("192.0.2.1", port))
    while sock.send(b"x"):
        time.sleep(0.005)


def send(*kinds):
    work = {"plain": (flood, SLOW), "secure": (flood, SECURE_SLOW), "left": (leave, DEAF),
            "secure-left": (leave, SECURE_DEAF), "udp": (chatter, SLOW)}
    endings = set()

    def run(kind):
        try:
            work[kind][0](work[kind][1])
        except (ConnectionError, ssl.SSLError):
            endings.add(f"{kind}:cut")
        except OSError as error:
            endings.add(f"{kind}:{errno.errorcode[error.errno]}")

    pairs = [kind.split("=") for kind in kinds]
    for thread in [spawn(run, kind) for kind, count in pairs for _ in range(int(count))]:
        thread.join()
    print(*sorted(endings))


TRUST = ssl.create_default_context() if any("secure" in word for word in sys.argv) else None
{"watch": watch, "send": send}[sys.argv[1]](*sys.argv[2:])
