#!/usr/bin/env python3
"""An agent loop that drives a sandbox: agent.py FOLDER OUTPUT

The agent works on FOLDER through an overlay, so FOLDER itself never changes. The sandbox is saved
before each step, and rolled back if the step breaks the tests. OUTPUT receives the audit logs and
changes.tar, the agent's work as an OCI layer.
"""

import os
import pathlib
import subprocess
import sys
import tempfile


class Sandbox:
    def __init__(self, folder, output):
        self.name = f"agent-{os.getpid()}"
        self.output = pathlib.Path(output).resolve()
        self.settings = ["--name", self.name, "--detach", "--audit", f"{self.output}/",
                         "--audit-level", "effects", "--changes", self.output / "changes.tar",
                         "--mount", f"{pathlib.Path(folder).resolve()}:/src:overlay"]
        self.output.mkdir(exist_ok=True)
        self.start("--workdir", "/src")

    def start(self, *words):
        subprocess.run(["oci-run", *self.settings, *words], check=True,
                       stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    def run(self, command, *narrowing):
        """One tool call. The deadline ends its processes, and leaves the rest of the sandbox."""
        return subprocess.run(["picket", "exec", "--timeout", "60s", *narrowing, self.name,
                               "sh", "-c", command], check=False, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def save(self, snapshot):
        self.picket("checkpoint", "--leave-running", "--image-path", snapshot)

    def roll_back(self, snapshot):
        self.stop()
        self.start("--from", snapshot)

    def list_changes(self):
        self.picket("diff")

    def stop(self):
        """This is when the layer is written."""
        self.picket("delete", "--force")

    def picket(self, *words):
        subprocess.run(["picket", *words, self.name], check=True)


def plan():
    """Where a model would choose each command, having seen the result of the last."""
    yield "echo 'test $(cat answer) = 42' >test.sh; echo 42 >answer"
    yield "echo 41 >answer"
    yield "echo 'The answer is checked by test.sh.' >NOTES"


def main(folder, output):
    sandbox = Sandbox(folder, output)
    with tempfile.TemporaryDirectory() as snapshots:
        try:
            for step, command in enumerate(plan()):
                snapshot = f"{snapshots}/{step}"
                sandbox.save(snapshot)
                sandbox.run(command)
                passed = sandbox.run("sh test.sh", "--read-only", "--no-network").returncode == 0
                print("kept:" if passed else "rolled back:", command, flush=True)
                if not passed:
                    sandbox.roll_back(snapshot)
            sandbox.list_changes()
        finally:
            sandbox.stop()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
