#!/bin/bash
# Picket under real containerd: each test runs behind the stock runc shim, and through our own.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # the guests' shells expand these
. "$(dirname "$0")/engine-lib.sh"

[ -n "${ENGINE_WORK:-}" ] || need containerd runc procps
engine_isolate "$@"

set_up() {
	cat >containerd.toml <<-END
		version = 2
		disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
	END
	containerd --version
	start_containerd
	image_archive $image /bin/sh >image.tar
	ctr images import image.tar >/dev/null
}

once() { ctr run "${shim[@]}" --rm "$@"; }
up() { ctr run "${shim[@]}" -d --log-uri "file://$PWD/$1.out" $image "$@"; }
down() {
	ctr task rm -f "$1" 2>/dev/null
	ctr container rm "$1"
}
column() { ctr task ls | awk -v id="$1" -v column="$2" '$1 == id { print $column }'; }
state() { column "$1" 3; }

test_run() {
	eq "$(once --env A=b --cwd /www $image run sh -c 'echo $$ $A $PWD; echo oops >&2' 2>errors)" '1 b /www'
	has "$(<errors)" oops
	eq "$(status once $image code sh -c 'exit 42')" 42
	has "$(once $image missing no-such-command 2>&1)" 'executable file not found'
}

# ctr loses an end of input that comes before the task exists, so the input stays open.
test_standard_input() {
	eq "$(once $image input sh -c 'read -r line; echo got $line' < <(echo piped; sleep 60 2>&-))" 'got piped'
}

test_terminal() {
	has "$(on_terminal "ctr run ${shim[*]} --rm -t $image terminal sh -c '$await_size'")" sized-2
}

test_no_standard_io_at_all() {
	ctr run "${shim[@]}" -d --null-io $image mute pause
	eq "$(state mute)" RUNNING
	down mute
}

test_mounts() {
	mkdir volume && echo in >volume/in
	has "$(once --mount "type=bind,src=$PWD/volume,dst=/rw,options=rbind:rw" \
		--mount "type=bind,src=$PWD/volume,dst=/ro,options=rbind:ro" \
		$image mounts sh -c 'cat /ro/in >/rw/out; touch /ro/x 2>&1; true')" Read-only
	eq "$(<volume/out)" in
}

test_exec_ps_and_metrics() {
	up busy sleep 4321
	eq "$(ctr task ps busy | awk 'NR > 1 { print $1 }')" "$(column busy 2)"
	ctr task exec --exec-id a busy sh -c 'echo shared >/tmp/f'
	eq "$(ctr task exec --exec-id b busy cat /tmp/f)" shared
	eq "$(status ctr task exec --exec-id c busy sh -c 'exit 7')" 7
	has "$(on_terminal "ctr task exec -t --exec-id d busy sh -c '$await_size'")" sized-2
	ctr task metrics busy | grep -E '^memory.usage(_in_bytes)? +[1-9]'
	down busy
}

test_pause() {
	local count
	up ticker sh -c 'while :; do echo; sleep 0.02; done'
	retry 10 test -s ticker.out
	ctr task pause ticker
	eq "$(state ticker)" PAUSED
	sleep 0.1
	count=$(wc -l <ticker.out)
	sleep 0.3
	eq "$(wc -l <ticker.out)" "$count"
	ctr task resume ticker
	retry 10 longer_than "$count" ticker.out
	down ticker
}

subscribed() {
	ctr namespaces label default "probe=$RANDOM"
	test -s stream
}

test_kill_delete_and_events() {
	ctr events >stream &
	retry 10 subscribed
	up doomed sh -c 'trap "echo bye; exit 3" TERM; echo hi; while :; do sleep 1 & wait; done'
	retry 10 grep -q hi doomed.out
	ctr task kill -s TERM doomed
	retry 10 prints STOPPED state doomed
	has "$(ctr task rm doomed 2>&1)" 'exit code 3'
	ctr container rm doomed
	eq "$(<doomed.out)" $'hi\nbye'
	eq "$(find /run/containerd /sys/fs/cgroup -name '*doomed*'; grep doomed /proc/mounts)" ''
	retry 10 grep -q '/tasks/delete.*doomed' stream
	eq "$(grep doomed stream | grep -o '/tasks/[a-z]*' | cut -d/ -f3 | xargs)" 'create start exit delete'
}

test_memory_limit() {
	eq "$(status once --memory-limit $((128 << 20)) $image hog sh -c \
		'dd if=/dev/zero of=/dev/null bs=8M count=1 || exit 1; dd if=/dev/zero of=/dev/null bs=400M count=1')" 137
}

test_containerd_restarts() {
	local pid
	up survivor pause
	pid=$(<"$work/containerd.pid")
	kill "$pid"
	retry 10 test ! -e "/proc/$pid/exe"
	start_containerd
	eq "$(ctr task exec --exec-id a survivor echo alive)" alive
	down survivor
}

test_the_shim_is_killed() {
	local pid
	up orphan pause
	pid=$(column orphan 2)
	kill -KILL "$(ps -o ppid= -p "$pid" | xargs)"
	retry 15 test ! -e "/proc/$pid/exe"
	retry 10 eval '! grep -q orphan /proc/mounts'
	retry 5 ctr container rm orphan
}

set_up
code=0
for name in runc-shim own-shim; do
	shim=(--runc-binary "$runtime")
	[ $name = runc-shim ] || shim=(--runtime io.containerd.picket.v1)
	[ $name = runc-shim ] || [ "${runtime##*/}" = picket ] || continue
	# In the background, since a condition would switch off the tests' own `set -e`.
	suite=containerd-$name run_tests "$@" &
	wait $! || code=1
done
((code == 0))
