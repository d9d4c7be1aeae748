"""A web server for a guest: it echoes requests, streams, and speaks just enough WebSocket."""
import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        return b"".join(pieces)

    def upgrade(self) -> None:
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                         b"Sec-WebSocket-Accept: " + accept + b"\r\n\r\n\x81\x05hello")
        while (head := self.rfile.read(6)) and head[0] == 0x81:
            text = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([0x81, len(text)]) + text.upper())

    def do_GET(self) -> None:
        self.close_connection = True
        canned = {
            "/stream": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n",
            "/old": b"HTTP/1.0 200 OK\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n\r\nto the end",
            "/short": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nless",
            "/noise": b"SSH-2.0\r\n\r\n",
        }
        if self.path == "/socket":
            self.upgrade()
        elif self.path in canned:
            self.wfile.write(canned[self.path])
            if self.path == "/stream":
                self.rfile.read(1)
                open("/tmp/left", "w").close()
        else:
            digest = hashlib.sha1(self.body()).hexdigest()
            text = json.dumps({"path": self.path, "headers": dict(self.headers), "digest": digest})
            self.wfile.write(f"HTTP/1.1 418 Teapot\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())

    do_POST = do_HEAD = do_GET


ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
