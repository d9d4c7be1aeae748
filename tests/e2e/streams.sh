#!/bin/bash
# The host's pipes, files, sockets and terminals as a guest's standard streams.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3
isolate "$@"

test_pipes_carry_much_both_ways() {
	eq "$(seq 500000 | oci-run -- cat | sha256sum)" "$(seq 500000 | sha256sum)"
}

test_fifos_and_sockets_do_too() {
	mkfifo in out
	seq 100000 >in &
	oci-run -- cat <in >out &
	eq "$(sha256sum <out)" "$(seq 100000 | sha256sum)"
	python3 - <<'END'
import socket, subprocess
ours, theirs = socket.socketpair()
child = subprocess.Popen(["oci-run", "--", "wc", "-c"], stdin=theirs, stdout=theirs)
ours.sendall(bytes(1000000))
ours.shutdown(socket.SHUT_WR)
assert ours.recv(99) == b"1000000\n" and child.wait() == 0
END
}

test_files_share_the_hosts_offset() {
	printf 'one\ntwo\n' >in
	{
		echo before
		oci-run -- head -n 1
		cat
	} <in >out
	eq "$(cat out)" $'before\none\ntwo'
}

test_a_file_can_be_flushed() {
	oci-run -- python3 -c 'import os; os.write(1, b"kept"); os.fsync(1)' >out
	eq "$(cat out)" kept
}

test_streams_open_again_by_name() {
	eq "$(echo in | oci-run -- sh -c 'cat /dev/stdin >/dev/stdout; echo err >/dev/stderr' 2>&1)" \
		$'in\nerr'
}

test_a_pipe_answers_as_programs_expect() {
	echo spliced >file
	mkfifo in
	exec 3<>in
	echo x >&3
	eq "$(oci-run --mount .:/mnt -- python3 -c 'import fcntl, os, termios
waiting = lambda: any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
assert waiting() and os.read(0, 9) and not waiting()
os.splice(os.open("/mnt/file", os.O_RDONLY), os.open("/dev/stdout", os.O_RDWR), 99)' <&3)" spliced
}

# on_both FUNCTION: runs it with a command prefix for Linux, and then with one for a sandbox.
on_both() {
	"$1" env
	"$1" oci-run --
}

use_files() {
	printf 'one\ntwo\n' >in
	echo 'a long old text' >out
	"$@" python3 -c 'import array, fcntl, os, termios
assert os.read(0, 4) == b"one\n"
assert open("/dev/stdin").read() == open("/dev/stdin").read() == "one\ntwo\n"
assert array.array("i", fcntl.ioctl(0, termios.FIONREAD, bytes(4)))[0] == 4
assert os.read(0, 9) == b"two\n"
os.posix_fallocate(1, 0, 99)
assert os.fstat(1).st_size == 99
os.ftruncate(1, os.write(1, b"new"))' <in 1<>out
	eq "$(wc -c <out) $(cat out)" '3 new'
}

test_files_act_as_on_linux() { on_both use_files; }

test_a_log_that_is_appended_to_cannot_be_cut() {
	echo kept >log
	has "$(oci-run -- python3 -c 'import os; os.ftruncate(1, 0)' 2>&1 >>log)" PermissionError
	eq "$(cat log)" kept
}

use_pipe() {
	echo spliced | "$@" python3 -c 'import array, fcntl, os, select, termios
select.select([0], [], [])
assert array.array("i", fcntl.ioctl(0, termios.FIONREAD, bytes(4)))[0] == 8
assert fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 8192) == fcntl.fcntl(0, fcntl.F_GETPIPE_SZ) == 8192
assert os.splice(0, 1, 99) == 8 and os.splice(0, 1, 99) == 0' >out
	eq "$(cat out)" spliced
}

test_pipes_act_as_on_linux() { on_both use_pipe; }

test_closed_reader_gives_sigpipe() {
	{ status oci-run -- yes >code; } 2>&1 | head -n 1 || true
	eq "$(cat code)" 141
}

test_stalled_streams_hold_up_nothing_else() {
	mkfifo full idle
	exec 3<>full 4<>idle
	eq "$(oci-run -- sh -c 'exec 5<&0; yes & cat <&5 & sleep 0.2; echo alive >&2' 2>&1 >&3 <&4)" alive
}

test_hosts_flags_are_left_alone() {
	echo | {
		oci-run -- python3 -c 'import os; os.set_blocking(0, False)'
		python3 -c 'import os; assert os.get_blocking(0)'
	}
}

test_on_the_users_terminal() {
	python3 - <<'END'
import fcntl, os, pty, struct, termios

script = 'trap "stty size" WINCH; trap "exit 7" INT; tty; read a; echo "[$a]"; while :; do sleep 0.02; done'
pid, master = pty.fork()
if not pid:
    os.execvp("oci-run", ["oci-run", "--", "sh", "-c", script])

def expect(text):
    seen = b""
    while text not in seen:
        seen += os.read(master, 999)

expect(b"/dev/pts/0\r\n")
os.write(master, b"ab\x7fc\r")
expect(b"[ac]\r\n")
fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 31, 91, 0, 0))
expect(b"31 91\r\n")
os.write(master, b"\x03")
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
assert termios.tcgetattr(master)[3] & termios.ICANON, "the terminal was left raw"
END
}

run_tests "$@"
