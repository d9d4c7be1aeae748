#!/bin/bash
# An agent's work outlasts kills, shutdowns and reboots, and no loss of it exits 0.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need jq procps strace
isolate "$@"

run() { timeout 60 oci-run --root "$PWD/state" --data-root "$PWD/data" "$@"; }
pk() { timeout 60 picket --root "$PWD/state" --data-root "$PWD/data" "$@"; }
call() { pk exec box bash -ec "$1"; }
has_stopped() { [ "$(pk state box | jq -r .status)" = stopped ]; }
discard_all() { for id in $(pk list -q); do pk delete --force --discard "$id"; done; }
warden() { jq .warden.pid state/box/state.json; }

# start [FLAG...]: a detached sandbox that has done some work.
start() {
	trap discard_all EXIT
	mkdir -p project
	run --name box --detach --mount project:/work:overlay --workdir /work "$@" >/dev/null
	call 'echo work >notes'
}

# end SIGNAL PID
end() {
	kill "-$1" "$2"
	retry 20 has_stopped
}

test_after_a_reboot_it_is_listed_and_resumes_with_its_settings() {
	start --deny-path /work/hidden --env KEPT=yes --pids 50 --changes out.tar
	end KILL "$(warden)"
	rm -r state
	has "$(pk list)" stopped
	has "$(pk diff box)" 'A /work/notes'
	eq "$(status run --name box -- true 2>errors)" 125
	has "$(<errors)" exists
	eq "$(cd / && oci-run --root "$OLDPWD/state" --data-root "$OLDPWD/data" --resume box)" box
	eq "$(call 'cat notes; echo $KEPT; cat /sys/fs/cgroup/pids.max; ! touch hidden 2>/dev/null' | xargs)" 'work yes 50'
	eq "$(status run --resume box 2>errors)" 125
	has "$(<errors)" 'not stopped'
	pk delete --force box
	eq "$(tar xOf out.tar work/notes)" work
	eq "$(find state data -mindepth 1)" ''
}

test_a_state_that_a_power_cut_emptied_is_made_again() {
	start
	end KILL "$(warden)"
	: >state/box/state.json
	eq "$(run --resume box -- cat notes)" work
	has_stopped
}

test_a_resume_that_fails_costs_nothing() {
	start
	end KILL "$(warden)"
	eq "$(status run --resume box -- no-such-command 2>errors)" 127
	eq "$(run --resume box -- cat notes)" work
}

test_a_live_sandbox_of_another_state_folder_is_left_alone() {
	start
	eq "$(picket --root other --data-root data list -q)" ''
	picket --root other --data-root data delete --force box
	eq "$(status oci-run --root other --data-root data --name box --detach 2>errors)" 125
	eq "$(call 'cat notes')" work
}

test_sigterm_is_an_orderly_end() {
	local process
	for process in picket-warden picket-sentry picket-stand-in; do
		rm -f out.tar log
		start --changes out.tar --audit log --audit-level effects
		end TERM "$(pgrep -f "^$process box")"
		eq "$(tar xOf out.tar work/notes)" work
		pk audit verify log
		pk delete box
	done
}

test_delete_writes_the_layer_that_a_killed_warden_could_not() {
	start --changes out.tar
	end KILL "$(warden)"
	pk delete box
	eq "$(tar xOf out.tar work/notes)" work
}

test_delete_does_not_overwrite_the_layer_of_a_later_run() {
	start --changes out.tar
	end KILL "$(warden)"
	run --changes out.tar -- touch /later
	eq "$(status pk delete box 2>errors)" 1
	has "$(<errors)" 'someone else has written it'
	eq "$(tar tf out.tar)" later
}

test_a_failed_start_and_a_second_sandbox_leave_the_file_alone() {
	run --changes out.tar -- touch /earlier
	eq "$(status run --changes out.tar -- no-such-command 2>errors)" 127
	start --changes out.tar
	eq "$(status run --changes ./out.tar -- true 2>errors)" 125
	has "$(<errors)" 'another sandbox is to write it'
	eq "$(tar tf out.tar)" earlier
	eq "$(pk list -q)" box
}

test_work_is_kept_until_there_is_room_for_its_layer() {
	mount --mkdir -t tmpfs -o size=1m tmpfs small
	start --changes small/out.tar
	echo earlier >small/out.tar
	touch -d yesterday small/out.tar
	call 'head -c 2M /dev/urandom >large'
	eq "$(status pk delete --force box 2>errors)" 1
	has "$(<errors)" 'No space left'
	eq "$(ls -A small):$(<small/out.tar)" out.tar:earlier
	mount -o remount,size=4m small
	pk delete box
	eq "$(tar xOf small/out.tar work/notes)" work
	umount small
}

test_what_a_layer_leaves_out_is_kept_until_discarded() {
	start --changes out.tar
	call 'touch .wh.name'
	eq "$(status pk delete --force box 2>errors)" 1
	has "$(<errors)" /work/.wh.name
	eq "$(tar xOf out.tar work/notes)" work
	has "$(pk diff box)" .wh.name
	pk delete --discard box
	eq "$(pk list -q)" ''
}

test_a_loss_in_memory_is_reported() {
	start --overlay memory --changes out.tar
	end KILL "$(warden)"
	eq "$(status pk delete box 2>errors)" 1
	has "$(<errors)" 'was not written'
	eq "$(pk list -q)" ''
}

test_rollback_keeps_the_name_the_settings_and_the_log() {
	picket audit keygen key >/dev/null
	start --deny-path /work/hidden --audit log --audit-key key --audit-level effects --changes out.tar
	pk exec --detach box sleep 1234 </dev/null >/dev/null 2>&1
	pk checkpoint --leave-running --image-path before box
	call 'echo spoiled >notes; touch mistake; pkill -x -f "sleep 1234"'
	pk rollback box before
	rm -r before
	eq "$(call 'cat notes; ls; pgrep -cf "^sleep 1234"; ! touch hidden 2>/dev/null' | xargs)" 'work notes 1'
	[ ! -e out.tar ]
	pk delete --force box
	eq "$(tar tf out.tar | xargs)" 'work/ work/notes'
	pk audit verify --key key.pub log
	has "$(<log)" mistake
	has "$(pk audit show --type resume log)" resume
}

# It connects to the old warden to end it, and then to the new one to start it.
test_a_rollback_that_is_killed_before_the_start_can_be_resumed() {
	start
	pk checkpoint --leave-running --image-path before box
	call 'echo later >notes'
	eq "$(status strace -o /dev/null -e inject=connect:signal=KILL:when=2 \
		picket --root "$PWD/state" --data-root "$PWD/data" rollback box before)" 137
	retry 20 has_stopped
	eq "$(run --resume box -- cat notes)" work
}

test_a_rollback_that_fails_keeps_the_files() {
	start
	pk checkpoint --leave-running --image-path before box
	call 'echo later >notes'
	eq "$(status pk rollback box absent 2>errors)" 1
	eq "$(call 'cat notes')" later
	mv project away
	eq "$(status pk rollback box before 2>errors)" 1
	mv away project
	eq "$(run --resume box -- cat notes)" later
}

test_guests_cannot_see_the_data_root() {
	start
	eq "$(run --name other --overlay disk --mount .:/all:rw -- ls -A /all/data/sandboxes)" ''
}

test_it_works_without_root() {
	mkdir parts
	cp "$build"/{oci-run,picket,picket-{creator,sentry,layer}} parts/
	chown nobody: .
	local as=(setpriv --reuid nobody --regid nogroup --clear-groups env HOME="$PWD" XDG_RUNTIME_DIR="$PWD")
	"${as[@]}" parts/oci-run --name box --detach --changes out.tar -- \
		sh -c 'echo work >/notes; chown 12:34 /notes; chmod 0 /notes' >/dev/null
	retry 20 test -e out.tar
	rm -r picket/box
	[ -d .local/state/picket/sandboxes/box ]
	retry 20 "${as[@]}" parts/picket state box
	eq "$("${as[@]}" parts/oci-run --resume box -- stat -c '%u:%g %a %s' /notes)" '12:34 0 5'
	"${as[@]}" parts/picket delete box
	eq "$(find .local/state/picket -mindepth 1)" ''
}

run_tests "$@"
