"""Measures Picket beside runc and runsc, in one run. Start it with ./dev bench."""

import argparse
import contextlib
import functools
import json
import os
import pathlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

import chart
import broker
import images
import overlay
import serve
import steps
import wide
from results import Results, ratio, whole
from runtimes import TOOLS, Failure, Runtime, Stage, context_switches, memory_in_use

JOBS = "imports spawn build git tree venv npm sqlite redis".split()
OPERATIONS = "stat open read map fork exec thread pipe signal".split()
GROWTH = {"files": 10000, "descriptors": 1000, "processes": 100}
SECTIONS = ("startup exec jobs wide packed pinned operations scaling stalls idle network fence broker restore steps"
            " overlay images serve").split()
# git reads again every file that is from the same second as its index. So where in a second the job
# starts changes its time twofold, under any runtime.
GIT_START = 0.8
STALL_SIZE = 600 * 10**6
STALLS = "read write fallocate truncate unlink".split()
IDLE_COUNT, IDLE_SECONDS, FORK_COUNT = 30, 3, 50
SERVER, CLIENT, NAMESPACE = "192.0.2.1", "192.0.2.2", "bench"
BANDWIDTH = 10 << 20
WARM_PYTHON = """
import os, sys, numpy
data = numpy.arange(int(sys.argv[1]) << 17, dtype=numpy.int64)
print("warm", flush=True)
os.read(0, 1)
print(data[-1] + 1 >> 17, flush=True)
os._exit(0)
"""


def mean(values):
    return whole(statistics.geometric_mean, values)


def wait_for_start(job: str) -> None:
    if job == "git":
        time.sleep((GIT_START - time.time()) % 1)


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def unhook_fence() -> None:
    """Takes the fence off the namespace's devices, within the second that iperf3 leaves out."""
    nft, hooks = ["ip", "netns", "exec", NAMESPACE, "nft"], []
    while not any(hook.startswith("ingress") for hook in hooks):
        chains = subprocess.run([*nft, "list", "chains"], capture_output=True, text=True, check=True).stdout
        hooks = re.findall(r"chain ((?:in|e)gress\d+)", chains)
    subprocess.run([*nft, "; ".join(f"delete chain netdev picket {hook}" for hook in hooks)], check=True)


class Bench:
    def __init__(self, options):
        self.options, self.results, self.job_table = options, Results(), None
        self.stage = Stage(options.folder, options.rootfs, options.tools, options.host_work)
        self.picket = Runtime("picket", ("picket", *options.flags.split()))
        self.runc = Runtime("runc", ("runc",))
        runsc = Runtime("runsc", (options.runsc, "--network=none", "--overlay2=none"))
        self.runtimes = [r for r in (self.runc, runsc, self.picket) if r.name not in options.without]
        self.goal = self.results.goal

    def table(self, title, runtimes=None):
        return self.results.table(title, (runtime.name for runtime in runtimes or self.runtimes))

    def row(self, table, name, measure, runtimes=None, runs=None):
        cells = self.results.medians(name, runtimes or self.runtimes, runs or self.options.runs, measure)
        table.add(name, cells)
        return cells

    def startup(self):
        table = self.table("Start-up: a whole run of `true`, in ms")
        self.row(table, "true", lambda runtime: 1000 * self.stage.run(runtime, ["true"])[0],
                 runs=7 * self.options.runs)
        self.goal("Start-up / runc's", table.ratios("picket", "runc")[0], "<=", 0.5)

    def exec(self) -> None:
        table = self.table("A whole `exec` of `true`, in ms")
        with contextlib.ExitStack() as stack:
            boxes = {r: stack.enter_context(self.stage.container(r, ["sleep", "600"])) for r in self.runtimes}
            for box in boxes.values():
                box.detach("run")
            self.row(table, "true", lambda runtime: 1000 * boxes[runtime].verb("exec", command=["true"])[0],
                     runs=7 * self.options.runs)
        self.goal("Exec / runc's", table.ratios("picket", "runc")[0], "<=", 1)

    def time_jobs(self, title, runtimes):
        table = self.table(title, runtimes)
        for job in self.options.jobs:
            argv = [f"{TOOLS}/job", job]
            wanted = self.stage.run(self.runc, argv)[1]  # which also warms the page cache

            def measure(runtime, argv=argv, wanted=wanted):
                wait_for_start(argv[1])
                seconds, output = self.stage.run(runtime, argv)
                shutil.rmtree(self.stage.folder / "logs", ignore_errors=True)
                if output != wanted:
                    raise Failure(f"printed {output[-200:]!r}, and runc {wanted[-200:]!r}")
                return seconds

            self.row(table, job, measure, runtimes)
        return table

    def audited(self) -> list[Runtime]:
        return [self.picket.with_flags(level, "--audit", f"{self.stage.folder}/logs/", "--audit-level", level)
                for level in ("effects", "all") if level not in self.options.without]

    def jobs(self):
        table = self.job_table = self.time_jobs(
            "Jobs, in seconds; `effects` and `all` are Picket with an audit log", self.runtimes + self.audited())
        self.goal("Jobs: geometric mean / runc's", mean(table.ratios("picket", "runc")), "<=", 1.15)
        self.goal("Jobs: worst / runsc's", whole(max, table.ratios("picket", "runsc")), "<=", 1)
        self.goal("Audit at effects: geometric mean / no audit", mean(table.ratios("effects", "picket")),
                  "<=", 1.1)
        self.goal("Audit at all: geometric mean / runsc's", mean(table.ratios("all", "runsc")), "<", 1)

    def wide_jobs(self) -> wide.Wide:
        stage = Stage(self.options.folder, self.options.wide_rootfs, self.options.tools, self.options.host_work)
        return wide.Wide(self.results, stage, self.runtimes, self.options.runs)

    def wide(self) -> None:
        self.wide_jobs().alone(self.options.wide_jobs, self.audited())

    def packed(self) -> None:
        self.wide_jobs().packed(self.options.wide_jobs)

    def pinned(self):
        table = self.time_jobs("Jobs on one CPU, in seconds", [r.pinned() for r in self.runtimes])
        self.goal("One CPU: geometric mean / runsc's", mean(table.ratios("picket", "runsc")), "<", 1)

    def operation(self, *words):
        argv = [f"{TOOLS}/operations", *map(str, words)]
        return lambda runtime: float(self.stage.run(runtime, argv)[1]) / 1000

    def operations(self):
        table = self.table("Single operations, in µs")
        for name in OPERATIONS:
            self.row(table, name, self.operation(name))
        self.goal("Operations: geometric mean / runsc's", mean(table.ratios("picket", "runsc")), "<=", 0.5)
        for name, text, base, bound in (("exec", "Fork with exec", "runc", 1.5), ("thread", "A thread", "runc", 2),
                                        ("pipe", "A pipe round trip", "runc", 1.5),
                                        ("signal", "A handled signal", "runsc", 1)):
            self.goal(f"{text} / {base}'s", ratio(table.rows[name]["picket"], table.rows[name].get(base)), "<=", bound)

    def scaling(self):
        def growth(small, large):
            return lambda runtime: large(runtime) / small(runtime)

        table = self.table("The cost of ten times the work; and of `stat` beside 1,000 blocked threads")
        for name, size in GROWTH.items():
            cells = self.row(table, name, growth(self.operation(name, size), self.operation(name, 10 * size)))
            self.goal(f"Scaling: {10 * size:,} {name} / {size:,}", cells["picket"], "<=", 12)
        cells = self.row(table, "crowded", growth(self.operation("stat"), self.operation("crowded")))
        self.goal("Scaling: a call beside 1,000 blocked threads", cells["picket"], "<=", 1.5)

    @contextlib.contextmanager
    def engine_root(self, layer: pathlib.Path) -> Iterator[pathlib.Path]:
        """A root as engines make it: an overlayfs on disk, here with one more layer."""
        with tempfile.TemporaryDirectory(dir=self.options.images) as folder:
            root, upper, work = (pathlib.Path(folder, name) for name in ("root", "upper", "work"))
            for path in (root, upper, work):
                path.mkdir()
            subprocess.run(["mount", "-t", "overlay", "overlay", root, "-o",
                            f"lowerdir={layer}:{self.options.rootfs},upperdir={upper},workdir={work}"],
                           check=True)
            try:
                yield root
            finally:
                subprocess.run(["umount", root], check=True)

    def stalls(self) -> None:
        pair = [runtime for runtime in self.runtimes if runtime.name != "runsc"]
        in_memory = [r.with_flags(r.name, "--overlay", "memory", "--disk", "1G") if r is self.picket else r
                     for r in pair]
        table = self.table("Another process's worst `stat` beside one call on 600 MB, in ms", pair)
        rows = [(name, place, path, pair) for place, path in (("tmpfs", "/tmp/new"), ("disk", "/new"))
                for name in STALLS]
        rows += [("copy-up", "disk", "/large", pair), ("copy-up", "memory", "/large", in_memory)]
        with tempfile.TemporaryDirectory(dir=self.options.images) as layer:
            pathlib.Path(layer, "large").write_bytes(b"x" * STALL_SIZE)
            os.sync()
            for name, place, path, runtimes in rows:
                def measure(runtime: Runtime, name: str = name, path: str = path) -> float:
                    argv = [f"{TOOLS}/stalls", name, path, str(STALL_SIZE)]
                    with self.engine_root(pathlib.Path(layer)) as root, \
                            self.stage.container(runtime, argv, root=root) as container:
                        return float(container.verb("run")[1]) / 1e6

                cells = self.row(table, f"{name}, {place}", measure, runtimes)
                if name in ("read", "write", "copy-up"):
                    self.goal(f"Stall beside a {name}, {place} / runc's",
                              ratio(cells["picket"], cells.get("runc")), "<=", 3)

    def measure_idle(self, runtime):
        with contextlib.ExitStack() as stack:
            for _ in range(IDLE_COUNT):
                stack.enter_context(self.stage.container(runtime, ["sleep", "1000"])).detach("run")
            time.sleep(IDLE_SECONDS)
            before = context_switches()
            time.sleep(IDLE_SECONDS)
            return memory_in_use() / IDLE_COUNT, (context_switches() - before) / IDLE_COUNT / IDLE_SECONDS

    def idle(self):
        table = self.table(f"An idle sandbox, one of {IDLE_COUNT}, its `sleep` included")
        pairs = {r.name: self.results.attempt("idle", r, self.measure_idle) or (None, None)
                 for r in self.runtimes}
        table.add("PSS, MiB", {name: pair[0] for name, pair in pairs.items()})
        table.add("wake-ups / s", {name: pair[1] for name, pair in pairs.items()})
        self.goal("Idle: PSS in MiB", pairs["picket"][0], "<=", 1.5)
        self.goal("Idle: wake-ups a second", pairs["picket"][1], "<=", 0)

    def iperf(self, runtime, client, network=None):
        """In bytes a second, as the receiver counts them."""
        output = self.stage.run(runtime, ["sh", "-c", client + " -J"], network)[1]
        try:
            return json.loads(output)["end"]["sum_received"]["bits_per_second"] / 8
        except (ValueError, KeyError):
            raise Failure(f"iperf3 printed {output[-200:]!r}") from None

    def iperf_out(self, runtime, link, flags="-t2"):
        """To a server on the far end of a veth pair, which goes when its namespace does."""
        ip(f"netns add {NAMESPACE}")
        inner, outer = (CLIENT, SERVER) if link == "packet" else (SERVER, CLIENT)
        ip(f"link add outer type veth peer name eth0 netns {NAMESPACE}")
        for prefix, device, address in ((f"-n {NAMESPACE} ", "eth0", inner), ("", "outer", outer)):
            ip(f"{prefix}address add {address}/24 dev {device}")
            ip(f"{prefix}link set {device} up")
        enter = [] if link == "packet" else ["ip", "netns", "exec", NAMESPACE]
        if runtime.name != "runc":
            runtime = runtime.with_flags(runtime.name, "--allow", SERVER, "--link", link)
        if runtime.name == "unfenced":
            threading.Timer(0.3, unhook_fence).start()  # any sooner, it would pass for a neighbour
        with subprocess.Popen([*enter, "iperf3", "-s", "--forceflush"], stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                return self.iperf(runtime, f"iperf3 -c {SERVER} {flags}",
                                  f"/run/netns/{NAMESPACE}" if link == "packet" else "host")
            finally:
                server.kill()
                ip("link delete outer")
                ip(f"netns delete {NAMESPACE}")

    def network(self):
        table = self.table("iperf3, in MiB a second")
        loopback = "iperf3 -s1 >/dev/null & sleep 0.5; iperf3 -c 127.0.0.1 -t2"
        cells = self.row(table, "loopback", lambda runtime: self.iperf(runtime, loopback) / 2**20)
        self.goal("Loopback / runsc's", ratio(cells["picket"], cells.get("runsc")), ">=", 1)
        pair = [runtime for runtime in self.runtimes if runtime.name != "runsc"]
        limited = [self.picket.with_flags("picket", "--bandwidth", str(BANDWIDTH))]
        for link in ("packet", "relay"):
            for way, flags in (("out", ""), ("in", "-R")):
                def rate(runtime, flags, link=link):
                    return self.iperf_out(runtime, link, flags) / 2**20

                cells = self.row(table, f"{link} {way}", lambda r, f=flags: rate(r, f"-t2 {f}"), pair)
                self.goal(f"Link {link}, {way} / runc's", ratio(cells["picket"], cells.get("runc")), ">=", 0.25)
                held = self.row(table, f"{link} {way} 10M", lambda r, f=flags: rate(r, f"-t4 -O1 {f}"),
                                limited, runs=1)["picket"]
                self.goal(f"--bandwidth on {link}, {way}: error", held and abs(held * 2**20 / BANDWIDTH - 1),
                          "<=", 0.1)

    def broker(self) -> None:
        with broker.server(self.stage) as folder:
            ways = broker.ways(self.picket, folder)
            table = self.table("A download by HTTPS, in MiB a second", ways)
            for name, flag in broker.PROTOCOLS.items():
                cells = self.row(table, name, functools.partial(broker.download, self.stage, protocol=flag), ways)
                for way in ("judged", "secret"):
                    self.goal(f"Broker, {name}, {way} / direct", ratio(cells[way], cells["direct"]), ">=", 1 / 3)

    def fence(self) -> None:
        pair = [self.picket.with_flags("unfenced"), self.picket]
        table = self.table("iperf3 on the packet link, without its fence and with it, in MiB a second", pair)
        for way, flags in (("out", "-t1 -O1"), ("in", "-t1 -O1 -R")):
            cells = self.row(table, way, lambda r, f=flags: self.iperf_out(r, "packet", f) / 2**20, pair,
                             runs=4 * self.options.runs + 1)
            self.goal(f"Packet link, {way} / without the fence", ratio(cells["picket"], cells["unfenced"]), ">=", 0.9)

    @contextlib.contextmanager
    def waiting_python(self, runtime, mebibytes, image=None):
        """Detached, with its data made and its input open; restored if there is an image."""
        input_end, keeper = os.pipe()
        report, output_end = os.pipe()
        with open(keeper, "wb"), open(report, "rb") as lines, \
                self.stage.container(runtime, ["python3", "-c", WARM_PYTHON, str(mebibytes)]) as container:
            with open(input_end, "rb") as stdin, open(output_end, "wb") as stdout:
                container.detach(*(("restore", "--image-path", image) if image else ("run",)),
                                 stdin=stdin, stdout=stdout)
            if not image and lines.readline() != b"warm\n":
                raise Failure("Python did not start")
            yield container

    @contextlib.contextmanager
    def snapshot(self, runtime, mebibytes):
        image = pathlib.Path(self.options.images, "image")
        image.mkdir()
        try:
            with self.waiting_python(runtime, mebibytes) as container:
                container.verb("checkpoint", "--image-path", str(image))
            os.sync()
            yield str(image)
        finally:
            shutil.rmtree(image, ignore_errors=True)

    def time_python(self, runtime, mebibytes, *verb):
        with self.stage.container(runtime, ["python3", "-c", WARM_PYTHON, str(mebibytes)]) as container:
            seconds, output = container.verb(*verb, feed=b"x")
        if output.split()[-1:] != [str(mebibytes)]:
            raise Failure(f"Python printed {output!r}")
        return 1000 * seconds

    def time_restore(self, runtime, mebibytes):
        with self.snapshot(runtime, mebibytes) as image:
            return statistics.median(self.time_python(runtime, mebibytes, "restore", "--image-path", image)
                                     for _ in range(self.options.runs))

    def crowd_memory(self, runtime, forked):
        with contextlib.ExitStack() as stack:
            image = stack.enter_context(self.snapshot(runtime, 64)) if forked else None
            for _ in range(FORK_COUNT):
                stack.enter_context(self.waiting_python(runtime, 64, image))
            time.sleep(1)
            return memory_in_use()

    def restore(self):
        able = [runtime for runtime in self.runtimes if runtime.name != "runc"]
        table = self.table("Python with numpy and its data: whole runs in ms, and PSS in MiB", able)
        cold = self.row(table, "cold, 64 MiB", lambda runtime: self.time_python(runtime, 64, "run"), able)
        small = self.row(table, "restore 64 MiB", lambda runtime: self.time_restore(runtime, 64), able, 1)
        large = self.row(table, "restore 1 GiB", lambda runtime: self.time_restore(runtime, 1024),
                         [self.picket], 1)
        starts, forks = (self.row(table, f"{FORK_COUNT} {name}", lambda r, f=forked: self.crowd_memory(r, f),
                                  [self.picket], 1) for name, forked in (("cold", False), ("forks", True)))
        self.goal("Restore / cold start", ratio(small["picket"], cold["picket"]), "<=", 0.25)
        self.goal("Restore / runsc's", ratio(small["picket"], small.get("runsc")), "<", 1)
        self.goal("Restore of 1 GiB / of 64 MiB", ratio(large["picket"], small["picket"]), "<=", 2)
        self.goal("Memory of 50 forks / of 50 cold starts", ratio(forks["picket"], starts["picket"]), "<=", 0.2)

    def steps(self) -> None:
        table = self.table("Checkpoints of 1 GB in 10,000 files and 256 MiB of memory; a step changes one line",
                           [self.picket])
        with tempfile.TemporaryDirectory(dir=self.options.images) as folder:
            agent = steps.Steps(pathlib.Path(folder), self.options.rootfs)
            figures = self.results.attempt("steps", self.picket, lambda _: agent.measure(3 * self.options.runs)) or {}
        for name, value in figures.items():
            table.add(name, {"picket": value})
        for text, value, base, bound in (
                ("A step's checkpoint / the first: time", "step, ms", "first, ms", 0.1),
                ("A step's checkpoint / the first: bytes", "step, MiB", "first, MiB", 0.05),
                ("Restore with 1 GB of files / with none", "restore, ms", "restore bare, ms", 2),
                ("Disk of 50 forks / of one", "50 forks, MiB", "1 fork, MiB", 1.05),
                ("`stat` after 100 steps / before", "stat after, µs", "stat before, µs", 1.5)):
            self.goal(text, ratio(figures.get(value), figures.get(base)), "<=", bound)

    def overlay(self) -> None:
        places = [Runtime(name, ()) for name in ("rw", "overlay")]
        table = self.table("Jobs in a mount of the host's disk, and in a disk overlay on it, in seconds", places)
        with tempfile.TemporaryDirectory(dir=self.options.images) as folder:
            disk = overlay.Disk(pathlib.Path(folder), self.options.rootfs, self.options.tools)
            for job in self.options.jobs:
                def measure(place: Runtime, job: str = job) -> float:
                    wait_for_start(job)
                    return disk.time_job(job, place.name)

                disk.time_job(job, "rw")  # which warms the page cache
                self.row(table, job, measure, places)
            self.goal("Disk overlay: geometric mean / rw mount's", mean(table.ratios("overlay", "rw")), "<=", 1.15)

            table = self.table(f"{overlay.FILE_COUNT:,} files under --memory 256M, in seconds", [self.picket])
            for name, value in (self.results.attempt("files", self.picket, lambda _: disk.crowd()) or {}).items():
                table.add(name, {"picket": value})

    def images(self) -> None:
        sources = [Runtime(name, ()) for name in ("rootfs", "image")]
        table = self.table("A whole `oci-run` of `true`, from a folder and from a stored image of it, in ms", sources)
        with tempfile.TemporaryDirectory(dir=self.options.images) as name:
            folder = pathlib.Path(name)
            for root in (images.small_root(folder), pathlib.Path(self.options.rootfs)):
                stored = images.Stored(root, folder, self.options.folder)
                size = f"{stored.mebibytes:,.0f} MiB"
                cells = self.row(table, size, lambda source, s=stored: s.time_start(source.name), sources,
                                 17 * self.options.runs)
                self.goal(f"Start from an image of {size} / from --rootfs", ratio(cells["image"], cells["rootfs"]),
                          "<=", 1.5)

    def serve(self) -> None:
        scale = self.options.serve_scale
        size, crowd, clients, seconds = (max(1, round(full * scale)) for full in (1024, 500, 50, 300))
        with tempfile.TemporaryDirectory(dir=self.options.images) as folder, \
                serve.serving(pathlib.Path(folder), self.stage.folder, self.options.rootfs) as server:
            table = self.table("Over HTTP, a create and a first command; under runc, a `run` of `true`; in ms",
                               [self.runc, self.picket])
            client = serve.Client(server)
            self.row(table, "true", lambda runtime: serve.time_first_command(client) if runtime is self.picket
                     else 1000 * self.stage.run(runtime, ["true"])[0], [self.runc, self.picket], 7 * self.options.runs)
            self.goal("Serve: create and a command / runc's run", table.ratios("picket", "runc")[0], "<=", 2)

            table = self.table(f"A file of {size:,} MiB; {crowd} idle sandboxes; {clients} clients for {seconds} s",
                               [self.picket])
            figures = {}
            for measure in (lambda _: serve.move_file(server, size),
                            lambda _: {"idle, MiB each": serve.idle_memory(server, crowd)},
                            lambda _: serve.Load(server, clients).measure(seconds)):
                for name, value in (self.results.attempt("serve", self.picket, measure) or {}).items():
                    table.add(name, {"picket": value})
                    figures[name] = value
        for name, bound in (("server peak, MiB", 32), ("idle, MiB each", 2), ("errors", 0), ("server grew, MiB", 1),
                            ("descriptors more", 0), ("lost in a kill", 0)):
            self.goal(f"Serve: {name}", figures.get(name), "<=", bound)


def parse_options():
    def words(text):
        return text.split(",")

    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="any of " + " ".join(SECTIONS))
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median has")
    parser.add_argument("--jobs", type=words, default=JOBS, metavar="A,B", help="only these jobs")
    parser.add_argument("--wide-jobs", type=words, default=wide.JOBS, metavar="A,B", help="only these wide jobs")
    parser.add_argument("--without", type=words, default=[], metavar="A,B",
                        help="leave out any of runc, runsc, effects and all")
    parser.add_argument("--flags", default="", help="for picket, as in --flags='--mailbox off'")
    parser.add_argument("--host-work", action="store_true",
                        help="work in a bind mount of the host's tmpfs, not in a tmpfs of the container's")
    parser.add_argument("--serve-scale", type=float, default=1, metavar="SHARE",
                        help="of the sizes, counts and times of the section serve")
    parser.add_argument("--json", metavar="FILE", help="write the results here too")
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the jobs")
    for name in ("folder", "images", "rootfs", "wide-rootfs", "tools", "runsc"):
        parser.add_argument("--" + name, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for given, known in ((options.sections, SECTIONS), (options.jobs, JOBS), (options.wide_jobs, wide.JOBS),
                         (options.without, ["runc", "runsc", "effects", "all"])):
        for word in set(given) - set(known):
            parser.error(f"{word} is not one of {' '.join(known)}")
    return options


def main():
    options = parse_options()
    bench = Bench(options)
    model = pathlib.Path("/proc/cpuinfo").read_text(encoding="utf-8").split("model name")[1]
    print(f"{len(os.sched_getaffinity(0))} CPUs ({model.splitlines()[0].split(': ')[1]}), Linux "
          f"{os.uname().release}, load {os.getloadavg()[0]:.1f}; medians of {options.runs}")
    for section in options.sections or SECTIONS:
        getattr(bench, section)()
    bench.results.print_goals()
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(bench.results.as_json(), indent=1), "utf-8")
    if options.chart and bench.job_table:
        pathlib.Path(options.chart).write_text(chart.draw(bench.job_table), "utf-8")
    return 1 if bench.results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
