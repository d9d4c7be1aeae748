#!/bin/bash
# Calls: execs with a name, a result, and streams that the sandbox can hold.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need jq python3
isolate "$@"

run() { timeout 60 oci-run --root "$PWD/state" "$@"; }
pk() { timeout 60 picket --root "$PWD/state" "$@"; }
discard_all() { for id in $(pk list -q); do pk delete --force --discard "$id"; done; }
field() { jq -cr "$1" "${2:-result}" | xargs -d '\n'; }
runs() { pk ps box | grep -q "$1"; }
has_logged() { [[ $(pk logs box "$1" 2>&1) == *"$2"* ]]; }
has_stopped() { [ "$(pk state box | jq -r .status)" = stopped ]; }
ask() { pk attach "${3:-box}" "$1" <<<"$2" 2>/dev/null; }

start() {
	trap discard_all EXIT
	run --name box --detach "$@" >/dev/null
}

# held NAME SCRIPT [FLAG...]
held() { pk exec --detach --id "$1" "${@:3}" box bash -c "$2"; }

test_a_result_tells_an_exit_from_a_signal_and_a_timeout() {
	start
	eq "$(status pk exec --id step7 --result result box sh -c 'exit 124')" 124
	eq "$(field '.format, .call, .status, .reason, .refusals, .limits')" '1 step7 124 exit [] []'
	eq "$(status pk exec --result result --timeout 200ms box sleep 60)" 124
	eq "$(field '.reason, .limits, .seconds >= 0.15')" 'timeout ["timeout"] true'
	eq "$(status pk exec --result result box sh -c 'exit 137')" 137
	eq "$(field .reason)" exit
	eq "$(status pk exec --result result box sh -c 'kill -KILL $$')" 137
	eq "$(field '.reason, .signal')" 'signal 9'
	eq "$(status pk wait box step7)" 124
}

test_a_result_counts_the_work_of_descendants() {
	start
	pk exec --result result box sh -c 'python3 -c "
import time
data = b\"x\" * (40 << 20)
while time.process_time() < 0.2: pass"; true'
	eq "$(field '.cpu_seconds >= 0.2, .peak_memory / 1048576 >= 40, .peak_memory / 1048576 < 99')" 'true true true'
}

test_a_peak_from_before_a_rollback_still_counts() {
	start
	pk exec --detach --id py box python3 -Sqi
	ask py 'from resource import *; len(b"x" * (40 << 20))'
	pk checkpoint --leave-running --image-path saved box
	pk rollback box saved
	eq "$(ask py 'getrusage(RUSAGE_SELF).ru_maxrss >= 40 << 10')" True
	pk attach --close-input box py
	pk wait --result result box py
	eq "$(field '.peak_memory / 1048576 >= 40')" true
}

test_a_detached_result_survives_a_full_disk() {
	start
	mount --mkdir -t tmpfs -o size=256k tmpfs /run/small
	held early cat --result /run/small/early
	cat /dev/zero >/run/small/filler || true
	has "$(held late 'touch /ran' --result /run/small/late 2>&1)" 'No space left'
	pk attach --close-input box early
	eq "$(field .reason /run/small/early) $(stat -c %b /run/small/early)" 'exit 8'
	pk exec box test ! -e /ran
}

test_a_result_lists_refusals_and_limits_with_no_log() {
	start --deny-path /etc/passwd --pids 20 --memory 128M
	pk exec --result result --env HOME=/ --read-only --deny-exec /usr/bin/id --deny-syscall uname box bash -c '
		getent ahostsv4 pkg.example.org; cat /etc/passwd; touch /new; id; uname
		echo >/dev/tcp/192.0.2.1/81; true' 2>/dev/null
	has "$(field '.refusals[] | select(.kind == "network") | .target, .fix')" \
		'pkg.example.org --allow pkg.example.org 192.0.2.1:81 --allow 192.0.2.1:81'
	has "$(field '.refusals[] | select(.kind == "path") | .target, .fix')" '/etc/passwd remove --deny-path /etc/passwd'
	eq "$(field '[.refusals[].kind] | unique')" '["exec","network","path","read-only","syscall"]'
	eq "$(status pk exec --result result box sh -c 'for i in $(seq 30); do sleep 0.3 & done' 2>/dev/null)" 2
	eq "$(field .limits)" '["pids"]'
	held bystander cat
	eq "$(status pk exec --result result box python3 -c 'b"x" * (400 << 20)')" 137
	eq "$(field '.reason, .limits')" 'oom ["memory"]'
	pk attach --close-input box bystander
	pk wait --result result box bystander
	eq "$(field .limits)" '[]'
}

test_a_held_call_keeps_its_streams_apart_and_its_output_bounded() {
	start
	held small 'echo out; echo err >&2; exit 3' --result result
	eq "$(status pk wait box small)" 3
	eq "$(field .status)" 3
	eq "$(pk logs box small 2>errors)/$(<errors)" out/err
	held large 'seq 1000000'
	pk wait box large
	pk logs box large >out 2>errors
	eq "$(tail -n 1 out)" 1000000
	(($(wc -c <out) <= 1 << 20))
	has "$(<errors)" "$(($(seq 1000000 | wc -c) - $(wc -c <out))) bytes of output were dropped"
}

test_attach_loses_nothing_in_either_direction() {
	start
	head -c 5M /dev/urandom >data
	held copy cat
	pk attach --close-input box copy < <(cat data) | (sleep 0.3 && cmp - data)
	held ends 'read -r word; echo "got $word"; exit 5'
	eq "$(status pk attach box ends <<<it 2>&1 | xargs)" 'got it 5'
}

test_an_interpreter_answers_after_a_rollback_and_in_a_copy() {
	start --audit log
	pk exec --detach --id py box python3 -qi
	held early 'echo kept; exit 4'
	held slow 'sleep 60' --timeout 100ms
	held server 'sleep 1001 &'
	eq "$(ask py 'import time; x = 41; time.sleep(0.2); print(x)')" 41
	eq "$(status pk wait box slow)" 124
	pk checkpoint --leave-running --image-path saved box
	eq "$(ask py 'x = 0; print(x)')" 0
	pk exec box true
	held later true
	pk rollback box saved
	eq "$(ask py 'open("/mark", "w").close(); print(x + 1)')" 42
	eq "$(pk logs box py 2>/dev/null | xargs)" '41 42'
	eq "$(pk logs box early) $(status pk wait box early) $(status pk wait box slow)" 'kept 4 124'
	eq "$(status pk wait box later)" 255
	pk kill --call server box
	retry 20 eval '! runs 1001'
	run --from saved --fork --name copy --detach >/dev/null
	eq "$(ask py 'print(x + 2)' copy)" 43
	eq "$(status ask py 'exit(9)')" 9
	for _ in 1 2 3 4 5 6; do pk exec box true; done
	pk delete --force box
	has "$(picket audit show --exec py log)" /mark
	lacks "$(picket audit show --exec early log)" /mark
	has "$(picket audit show --exec slow --type limit log)" timeout
	eq "$(jq 'select(.effect == "exec" and .comm == "true" and .call == null) | .exec' log | sort -u | wc -l)" 7
	eq "$(jq -s 'map(select(.exec)) | group_by(.exec) | map(map(.call) | unique | length) | max' log)" 1
}

test_a_held_terminal_and_a_deadline_outlast_a_rollback() {
	start
	pk exec --detach --id shell -i -t box bash --norc
	has "$(ask shell 'x=$((6 * 7)); stty size')" '24 80'
	held timed 'read -r; sleep 60' --timeout 1h
	pk checkpoint --leave-running --image-path saved box
	pk rollback box saved
	has "$(ask shell 'echo "x is $x on $(tty)"')" 'x is 42 on /dev/pts/'
	python3 - "$PWD/state" <<-'EOF'
		import fcntl, os, pty, struct, subprocess, sys, termios
		master, slave = pty.openpty()
		fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 31, 99, 0, 0))
		before = termios.tcgetattr(slave)
		client = subprocess.Popen(["picket", "--root", sys.argv[1], "attach", "box", "shell"], stdin=slave, stdout=slave)
		def expect(keys, wanted, seen=b""):
		    os.write(master, keys)
		    while wanted not in seen:
		        seen += os.read(master, 999)
		expect(b"stty size\n", b"31 99")
		expect(b"sh -c 'echo go$((1 + 1)); exec sleep 60'\n", b"go2")
		expect(b"\x03", b"^C")
		expect(b"echo status $?\n", b"status 130")
		os.write(master, b"\x1d")
		assert client.wait() == 0 and termios.tcgetattr(slave) == before
	EOF
	eq "$(status ask shell 'exit 6')" 6
}

test_ending_a_call_ends_its_descendants_and_no_others() {
	start
	held server 'setsid sleep 1001 &'
	held job '(trap "" TERM; echo ready; exec setsid sleep 1002) & wait'
	pk wait box server
	retry 20 has_logged job ready
	pk kill --call job box
	eq "$(status pk wait --result result box job)" 143
	eq "$(field .reason)" signal
	lacks "$(pk ps box)" 1002
	runs 1001
	pk kill --call server box KILL
	retry 20 eval '! runs 1001'
	has "$(pk kill --call job box 2>&1)" 'has ended'
}

test_the_end_of_the_sandbox_is_in_its_state_and_its_results() {
	start --timeout 1h -- sh -c 'until [ -e /stop ]; do sleep 0.05; done; exit 3'
	left=$(($(date -d "$(pk state box | jq -r .deadline)" +%s) - $(date +%s)))
	((left > 3500 && left <= 3600))
	held long 'sleep 60'
	held short 'touch /stop' || true
	eq "$(status pk wait --result result box long)" 137
	eq "$(field .reason)" sandbox-ended
	retry 20 has_stopped
	eq "$(pk state box | field '.exitStatus, .reason, .deadline' -)" '3 exit null'
	eq "$(status pk wait box long)" 137
	pk delete box
	start --timeout 100ms
	retry 20 has_stopped
	eq "$(pk state box | field '.exitStatus, .reason' -)" '124 timeout'
}

test_only_so_many_ended_calls_are_remembered() {
	start
	held lasting cat
	for i in {0..256}; do picket --root state exec --id "n$i" box true; done
	has "$(pk wait box n0 2>&1)" 'no call named n0'
	pk wait box n1
	pk exec --id n0 box true
	eq "$(ask lasting still)" still
}

test_exec_takes_the_flags_of_oci_run() {
	start
	pk exec box sh -c 'echo ada:x:1234:4321::/home/ada:/bin/sh >>/etc/passwd; echo crew:x:77: >>/etc/group'
	eq "$(MINE=yes pk exec -i -w /tmp -u ada -e MINE -e UNSET box sh -c 'echo $(id -u) $(id -g) $HOME $PWD $MINE ${UNSET-no} $(cat)' <<<fed)" \
		'1234 4321 /home/ada /tmp yes no fed'
	eq "$(pk exec -u ada:crew box id -g)" 77
	has "$(pk exec -u bob box true 2>&1)" 'no user "bob"'
	pk exec box ln -sf /proc/1/status /etc/passwd
	has "$(pk exec -u ada box true 2>&1)" 'no user "ada"'
}

test_bad_requests_are_refused_and_run_nothing() {
	start
	pk exec --id taken box true
	has "$(pk exec --id taken box touch /ran 2>&1)" 'named taken already'
	has "$(pk exec --id ../up box touch /ran 2>&1)" "a call's name"
	has "$(pk exec --id 7 box touch /ran 2>&1)" 'cannot be a number'
	has "$(pk exec --result no/such box touch /ran 2>&1)" 'No such file'
	has "$(pk exec --detach --id x --pid-file pid box touch /ran 2>&1)" 'takes no --pid-file'
	has "$(pk exec --detach --id x box /missing 2>&1)" 'no such file'
	has "$(pk logs box taken 2>&1)" --detach
	eq "$(status pk attach box x)" 255
	pk exec --id x box test ! -e /ran
	# Without a name, as engines do it, the caller's own streams are passed.
	pk exec --detach box echo passed >out
	retry 20 grep -q passed out
}

run_tests "$@"
