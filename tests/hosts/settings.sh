#!/bin/bash
# Hosts with hardened settings. It changes sysctls and the clock, so only the virtual machines of
# `./dev hosts` run it.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/../e2e/lib.sh"
[ -e /etc/picket-test-machine ] || die 'this is for ./dev hosts'
busybox_root /run/root

# setting NAME VALUE: until the test ends.
setting() {
	[ -e "/proc/sys/$1" ] || skip "Linux $(uname -r) has no $1"
	# shellcheck disable=SC2064
	trap "echo $(<"/proc/sys/$1") >/proc/sys/$1 || true" EXIT
	echo "$2" >"/proc/sys/$1"
}

as_user() { setpriv --reuid 1000 --regid 1000 --clear-groups env HOME=/tmp "$@"; }

works_for_all() {
	local user platform
	for user in env as_user; do
		for platform in notify ptrace; do
			eq "$($user oci-run --rootfs /run/root --platform $platform -- sh -c 'echo ran | cat')" ran
		done
	done
}

# refused WORDS COMMAND...: with one line, and nothing left behind.
refused() {
	eq "$(status "${@:2}" --rootfs /run/root -- true 2>words)" 125
	has "$(<words)" "$1"
	eq "$(wc -l <words) $(picket list -q)" '1 '
}

sentry_may_trace_anybody() {
	local capabilities sys_ptrace=19
	oci-run --rootfs /run/root --name probe --detach >/dev/null
	capabilities=$(awk '/^CapPrm/ { print $2 }' "/proc/$(pidof picket-sentry)/status")
	picket delete --force probe
	echo $((0x$capabilities >> sys_ptrace & 1))
}

test_1_yama_at_2() {
	eq "$(sentry_may_trace_anybody)" 0
	setting kernel/yama/ptrace_scope 2
	eq "$(sentry_may_trace_anybody)" 1
	works_for_all
	"$top/tests/e2e/job.sh"
	has "$(picket doctor)" 'ptrace_scope is 2'
	refused 'ptrace_scope is 2' setpriv --bounding-set -sys_ptrace oci-run
}

test_2_no_executable_memfd() {
	setting vm/memfd_noexec 2
	works_for_all
	"$top/tests/e2e/job.sh"
	WHERE=sandbox "$top/tests/guest/run" carried exec memory
}

test_3_no_user_namespaces() {
	setting user/max_user_namespaces 0
	refused 'user.max_user_namespaces is 0' as_user oci-run
	oci-run --rootfs /run/root -- true
}

test_4_user_namespaces_for_root_only() {
	setting kernel/unprivileged_userns_clone 0
	refused 'unprivileged_userns_clone is 0' as_user oci-run
	has "$(as_user picket doctor || true)" 'unprivileged_userns_clone is 0'
}

# This cannot be undone, so it comes last.
test_5_yama_at_3() {
	setting kernel/yama/ptrace_scope 3
	refused 'ptrace_scope is 3' oci-run
	eq "$(status picket doctor 2>findings)" 1
	grep '^FAIL *ptrace .*ptrace_scope is 3' findings
	lacks "$(grep -v 'not installed' findings | cut -c1-3)" ok
}

test_steps_of_the_clock() {
	while sleep 1; do date -s "@$(($(date +%s) + 86400))" >/dev/null; done &
	CLOCK_STEPS=1 "$build/guest-tests" clock_steps
	oci-run --mount "$build:/opt/tests" --env CLOCK_STEPS=1 --workdir /tmp -- \
		/opt/tests/guest-tests clock_steps
}

run_tests "$@"
