"""An interactive bash, saved on one terminal and resumed on another, with a job in the foreground."""
import os
import pty
import subprocess
import sys


class Terminal:
    def __init__(self, *arguments):
        self.master, slave = pty.openpty()
        self.run = subprocess.Popen(["setsid", "-c", "oci-run", "--name", "box", *arguments],
                                    stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def type(self, keys, wanted):
        os.write(self.master, keys)
        seen = b""
        while wanted not in seen:
            seen += os.read(self.master, 1)


first = Terminal("--rootfs", sys.argv[1], "--env", "PS1=ready> ", "bash", "--norc")
first.type(b"", b"ready> ")
first.type(b"kept=$((6 * 7)); sleep 500 &\n", b"[1]")
first.type(b"sed 's/^/got /'\nbefore\n", b"got before")
subprocess.run(["picket", "checkpoint", "--image-path", "image", "box"], check=True)
first.run.wait()

second = Terminal("--from", "image")
second.type(b"after\n", b"got after")
second.type(b"\x03", b"ready> ")
second.type(b"echo $kept; jobs\n", b"42\r\n[1]+  Running")
second.type(b"kill %1; wait; exit 5\n", b"exit")
assert second.run.wait() == 5
