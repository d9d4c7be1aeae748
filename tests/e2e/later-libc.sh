#!/bin/bash
# This build, run on Debian 13's C library, which makes other calls for the same functions.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
needs_root
if [ -z "${PICKET_ISOLATED:-}" ]; then
	need busybox-static iproute2 jq
	LATER_LIBC=$(debian_package trixie libc6) || true
	export LATER_LIBC
fi
isolate "$@"

readonly libraries=/usr/lib/x86_64-linux-gnu wanted='glibc 2.41'

with_later_libc() {
	[ -n "$LATER_LIBC" ] || skip "Debian 13's libc6 could not be fetched"
	! printf '%s\n' "$wanted" "$(getconf GNU_LIBC_VERSION)" | sort -CV ||
		skip "the host's own library is as late"
	# shellcheck disable=SC2016
	unshare --mount sh -ec 'mount -t overlay -o "lowerdir=$0$1:$1" overlay "$1"
		[ "$(getconf GNU_LIBC_VERSION)" = "$2" ]; shift 2; exec "$@"' \
		"$LATER_LIBC" $libraries "$wanted" "$@"
}

test_the_main_job() { with_later_libc "$top/tests/e2e/job.sh"; }

test_what_the_library_needs_behind_the_wall() {
	with_later_libc "$top/tests/e2e/walls.sh" the_c_library_needs_no_other_call
}

# Here the guests have that library too, and it is patched.
test_some_guest_tests() { WHERE=sandbox with_later_libc "$top/tests/guest/run" carried contents; }

run_tests "$@"
