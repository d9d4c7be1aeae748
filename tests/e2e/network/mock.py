#!/usr/bin/python3
"""The outside world of the network tests: DNS, HTTP, HTTPS and a few plain services.

Usage: mock.py FOLDER. It needs FOLDER/server.pem, serves FOLDER/www, and appends a line to
FOLDER/seen for everything that reaches it, so that a test can prove what did not.
"""
import gzip
import hashlib
import http.server
import itertools
import socket
import socketserver
import ssl
import struct
import sys
import threading
import time

FOLDER = sys.argv[1]
SEEN = open(f"{FOLDER}/seen", "a", buffering=1, errors="backslashreplace")
A, CNAME, TXT, AAAA = 1, 5, 16, 28
ROTATION = itertools.cycle(["192.0.2.2", "192.0.2.3"])
ALIASES = {"alias.test": "edge.cdn.test", "edge.cdn.test": "good.test"}
ADDRESSES = {
    "inward.test": ["10.9.0.1"],
    "mixed.test": ["10.9.0.1", "192.0.2.1"],
    "model.test": ["192.0.2.20"],
    "own.test": ["192.0.2.10"],
    "six.test": ["2001:db8::1"],
    "many.test": [f"192.0.2.{n}" for n in range(100, 200)],
}


def note(*words):
    SEEN.write(" ".join(map(str, words)) + "\n")


def wire_name(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def records_for(name, kind):
    while name in ALIASES:
        yield name, CNAME, wire_name(ALIASES[name])
        name = ALIASES[name]
    if kind == TXT:
        yield name, TXT, b"\5hello"
    rotates = name == "rotate.test" and kind == A
    for address in [next(ROTATION)] if rotates else ADDRESSES.get(name, ["192.0.2.1"]):
        if kind == (AAAA if ":" in address else A):
            yield name, kind, socket.inet_pton(socket.AF_INET6 if kind == AAAA else socket.AF_INET, address)


def dns_reply(query, transport):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode("latin-1"))
        at += 1 + query[at]
    name, kind = ".".join(labels), struct.unpack_from(">H", query, at + 1)[0]
    note("dns", transport, name, kind, len(query) - at - 5)
    exists = name.endswith(".test") and not name.startswith("absent.")
    records = [
        wire_name(owner) + struct.pack(">HHIH", type_, 1, 60, len(data)) + data
        for owner, type_, data in (records_for(name, kind) if exists else [])
    ]
    flags = 0x8180 if exists else 0x8183
    if transport == "udp" and sum(map(len, records)) > 400:
        flags, records = flags | 0x200, []
    header = query[:2] + struct.pack(">HHHHH", flags, 1, len(records), 0, 0)
    return header + query[12 : at + 5] + b"".join(records)


class DnsDatagram(socketserver.BaseRequestHandler):
    def handle(self):
        query, sock = self.request
        reply = dns_reply(query, "udp")
        if b"\5noisy" in query:
            sock.sendto(reply[:-3], self.client_address)
        sock.sendto(reply, self.client_address)


class DnsSlow(DnsDatagram):
    def handle(self) -> None:
        time.sleep(2.5)
        super().handle()


class DnsSilent(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        note("unanswered")


class DnsStream(socketserver.StreamRequestHandler):
    def handle(self):
        reply = dns_reply(self.rfile.read(struct.unpack(">H", self.rfile.read(2))[0]), "tcp")
        self.wfile.write(struct.pack(">H", len(reply)) + reply)


class EchoDatagram(socketserver.BaseRequestHandler):
    def handle(self):
        note("udp", self.server.server_address[1])
        self.request[1].sendto(self.request[0], self.client_address)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 18):
            self.request.sendall(data)


class Banner(Echo):
    def handle(self):
        self.request.sendall(b"220 ready\r\n")
        super().handle()


class Count(socketserver.StreamRequestHandler):
    def handle(self):
        size = len(self.rfile.read())
        note("counted", size)
        self.wfile.write(b"%d" % size)


class LateCount(Count):
    def handle(self):
        time.sleep(5)
        super().handle()


class Deaf(socketserver.BaseRequestHandler):
    def handle(self):
        time.sleep(600)


class Reset(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(1)
        self.request.sendall(b"last words")
        self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.request.close()


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, *arguments):
        super().__init__(*arguments, directory=f"{FOLDER}/www")

    def log_message(self, *_):
        pass

    def parse_request(self):
        parsed = super().parse_request()
        if parsed:
            note("http", self.headers["Host"], self.path, self.headers["Authorization"] or "-")
        return parsed

    def reply(self, body, status=200, **fields):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **fields}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def reply_in_chunks(self, pieces, pause):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            time.sleep(pause)
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        credentials = self.headers["Authorization"] or ""
        if self.path == "/":
            self.reply(b"hello\n")
        elif self.path == "/echo":
            self.reply(credentials.encode(), X_Echo=credentials)
        elif self.path == "/echo-chunks":
            self.reply_in_chunks([c.encode() for c in credentials], 0.001)
        elif self.path == "/echo-gzip":
            self.reply(gzip.compress(credentials.encode()), Content_Encoding="gzip")
        elif self.path == "/forever":
            self.reply_in_chunks([b"first\n", b"late\n"], 30)
        elif self.path == "/upgrade":
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: echo\r\n\r\n")
            self.wfile.write(self.rfile.readline() + credentials.encode() + b"\n")
            self.close_connection = True
        elif self.path.startswith("/zeros/"):
            self.reply(bytes(int(self.path[7:])))
        else:
            super().do_GET()

    def read_chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def do_POST(self):
        length = self.headers["Content-Length"]
        body = self.rfile.read(int(length)) if length else b"".join(self.read_chunks())
        self.reply(hashlib.sha256(body).hexdigest().encode())


class StreamServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    allow_reuse_address = daemon_threads = True
    request_queue_size = 2048

    def verify_request(self, *_):
        note("tcp", self.server_address[1])
        return True

    def handle_error(self, *_):
        pass  # connections are cut on purpose


class SecureServer(StreamServer):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{FOLDER}/server.pem")
    context.sni_callback = lambda _, name, __: note("tls", name)

    def finish_request(self, request, address):
        with self.context.wrap_socket(request, server_side=True) as secure:
            super().finish_request(secure, address)


class Server6(socketserver.UDPServer):
    address_family = socket.AF_INET6


def datagram_servers(port, handler):
    return [socketserver.UDPServer(("192.0.2.1", port), handler), Server6(("2001:db8::1", port), handler)]


streams = {7: Echo, 9: Count, 25: Banner, 53: DnsStream, 80: Web, 8080: Web, 104: Reset,
           109: LateCount, 110: Deaf}
servers = [StreamServer(("::", port), handler) for port, handler in streams.items()]
servers += [SecureServer(("::", port), Web) for port in (443, 8443)]
servers += datagram_servers(53, DnsDatagram) + datagram_servers(7, EchoDatagram)
servers += [
    socketserver.ThreadingUDPServer(("192.0.2.2", 53), DnsSlow),
    socketserver.UDPServer(("192.0.2.3", 53), DnsSilent),
    Server6(("fe80::53", 53, 0, socket.if_nametoindex("bridge")), DnsDatagram),
]
for server in servers:
    threading.Thread(target=server.serve_forever, args=(60,)).start()
note("ready")
