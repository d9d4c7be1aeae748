"""What a start from a stored image costs, beside one from the same files as a folder."""

import hashlib
import json
import pathlib
import subprocess
import tarfile

from steps import run


def pack(rootfs: pathlib.Path, folder: pathlib.Path) -> str:
    """Makes an archive of one layer, as `docker save` would, and returns its reference."""
    layer, archive = folder / "layer.tar", folder / f"{rootfs.name}.tar"
    subprocess.run(["tar", "-C", rootfs, "-cf", layer, "."], check=True)
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    documents = {"config.json": {"architecture": "amd64", "os": "linux", "rootfs": {"diff_ids": [f"sha256:{digest}"]}},
                 "manifest.json": [{"Config": "config.json", "Layers": [layer.name]}]}
    with tarfile.open(archive, "w") as tar:
        for name, document in documents.items():
            (folder / name).write_text(json.dumps(document), "utf-8")
        for name in (*documents, layer.name):
            tar.add(folder / name, name)
            (folder / name).unlink()
    return f"docker-archive:{archive}"


def small_root(folder: pathlib.Path) -> pathlib.Path:
    root = folder / "busybox"
    subprocess.run(["install", "-D", "/bin/busybox", root / "bin/true"], check=True)
    return root


class Stored:
    def __init__(self, rootfs: pathlib.Path, folder: pathlib.Path, state: str) -> None:
        self.roots = ("--root", f"{state}/images", "--data-root", folder / "data")
        self.sources = {"rootfs": str(rootfs), "image": pack(rootfs, folder)}
        image_id = run("picket", *self.roots, "image", "pull", self.sources["image"])[1]
        listing = json.loads(run("picket", *self.roots, "image", "list", "--format", "json")[1])
        self.mebibytes = next(image["size"] for image in listing if image["id"] == image_id.strip()) / 2**20

    def time_start(self, source: str) -> float:
        """In ms."""
        return 1000 * run("oci-run", *self.roots, f"--{source}", self.sources[source], "true")[0]
