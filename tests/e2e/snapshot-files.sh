#!/bin/bash
# Descriptors of every kind, and an interactive shell, go on after a restore.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3
isolate "$@"
# Keeps the key that seals snapshots off the host.
mkdir /run/lib && mount --bind /run/lib /var/lib

test_every_kind_keeps_its_state() {
	oci-run --name first --detach -- python3 -c "$(<"$top/tests/e2e/snapshot-files.py")"
	retry 20 picket exec first test -e /tmp/ready
	picket checkpoint --image-path warm first
	mkdir signal && touch signal/go
	eq "$(oci-run --from warm --mount signal:/mnt)" 'all kept'
}

test_bash_moves_to_another_terminal() {
	python3 - <<'END'
import os, pty, subprocess

def start(*arguments):
    global pid, master
    pid, master = pty.fork()
    if not pid:
        os.execvp("oci-run", ["oci-run", *arguments])

def expect(keys, text):
    os.write(master, keys)
    seen = b""
    while text not in seen:
        seen += os.read(master, 999)

start("--name", "shell", "--env", "PS1=ready:", "--", "bash", "--norc")
expect(b"", b"ready:")
expect(b"kept=42; sh -c 'echo $((1 + 1))go; exec cat'\r", b"2go")
expect(b"\x1a", b"Stopped")
expect(b"echo [$kep", b"[$kep")
subprocess.run(["picket", "checkpoint", "--image-path", "shell", "shell"], check=True)
os.waitpid(pid, 0)

refused = subprocess.run(["oci-run", "--from", "shell"], stdin=subprocess.DEVNULL, capture_output=True)
assert refused.returncode == 125 and b"must be restored on one" in refused.stderr, refused

start("--from", "shell")
expect(b"t]\n", b"[42]")
expect(b"fg\n", b"cat")
expect(b"twice\n", b"twice\r\ntwice")
expect(b"\x03", b"ready:")
os.write(master, b"exit\n")
assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 130
END
}

run_tests "$@"
