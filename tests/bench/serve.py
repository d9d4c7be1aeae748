"""`picket serve` over HTTP: start-up, large files, idle sandboxes, and load with a kill in it."""

import base64
import concurrent.futures
import contextlib
import hashlib
import http.client
import json
import os
import pathlib
import struct
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import Any

from runtimes import PATIENCE, Failure, memory_in_use

PORT = 3000
PIECE = os.urandom(1 << 20)
WARM_UP_SHARE = 0.2
Sandbox = dict[str, str]


class Server:
    def __init__(self, folder: pathlib.Path, state: pathlib.Path, rootfs: str) -> None:
        self.picket = ["picket", "--root", f"{state}/serve", "--data-root", str(folder)]
        self.command = [*self.picket, "serve", "--listen", f"127.0.0.1:{PORT}", "--template", f"base={rootfs}"]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as lines:
            key = next((line for line in lines if "E2B_API_KEY=" in line), None)
        if not key:
            raise Failure("the server did not start")
        self.key = key.split("=")[1].strip()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def mebibytes(self, field: str) -> float:
        status = pathlib.Path(f"/proc/{self.process.pid}/status").read_text("utf-8")
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


@contextlib.contextmanager
def serving(folder: pathlib.Path, state: pathlib.Path, rootfs: str) -> Iterator[Server]:
    server = Server(folder, state, rootfs)
    try:
        client = Client(server)
        client.kill(client.create())  # which prepares the template
        yield server
    finally:
        server.kill()
        for name in subprocess.check_output([*server.picket, "list", "-q"], text=True).split():
            subprocess.run([*server.picket, "delete", "--force", name], check=False)


class Client:
    """Sends what the SDK does, on one connection."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=PATIENCE)

    def ask(self, method: str, path: str, body: Any, headers: dict[str, str]) -> http.client.HTTPResponse:
        try:
            self.connection.request(method, path, body, headers)
            answer = self.connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise Failure(f"{method} {path}: {error!r}") from None
        if answer.status >= 300:
            raise Failure(f"{method} {path}: {answer.read()!r}")
        return answer

    def control(self, method: str, path: str, body: Any = None) -> Any:
        text = self.ask(method, path, body and json.dumps(body).encode(), {"X-API-Key": self.server.key}).read()
        return text and json.loads(text)

    def inside(self, sandbox: Sandbox, method: str, path: str, body: Any = None,
               kind: str = "application/octet-stream") -> http.client.HTTPResponse:
        return self.ask(method, path, body, {"E2b-Sandbox-Id": sandbox["sandboxID"], "E2b-Sandbox-Port": "49983",
                                             "X-Access-Token": sandbox["envdAccessToken"], "Content-Type": kind})

    def create(self) -> Sandbox:
        return self.control("POST", "/v2/sandboxes", {"templateID": "base", "timeout": 3600})

    def kill(self, sandbox: Sandbox) -> None:
        self.control("DELETE", f"/sandboxes/{sandbox['sandboxID']}")

    def events(self, sandbox: Sandbox, command: str) -> Iterator[dict[str, Any]]:
        text = json.dumps({"process": {"cmd": "/bin/bash", "args": ["-l", "-c", command]}, "stdin": False}).encode()
        answer = self.inside(sandbox, "POST", "/process.Process/Start", struct.pack(">BI", 0, len(text)) + text,
                             "application/connect+json")
        while head := answer.read(5):
            yield json.loads(answer.read(struct.unpack(">BI", head)[1])).get("event", {})

    def run(self, sandbox: Sandbox, command: str) -> bytes:
        events = list(self.events(sandbox, command))
        if not any(event.get("end", {}).get("status") == "exit status 0" for event in events):
            raise Failure(f"{command}: {events}")
        return b"".join(base64.b64decode(event.get("data", {}).get("stdout", "")) for event in events)

    def start_sleeper(self, sandbox: Sandbox) -> int:
        pid = next(self.events(sandbox, "exec sleep 3600"))["start"]["pid"]
        self.connection.close()
        return pid

    def pids(self, sandbox: Sandbox) -> list[int]:
        listing = json.load(self.inside(sandbox, "POST", "/process.Process/List", b"{}", "application/json"))
        return [process["pid"] for process in listing.get("processes", [])]


def time_first_command(client: Client) -> float:
    """In ms."""
    start = time.perf_counter()
    sandbox = client.create()
    client.run(sandbox, "true")
    taken = time.perf_counter() - start
    client.kill(sandbox)
    return 1000 * taken


def move_file(server: Server, mebibytes: int) -> dict[str, float]:
    client = Client(server)
    sandbox = client.create()
    sent, received = hashlib.sha1(), hashlib.sha1()
    for _ in range(mebibytes):
        sent.update(PIECE)
    start = time.perf_counter()
    client.inside(sandbox, "POST", "/files?path=large", (PIECE for _ in range(mebibytes))).read()
    middle = time.perf_counter()
    answer = client.inside(sandbox, "GET", "/files?path=large")
    while piece := answer.read(len(PIECE)):
        received.update(piece)
    end = time.perf_counter()
    client.kill(sandbox)
    if sent.digest() != received.digest():
        raise Failure("the file came back changed")
    return {"up, MiB / s": mebibytes / (middle - start), "down, MiB / s": mebibytes / (end - middle),
            "server peak, MiB": server.mebibytes("VmHWM")}


def idle_memory(server: Server, count: int) -> float:
    """The MiB of PSS that each adds, the server's share included."""
    client = Client(server)
    before = memory_in_use()
    sandboxes = [client.create() for _ in range(count)]
    time.sleep(6)  # until each has been sampled
    each = (memory_in_use() - before) / count
    for sandbox in sandboxes:
        client.kill(sandbox)
    return each


class Load:
    """Each client has a sandbox with a background command. It runs commands and moves files there, and
    now and then makes and kills another."""

    def __init__(self, server: Server, count: int) -> None:
        self.server, self.errors, self.rounds = server, [], 0
        client = Client(server)
        self.sandboxes = [client.create() for _ in range(count)]
        self.sleepers = [client.start_sleeper(sandbox) for sandbox in self.sandboxes]

    def work(self, sandbox: Sandbox, stop: threading.Event) -> None:
        client = Client(self.server)
        while not stop.is_set():
            self.rounds += 1
            text = str(self.rounds).encode()
            try:
                client.inside(sandbox, "POST", "/files?path=note", text).read()
                copies = {client.run(sandbox, "cat note"), client.inside(sandbox, "GET", "/files?path=note").read()}
                if copies != {text}:
                    raise Failure("a file came back changed")
                client.control("GET", f"/sandboxes/{sandbox['sandboxID']}")
                if text.endswith(b"0"):
                    client.kill(client.create())
            except (Failure, OSError, http.client.HTTPException, ValueError, struct.error) as error:
                self.errors.append(error)
                client.connection.close()
                time.sleep(0.1)
        client.connection.close()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        with concurrent.futures.ThreadPoolExecutor(len(self.sandboxes)) as pool:
            workers = [pool.submit(self.work, sandbox, stop) for sandbox in self.sandboxes]
            try:
                yield
            finally:
                stop.set()
        for worker in workers:
            worker.result()

    def footprint_after(self, seconds: float) -> tuple[float, float, int]:
        with self.running():
            time.sleep(seconds)
        time.sleep(1)
        return self.server.mebibytes("VmRSS"), memory_in_use(), self.server.descriptors()

    def measure(self, seconds: float) -> dict[str, float]:
        before = self.footprint_after(seconds * WARM_UP_SHARE)
        after = self.footprint_after(seconds * (1 - WARM_UP_SHARE))
        figures = {"rounds / s": self.rounds / seconds, "errors": len(self.errors),
                   "server grew, MiB": after[0] - before[0],
                   "each grew, MiB": (after[1] - before[1]) / len(self.sandboxes),
                   "descriptors more": after[2] - before[2]}
        for error in self.errors[:5]:
            print(f"error under load: {error}")
        with self.running():
            time.sleep(2)
            self.server.kill()
            self.server.start()
            time.sleep(2)
        client = Client(self.server)
        lost = sum(pid not in client.pids(sandbox) for sandbox, pid in zip(self.sandboxes, self.sleepers))
        return figures | {"lost in a kill": lost}
