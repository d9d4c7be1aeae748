"""An agent's steps on a disk overlay: what each further checkpoint, restore and fork costs."""

import contextlib
import itertools
import pathlib
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator

from runtimes import PATIENCE, Failure

FILE_COUNT, FILE_SIZE, MEMORY = 10_000, 100_000, 256 << 20
STEP_COUNT, FORK_COUNT = 100, 50

HOLD_MEMORY = f"""
import os, signal
data = os.urandom({MEMORY})
if os.fork(): os._exit(0)
os.closerange(0, 3)
signal.pause()
"""
PATHS = f'paths = [f"/srv/{{i // 100}}/{{i}}" for i in range({FILE_COUNT})]'
MAKE_FILES = f"""
import os
{PATHS}
for path in paths:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file: file.write(os.urandom({FILE_SIZE}))
"""
TIME_STAT = f"""
import os, timeit
{PATHS}
print(min(timeit.repeat(lambda: [os.stat(path) for path in paths], number=1, repeat=9)) / len(paths))
"""


def run(*words: object) -> tuple[float, str]:
    """Returns the seconds taken and the output."""
    start = time.perf_counter()
    try:
        done = subprocess.run(list(map(str, words)), stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, timeout=PATIENCE, check=False)
    except subprocess.TimeoutExpired:
        raise Failure(f"no end in {PATIENCE} s") from None
    if done.returncode:
        raise Failure(f"status {done.returncode}: {done.stderr.strip()[-300:]}")
    return time.perf_counter() - start, done.stdout


def disk_use(folder: pathlib.Path) -> int:
    """In bytes. A file that has several names counts once."""
    return int(run("du", "-sB1", folder)[1].split()[0])


class Steps:
    """All that it makes is in one folder, so that snapshots and sandboxes can share their files."""

    def __init__(self, folder: pathlib.Path, rootfs: str) -> None:
        self.folder, self.rootfs = folder, rootfs
        self.snapshots = folder / "snapshots"
        self.root = ("--root", folder / "state")
        self.numbers = itertools.count()

    @contextlib.contextmanager
    def sandbox(self, *flags: object) -> Iterator[tuple[str, float]]:
        """Gives its name, and how long it took to start."""
        name = f"steps-{next(self.numbers)}"
        seconds = run("oci-run", *self.root, "--name", name, "--detach", "--overlay", "disk", *flags)[0]
        try:
            yield name, seconds
        finally:
            run("picket", *self.root, "delete", "--force", name)

    def python(self, name: str, program: str) -> str:
        return run("picket", *self.root, "exec", name, "python3", "-c", program)[1]

    @contextlib.contextmanager
    def agent(self) -> Iterator[str]:
        with self.sandbox("--rootfs", self.rootfs, "--memory", "2G") as (name, _):
            self.python(name, HOLD_MEMORY)
            yield name

    def checkpoint(self, name: str, label: str) -> tuple[float, float]:
        """The milliseconds that it takes, and the MiB that it adds to the snapshots."""
        before = disk_use(self.snapshots)
        seconds = run("picket", *self.root, "checkpoint", "--leave-running", "--image-path",
                      self.snapshots / label, name)[0]
        return 1000 * seconds, (disk_use(self.snapshots) - before) / 2**20

    def step(self, name: str, number: int) -> tuple[float, float]:
        self.python(name, f"{PATHS}; print('one more line', file=open(paths[{number} * 97], 'a'))")
        return self.checkpoint(name, f"step{number}")

    def restore(self, label: str) -> float:
        with self.sandbox("--fork", "--from", self.snapshots / label) as (_, seconds):
            return 1000 * seconds

    def forks(self, count: int) -> float:
        with contextlib.ExitStack() as stack:
            for _ in range(count):
                stack.enter_context(self.sandbox("--fork", "--from", self.snapshots / "first"))
            return disk_use(self.folder) / 2**20

    def measure(self, runs: int) -> dict[str, float]:
        figures = {}
        self.snapshots.mkdir()
        with self.agent() as name:
            self.checkpoint(name, "empty")
        with self.agent() as name:
            self.python(name, MAKE_FILES)
            figures["first, ms"], figures["first, MiB"] = self.checkpoint(name, "first")
            figures["stat before, µs"] = 1e6 * float(self.python(name, TIME_STAT))
            steps = []
            for number in range(STEP_COUNT):
                steps.append(self.step(name, number))
                shutil.rmtree(self.snapshots / f"step{number - 1}", ignore_errors=True)
            figures["step, ms"], figures["step, MiB"] = map(statistics.mean, zip(*steps))
            figures["stat after, µs"] = 1e6 * float(self.python(name, TIME_STAT))
        shutil.rmtree(self.snapshots / f"step{STEP_COUNT - 1}")

        pairs = [(self.restore("empty"), self.restore("first")) for _ in range(runs)]
        figures["restore bare, ms"], figures["restore, ms"] = map(statistics.median, zip(*pairs))
        shutil.rmtree(self.snapshots / "empty")
        figures["1 fork, MiB"], figures[f"{FORK_COUNT} forks, MiB"] = self.forks(1), self.forks(FORK_COUNT)
        return figures
