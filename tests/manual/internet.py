"""All that the throw-away machine can reach: internet.py ADDRESS ROOT FOLDER

Every name resolves to ADDRESS, which serves HTTP and HTTPS under a throw-away CA, FOLDER/ca.pem.
It is also every registry. Its images have the names that the manual uses, and hold a few programs
from the Debian root ROOT. FOLDER/ready appears once it listens.
"""
import functools
import gzip
import hashlib
import http.server
import io
import json
import os
import re
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import tarfile
import threading

ADDRESS, ROOT, FOLDER = sys.argv[1:]
SHELL = ["sh", "cat", "id", "ls", "sleep", "uname"]
IMAGES = {
    "debian": (SHELL, ["sh"]),
    "buildpack-deps": (SHELL + ["curl"], ["sh"]),
    "pause": (SHELL, ["sh", "-c", "trap exit TERM; sleep infinity & wait"]),
}
TOKEN = "my-token"
MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
blobs = {}


def certify(name, *options):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-days", "2", "-subj",
                    f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options],
                   check=True, capture_output=True)


@functools.cache
def context_for(name):
    certify(name, "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName=DNS:{name}",
            "-addext", "basicConstraints=CA:FALSE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{name}.pem", f"{name}.key")
    return context


def layer_of(programs):
    paths = [f"/usr/bin/{program}" for program in programs]
    libraries = subprocess.check_output(["chroot", ROOT, "ldd", *paths], text=True)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as layer:
        def add(path, data, mode):
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(data), mode
            layer.addfile(entry, io.BytesIO(data))

        for path in {*paths, *re.findall(r"(/\S+) \(", libraries)}:
            add(path, subprocess.check_output(["chroot", ROOT, "cat", path]), 0o755)
        add("/etc/passwd", b"root:x:0:0::/:/usr/bin/sh\n", 0o644)
        add("/etc/group", b"root:x:0:\n", 0o644)
        with open("ca.pem", "rb") as authority:
            add("/etc/ssl/certs/ca-certificates.crt", authority.read(), 0o644)
    return archive.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def store(data, kind):
    blobs[digest(data)] = data
    return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest(data)}


@functools.cache
def manifest_of(image):
    programs, command = IMAGES[image]
    layer = layer_of(programs)
    config = {"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/usr/bin"], "Cmd": command},
              "rootfs": {"type": "layers", "diff_ids": [digest(layer)]}, "history": [{}]}
    return json.dumps({"schemaVersion": 2, "mediaType": MANIFEST,
                       "config": store(json.dumps(config).encode(), "container.image.v1+json"),
                       "layers": [store(gzip.compress(layer, 1), "image.rootfs.diff.tar.gzip")]}).encode()


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, server = self.request
        question = query[12:query.index(0, 12) + 5]
        wants_address = question[-4:-2] == b"\0\1"
        answer = struct.pack(">HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(ADDRESS)
        header = query[:2] + struct.pack(">HHHHH", 0x8180, 1, wants_address, 0, 0)
        server.sendto(header + question + answer * wants_address, self.client_address)


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, kind="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.send_header("Docker-Content-Digest", digest(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        image, kind, name = ["", "", *self.path.split("/")][-3:]
        if self.path in ("/", "/v2/", "/org/tool"):
            known = self.headers["Authorization"] == f"Bearer {TOKEN}"
            self.reply(f"hello from {self.headers['Host']}{', token accepted' * known}\n".encode())
        elif kind == "manifests" and image in IMAGES:
            self.reply(manifest_of(image), kind=MANIFEST)
        elif kind == "blobs" and name in blobs:
            self.reply(blobs[name])
        else:
            self.reply(b"", 404)

    do_HEAD = do_GET


class SecureServer(http.server.ThreadingHTTPServer):
    lock = threading.Lock()

    def choose_certificate(self, connection, name, _):
        with self.lock:
            connection.context = context_for(name)

    def finish_request(self, request, client_address):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = self.choose_certificate
        with context.wrap_socket(request, server_side=True) as secure:
            super().finish_request(secure, client_address)

    def handle_error(self, *_):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(*_)


os.chdir(FOLDER)
certify("ca")
threading.Thread(target=socketserver.UDPServer((ADDRESS, 53), Dns).serve_forever).start()
# These look their own address up when they bind, which nothing here would answer.
socket.getfqdn = str
for web in http.server.ThreadingHTTPServer((ADDRESS, 80), Web), SecureServer((ADDRESS, 443), Web):
    threading.Thread(target=web.serve_forever).start()
open("ready", "w").close()
