#!/bin/bash
# The disk overlay as a file system: against Linux, at its limits, and across the sentry's death.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3
isolate "$@"

has_stopped() { picket --root state state box | grep -q '"stopped"'; }

# on_disk [FLAG...] SCRIPT: runs a script over ./work, on the files that the last such run left.
on_disk() {
	local run=(timeout 100 oci-run --root "$PWD/state" --data-root "$PWD/store")
	if [ ! -d store/sandboxes ]; then
		"${run[@]}" --name box --detach --mount "$PWD/work:/work:overlay" --workdir /work -- true >/dev/null
		retry 20 has_stopped
	fi
	"${run[@]}" --resume box "${@:1:$#-1}" -- bash -c "${!#}"
}

readonly describe='find . -mindepth 1 \( -type d -printf "%p d %m %U\n" \) -o -printf "%p %y %m %U %l\n" |
	sort; find . -type f -print0 | sort -z | xargs -0 sha256sum'

test_random_work_ends_as_on_linux_and_lasts() {
	local seed round shuffle=$top/tests/e2e/shuffle.py
	for seed in ${SEEDS:-1 51 52}; do
		rm -rf work native store state
		mkdir work
		(cd work && python3 "$shuffle" "100$seed" 600 >/dev/null && bash -c "$describe") >start
		cp -a work native
		for round in 2 3; do
			(cd native && python3 "$shuffle" "${round}0$seed" 400 && bash -c "$describe") >wanted
			on_disk "python3 - ${round}0$seed 400 && $describe" <"$shuffle" >got
			diff wanted got || fail "seed $seed"
		done
		diff start <(cd work && bash -c "$describe")
	done
}

test_what_was_changed_owes_nothing_to_the_host() {
	mkdir -p work/folder/deep
	echo one | tee work/{script,old,linked,folder/deep/file} >/dev/null
	on_disk 'chmod +x script; mv old new; ln linked link; mv folder moved'
	rm -r work/*
	eq "$(on_disk 'cat script new linked link moved/deep/file' | xargs)" 'one one one one one'
}

test_in_memory_too_what_was_changed_owes_nothing_to_the_host() {
	mkdir -p work/folder/deep
	echo one | tee work/{script,old,linked,touched,folder/deep/file} >/dev/null
	ln -s deep/file work/folder/link
	head -c 3M /dev/zero | tr '\0' x >work/folder/large
	oci-run --root "$PWD/state" --name box --detach --overlay memory --mount "$PWD/work:/work:overlay" >/dev/null
	trap 'picket --root state delete --force box' EXIT
	picket --root state exec box sh -ec 'cd /work; chmod +x script; mv old new; ln linked link; touch -c touched; mv folder moved'
	echo two | tee work/{script,old,linked,touched,folder/late} >/dev/null
	rm -r work/folder/{deep,link,large}
	eq "$(picket --root state exec box sh -c 'cd /work; cat script new link touched moved/link; ls moved; wc -c <moved/large' | xargs)" \
		'one one one one one deep large link 3145728'
	picket --root state diff --tar layer.tar box
	eq "$(tar xOf layer.tar work/{script,new,moved/deep/file} | xargs)" 'one one one'
}

test_in_memory_a_move_that_cannot_fit_takes_no_room() {
	mkdir -p work/folder
	head -c 700k /dev/urandom | tee work/folder/{a,b} >/dev/null
	eq "$(oci-run --root "$PWD/state" --disk 1M --mount "$PWD/work:/work:overlay" --workdir /work -- sh -c \
		'mv folder moved 2>&1 | grep -o "No space"; head -c 900k /dev/zero >fill && echo fits' | xargs)" 'No space fits'
}

test_a_full_memory_overlay_names_the_memory_limit() {
	oci-run --root "$PWD/state" --memory 96M --disk 1G -- sh -c 'head -c 90M /dev/zero >/big' 2>words || true
	has "$(<words)" 'raise --memory'
}

test_mappings_see_later_writes_on_both_overlays() {
	local overlay size script=$top/tests/e2e/overlay-mappings.py
	mkdir work
	for size in 16K 1M; do
		echo old | tee work/{own,others,threads,moved,by-mapping,rewritten} >/dev/null
		truncate -s $size work/*
		for overlay in disk memory; do
			eq "$(timeout 100 oci-run --root "$PWD/state" --overlay $overlay --mount "$PWD/work:/work:overlay" \
				--workdir /work -- python3 - <"$script")" coherent
		done
	done
	eq "$(cd work && python3 "$script")" coherent
}

test_numbers_times_and_attributes_last() {
	local show='stat -c "%n %i %a %u %g %h %s %y %t" file folder old device
		python3 -c "import os; print(os.getxattr(\"file\", \"user.\\n\"))"'
	mkdir work
	echo old >work/old
	on_disk 'echo data >file; mkdir folder; mknod device c 1 3; chown 12:34 file old; touch -d 2001-02-03 folder
		python3 -c "import os; os.setxattr(\"file\", \"user.\\n\", b\"value\")"; '"$show" >before
	has "$(<before)" "b'value'"
	has "$(<before)" "old $(stat -c %i work/old) 644 12 34"
	eq "$(on_disk "$show")" "$(<before)"
}

test_many_files_take_no_memory() {
	mkdir work
	on_disk --memory 48M 'python3 -c "
import os
for i in range(60000):
    if i % 100 == 0: os.mkdir(str(i // 100))
    os.close(os.open(f\"{i // 100}/file-{i}\", os.O_CREAT))"'
	test -s store/sandboxes/box/work.*/top/table
	eq "$(on_disk --memory 48M 'find . -type f | wc -l')" 60000
}

test_the_limit_holds_and_deleting_gives_the_room_back() {
	mkdir work
	on_disk --disk 8M '! head -c 9M /dev/zero >big && ! fallocate -l 1M more && ! mkdir $(seq 100)' 2>errors
	has "$(<errors)" 'raise --disk'
	on_disk --disk 8M '! head -c 1M /dev/zero >more && rm big && head -c 7M /dev/zero >big' 2>errors
}

test_a_mapping_cannot_pass_the_limit() {
	mkdir work
	eq "$(status on_disk --disk 8M 'python3 -c "
import mmap, time
file = open(\"sparse\", \"w+b\"); file.truncate(1 << 28); pages = mmap.mmap(file.fileno(), 0); file.close()
for i in range(256): pages[i << 20:(i + 1) << 20] = bytes(1 << 20); time.sleep(0.01)"' 2>errors)" 135
	(($(du -sm store | cut -f1) < 128))
}

test_a_full_host_disk_is_named_and_can_be_emptied() {
	mkdir work store
	mount -t tmpfs -o size=8m tmpfs store
	trap 'umount store' EXIT
	on_disk --disk 1G 'echo kept >kept; ! head -c 9M /dev/zero >big; rm big && head -c 6M /dev/zero >again' 2>errors
	has "$(<errors)" "the host's disk is full"
	eq "$(on_disk 'cat kept')" kept
}

test_a_denial_follows_a_moved_file_into_the_next_run() {
	mkdir -p work/keys
	echo secret >work/keys/private
	on_disk --deny-path /work/keys/private 'mv keys elsewhere'
	has "$(on_disk --deny-path /work/keys/private '! cat elsewhere/private 2>&1')" 'Permission denied'
}

test_a_damaged_journal_is_refused_with_the_cause() {
	mkdir work
	on_disk 'touch one two three'
	printf damage | dd of="$(echo store/sandboxes/box/work.*/top/journal)" bs=1 seek=100 conv=notrunc status=none
	eq "$(status on_disk true 2>errors)" 125
	has "$(<errors)" 'the journal of files is damaged'
}

run_tests "$@"
