"""Jobs of the kinds that agents' tools do, alone and on a packed host, in wall and CPU seconds."""

import concurrent.futures
import os
import pathlib
import shutil
import statistics
import time

from results import Results, Table, whole
from runtimes import TOOLS, Failure, Runtime, Stage

JOBS = "pool go-walk go-http greps busybox subprocess go-build pgbench java ripgrep fakeroot esbuild".split()
PACKED_JOBS = "pool go-walk go-http greps subprocess pgbench".split()


def busy_seconds() -> float:
    """Of the whole machine, so that it counts every process of a runtime."""
    user, nice, system, _, _, hard, soft = pathlib.Path("/proc/stat").read_text("ascii").split()[1:8]
    return sum(map(int, (user, nice, system, hard, soft))) / os.sysconf("SC_CLK_TCK")


def mean(table: Table, column: str, base: str) -> float | None:
    return whole(statistics.geometric_mean, table.ratios(column, base))


class Wide:
    def __init__(self, results: Results, stage: Stage, runtimes: list[Runtime], runs: int) -> None:
        self.results, self.stage, self.runtimes, self.runs = results, stage, runtimes, runs

    def time_copies(self, runtime: Runtime, job: str, copies: int, wanted: str) -> tuple[float, float]:
        start, busy = time.perf_counter(), busy_seconds()
        with concurrent.futures.ThreadPoolExecutor(copies) as pool:
            for _, output in pool.map(self.stage.run, [runtime] * copies, [[f"{TOOLS}/wide-job", job]] * copies):
                if output != wanted:
                    raise Failure(f"printed {output[-200:]!r}, and runc {wanted[-200:]!r}")
        return time.perf_counter() - start, busy_seconds() - busy

    def measure(self, title: str, jobs: list[str], copies: int, runtimes: list[Runtime]) -> tuple[Table, Table]:
        """The tables of wall seconds and of CPU seconds."""
        wall, cpu_rows = self.results.table(f"{title}, in seconds", (r.name for r in runtimes)), {}
        for job in jobs:
            wanted = self.stage.run(Runtime("runc", ("runc",)), [f"{TOOLS}/wide-job", job])[1]
            used: dict[str, list[float]] = {}

            def once(runtime: Runtime, job: str = job, wanted: str = wanted, used: dict = used) -> float:
                seconds, busy = self.time_copies(runtime, job, copies, wanted)
                shutil.rmtree(self.stage.folder / "logs", ignore_errors=True)
                used.setdefault(runtime.name, []).append(busy)
                return seconds

            wall.add(job, self.results.medians(job, runtimes, self.runs, once))
            cpu_rows[job] = {name: statistics.median(values) for name, values in used.items()}
        cpu = self.results.table(f"{title}, in CPU seconds", wall.columns)
        for job, cells in cpu_rows.items():
            cpu.add(job, cells)
        return wall, cpu

    def alone(self, jobs: list[str], audited: list[Runtime]) -> None:
        wall, cpu = self.measure("Wide jobs", jobs, 1, self.runtimes + audited)
        goal = self.results.goal
        goal("Wide: geometric mean / runc's", mean(wall, "picket", "runc"), "<=", 1.5)
        goal("Wide: worst / runc's", whole(max, wall.ratios("picket", "runc")), "<=", 2.5)
        goal("Wide: worst / runsc's", whole(max, wall.ratios("picket", "runsc")), "<=", 1)
        goal("Wide: CPU seconds / runc's", mean(cpu, "picket", "runc"), "<=", 1.7)
        goal("Wide, audit at effects / no audit", mean(wall, "effects", "picket"), "<=", 1.1)
        goal("Wide, audit at all / runsc's", mean(wall, "all", "runsc"), "<", 1)

    def packed(self, jobs: list[str]) -> None:
        copies = 2 * len(os.sched_getaffinity(0))
        wall, _ = self.measure(f"{copies} sandboxes at once", [job for job in jobs if job in PACKED_JOBS], copies,
                               self.runtimes)
        self.results.goal("Packed host: geometric mean / runc's", mean(wall, "picket", "runc"), "<=", 1.5)
