#!/bin/bash
# What is read from a disk overlay's store, outside the sentry: its changes, and its snapshots.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need jq python3
isolate "$@"
# Keeps the key that seals snapshots off the host.
mkdir -p /run/lib/dpkg
mount --bind /var/lib/dpkg /run/lib/dpkg
mount --rbind /run/lib /var/lib

pk() { timeout 100 picket --root "$PWD/state" "$@"; }
delete_all() { for id in $(pk list -q); do pk delete --force "$id" || true; done; }

# launch NAME [FLAG...]
launch() {
	oci-run --root "$PWD/state" --name "$1" --detach "${@:2}" >/dev/null
}

start() {
	trap delete_all EXIT
	mkdir -p work
	launch "$1" --overlay disk --mount "$PWD/work:/work:overlay" --workdir /work "${@:2}"
}

call() { pk exec "$1" bash -ec "$2"; }
save() { pk checkpoint --leave-running --image-path "$2" "$1"; }
listed() { pk diff "$1" | sort -k2 -s | paste -sd,; }
store_of() { jq -r .workFolder "state/$1/state.json"; }
has_stopped() { [ "$(pk state "$1" | jq -r .status)" = stopped ]; }
flip() { printf '\377' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

refused() {
	eq "$(status launch never --from "$1" 2>words)" 125
	has "$(<words)" "$2"
}

readonly describe='find . -mindepth 1 \( -type d -printf "%p d %m %U\n" \) -o -printf "%p %y %m %U %n %l\n" |
	sort; find . -type f -print0 | sort -z | xargs -0 sha256sum'

test_diff_is_exact_for_folders_that_were_made_again_or_moved_back() {
	mkdir -p work/{again,back/deep}
	echo old | tee work/again/{dropped,rewritten} work/back/{same,forged,deep/same} >/dev/null
	start box
	call box 'rm -r again; mkdir again; echo new >again/rewritten; echo new >again/added
		mv back away; touch -r away/forged stamp; echo new >away/forged; touch -r stamp away/forged
		rm stamp; mv away back'
	eq "$(listed box)" 'C /work,C /work/again,A /work/again/added,D /work/again/dropped,C /work/again/rewritten,C /work/back,C /work/back/forged'
	mv work gone
	has "$(listed box)" 'D /work/again,A /work/again,A /work/again/added,A /work/again/rewritten'
	has "$(listed box)" 'A /work/back/deep/same'
}

test_a_changed_file_is_listed_under_all_its_names() {
	mkdir -p work/far/away
	echo twin >work/twin
	ln work/twin work/far/away/twin
	start box --changes layer.tar
	call box 'echo more >>twin'
	eq "$(listed box)" 'C /work,C /work/far/away/twin,C /work/twin'
	pk delete --force box
	mkdir layer && tar xf layer.tar -C layer
	eq "$(stat -c %h layer/work/twin) $(xargs <layer/work/far/away/twin)" '2 twin more'
}

test_a_deleted_name_of_a_host_file_stays_uncounted() {
	mkdir work
	touch work/one
	ln work/one work/two
	ln work/one work/three
	start box
	eq "$(call box 'rm one; stat -c %h two')" 2
	save box snapshot
	launch fork --from snapshot
	eq "$(call fork 'stat -c %h two; echo >>two; rm two; stat -c "%h %s" three' | xargs)" '2 1 1'
}

test_a_layer_keeps_holes_and_odd_attribute_names() {
	local odd='["user.a b", "user.é", "user.a=b", "user.5%", "user.%25", "user.\n"]'
	start box --changes layer.tar
	call box "truncate -s 1T holes empty; echo middle | dd of=holes bs=1G seek=500 conv=notrunc status=none
		touch file; python3 -c 'import os; [os.setxattr(\"file\", n, n.encode()) for n in $odd]'"
	pk delete --force box
	(($(stat -c %s layer.tar) < 100000))
	mkdir layer && tar xf layer.tar --xattrs -C layer
	eq "$(stat -c %s layer/work/{holes,empty} | xargs)" "$((1 << 40)) $((1 << 40))"
	eq "$(dd if=layer/work/holes bs=1 skip=500G count=6 status=none)" middle
	python3 -c "import os; assert all(os.getxattr('layer/work/file', n) == n.encode() for n in $odd)"
}

test_what_is_intact_can_be_had_from_a_damaged_store() {
	start box --changes layer.tar
	call box 'echo lost >lost; echo kept >kept; touch late; sync'
	local store
	store=$(store_of box)
	rm "$(grep -rlx lost "$store/top/blobs")"
	flip "$store/top/journal" $(($(stat -c %s "$store/top/journal") - 3))
	eq "$(status pk diff box 2>words)" 1
	has "$(<words)" 'the journal of files is damaged'
	has "$(<words)" 'A /work/kept'
	picket-layer archive 3<"$store/top" 4<"$store/sealed" >salvaged.tar 2>words || eq $? 3
	has "$(<words)" '/work/lost: its data is damaged or missing'
	eq "$(tar xOf salvaged.tar work/kept)" kept
}

test_random_work_goes_on_through_checkpoints_and_restores() {
	local round shuffle=$top/tests/e2e/shuffle.py
	mkdir work
	(cd work && python3 "$shuffle" 1001 300 >/dev/null)
	cp -a work native
	start box
	for round in {1..6}; do
		(cd native && python3 "$shuffle" "$round" 200 && bash -c "$describe") >wanted
		call box "python3 - $round 200; $describe" <"$shuffle" | diff wanted -
		save box "step$round"
		rm -rf "step$((round - 1))"
		((round % 2)) || { pk delete --force box && launch box --from "step$round"; }
	done
	diff <(cd native && bash -c "$describe") <(call box "$describe")
}

test_open_and_mapped_files_go_on_after_a_checkpoint() {
	start box
	cat >work/holder.py <<-'END'
		import mmap, os
		log, unnamed, shared = open("log", "w", 1), open("unnamed", "w+"), open("shared", "w+b")
		os.unlink("unnamed"); shared.truncate(1); page = mmap.mmap(shared.fileno(), 1)
		while open("ask").read():
		    page[0] += 1; log.write("l"); log.flush(); unnamed.write("u"); unnamed.seek(0)
		    answer = f"{open('shared', 'rb').read()[0]} {open('log').read()} {unnamed.read()}"
		    with open("answer", "w") as file: file.write(answer)
	END
	local ask='echo >ask; cat answer'
	call box 'mkfifo ask answer; cp "$(realpath /usr/bin/python3)" python; ./python holder.py &>/tmp/errors &'
	eq "$(call box "$ask")" '1 l u'
	save box first
	eq "$(call box "$ask")" '2 ll uu'
	save box second
	eq "$(call box "$ask")" '3 lll uuu'
	launch early --from first
	launch late --from second
	eq "$(call early "$ask"),$(call late "$ask")" '2 ll uu,3 lll uuu'
}

test_snapshots_share_their_data_and_keep_few_packs() {
	start box
	call box 'for i in {1..40}; do head -c 100k /dev/urandom >$i; done; head -c 5M /dev/urandom >large'
	save box first
	for step in {1..16}; do
		call box "head -c 20k /dev/urandom >step$step"
		save box last
	done
	launch fork --from last
	(($(du -sk first/files.* last/files.* "$(store_of fork)" | awk '{ total += $1 } END { print total }') < 10500))
	(($(find last/files.* -type f | wc -l) <= 7))
	eq "$(call fork "$describe")" "$(call box "$describe")"

	call box 'rm large {1..30}'
	save box last
	(($(du -sk "$(store_of box)/sealed" | cut -f1) < 2000))
	launch old --from first
	eq "$(call old 'cat * | wc -c')" $((40 * 102400 + (5 << 20)))
}

test_a_copy_works_and_damage_is_refused() {
	start box
	call box 'echo precious >file'
	save box good
	local file
	for file in good/files.*/*; do
		rm -rf bad && cp -a good bad
		flip "bad/${file#*/}" 2
		touch -r "$file" "bad/${file#*/}"
		refused bad altered
		truncate -s 1 "bad/${file#*/}"
		refused bad truncated
		rm "bad/${file#*/}"
		refused bad 'No such file'
	done
	cp -r good /run/elsewhere
	launch copy --from /run/elsewhere
	save copy /run/elsewhere
	launch again --from /run/elsewhere
	eq "$(call again 'cat file')" precious

	flip "$(grep -lx precious good/files.*/*)" 2
	refused good altered
	eq "$(status pk checkpoint --image-path never box 2>words)" 1
	has "$(<words)" 'has been altered'
	call box 'echo mended >file'
	save box mended
}

test_a_checkpoint_that_fails_loses_no_later_write() {
	mkdir small
	mount -t tmpfs -o size=12m tmpfs small
	start box
	call box 'head -c 20M /dev/urandom >large; echo one >file'
	eq "$(status save box small/snapshot 2>words)" 1
	eq "$(find small -type f)" ''
	umount small
	has "$(<words)" 'No space'
	eq "$(ls "$(store_of box)/sealed")" ''
	call box 'echo two >>file'
	save box snapshot
	launch fork --from snapshot
	eq "$(call fork 'cat file' | xargs)" 'one two'
}

test_a_stopped_sandbox_has_its_changes() {
	start box
	call box 'echo one >sealed'
	save box snapshot
	call box 'echo two >later'
	kill -KILL "$(jq .warden.pid state/box/state.json)"
	retry 20 has_stopped box
	eq "$(listed box)" 'C /work,A /work/later,A /work/sealed'
}

# It has a sealed table, both kinds of pack, and a journal and blobs from after those.
test_the_sample_of_format_1() {
	local sample=$top/tests/samples/store-1 show='cat packed twin changed later moved/inner; readlink link
		stat -c "%a %u %h %Y" packed; stat -c %s holes; tail -c 4 holes; ls
		python3 -c "import os; print(os.getxattr(\"packed\", \"user.note\").decode())"'
	local wanted='packed packed first second later inner packed 640 12 2 981158400 200004 end
		changed holes later link moved packed twin kept'
	mkdir -p layer work/folder
	touch work/deleted
	picket-layer archive 3<"$sample/top" 4<"$sample/sealed" >layer.tar
	tar xf layer.tar --xattrs -C layer
	rm layer/work/.wh.{deleted,folder}
	eq "$(cd layer/work && bash -c "$show" | xargs)" "$(xargs <<<"$wanted")"

	mkdir -p state/@data/sandboxes/old
	cp "$top/tests/samples/setup-1.json" state/@data/sandboxes/old/setup.json
	cp -r "$sample" state/@data/sandboxes/old/work.sample
	cp -r work /run/work # where the setup has the mount
	oci-run --root state --resume old -- bash -c "$show; ! touch denied 2>/dev/null" >shown
	eq "$(xargs <shown)" "$(xargs <<<"$wanted")"
}

run_tests "$@"
