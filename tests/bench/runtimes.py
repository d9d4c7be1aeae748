"""Runs one command under runc, runsc or Picket, from the same bundle."""

import contextlib
import dataclasses
import itertools
import json
import os
import pathlib
import resource
import shutil
import subprocess
import time

TOOLS = "/mnt"  # where the container finds tests/bench
WORK = "/srv"
PATIENCE = 180  # seconds
CAPABILITIES = ["CAP_" + name for name in
                "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP "
                "SETUID SYS_CHROOT".split()]  # podman's defaults


class Failure(Exception):
    """A run that did not do its work, and so has no time."""


@dataclasses.dataclass(frozen=True)
class Runtime:
    name: str
    command: tuple

    def with_flags(self, name, *flags):
        return Runtime(name, self.command + flags)

    def pinned(self):
        cpu = min(os.sched_getaffinity(0))
        return Runtime(self.name, ("taskset", "-c", str(cpu)) + self.command)


class Container:
    def __init__(self, runtime, bundle):
        self.id, self.bundle = bundle.name, bundle
        self.prefix = [*runtime.command, "--root", str(bundle.parent / "state")]

    def verb(self, *words, feed=b"", command=()):
        """Returns the seconds taken and the output."""
        start = time.perf_counter()
        try:
            done = subprocess.run([*self.prefix, *words, self.id, *command], cwd=self.bundle, input=feed,
                                  capture_output=True, timeout=PATIENCE, check=False)
        except subprocess.TimeoutExpired:
            raise Failure(f"no end in {PATIENCE} s") from None
        if done.returncode:
            words = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise Failure(f"status {done.returncode}: {words[-300:]}")
        return time.perf_counter() - start, done.stdout.decode(errors="replace")

    def detach(self, *words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL):
        with open(self.bundle / "errors", "w+", encoding="utf-8") as errors:
            if subprocess.call([*self.prefix, *words, "--detach", self.id], cwd=self.bundle,
                               stdin=stdin, stdout=stdout, stderr=errors, timeout=PATIENCE):
                errors.seek(0)
                raise Failure(errors.read().strip()[-300:])


class Stage:
    """Where bundles are made: a folder on tmpfs, and the root file system that they share."""

    def __init__(self, folder, rootfs, tools, host_work):
        self.folder, self.rootfs, self.tools = pathlib.Path(folder), rootfs, tools
        self.host_work = host_work
        self.numbers = itertools.count()

    def config(self, bundle, argv, network, root):
        def tmpfs(path):
            return {"destination": path, "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]}

        def bind(path, source, mode):
            return {"destination": path, "type": "bind", "source": str(source),
                    "options": ["rbind", mode]}

        namespaces = [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]
        if network != "host":
            namespaces.append({"type": "network", **({"path": network} if network else {})})
        files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)
        return {
            "ociVersion": "1.0.2",
            "hostname": "bench",
            "root": {"path": str(root or self.rootfs), "readonly": not root},
            "process": {
                "args": argv, "cwd": WORK, "user": {"uid": 0, "gid": 0},
                "env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/tmp"],
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), CAPABILITIES),
                "rlimits": [{"type": "RLIMIT_NOFILE", "soft": files, "hard": files}],
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
                tmpfs("/dev"), tmpfs("/dev/shm"), tmpfs("/tmp"), bind(TOOLS, self.tools, "ro"),
                bind(WORK, bundle / "work", "rw") if self.host_work else tmpfs(WORK),
            ],
            "linux": {"namespaces": namespaces},
        }

    @contextlib.contextmanager
    def container(self, runtime, argv, network=None, root=None):
        """`network` is a namespace's path, "host", or None for a new one with only loopback.

        `root` is a writable one, in place of the one that all share."""
        bundle = self.folder / f"bench-{self.folder.name[-6:]}-{next(self.numbers)}"
        (bundle / "work").mkdir(parents=True)
        (bundle / "config.json").write_text(json.dumps(self.config(bundle, argv, network, root)))
        container = Container(runtime, bundle)
        try:
            yield container
        finally:
            with contextlib.suppress(Failure):
                container.verb("delete", "--force")
            shutil.rmtree(bundle)

    def run(self, runtime, argv, network=None, feed=b""):
        with self.container(runtime, argv, network) as container:
            return container.verb("run", feed=feed)


def _total(pattern, keys):
    total = 0
    for path in pathlib.Path("/proc").glob(pattern):
        if int(path.parts[2]) in (1, os.getpid()):
            continue
        with contextlib.suppress(OSError):
            total += sum(int(line.split()[1]) for line in path.read_text().splitlines()
                         if line.startswith(keys))
    return total


def memory_in_use():
    """The PSS, in MiB, of all that the benchmark has started: it has a pid namespace to itself."""
    return _total("[0-9]*/smaps_rollup", ("Pss:",)) / 1024


def context_switches():
    return _total("[0-9]*/task/*/status", ("voluntary_ctxt", "nonvoluntary_ctxt"))
