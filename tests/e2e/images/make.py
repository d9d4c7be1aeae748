"""Writes test images: make.py FORM PATH [KEY=VALUE...], with a script of layers on standard input.

FORM is oci (a layout, which is added to), oci-archive or docker-archive. The keys are tag, arch,
config (JSON), index (the architectures of a nested index) and lie (a part to give a wrong digest).
A line of the script is `layer [plain|gzip|zstd]`, `tree FOLDER`, or an entry:

    TYPE PATH [mode=OCTAL] [own=UID:GID] [text=...] [to=TARGET] [dev=MAJOR:MINOR] [zeroes=SIZE] [x.NAME=HEX]
"""

import gzip
import hashlib
import io
import json
import pathlib
import shlex
import subprocess
import sys
import tarfile

TYPES = {"file": tarfile.REGTYPE, "dir": tarfile.DIRTYPE, "symlink": tarfile.SYMTYPE, "link": tarfile.LNKTYPE,
         "char": tarfile.CHRTYPE, "block": tarfile.BLKTYPE, "fifo": tarfile.FIFOTYPE}
PACKERS = {"plain": bytes, "gzip": lambda data: gzip.compress(data, 1, mtime=0),
           "zstd": lambda data: subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout}
OCI = "application/vnd.oci.image."
TIME = 1_600_000_000


def add_entry(tar, kind, path, *words):
    keys = dict(word.split("=", 1) for word in words)
    data = keys.get("text", "").replace("\\n", "\n").encode() + bytes(int(keys.get("zeroes", 0)))
    info = tarfile.TarInfo(path)
    info.type, info.size, info.mtime, info.linkname = TYPES[kind], len(data), TIME, keys.get("to", "")
    info.mode = int(keys.get("mode", "755" if kind == "dir" else "644"), 8)
    info.uid, info.gid = map(int, keys.get("own", "0:0").split(":"))
    info.devmajor, info.devminor = map(int, keys.get("dev", "0:0").split(":"))
    info.pax_headers = {"SCHILY.xattr." + key[2:]: bytes.fromhex(value).decode("utf-8", "surrogateescape")
                        for key, value in keys.items() if key.startswith("x.")}
    tar.addfile(info, io.BytesIO(data))


def dated(info):
    info.mtime = TIME
    return info


def read_layers():
    layers = []
    for words in filter(None, map(shlex.split, sys.stdin)):
        if words[0] == "layer":
            stream = io.BytesIO()
            tar = tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT)
            layers.append(((words[1:] or ["gzip"])[0], stream, tar))
        elif words[0] == "tree":
            tar.add(words[1], ".", filter=dated)
        else:
            add_entry(tar, *words)
    for _, _, tar in layers:
        tar.close()
    return [(packing, stream.getvalue()) for packing, stream, _ in layers]


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Image:
    def __init__(self, keys):
        self.keys, self.files, self.layers = keys, {}, read_layers()

    def blob(self, part, media, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        name = digest(data + b"x" * (self.keys.get("lie") == part))
        self.files["blobs/" + name.replace(":", "/")] = data
        return {"mediaType": OCI + media, "digest": name, "size": len(data)}

    def config(self, arch):
        lie = b"x" * (self.keys.get("lie") == "diff")
        return self.blob("config", "config.v1+json", {
            "architecture": arch, "os": "linux", "config": json.loads(self.keys.get("config", "{}")),
            "rootfs": {"type": "layers", "diff_ids": [digest(data + lie) for _, data in self.layers]}})

    def packed(self):
        return [self.blob("layer", "layer.v1.tar" + f"+{packing}".replace("+plain", ""), PACKERS[packing](data))
                for packing, data in self.layers]

    def manifest(self, arch):
        return self.blob("manifest", "manifest.v1+json", {
            "schemaVersion": 2, "mediaType": OCI + "manifest.v1+json", "config": self.config(arch),
            "layers": self.packed()})

    def as_layout(self, earlier):
        if "index" in self.keys:
            top = self.blob("index", "index.v1+json", {"schemaVersion": 2, "manifests": [
                {**self.manifest(arch), "platform": {"os": "linux", "architecture": arch}}
                for arch in self.keys["index"].split(",")]})
        else:
            top = self.manifest(self.keys.get("arch", "amd64"))
        top["annotations"] = {"org.opencontainers.image.ref.name": self.keys.get("tag", "latest")}
        others = [other for other in earlier if other["annotations"] != top["annotations"]]
        self.files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [*others, top]}).encode()
        self.files["oci-layout"] = b'{"imageLayoutVersion": "1.0.0"}'

    def as_saved(self):
        config, *layers = ("blobs/" + blob["digest"].replace(":", "/")
                           for blob in (self.config(self.keys.get("arch", "amd64")), *self.packed()))
        self.files["manifest.json"] = json.dumps([{
            "Config": config, "Layers": layers, "RepoTags": [self.keys.get("tag", "test:latest")]}]).encode()


def main():
    form, path = sys.argv[1], pathlib.Path(sys.argv[2])
    image = Image(dict(word.split("=", 1) for word in sys.argv[3:]))
    if form == "docker-archive":
        image.as_saved()
    else:
        image.as_layout(json.loads((path / "index.json").read_bytes())["manifests"] if path.is_dir() else [])
    if form == "oci":
        (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        for name, data in image.files.items():
            (path / name).write_bytes(data)
        return
    with tarfile.open(path, "w") as tar:
        for name, data in image.files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


if __name__ == "__main__":
    main()
