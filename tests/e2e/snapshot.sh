#!/bin/bash
# Snapshots from the outside: warm starts, forks, and snapshots that must be refused.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need busybox-static gcc jq python3
# shellcheck source=tests/snapshots/sample.sh
. "$top/tests/snapshots/sample.sh"
isolate "$@"
# Keeps the key that seals snapshots off the host.
mkdir -p /run/lib/dpkg
mount --bind /var/lib/dpkg /run/lib/dpkg
mount --rbind /run/lib /var/lib

# A server whose only state is in its memory: it answers each line of /tmp/ask with a count.
# shellcheck disable=SC2016
counter='mkfifo /tmp/ask /tmp/answer; n=0; while read -r _ </tmp/ask; do n=$((n + 1)); echo $n >/tmp/answer; done'
ask() { picket exec "$1" sh -c 'until test -p /tmp/answer; do sleep 0.01; done; echo >/tmp/ask; cat /tmp/answer'; }

# warm [FLAG...]: leaves a snapshot in ./warm of a counter that has reached 1.
warm() {
	oci-run --name first --detach "$@" -- sh -c "$counter"
	eq "$(ask first)" 1
	picket checkpoint --image-path warm first
}

remove() { printf '%s\n' "$@" | xargs -n 1 picket delete --force; }

refused() {
	eq "$(status oci-run --from "$1" --fork --name never --detach 2>words)" 125
	has "$(<words)" "$2"
	eq "$(picket list -q)" ''
}

flip_a_byte() {
	python3 -c 'import sys
with open(sys.argv[1], "r+b") as f:
    f.seek(f.seek(0, 2) // 2); byte = f.read(1); f.seek(-1, 1); f.write(bytes([byte[0] ^ 1]))' "$1"
}

test_forks_go_their_own_ways() {
	warm
	eq "$(picket list -q)" ''
	local before
	before=$(find warm -type f -exec sha256sum {} +)
	oci-run --from warm --name one --detach
	oci-run --from warm --name two --detach --fork
	eq "$(ask one) $(ask one) $(ask two)" '2 3 2'
	picket exec one touch /only-one
	eq "$(status picket exec two test -e /only-one)" 1
	remove one two
	eq "$(find warm -type f -exec sha256sum {} +)" "$before"
}

test_leave_running_and_roll_back() {
	oci-run --name agent --detach -- sh -c "$counter"
	eq "$(ask agent)" 1
	picket checkpoint --image-path warm --leave-running agent
	eq "$(ask agent)" 2
	picket checkpoint --image-path warm --leave-running agent
	eq "$(find warm -name 'state.*' -o -name 'files.*' | wc -l)" 2
	picket exec agent rm /etc/passwd
	picket delete --force agent
	oci-run --from warm --name agent --detach
	eq "$(ask agent)" 3
	picket exec agent test -e /etc/passwd
	picket delete --force agent
}

test_a_restore_in_the_foreground_has_the_new_streams_and_the_status() {
	oci-run --name first --detach -- sh -c 'touch /ready; read -r _ </dev/null
		until test -e /mnt/go; do sleep 0.02; done; echo resumed; exit 7'
	retry 10 picket exec first test -e /ready
	picket checkpoint --image-path warm first
	mkdir signal && touch signal/go
	eq "$(status oci-run --from warm --mount signal:/mnt 2>out)" 7
	eq "$(<out)" resumed
}

# The C library copies with `rep movsb`, which counts in a register that a call would destroy.
test_a_threaded_program_stopped_in_the_middle_of_a_copy() {
	oci-run --name copier --detach -- /usr/bin/python3 -Sc 'import threading, time
threading.Thread(target=time.sleep, args=[600], daemon=True).start()
source, target = bytearray(200000), bytearray(200000)
open("/tmp/ready", "w")
while True: target[:] = source'
	retry 20 picket exec copier test -e /tmp/ready
	for _ in {1..4}; do
		picket checkpoint --image-path warm copier
		oci-run --from warm --name copier --detach
		picket exec copier sleep 0.05
	done
	remove copier
}

test_restored_memory_is_remapped_as_on_linux() {
	gcc -D_GNU_SOURCE -O1 -Wall -Werror -pthread -o remap "$top/tests/e2e/snapshot-remap.c"
	mkdir signal && touch signal/go
	eq "$(./remap ready signal/go)" 'all kept'
	oci-run --name first --detach --mount remap:/remap -- /remap /tmp/ready /mnt/go
	retry 20 picket exec first test -e /tmp/ready
	picket checkpoint --image-path warm first
	eq "$(oci-run --from warm --mount signal:/mnt)" 'all kept'
}

test_a_narrowed_process_stays_narrow() {
	oci-run --name first --detach
	picket exec first sh -c 'echo text >/secret; mkfifo /go /said'
	picket exec --deny-path /secret --no-network first sh -c \
		'(read -r _ </go; cat /secret >/said 2>&1) >/dev/null 2>&1 &'
	picket checkpoint --image-path warm first
	oci-run --from warm --name second --detach
	has "$(picket exec second sh -c 'echo >/go; cat /said')" 'Permission denied'
	eq "$(picket exec second cat /secret)" text
	remove second
}

test_restore_with_a_bundle() {
	busybox_root rootfs
	picket spec
	jq --arg script "$counter" '.process.terminal = false | .process.args = ["sh", "-c", $script] |
		.mounts += [{destination: "/tmp", type: "tmpfs", source: "tmpfs"}]' config.json >edited
	mv edited config.json
	picket run --detach first
	eq "$(ask first)" 1
	picket checkpoint --image-path warm first
	picket --audit log restore --image-path warm --bundle . --detach second
	eq "$(ask second)" 2
	picket delete --force second
	eq "$(head -n 1 log | jq -r .snapshot)" "$(tail -c +19 warm/manifest | head -c 64)"
}

test_damage_is_refused() {
	warm --overlay memory
	local file
	for file in warm/*; do
		rm -rf bad && cp -a warm bad
		flip_a_byte "bad/${file#*/}"
		refused bad altered
		truncate -s 40 "bad/${file#*/}"
		refused bad truncated
		rm "bad/${file#*/}"
		refused bad 'No such file'
	done
	rm -rf bad && cp -a warm bad
	sed -i '1s/ [23]$/ 9/' bad/manifest
	refused bad 'needs a later Picket'
	flip_a_byte warm/memory.*
	refused warm altered
}

test_an_unlike_host_is_refused() {
	local format=12 first_tag=16 first_cpu_word=24
	cp /bin/sleep program
	oci-run --name first --detach --overlay memory --mount program:/program -- /program 600
	picket checkpoint --image-path warm first
	forge warm $format
	refused forged 'needs a later Picket'
	forge warm $first_tag
	refused forged 'at the field cpu.features'
	forge warm $first_cpu_word
	refused forged 'CPU features'
	echo >>program
	refused warm 'the mapped file /program: it has changed'
}

test_every_kind_of_object_is_kept() {
	sample_root
	sample_make made
	eq "$(sample_resume made)" 'all kept'
}

# A sample runs only on a host like the one that made it. Any other host reads and checks all of it
# before it names the difference, as the next test shows.
test_the_samples_of_each_format() {
	local sample
	sample_root
	for sample in "$top"/tests/samples/snapshot-[0-9]; do
		sample_resume "$sample" >words 2>&1 || true
		grep -E '^all kept$|CPU features|another vDSO' words || fail "$sample: $(<words)"
	done
}

test_an_unlike_host_checks_a_sample_to_its_end() {
	local vdso_hash=36 xstate_size=28
	sample_root
	forge "$top/tests/samples/snapshot-1" $vdso_hash
	sample_resume forged 2>words || true
	grep -E 'CPU features|another vDSO' words || fail "$(<words)"
	# The registers come last, so only a load that reaches them finds their size wrong.
	forge "$top/tests/samples/snapshot-1" $xstate_size
	has "$(sample_resume forged 2>&1)" 'damaged: it '
}

test_a_strangers_snapshot_gets_no_host_path() {
	mkdir shared
	warm --mount shared:/shared:rw
	cp -a warm copy
	oci-run --from copy --name own --detach --fork
	picket delete --force own
	rm /var/lib/picket-snapshot.key
	refused copy 'give --mount HOST:/shared'
	oci-run --from copy --mount shared:/shared --name named --detach --fork
	eq "$(ask named)" 2
	picket delete --force named
}

test_a_full_disk_harms_neither_the_sandbox_nor_the_last_snapshot() {
	mkdir disk && mount -t tmpfs -o size=64m tmpfs disk
	trap 'umount -l disk' EXIT
	oci-run --name agent --detach -- sh -c "$counter"
	eq "$(ask agent)" 1
	picket checkpoint --image-path disk/warm --leave-running agent
	cat /dev/zero >disk/filler || true
	eq "$(status picket checkpoint --image-path disk/warm agent 2>words)" 1
	has "$(<words)" 'No space left'
	eq "$(ask agent) $(ask agent)" '2 3'
	oci-run --from disk/warm --name earlier --detach
	eq "$(ask earlier)" 2
	remove agent earlier
}

test_shared_memory_that_cannot_be_read_within_the_limit_is_refused() {
	oci-run --name sparse --detach --memory 128M -- /usr/bin/python3 -c \
		'import mmap, signal; held = mmap.mmap(-1, 1 << 29); open("/tmp/ready", "w"); signal.pause()'
	retry 20 picket exec sparse test -e /tmp/ready
	eq "$(status picket checkpoint --image-path warm sparse 2>words)" 1
	has "$(<words)" '512 MiB of shared anonymous memory'
	picket exec sparse true
	remove sparse
}

# As after a reboot, the host's clock is behind the snapshot's.
test_the_monotonic_clock_never_goes_back() {
	local now=(/usr/bin/python3 -c 'import time; print(int(time.monotonic()))') before
	local ahead=(unshare --time --monotonic 1000000 --boottime 1000000 --fork)
	"${ahead[@]}" oci-run --name first --detach
	before=$("${ahead[@]}" picket exec first "${now[@]}")
	"${ahead[@]}" picket checkpoint --image-path warm first
	oci-run --from warm --name second --detach
	(($(picket exec second "${now[@]}") >= before))
	picket delete --force second
}

test_an_ordinary_user() {
	mkdir bin && cp "$build"/{oci-run,picket,picket-creator,picket-sentry,picket-digest,picket-layer} bin/
	install -d -o 54321 home
	mount -t tmpfs tmpfs /var/tmp
	cd home
	PATH=$PWD/../bin:/usr/bin:/bin XDG_RUNTIME_DIR=$PWD counter=$counter \
		setpriv --reuid 54321 --regid 54321 --clear-groups bash -ec "$(declare -f ask warm eq fail)
			warm; oci-run --from warm --name again --detach; eq \$(ask again) 2; picket delete -f again"
	umount /var/tmp
}

run_tests "$@"
