"""What the disk overlay costs beside a plain mount, and how it bears very many files."""

import os
import pathlib
import tempfile

from runtimes import TOOLS, WORK, Failure
from steps import run

FILE_COUNT = 300_000
MAKE_FILES = f"""
import os
for i in range({FILE_COUNT}):
    if i % 1000 == 0: os.mkdir(str(i // 1000))
    with open(f"{{i // 1000}}/file{{i}}", "w") as file: print(i, file=file)
"""


class Disk:
    def __init__(self, folder: pathlib.Path, rootfs: str, tools: str) -> None:
        self.folder, self.root = folder, ("--root", folder / "state")
        self.start = ("oci-run", *self.root, "--rootfs", rootfs, "--overlay", "disk", "--workdir", WORK,
                      "--env", "HOME=/tmp", "--mount", f"{tools}:{TOOLS}:ro")

    def time_job(self, job: str, mode: str) -> float:
        """The whole run, and so for an overlay the removal of its files too."""
        with tempfile.TemporaryDirectory(dir=self.folder) as work:
            os.sync()
            return run(*self.start, "--mount", f"{work}:{WORK}:{mode}", f"{TOOLS}/job", job)[0]

    def crowd(self) -> dict[str, float]:
        layer, figures = self.folder / "layer.tar", {}
        run(*self.start, "--name", "crowd", "--detach", "--memory", "256M", "--changes", layer)
        try:
            figures["make"] = run("picket", *self.root, "exec", "crowd", "python3", "-c", MAKE_FILES)[0]
            figures["diff"], listing = run("picket", *self.root, "diff", "crowd")
        finally:
            figures["--changes and delete"] = run("picket", *self.root, "delete", "--force", "crowd")[0]
        for text in (listing, run("tar", "tf", layer)[1]):
            if text.count("/file") != FILE_COUNT:
                raise Failure(f"only {text.count('/file')} files were listed")
        return figures
