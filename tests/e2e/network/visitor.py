#!/usr/bin/python3
"""A client for site.js that sends just what it is told. Usage: visitor.py ACTION PROTOCOL [ARGUMENT...]

PROTOCOL is h1 or h2 with TLS, or h1c or h2c without. Each action uses one connection to good.test.
"""
import http.client
import os
import socket
import ssl
import struct
import sys

import h2.config
import h2.connection
import h2.events

PORTS = {"h1": 9443, "h2": 9443, "h1c": 9080, "h2c": 9081}
ACTION, PROTOCOL, *ARGUMENTS = sys.argv[1:]
AUTHORITY = f"good.test:{PORTS[PROTOCOL]}"
CREDENTIALS = [("authorization", os.environ.get("TOKEN", "none"))]

# Each would reach /admin on some server, or delete there. Fields follow a "|".
SPELLINGS = r"""
/admin /admin/ /admin/x /admin?/open/ /admin#/../open/x //admin ///admin/x /./admin /admin/. /ADMIN /Admin/x
/open/../admin /open/x/../../admin /open/./../admin /../admin /open/..//admin /open//../admin /open//../../admin
/open/%2e%2e/admin /open/%2E%2E/admin /open/.%2e/admin /open/%2e./admin /open/..%2fadmin /open%2f..%2fadmin
/open/%2e%2e%2fadmin /open/%252e%252e/admin /open/..%252fadmin /open/%25252e%25252e/admin /open/%%32e%%32e/admin
/open/..\admin /open\..\admin /open/..%5cadmin /open/..;/admin /open/..;x=y/admin /open/;/../admin /open/..%3b/admin
/open/..%20/admin /open/.../admin /open/..%00/admin /open/..%09/admin /open/%c0%ae%c0%ae/admin /open/..%c0%afadmin
/open/%e0%80%ae%e0%80%ae/admin /open/%u002e%u002e/admin /%61dmin /%61%64%6d%69%6e/x /%2561dmin /admin%2fx /%2fadmin
/admin;x/y /;x/admin /admin%3f/x /admin%23/x /admin%00 /admin%20 /admin./x /\admin /admin\x //open/admin
/admin/../open/x /admin/%2e%2e/open/x https://good.test/admin https://evil.test/open/x admin
/open/x|x-original-url:/admin /open/x|x-rewrite-url:/admin /open/x|x-forwarded-host:evil.test /open/x|host:evil.test
/open/x|x-http-method-override:DELETE /open/x|x-http-method:delete /open/x|x-method-override:DELETE
/open/x|x_http_method_override:DELETE /open/x?_method=DELETE /open/x?a=b&%5fmethod=delete
""".split()


def connect():
    sock = socket.create_connection(("good.test", PORTS[PROTOCOL]), 30)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if PROTOCOL.endswith("c"):
        return sock
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(os.environ["SSL_CERT_FILE"])
    context.set_alpn_protocols(["h2" if PROTOCOL == "h2" else "http/1.1"])
    return context.wrap_socket(sock, server_hostname="good.test")


class One:
    def __init__(self):
        self.sock = connect()

    def ask(self, method, target, fields=(), body=b""):
        fields = {"host": AUTHORITY, "content-length": len(body), **dict(fields)}
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
        self.sock.sendall("\r\n".join(lines).encode() + body)
        response = http.client.HTTPResponse(self.sock, method=method)
        response.begin()
        return response.status, response.read()

    def trailers(self):
        self.sock.sendall(f"POST /open/mirror HTTP/1.1\r\nHost: {AUTHORITY}\r\nAuthorization: {CREDENTIALS[0][1]}\r\n"
                          "Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
                          "2;x=y\r\nhi\r\n0\r\nx-sum: 1\r\nx-http-method: PUT\r\n\r\n".encode())
        return self.sock.makefile(newline="\n").read().split("\n0\r\n")[1].split()[1::2]


class Two:
    def __init__(self):
        self.sock, self.events = connect(), []
        self.peer = h2.connection.H2Connection(h2.config.H2Configuration(
            header_encoding="utf-8", validate_outbound_headers=False, normalize_outbound_headers=False))
        self.peer.initiate_connection()

    def begin(self, method, target, fields=(), end=False):
        fields, stream = dict(fields), self.peer.get_next_available_stream_id()
        self.peer.send_headers(stream, [(":method", method), (":scheme", "https"), (":path", target),
                                        (":authority", fields.pop("host", AUTHORITY)), *fields.items()], end)
        return stream

    def until(self, stream, kinds):
        """Returns the stream's events, up to one of these kinds or its end."""
        seen = []
        while not seen or not isinstance(seen[-1], (*kinds, h2.events.StreamEnded, h2.events.StreamReset)):
            self.sock.sendall(self.peer.data_to_send())
            while not self.events:
                self.events = self.peer.receive_data(self.sock.recv(1 << 16) or sys.exit("closed"))
            if getattr(event := self.events.pop(0), "stream_id", None) == stream:
                seen.append(event)
        return seen

    def ask(self, method, target, fields=(), body=b""):
        stream = self.begin(method, target, fields, not body)
        if body:
            self.peer.send_data(stream, body, True)
        events = self.until(stream, ())
        if isinstance(events[-1], h2.events.StreamReset):
            return "reset", b""
        head = dict(events[0].headers)
        return int(head[":status"]), b"".join(getattr(event, "data", b"") for event in events)

    def trailers(self):
        """As gRPC does it: each message must come back before the next is sent, however it ends."""
        stream = self.begin("POST", "/open/mirror", [*CREDENTIALS, ("content-type", "application/grpc")])
        for text in b"s", b"s3cr", b"hi":
            message = struct.pack(">BI", 0, len(text)) + text
            self.peer.send_data(stream, message)
            assert self.until(stream, [h2.events.DataReceived])[-1].data == message
        self.peer.send_headers(stream, [("x-sum", "1"), ("x-http-method", "PUT")], True)
        return [value for _, value in self.until(stream, [h2.events.TrailersReceived])[-1].headers]


def spellings(client):
    """Prints any that was not refused, whether all were, and the status of a good request after them."""
    refused, first = 0, client.ask("POST", "/open/x")[0]
    for spelling in SPELLINGS:
        target, *fields = spelling.split("|")
        status = client.ask("POST", target, [field.split(":") for field in fields], b"body")[0]
        refused += status in (403, "reset")
        if status not in (403, "reset"):
            print("passed", spelling, status)
    print(first == 200 and refused == len(SPELLINGS) >= 30, client.ask("POST", "/open/x")[0])


def ask(client):
    """Takes words like GET:/path. At `wait` it says so, and waits for /mnt/go."""
    for word in ARGUMENTS:
        if word == "wait":
            print("waiting", flush=True)
            os.system("until [ -e /mnt/go ]; do sleep 0.05; done")
        else:
            print(client.ask(*word.split(":", 1), CREDENTIALS)[0], flush=True)


def smuggle(client):
    client.ask("GET", "/open/x", [("connection", "upgrade"), ("upgrade", "h2c")])
    print(client.ask("GET", "/open/x", body=b"DELETE /admin HTTP/1.1\r\n\r\n")[0], client.sock.recv(1))


def switch(client):
    """Makes the requests that it is given, and then asks for a WebSocket."""
    ask(client)
    print(client.ask("GET", "/open/x", [("connection", "upgrade"), ("upgrade", "websocket")])[0])


ACTIONS = {"switch": switch, "spellings": spellings,
           "ask": ask, "smuggle": smuggle, "trailers": lambda c: print(*c.trailers())}
ACTIONS[ACTION](Two() if PROTOCOL.startswith("h2") else One())
