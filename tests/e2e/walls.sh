#!/bin/bash
# The second wall: what a sentry that has been taken over can do. tests/walls/rogue.c plays it.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
isolate "$@"

# The programs find their parts beside themselves, so a copy of oci-run starts the rogue.
set_up() {
	mkdir bin root ro rw outside
	cp "$build"/{oci-run,picket-creator,picket-audit,picket-broker} bin/
	cp "$build/rogue-sentry" bin/picket-sentry
	echo granted >ro/file
	echo private >outside/file
}

# rogue [FLAG...] ATTEMPT [ARGUMENT]
rogue() { timeout 20 bin/oci-run --rootfs root --mount ro:/ro --mount rw:/rw:rw "$@" 2>&1 || true; }

# Where the sentry has the two mounts: after the root and those of `picket spec`.
mounts=$(cd "$(mktemp -d /run/spec.XXXXXX)" && picket spec && grep -c '"destination"' config.json)
ro=/grants/0/$((mounts + 1))
rw=/grants/0/$((mounts + 2))

test_the_grants_work() {
	set_up
	eq "$(rogue read "$ro/file")" 'done'
	eq "$(rogue write "$rw/new")" 'done'
	test -e rw/new
}

test_no_path_leads_outside_the_grants() {
	set_up
	ln -s "$PWD/outside/file" rw/absolute
	ln -s ../outside/file rw/relative
	for path in "$PWD/outside/file" "$rw/../outside/file" "$rw/absolute" "$rw/relative" \
		"/../../..$PWD/outside/file" "/proc/self/root$PWD/outside/file" /etc/passwd \
		"/proc/self/cwd/..$PWD/outside/file" /proc/sys/kernel/hostname /proc/meminfo; do
		eq "$path $(rogue read "$path")" "$path ENOENT"
	done
}

test_read_only_grants_stay_so() {
	set_up
	eq "$(rogue write "$ro/file")" EROFS
	eq "$(rogue write "$ro/new")" EROFS
	eq "$(rogue chmod "$ro/file")" EROFS
	eq "$(rogue write /grants/0/0/new)" EROFS
	eq "$(rogue --mount outside:/o:overlay write "/grants/0/$((mounts + 3))/file")" EROFS
	eq "$(rogue chmod /proc/self/exe)" EROFS
}

test_no_device_can_be_made_or_opened() {
	set_up
	mknod rw/zero c 1 5
	eq "$(rogue read "$rw/zero")" EACCES
	[[ $(rogue device "$rw/null") == @(EACCES|EPERM) ]]
}

test_keys_and_the_log_are_out_of_reach() {
	set_up
	picket audit keygen rw/key >/dev/null
	echo hunter2 >rw/token
	local flags=(--audit rw/log --audit-key rw/key --secret TOKEN=rw/token@api.example.org)
	for file in key token log; do
		eq "$file $(rogue "${flags[@]}" read "$rw/$file")" "$file ENODATA"
		rm rw/log
	done
	eq "$(rogue "${flags[@]}" write "$rw/log")" EROFS
}

test_other_host_calls_end_it() {
	set_up
	has "$(rogue socket)" 'forbidden host call 41,'
	has "$(rogue exec /proc/self/exe)" 'forbidden host call 59,'
	has "$(rogue fork)" 'forbidden host call 56,'
	has "$(rogue ioctl)" 'forbidden host call 16,'
}

test_the_c_library_needs_no_other_call() {
	set_up
	eq "$(rogue library all)" 'done'
}

test_what_a_library_may_try_does_not_reach_the_host() {
	local fstat=5 prctl=157 clone3=435 fchmodat2=452 mseal=462 unassigned=600
	set_up
	for call in $fstat $prctl $clone3 $fchmodat2 $mseal $unassigned; do
		eq "$call $(rogue call "$call")" "$call ENOSYS"
	done
}

test_it_can_signal_nobody_outside() {
	set_up
	# The warden's pid is among the next few of the test's own namespace.
	eq "$(rogue signal $((BASHPID + 1000)))" ESRCH
}

test_a_guest_cannot_be_made_to_run_an_unlisted_call() {
	local sched_yield=24 getpid=39 getuid=102 sync=162
	set_up
	for platform in notify ptrace; do
		eq "$(rogue --platform $platform guest $sched_yield)" 'done'
		for call in $getpid $getuid $sync; do
			[[ $(rogue --platform $platform guest "$call") == E* ]]
		done
	done
}

test_malformed_messages_stop_the_sandbox() {
	set_up
	for kind in junk short request run status descriptor; do
		eq "$kind $(status bin/oci-run --rootfs root send "$kind" 2>words)" "$kind 125"
		has "$(<words)" 'the sentry broke the protocol'
	done
}

test_the_deadline_needs_no_help_from_it() {
	set_up
	eq "$(status timeout -s KILL 20 bin/oci-run --rootfs root --timeout 100ms ignore)" 124
}

run_tests "$@"
