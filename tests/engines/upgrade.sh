#!/bin/bash
# A sandbox that the programs in $RELEASED started goes on working after an upgrade to this build.
# Run by `./dev upgrade`.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # jq and the guests' shells expand these
. "$(dirname "$0")/../e2e/engine-lib.sh"
# shellcheck source=tests/e2e/bundle-lib.sh
. "$top/tests/e2e/bundle-lib.sh"

engine_isolate "$@"

old() { "$RELEASED/picket" --root "$PWD/state" "${global_flags[@]}" "$@"; }
old_up() { old run --detach "$1" >"$1.out" 2>&1; }
pid_of() { oci state "$1" | jq .pid; }

all_is_gone() {
	nothing_is_left "$1"
	retry 10 eval '! pgrep picket- >/dev/null'
}

# joins ID: prints a filter that takes the network and IPC from that container.
joins() {
	echo ".linux.namespaces |= map(if .type == \"network\" then .path = \"/proc/$(pid_of "$1")/ns/net\"
		elif .type == \"ipc\" then .path = \"/proc/$(pid_of "$1")/ns/ipc\" else . end)"
}

test_it_can_be_inspected_and_entered() {
	global_flags=(--overlay memory)
	bundle 'echo made >/made; exec sleep 4321' '.root.readonly = false'
	old_up aged
	is aged running
	eq "$(oci list -q)" aged
	retry 10 prints 'sleep 4321' oci ps aged
	eq "$(oci ps --format json aged)" "[$(pid_of aged)]"
	has "$(oci diff aged)" 'A /made'
	eq "$(echo piped | oci exec -u 5 -e A=b aged sh -c 'echo $(id -u) $A $(cat /made -)')" '5 b made piped'
	eq "$(status oci exec aged sh -c 'exit 7')" 7
	eq "$(status oci exec --timeout 200ms aged sleep 60)" 124
	has "$(oci exec --read-only aged touch /more 2>&1)" Read-only
	refused 'executable file not found' oci exec aged no-such-command
	has "$(on_terminal "$runtime --root state exec -t aged sh -c '$await_size'")" sized-2
	oci update --pids-limit 77 aged
	eq "$(statistic aged pids.limit)" 77
	oci delete --force aged
	all_is_gone aged
}

test_one_that_was_created_can_be_started_and_signalled() {
	bundle 'trap "echo bye; exit" TERM; echo hi; while :; do sleep 1 & wait; done' \
		'.hooks.poststop = [{path: "/bin/touch", args: ["touch", $here + "/hooked"]}]'
	old create aged >out 2>&1
	oci start aged
	retry 10 grep -q hi out
	oci kill aged
	retry 10 is aged stopped
	grep bye out
	oci delete aged
	test -e hooked
	all_is_gone aged
}

test_one_that_was_paused_can_be_resumed_and_paused() {
	local count
	bundle 'while :; do echo; sleep 0.02; done'
	old_up aged
	old pause aged
	oci resume aged
	retry 10 longer_than "$(wc -l <aged.out)" aged.out
	oci pause aged
	sleep 0.1
	count=$(wc -l <aged.out)
	sleep 0.3
	eq "$(wc -l <aged.out)" "$count"
	oci delete --force aged
	all_is_gone aged
}

test_it_can_be_saved_and_restored() {
	"$RELEASED/oci-run" --root state --rootfs "$work/rootfs" --name aged --detach \
		--mount "$PWD:/here:rw" -- sh -c 'n=0; while :; do echo $((n += 1)) >>/here/counts; sleep 0.02; done'
	oci exec aged sh -c 'echo kept >/kept'
	oci checkpoint --image-path saved aged
	oci-run --root state --from saved --name young --detach
	eq "$(oci exec young cat /kept)" kept
	retry 10 longer_than "$(wc -l <counts)" counts
	oci delete --force young
	eq "$(awk '$1 != NR' counts)" ''
	rmdir state/@data/restored/* state/@data/restored state/@data
	all_is_gone young
}

test_its_snapshot_keeps_the_default_root_that_it_had() {
	mount -t tmpfs -o mode=755 tmpfs /opt
	cp "$(type -P sleep)" /opt/
	touch /etc/application.conf
	"$RELEASED/oci-run" --root state --name aged --detach -- /opt/sleep 1000
	oci checkpoint --image-path saved aged
	for _ in 1 2; do
		oci-run --root state --from saved --name young --detach
		oci exec young ls /opt/sleep /etc/application.conf
		oci checkpoint --image-path saved young
	done
	umount /opt
}

test_its_log_and_changes_are_finished() {
	"$RELEASED/oci-run" --root state --rootfs "$work/rootfs" --name aged --detach --audit log --changes changes.tar
	oci exec aged sh -c 'echo kept >/kept'
	oci delete --force aged
	picket audit verify log
	has "$(picket audit show log)" /kept
	eq "$(tar -xOf changes.tar kept)" kept
	all_is_gone aged
}

test_its_pod_can_be_joined_and_taken_apart() {
	bundle 'exec pause'
	old_up aged-infra
	bundle 'exec httpd -f -h /www' "$(joins aged-infra)"
	old_up aged-web
	eq "$(oci exec aged-web cat /www/index.html)" served
	bundle 'echo shared >/tmp/note; until wget -qO- http://127.0.0.1/; do sleep 0.1; done' "$(joins aged-infra)"
	eq "$(oci run young)" served
	eq "$(<note)" shared
	oci delete --force aged-web
	is aged-infra running
	oci delete --force aged-infra
	all_is_gone aged
}

# The shim of the release goes on running, and runs whichever picket is installed.
test_its_shim_drives_it_through_the_new_programs() {
	cp -r "$RELEASED" installed
	printf '%s\n' 'version = 2' 'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' \
		>"$work/containerd.toml"
	PATH=$PWD/installed:$PATH start_containerd
	image_archive $image /bin/sh | ctr images import - >/dev/null
	ctr run --runtime io.containerd.picket.v1 -d --null-io $image aged pause

	find "$build" -maxdepth 1 -type f -executable ! -name '*.*' -exec cp --remove-destination -t installed {} +
	eq "$(status ctr task exec --exec-id one aged sh -c 'exit 7')" 7
	ctr task pause aged
	ctr task resume aged
	ctr task rm -f aged
	ctr container rm aged
	kill "$(<"$work/containerd.pid")"
	all_is_gone aged
}

run_tests "$@"
