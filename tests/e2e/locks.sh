#!/bin/bash
# Locks between guests, the host and other sandboxes. The scenes are in locks.py.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3
isolate "$@"

scene() { /usr/bin/python3 "$top/tests/e2e/locks.py" "$@"; }

test_each_kind_holds_both_ways() { scene both_ways; }
test_the_host_sees_the_sum_of_the_guests_locks() { scene ranges; }
test_locks_end_as_on_linux() { scene lifetimes; }
test_a_wait_ends_with_the_lock_or_a_signal() { scene waits; }
test_a_read_only_mount_and_a_folder() { scene read_only; }
test_private_files_keep_nobody_waiting() { scene private; }
test_a_bundles_plain_root() { scene plain_root; }
test_a_standard_stream() { scene stream; }
test_a_restore_takes_locks_again() { scene restore; }
test_sqlite_with_a_rollback_journal() { scene database delete; }
test_sqlite_with_a_write_ahead_log() { scene database wal; }

test_without_root() {
	mkdir bin home
	cp "$build"/{picket,oci-run} "$top/tests/e2e/locks.py" bin
	find "$build" -maxdepth 1 -name 'picket-*' -executable -type f -exec cp -t bin {} +
	chown 1000:1000 home
	cd home
	setpriv --reuid 1000 --regid 1000 --clear-groups \
		env -i HOME="$PWD" XDG_RUNTIME_DIR="$PWD" PATH="${PWD%/*}/bin:/usr/bin" python3 ../bin/locks.py both_ways
}

run_tests "$@"
