#!/bin/bash
# What the host sees of a guest, and the lanes under load.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"

need python3 procps
isolate "$@"

# Starts a sandbox that stays until this test ends, and sets `sentry` once it has printed a line.
start_until_ready() {
	mkfifo ready
	oci-run "$@" >ready &
	read -r <ready
	sentry=$(pgrep -nx picket-sentry)
}

guest_holds_no_pipe_or_socket() {
	local guest
	start_until_ready "$@" -- /usr/bin/python3 -uc 'import os, socket, time
kept = [(os.pipe(), socket.socket()) for _ in range(100)]
print(len(os.listdir("/proc/self/fd")))
time.sleep(60)'
	((REPLY > 300))
	guest=$(pgrep -nP "$sentry")
	find "/proc/$guest/fd" -type l -printf '%l\n' >held
	(($(wc -l <held) <= 10))
	eq "$(grep -c '^pipe:' held)" 0
	eq "$(ls -A "/proc/$guest/root")" ''
	has "$(<"/proc/$guest/status")" $'CapPrm:\t0000000000000000'
}

test_a_guest_holds_none_of_its_pipes_and_sockets() {
	guest_holds_no_pipe_or_socket
	eq "$(grep -c '^socket:' held)" 0
}

test_under_ptrace_it_holds_only_the_socket_for_loans() {
	guest_holds_no_pipe_or_socket --platform ptrace
	eq "$(grep -c '^socket:' held)" 1
}

sleeps() { grep -q '^State:.S' "/proc/$1/status"; }

test_an_idle_sentry_does_not_wake() {
	local before
	start_until_ready -- /usr/bin/python3 -uc 'import os, time
for _ in range(50000): os.getppid()
print()
time.sleep(60)'
	sleep 1
	retry 10 sleeps "$sentry"
	before=$(grep ctxt_switches "/proc/$sentry/status")
	sleep 1
	eq "$(grep ctxt_switches "/proc/$sentry/status")" "$before"
}

pipelines() {
	oci-run "${@:2}" -- bash -c 'for ((i = 0; i < $0; i++)); do echo x | cat | cat; done' "$1" 2>&1 |
		sort | uniq -c | xargs
}

test_two_thousand_pipelines_in_a_row() {
	eq "$(pipelines 2000)" '2000 x'
}

test_pipelines_in_the_other_lanes() {
	eq "$(pipelines 150 --mailbox off)" '150 x'
	eq "$(pipelines 150 --platform ptrace)" '150 x'
}

run_tests "$@"
