#!/bin/bash
# Limits, and teardown after each of Picket's processes is killed. `./dev teardown` runs the last
# two tests at full size.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/offender-lib.sh
. "$(dirname "$0")/offender-lib.sh"
need busybox-static jq procps
isolate "$@"

lifecycles=${LIFECYCLES:-30}
at_once=${AT_ONCE:-10}
RANDOM=${SEED:-1}

# The test has a pid namespace to itself, so these are its own.
ours() { ps -eo pid=,stat=,comm= | awk '$2 !~ /Z/ && $3 ~ /^(picket|oci-run|memfd|[0-9]+$)/ { print $1 }'; }
none_left() { [ -z "$(ours)" ]; }

nothing_is_left() {
	retry 10 none_left
	eq "$(ls -A /run/picket 2>/dev/null)" ''
	eq "$(find /sys/fs/cgroup -maxdepth 6 -type d -name "$tag*" 2>/dev/null)" ''
	lacks "$(</proc/self/mountinfo)" "$PWD"
}

tag=containment-$(od -An -N4 -tx4 /dev/urandom | tr -d ' ')

make_bundle() {
	busybox_root rootfs
	picket spec
	jq '.process.terminal = false | .linux.resources.pids.limit = 64 |
		.process.args = ["sh", "-c", "sleep 600 & sleep 600"]' config.json >edited
	mv edited config.json
}

test_the_memory_limit_kills_the_offender_only() {
	local out
	out=$(oci-run --name "$tag" --memory 128M --audit log --audit-level effects -- \
		sh -c 'dd if=/dev/zero of=/dev/null bs=300M count=1; echo "status $?"' 2>words)
	eq "$out" 'status 137'
	has "$(<words)" 'memory limit of 128 MiB'
	eq "$(jq -r 'select(.type == "limit").limit' log | sort -u)" memory
}

make_hog_root() {
	root=$PWD/rootfs
	busybox_root "$root"
	add_hog "$root"
}

test_no_bystander_dies_at_the_memory_limit() {
	make_hog_root
	offend "$tag" "${OFFENCES:-${#offenders[@]}}"
}

# host_pid_of COMMAND: of the guest that runs it.
host_pid_of() {
	local line
	line=$(picket ps "$tag" | tail -n +2 | grep -n " $1\$") &&
		picket ps --format json "$tag" | jq -e ".[${line%%:*} - 1]"
}

test_a_process_that_the_host_kills_in_a_call_is_seen_to_die() {
	oci-run --name "$tag" --detach -- sh -c 'flock -F /tmp/lock sleep 4321 | cat; exec sleep 600' >/dev/null
	retry 10 host_pid_of 'sleep 4321'
	kill -KILL "$(host_pid_of 'sleep 4321')"
	retry 10 host_pid_of 'sleep 600'
	picket exec "$tag" flock -n /tmp/lock true
	picket delete --force "$tag"
}

test_the_death_of_the_zygote_ends_the_sandbox() {
	local code=0
	oci-run --name "$tag" --changes out.tar -- sh -c 'echo kept >/notes; echo ready; sleep 600' >out 2>words &
	retry 10 grep -q ready out
	kill -KILL "$(pgrep -oP "$(pgrep -x picket-sentry)")"
	wait $! || code=$?
	eq "$code" 125
	has "$(<words)" zygote
	eq "$(tar xOf out.tar notes)" kept
	nothing_is_left
}

test_exec_works_at_the_pids_limit() {
	make_bundle
	jq '.process.args[2] = "(while :; do sleep 600 & done); echo full; exec sleep 600"' config.json >edited
	mv edited config.json
	picket run --detach "$tag" >out 2>&1
	retry 20 grep -q full out
	for _ in 1 2 3 4 5 6; do picket exec --detach "$tag" sleep 600; done
	eq "$(picket exec "$tag" echo alive)" alive
	has "$(picket exec "$tag" sh -c 'sleep 600 & wait' 2>&1)" "can't fork"
	eq "$(picket events --stats "$tag" | jq .data.pids.limit)" 64
	picket delete --force "$tag"
}

test_a_memory_limit_that_is_set_later_is_announced_too() {
	oci-run --name "$tag" --detach --memory max --pids max
	has "$(picket update --memory 64M "$tag" 2>&1)" 'has no cgroup to change'
	picket delete --force "$tag"
	oci-run --name "$tag" --detach --pids 64
	picket update --memory 64M --memory-swap 64M "$tag"
	picket exec "$tag" dd if=/dev/zero of=/dev/null bs=200M count=1 2>words || true
	picket delete --force "$tag"
	has "$(<words)" 'memory limit of 64 MiB'
}

test_the_pids_limit_refuses_a_fork() {
	need python3
	local out
	out=$(oci-run --name "$tag" --pids 20 --audit log --audit-level effects -- /usr/bin/python3 -c '
import errno, os, signal
for made in range(100):
    try:
        if os.fork() == 0: signal.pause()
    except OSError as error:
        print(errno.errorcode[error.errno], made)
        break' 2>words)
	eq "$out" 'EAGAIN 19'
	has "$(<words)" 'pids limit reached'
	eq "$(jq -r 'select(.type == "limit").limit' log | sort -u)" pids
}

test_a_full_overlay_gives_enospc() {
	eq "$(oci-run --disk 4M --audit log --audit-level effects -- \
		sh -c 'head -c 9M /dev/zero >/big; rm /big; echo again >/small; cat /small' 2>words)" again
	has "$(<words)" 'No space left'
	has "$(<words)" 'raise --disk'
	eq "$(jq -r 'select(.type == "limit").limit' log | sort -u)" disk
}

test_a_mapping_gives_sigbus_past_a_size() {
	make_hog_root
	eq "$(oci-run --rootfs "$root" --disk 4M -- sh -c 'hog map 3 /small; hog map 8 /big; echo $?
		du -m /big; rm /big /small; hog map 3 /again; hog map 80 /dev/shm/big; echo $?' 2>words | xargs)" \
		'3 135 1 /big 3 135'
	has "$(<words)" 'raise --disk'
}

# The host knows nothing of the share of memory that all files may take, so the sentry stops this one.
test_a_mapping_cannot_fill_the_memory() {
	make_hog_root
	eq "$(oci-run --rootfs "$root" --memory 512M --disk 2G -- sh -c \
		'hog map 1000 /big; echo $?; hog touch 8' | xargs)" '135 8'
}

test_changes_survive_the_deadline() {
	eq "$(status oci-run --timeout 1s --changes layer.tar -- sh -c 'echo x >/tmp/made; sleep 60')" 124
	has "$(tar tf layer.tar)" tmp/made
}

test_an_exec_can_be_killed_while_its_container_is_paused() {
	oci-run --name "$tag" --detach
	picket exec --timeout 1s "$tag" sh -c 'echo ready; sleep 60' >out &
	retry 10 grep -q ready out
	picket pause "$tag"
	wait $! || true
	picket resume "$tag"
	picket exec "$tag" true
	picket delete --force "$tag"
}

test_the_deadline_ends_a_guest_that_ignores_signals() {
	eq "$(status oci-run --timeout 300ms --audit log --audit-level effects -- \
		sh -c 'trap "" TERM; while :; do :; done' 2>words)" 124
	has "$(<words)" 'timeout of 0.3s'
	eq "$(jq -r 'select(.type == "limit").limit' log)" timeout
	picket audit verify log
	nothing_is_left
}

test_the_death_of_any_process_ends_the_sandbox() {
	for name in oci-run picket-warden picket-stand-in picket-sentry picket-audit; do
		rm -f log
		oci-run --name "$tag" --pids 64 --audit log -- \
			sh -c 'sleep 600 & echo ready; while :; do sleep 0.1; done' >out &
		retry 10 grep -q ready out
		kill -KILL "$(pgrep -xn "$name")"
		retry 10 none_left
		picket delete --force "$tag"
		nothing_is_left
		: >out
	done
}

test_a_stopped_warden_cannot_hold_up_delete() {
	oci-run --name "$tag" --detach
	kill -STOP "$(pgrep -xn picket-warden)"
	picket delete --force "$tag"
	nothing_is_left
}

test_a_stopped_warden_cannot_hold_up_a_kill() {
	oci-run --name "$tag" --detach
	kill -STOP "$(pgrep -xn picket-warden)"
	timeout 30 picket kill "$tag" KILL
	kill -CONT "$(pgrep -xn picket-warden)"
	retry 10 picket delete "$tag"
	nothing_is_left
}

test_a_stuck_sentry_dies_with_the_stand_in_after_an_unanswered_signal() {
	local stand_in
	oci-run --name "$tag" --detach
	stand_in=$(picket state "$tag" | jq .pid)
	kill -STOP "$(pgrep -xn picket-sentry)"
	kill -TERM "$stand_in"
	retry 10 grep -q '^ShdPnd:.0*$' "/proc/$stand_in/status"
	sleep 0.1
	kill -KILL "$stand_in"
	retry 10 none_left
	picket delete "$tag"
}

test_delete_waits_for_changes_that_are_being_written() {
	mkfifo layer
	{ dd bs=1 count=1 status=none && touch begun && retry 20 test -e go && cat; } <layer >layer.tar &
	oci-run --detach --name "$tag" --changes layer --audit log --audit-level effects -- \
		dd if=/dev/zero of=/tmp/large bs=1M count=4
	retry 10 test -e begun
	(sleep 0.3 && touch go) &
	picket delete --force "$tag"
	wait
	eq "$(tar xOf layer.tar tmp/large | wc -c)" $((4 << 20))
	picket audit verify log
}

test_delete_tells_of_changes_that_were_lost() {
	oci-run --detach --name "$tag" --changes /dev/full
	eq "$(status picket delete --force "$tag" 2>words)" 1
	picket delete --discard "$tag"
	has "$(<words)" '--changes: the layer could not be written'
	nothing_is_left
}

test_lifecycles_with_random_kills() {
	local round victims verbs
	make_bundle
	for ((round = 0; round < lifecycles; round++)); do
		{ picket create "$tag" && picket start "$tag" && picket exec "$tag" true; } >/dev/null 2>&1 &
		verbs=$!
		sleep "0.0$((RANDOM % 3))$((RANDOM % 10))"
		mapfile -t victims < <(ours)
		((${#victims[@]} == 0)) || kill -KILL "${victims[RANDOM % ${#victims[@]}]}" 2>/dev/null || true
		# The first delete may come at any point, even before the container exists.
		picket delete --force "$tag"
		wait "$verbs" || true
		picket delete --force "$tag"
		retry 10 none_left
		eq "round $round: $(ls -A /run/picket)" "round $round: "
	done
	nothing_is_left
}

test_many_at_once() {
	local index
	make_bundle
	for ((index = 0; index < at_once; index++)); do
		picket run --detach "$tag-$index" &
	done
	wait
	eq "$(picket list | grep -c running)" "$at_once"
	for ((index = 0; index < at_once; index++)); do
		picket delete --force "$tag-$index" &
	done
	wait
	nothing_is_left
}

run_tests "$@"
