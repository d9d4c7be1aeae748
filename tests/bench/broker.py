"""A download through the broker, beside a direct one from the same sandbox and server."""
import contextlib
import os
import pathlib
import subprocess
from collections.abc import Iterator

from runtimes import Failure, Runtime, Stage

PORT = 8443
SIZE = 512 << 20
PROTOCOLS = {"HTTP/1.1": "--http1.1", "HTTP/2": "--http2"}
NGINX = """daemon off; user root; master_process off; pid pid; error_log stderr; events {{}}
http {{ access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .; server {{
    listen 127.0.0.1:{port} ssl http2; root .;
    ssl_protocols TLSv1.3; ssl_certificate server.pem; ssl_certificate_key server.key;
}} }}
"""


@contextlib.contextmanager
def server(stage: Stage) -> Iterator[pathlib.Path]:
    """Runs nginx on the host's loopback, and gives its folder."""
    folder = stage.folder / "nginx"
    folder.mkdir()
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
                   " -addext subjectAltName=DNS:host.internal -keyout server.key -out server.pem".split(),
                   cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(NGINX.format(port=PORT))
    (folder / "token").write_text("a-token-of-the-usual-length-0123456789abcdef\n")
    (folder / "piece").write_bytes(os.urandom(SIZE // 8))
    with subprocess.Popen([f"{stage.tools}/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            yield folder
        finally:
            nginx.kill()
            (folder / "piece").unlink()


def ways(picket: Runtime, folder: pathlib.Path) -> list[Runtime]:
    place = f"host.internal:{PORT}"
    trusting = picket.with_flags("picket", "--ca", str(folder / "server.pem"))
    return [trusting.with_flags("direct", "--allow", place),
            trusting.with_flags("judged", "--allow", f"GET {place}"),
            trusting.with_flags("secret", "--allow", place, "--secret", f"TOKEN={folder}/token@{place}")]


def download(stage: Stage, runtime: Runtime, protocol: str) -> float:
    """In MiB a second, by curl's own clock."""
    fetches = ["-o", "/dev/null", f"https://host.internal:{PORT}/piece"] * 8
    argv = ["curl", "-fsS", "--retry", "3", "--retry-connrefused", protocol, "-w", "%{size_download} %{time_total} "]
    numbers = [float(word) for word in stage.run(runtime, argv + fetches, "host")[1].split()]
    if sum(numbers[::2]) != SIZE:
        raise Failure(f"curl got {sum(numbers[::2])} bytes")
    return SIZE / 2**20 / sum(numbers[1::2])
