#!/bin/bash
# --socket: the host's UNIX sockets. `./dev clients` logs in with ssh through one.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
needs_root
need python3 jq
isolate "$@"

# serve PATH: until the test ends. Each connection is echoed, and then told how many descriptors came.
serve() {
	/usr/bin/python3 -Sc '
import socket, socketserver, sys
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        count = 0
        socket.send_fds(self.request, [b">"], [0])
        while (got := socket.recv_fds(self.request, 65536, 4))[0]:
            self.request.sendall(got[0])
            count += len(got[1])
        self.request.sendall(b"%d" % count)
socketserver.ThreadingUnixStreamServer(sys.argv[1], Echo).serve_forever()' "$1" 2>/dev/null &
	server=$!
	trap 'kill "$server" 2>/dev/null || true' EXIT
	retry 20 grep -q "00010000 .* $1\$" /proc/net/unix
}

readonly prelude='
import errno, os, socket, sys, threading
def dial(path="/run/agent.sock"):
    s = socket.socket(socket.AF_UNIX)
    s.connect(path)
    return s
def rest(s):
    return b"".join(iter(lambda: s.recv(1 << 20), b""))
def error(action):
    try:
        action()
    except OSError as e:
        return errno.errorcode[e.errno]
'

# guest PYTHON [FLAG...]
guest() { oci-run "${@:2}" -- /usr/bin/python3 -Sc "$prelude$1"; }

test_bytes_pass_both_ways_to_their_end() {
	serve "$PWD/a:b.sock"
	eq "$(guest '
s, data = dial(), os.urandom(5000000)
threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
print(rest(s) == b">" + data + b"0", all(dial().recv(1) == b">" for _ in range(600)))' \
		--socket a:b.sock:/run/agent.sock --user 1234)" 'True True'
}

test_descriptors_do_not() {
	serve "$PWD/s"
	eq "$(guest '
s = dial()
print(socket.recv_fds(s, 1, 4)[:2], error(lambda: socket.send_fds(s, [b"x"], [0])))
s.shutdown(socket.SHUT_WR)
print(rest(s))' --socket s:/run/agent.sock)" $'(b\'>\', []) EPERM\nb\'0\''
}

test_a_mounted_socket_stays_shut_and_the_flag_is_named() {
	mkdir shared
	serve "$PWD/shared/s"
	eq "$(guest 'print(error(lambda: dial("/shared/s")))' --mount shared:/shared:rw --audit log 2>said)" ECONNREFUSED
	has "$(<said)" "--socket $PWD/shared/s:/shared/s"
	has "$(jq -c 'select(.verdict == "deny")' log)" 'needs --socket'
	eq "$(guest 'print(dial("/shared/s").recv(1))' --mount shared:/shared:rw --socket shared/s:/shared/s)" "b'>'"
}

test_a_guest_cannot_point_it_elsewhere() {
	mkdir shared
	serve "$PWD/private"
	ln private shared/s
	eq "$(guest "
os.remove('/shared/s')
os.symlink('$PWD/private', '/shared/s')
print(error(dial))" --mount shared:/shared:rw --socket shared/s:/run/agent.sock 2>said)" ECONNREFUSED
	has "$(<said)" 'a symbolic link has taken its place'
}

test_it_outlasts_its_server_and_a_rollback() {
	serve "$PWD/s"
	oci-run --name box --detach --socket s:/run/agent.sock
	picket exec --detach --id held box /usr/bin/python3 -Sc "$prelude
s = dial()
print(s.recv(1), flush=True)
print(error(lambda: s.recv(1)) or 'ended')"
	retry 20 eval 'picket logs box held | grep -q ">"'
	picket checkpoint --leave-running --image-path saved box
	picket rollback box saved
	retry 20 eval 'picket logs box held | grep -q "ended\|ECONNRESET"'

	kill "$server"
	wait "$server" || true
	eq "$(picket exec box /usr/bin/python3 -Sc "${prelude}print(error(dial))" 2>said)" ECONNREFUSED
	rm s
	serve "$PWD/s"
	eq "$(picket exec box /usr/bin/python3 -Sc "${prelude}print(dial().recv(1))")" "b'>'"
	eq "$(picket exec --no-network box /usr/bin/python3 -Sc "${prelude}print(error(dial))")" EACCES
	picket delete --force box

	oci-run --from saved --fork --name copy --detach
	eq "$(picket exec copy /usr/bin/python3 -Sc "${prelude}print(error(dial))")" ECONNREFUSED
	picket delete --force copy
}

test_bad_values_are_refused() {
	touch file
	has "$(oci-run --socket :/run/a -- true 2>&1)" 'has no host path'
	has "$(oci-run --socket file -- true 2>&1)" "guest's absolute path"
	has "$(oci-run --socket absent:/run/a -- true 2>&1)" 'absent: No such file'
	has "$(oci-run --socket file:/run/a -- true 2>&1)" 'is not a socket'
}

run_tests "$@"
