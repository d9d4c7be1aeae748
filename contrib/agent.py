#!/usr/bin/env python3
"""An agent loop that drives a sandbox.

The agent works on FOLDER through an overlay. The sandbox is saved before each step, and rolled back
if the step breaks the tests. OUTPUT receives the audit log and changes.tar, the agent's work as an
OCI layer. FOLDER itself changes only with --apply.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator

Word = str | pathlib.Path


def output_of(*words: Word, feed: str = "") -> str:
    """Errors are shown, and raise CalledProcessError."""
    return subprocess.run(words, check=True, input=feed, stdout=subprocess.PIPE, text=True, errors="replace").stdout


@dataclasses.dataclass
class Result:
    returncode: int
    stdout: str
    reason: str
    refusals: list[dict[str, str | int]]


class Sandbox:
    def __init__(self, folder: Word, output: Word, image: str | None = None) -> None:
        self.name = f"agent-{os.urandom(4).hex()}"
        self.folder = pathlib.Path(folder).resolve()
        self.output = pathlib.Path(output).resolve()
        self.output.mkdir(exist_ok=True)
        output_of("oci-run", *(["--image", image, "--entrypoint", "", "--user", "0"] if image else []),
                  "--name", self.name, "--detach", "--mount", f"{self.folder}:/src:overlay", "--workdir", "/src",
                  "--audit", f"{self.output}/", "--audit-level", "effects", "--changes", self.output / "changes.tar")

    def run(self, command: str, *narrowing: str) -> Result:
        """One tool call. The deadline ends its processes, and leaves the rest of the sandbox."""
        with tempfile.NamedTemporaryFile() as file:
            done = subprocess.run(
                ["picket", "exec", "--result", file.name, "--timeout", "60s", *narrowing, self.name,
                 "sh", "-c", command],
                check=False, input="", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
            if not (text := file.read()):
                raise RuntimeError(f"the call did not start: {done.stdout}")
        result = json.loads(text)
        return Result(result["status"], done.stdout, result["reason"], result["refusals"])

    def spawn(self, call: str, command: str) -> None:
        """Starts a server or an interpreter. It outlasts a rollback to any later snapshot."""
        output_of("picket", "exec", "--detach", "--id", call, self.name, "sh", "-c", f"exec 2>&1; {command}")

    def feed(self, call: str, text: str) -> str:
        """Returns what a spawned interpreter prints before it waits for more."""
        return output_of("picket", "attach", self.name, call, feed=text)

    @contextlib.contextmanager
    def network(self, rule: str) -> Iterator[None]:
        output_of("picket", "update", "--allow", rule, self.name)
        try:
            yield
        finally:
            output_of("picket", "update", "--revoke", rule, self.name)

    def publish(self, port: int) -> str:
        """Returns the host's ADDRESS:PORT for it."""
        return output_of("picket", "port", self.name, str(port)).strip()

    def copy_in(self, source: Word, target: str) -> None:
        output_of("picket", "cp", os.path.abspath(source), f"{self.name}:{target}")

    def copy_out(self, source: str, target: Word) -> None:
        output_of("picket", "cp", f"{self.name}:{source}", os.path.abspath(target))

    def save(self, snapshot: Word) -> None:
        output_of("picket", "checkpoint", "--leave-running", "--image-path", snapshot, self.name)

    def roll_back(self, snapshot: Word) -> None:
        output_of("picket", "rollback", self.name, snapshot)

    def list_changes(self) -> None:
        print(output_of("picket", "diff", self.name), end="", flush=True)

    def apply(self) -> None:
        output_of("picket", "apply", self.name, "/src", self.folder)

    def stop(self) -> None:
        """This is when the layer is written."""
        output_of("picket", "delete", "--force", self.name)


def plan() -> Iterator[str]:
    """Where a model would choose each command, having seen the result of the last."""
    yield "echo 'test $(cat answer) = 42' >test.sh; echo 42 >answer"
    yield "echo 41 >answer"
    yield "echo 'The answer is checked by test.sh.' >NOTES"


def work(sandbox: Sandbox) -> None:
    with tempfile.TemporaryDirectory() as snapshots:
        for step, command in enumerate(plan()):
            snapshot = f"{snapshots}/{step}"
            sandbox.save(snapshot)
            result = sandbox.run(command, "--id", f"step{step}")
            passed = sandbox.run("sh test.sh", "--id", f"test{step}", "--read-only", "--no-network").returncode == 0
            print("kept:" if passed else "rolled back:", command, flush=True)
            for refusal in result.refusals:
                print(f"  refused: {refusal['target']!r}")
            if not passed:
                sandbox.roll_back(snapshot)


def main(folder: Word, output: Word, image: str | None = None, apply: bool = False) -> None:
    sandbox = Sandbox(folder, output, image)
    try:
        work(sandbox)
        sandbox.list_changes()
        if apply:
            sandbox.apply()
    finally:
        sandbox.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", help="start from this image, and not from the host's programs")
    parser.add_argument("--apply", action="store_true", help="make the changes in FOLDER at the end")
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("output", metavar="OUTPUT")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        main(**vars(parser.parse_args()))
    except subprocess.CalledProcessError as error:
        sys.exit(f"agent.py: {error.cmd[0]} failed with status {error.returncode}")
    except (RuntimeError, OSError) as error:
        sys.exit(f"agent.py: {error}")
