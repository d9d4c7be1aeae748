#!/bin/bash
# With SO_LINGER, close() waits for a slow peer, on Linux and in a sandbox.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3
isolate "$@"

# send_to HOST COMMAND...
send_to() {
	python3 - "$@" <<'END'
import select, socket, subprocess, sys

SENDER = """
import select, socket, struct, sys
peer = socket.create_connection((sys.argv[1], 9000))
peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 100))
peer.setblocking(False)
sent = 0
while select.select([], [peer], [], 0.5)[1]:
    sent += peer.send(bytes(1 << 20))
print(sent, flush=True)
peer.close()
print("closed", flush=True)
"""
listener = socket.create_server(("127.0.0.1", 9000))
sender = subprocess.Popen([*sys.argv[2:], "python3", "-c", SENDER, sys.argv[1]], stdout=subprocess.PIPE, bufsize=0)
peer = listener.accept()[0]
sent = int(sender.stdout.readline())
assert not select.select([sender.stdout], [], [], 0.3)[0], "close() did not wait"
assert len(peer.makefile("rb").read()) == sent
peer.close()
assert sender.stdout.readline() == b"closed\n" and sender.wait() == 0
END
}

test_on_linux() { send_to 127.0.0.1 env; }
test_in_a_sandbox() { send_to host.internal oci-run --allow host.internal:9000 --; }

run_tests "$@"
