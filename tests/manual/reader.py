"""Takes a page's steps in one shell on a terminal: reader.py FOLDER

FOLDER holds steps.json and the page's listings, and is $PAGE to the steps.
"""
import json
import os
import re
import select
import sys
import termios
import time

PATIENCE_SECONDS, BUILD_SECONDS = 100, 1800
SHELL = r"""
set -o pipefail
while IFS= read -r -d '' -u 18 command; do
    eval "$command" 18<&- 19>&-
    echo $? >&19
done
"""


class Session:
    def __init__(self):
        commands, self.commands = os.pipe()
        self.statuses, statuses = os.pipe()
        self.terminal, other_end = os.openpty()
        if os.fork() == 0:
            os.login_tty(other_end)
            os.dup2(commands, 18)
            os.dup2(statuses, 19)
            termios.tcsetwinsize(0, (40, 200))
            os.execvpe("bash", ["bash", "-c", SHELL], {**os.environ, "PAGER": "cat", "TERM": "dumb"})
        os.close(commands)
        os.close(statuses)

    def run(self, command, keys):
        """Gives the exit status, or None if it hung or ended the shell, and all that was printed."""
        os.write(self.commands, command.encode() + b"\0")
        builds = re.search(r"\./dev |make -j", command)
        output, status = b"", None
        deadline = time.monotonic() + (BUILD_SECONDS if builds else PATIENCE_SECONDS)
        while ready := select.select([self.terminal, self.statuses], [], [],
                                     max(deadline - time.monotonic(), 0))[0]:
            if self.terminal in ready:
                output += os.read(self.terminal, 1 << 16)
            elif line := os.read(self.statuses, 16):
                status, deadline = int(line), time.monotonic() + 0.02
            else:
                break
            if keys and output.endswith(b"# "):
                os.write(self.terminal, keys.encode() + b"\n")
                keys = None
        return status, output.decode(errors="replace").replace("\r", "")


def problem(step, status, output):
    if status != step["status"]:
        return f"status {status}, wanted {step['status']}"
    if step["shown"] is not None:
        if not re.fullmatch(".*".join(map(re.escape, step["shown"].split("…"))), output, re.S):
            return "the page shows other output"
    for pattern in step["prints"]:
        if not re.search(pattern, output, re.M):
            return f"did not print {pattern}"
    return None


def main(folder):
    os.environ["PAGE"] = folder
    session, failed = Session(), False
    with open(f"{folder}/steps.json", encoding="utf-8") as file:
        plan = json.load(file)
    for step in plan["steps"]:
        status, output = session.run(step["command"], step["types"])
        wrong = problem(step, status, output)
        if wrong or plan["verbose"]:
            print("     $", step["command"])
            for line in output.splitlines()[-20:] + [f"^ {wrong}"] * bool(wrong):
                print("    ", line, flush=True)
        failed |= bool(wrong)
        if status is None:
            break
    return failed


sys.exit(main(*sys.argv[1:]))
