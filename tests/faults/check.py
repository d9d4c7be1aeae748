"""check.py SEED COUNT: does random file work in a sandbox under that many random faults, and fails
if a step that had returned is lost. It needs pid and mount namespaces to itself."""
import collections
import contextlib
import json
import os
import pathlib
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time

from model import Model

FAULTS_PER_SANDBOX = 25
PATIENCE = 60  # seconds
ALREADY_DONE = ("EEXIST", "ENOENT")


def our_processes():
    for path in sorted(pathlib.Path("/proc").glob("[0-9]*/cmdline")):
        with contextlib.suppress(OSError):
            if (name := path.read_text().split("\0")[0]).startswith("picket"):
                yield int(path.parent.name), name


def state_of(pid):
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


class Trial:
    """One sandbox. Its store, its snapshots and its audit log share a small disk."""

    def __init__(self, seed, folder):
        self.choose, self.folder, self.disk = random.Random(seed), folder, folder / "disk"
        self.model = Model(random.Random(f"{seed} work"), folder)
        self.roots = ["--root", folder / "state", "--data-root", self.disk / "data"]
        self.guest, self.signalled, self.steps, self.has_snapshot = None, None, 0, False
        self.history = collections.deque(maxlen=14)  # to explain a failure

    def note(self, event):
        self.history.append(f"{time.monotonic():.3f} {event}")

    def run(self, program, *words, check=True):
        done = subprocess.run([program, *self.roots, *words], stdin=subprocess.DEVNULL, text=True,
                              capture_output=True, timeout=PATIENCE, check=False)
        self.note(f"{program} {words[0]} ended with {done.returncode} {done.stderr.strip()}")
        assert not (check and done.returncode), f"{program} {words}: {done.stderr}"
        return done

    def start(self):
        self.run("oci-run", "--name", "box", "--detach", "--disk", "100M", "--memory", "1G", "--pids", "50",
                 "--audit", self.disk / "log", "--audit-level", "effects", "--workdir", "/work",
                 "--mount", f"{self.model.host}:/work:overlay",
                 "--mount", f"{pathlib.Path(__file__).parent.resolve()}:/tests:ro")

    def hang_up(self):
        if self.guest:
            with contextlib.suppress(BrokenPipeError):
                self.guest.stdin.close()
            self.guest.wait(PATIENCE)
            self.note(f"exec ended with {self.guest.returncode}")
            self.guest.stdout.close()
        self.guest = None

    def ask(self, step):
        """Returns the guest's answer, or "gone"."""
        self.guest = self.guest or subprocess.Popen(
            ["picket", *self.roots, "exec", "box", "/usr/bin/python3", "-BS", "/tests/work.py"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with contextlib.suppress(BrokenPipeError):
            self.guest.stdin.write(json.dumps(step).encode() + b"\n")
            self.guest.stdin.flush()
        line = self.guest.stdout.readline()
        return json.loads(line) if line.endswith(b"\n") else "gone"

    def insist(self, step):
        """The same, resuming the sandbox if it has stopped."""
        deadline = time.monotonic() + PATIENCE / 4
        while (answer := self.ask(step)) == "gone":
            self.hang_up()
            resumed = self.run("oci-run", "--resume", "box", check=False)
            assert time.monotonic() < deadline, f"the sandbox does not come back: {resumed.stderr}"
            time.sleep(0.05 if resumed.returncode else 0)
        return answer

    def differences(self):
        self.settle()
        wanted, found = self.model.perform(["describe"]), self.insist(["describe"])
        assert isinstance(found, dict), f"the guest cannot read its files: {found}"
        return [f"{path}: wanted {wanted.get(path)}, found {found.get(path)}"
                for path in sorted({*wanted, *found}) if wanted.get(path) != found.get(path)]

    def work_through(self, fault, excuses=()):
        """Works until a little after `fault` has run. Returns the step that it left in doubt."""
        timer = threading.Timer(self.choose.random() / 50, fault)
        timer.start()
        try:
            for _ in range(10):
                while True:
                    self.steps += 1
                    answer = self.ask(step := self.model.next_step())
                    if answer is not None:
                        assert answer in excuses, f"{step} gave {answer}"
                        return step
                    if not timer.is_alive():
                        break
        finally:
            timer.join()
        return None

    def finish(self, step):
        if step:
            answer = self.insist(step)
            assert answer is None or answer in ALREADY_DONE, f"{step}, done again, gave {answer}"

    def send(self, number):
        with contextlib.suppress(ProcessLookupError, IndexError):
            pid, name = self.choose.choice(list(our_processes()))
            os.kill(pid, number)
            self.note(f"{number.name} to {pid}, {name}")
            self.signalled = pid

    def settle(self):
        """Lets a signal take its effect, which on a busy machine could otherwise meet the next fault."""
        with contextlib.suppress(OSError):
            while self.signalled and state_of(self.signalled) in "RD":
                time.sleep(0.001)
        if self.signalled:
            self.hang_up()  # a sandbox that is ending starts no new exec
        self.signalled = None

    def checkpoint(self, name, check=True):
        self.run("picket", "checkpoint", "--leave-running", "--image-path", self.disk / name, "box", check=check)

    def beside_a_kill(self, action):
        killer = threading.Timer(self.choose.random() / 20, self.send, [signal.SIGKILL])
        killer.start()
        action()
        killer.join()

    def fault_kill(self):
        self.finish(self.work_through(lambda: self.send(signal.SIGKILL), ["gone"]))

    def fault_terminate(self):
        self.finish(self.work_through(lambda: self.send(signal.SIGTERM), ["gone"]))

    def fault_full_disk(self):
        def fill():
            room = shutil.disk_usage(self.disk).free - self.choose.choice((0, 0, 8192, 100_000))
            subprocess.run(["fallocate", "-l", str(room), ballast], capture_output=True, check=False)

        ballast = self.disk / "ballast"
        step = self.work_through(fill, ["gone", "ENOSPC"])
        if self.choose.random() < 0.5:
            self.checkpoint("other", check=False)
        ballast.unlink()
        self.finish(step)

    def fault_host_edit(self):
        self.model.edit_on_host()

    def fault_checkpoint(self):
        ended = []
        self.work_through(lambda: ended.append(self.checkpoint("other")))
        assert ended, "a checkpoint failed"

    def fault_killed_checkpoint(self):
        self.finish(self.work_through(lambda: self.beside_a_kill(lambda: self.checkpoint("other", False)), ["gone"]))

    def prepare_rollback(self):
        self.hang_up()
        if not self.has_snapshot or self.choose.random() < 0.5:
            self.checkpoint("kept")
            self.model.save()
            self.has_snapshot = True
            self.work_through(lambda: None)
            self.hang_up()

    def fault_rollback(self):
        self.prepare_rollback()
        self.run("picket", "rollback", "box", self.disk / "kept")
        self.model.roll_back()

    def fault_killed_rollback(self):
        """It has happened wholly or not at all."""
        self.prepare_rollback()
        self.beside_a_kill(lambda: self.run("picket", "rollback", "box", self.disk / "kept", check=False))
        if self.differences():
            self.model.roll_back()

    def suffer(self, count, tally):
        self.start()
        faults = [name for name in dir(self) if name.startswith("fault_")] + ["fault_kill"] * 3
        for number in range(count):
            fault = self.choose.choice(faults)
            signal.alarm(PATIENCE)
            self.note(fault)
            try:
                self.insist(["describe"])
                getattr(self, fault)()
                assert not (lost := self.differences()), "\n".join(lost)
            except AssertionError as error:
                error.add_note("\n".join([*self.history, f"at fault {number}, {fault}"]))
                raise
            tally[fault.removeprefix("fault_").replace("_", " ")] += 1
        self.hang_up()
        self.run("picket", "delete", "--force", "box")
        assert not (left := list((self.disk / "data").rglob("*"))), f"delete left {left}"


def give_up(*_):
    raise AssertionError("it hangs")


def main():
    first, count = map(int, sys.argv[1:])
    os.umask(0o022)
    signal.signal(signal.SIGALRM, give_up)
    tally, steps = collections.Counter(), 0
    for seed, done in enumerate(range(0, count, FAULTS_PER_SANDBOX), first):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            trial = Trial(seed, pathlib.Path(folder).resolve())
            subprocess.run(["mount", "--mkdir", "-t", "tmpfs", "-o", "size=256m", "tmpfs", trial.disk], check=True)
            try:
                trial.suffer(min(FAULTS_PER_SANDBOX, count - done), tally)
            except AssertionError as error:
                error.add_note(f"with seed {seed}")
                raise
            finally:
                trial.run("picket", "delete", "--force", "--discard", "box", check=False)
                subprocess.run(["umount", "--lazy", trial.disk], check=True)
            steps += trial.steps
    print(f"nothing lost of {steps} steps, under {tally.total()} faults:",
          ", ".join(f"{number} {name}" for name, number in tally.most_common()))


if __name__ == "__main__":
    main()
