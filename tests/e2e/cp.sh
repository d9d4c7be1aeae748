#!/bin/bash
# picket cp, both ways, with an image that has no tool for it.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need jq busybox-static
isolate "$@"

pk() { timeout 60 picket --root "$PWD/state" "$@"; }
call() { pk exec box sh -ec "$1"; }

# start [FLAG...]
start() {
	trap 'pk delete --force --discard box' EXIT
	busybox_root root
	oci-run --root "$PWD/state" --name box --detach --rootfs root --workdir /root "$@" >/dev/null
}

make_tree() {
	mkdir -p tree/{empty,deep/er}
	head -c 3M /dev/urandom >tree/deep/er/large
	echo text >tree/$'odd \n\xff:name'
	echo deletion >tree/.wh.name
	install -m 751 /dev/null tree/program
	truncate -s 100M tree/holes
	ln -s /etc/passwd tree/link
	chmod 555 tree/deep
	touch -d 2001-02-03 tree/program tree/deep
}

describe() { (cd "$1" && find . -mindepth 1 \( -type l -printf '%p %l\n' -o -printf '%p %M %T@\n' \) | sort); }

same_trees() {
	diff -r --no-dereference "$1" "$2"
	eq "$(describe "$2")" "$(describe "$1")"
}

test_a_tree_goes_in_and_comes_out_the_same() {
	start
	make_tree
	pk cp tree box:/tmp
	pk cp box:/tmp/tree back
	same_trees tree back
	(($(stat -c %b back/holes) < 100))
}

test_tar_streams_go_both_ways() {
	start
	make_tree
	ln tree/program tree/twin
	tar -C tree --format=posix -cz . | pk cp - box:new
	eq "$(call 'stat -c %h new/twin')" 2
	mkdir back
	pk cp box:new/. - | tar -C back -xp
	same_trees tree back
}

test_names_are_chosen_as_cp_chooses_them() {
	start
	mkdir folder
	echo one >folder/file
	pk cp folder/file box:renamed
	pk cp folder/file box:
	pk cp folder box:copy
	pk cp folder box:copy
	pk cp folder/. box:/tmp/
	eq "$(call 'find . /tmp -type f | sort' | xargs)" './copy/file ./copy/folder/file ./file ./renamed /tmp/file'
	pk cp box:/proc/version ./a:b
	has "$(<a:b)" picket
	has "$(pk cp folder box:renamed 2>&1 || true)" 'Not a directory'
	has "$(pk cp box:absent . 2>&1 || true)" 'absent: No such file'
	has "$(pk cp folder/file box:absent/ 2>&1 || true)" 'absent/: No such file'
	has "$(pk cp folder other 2>&1 || true)" 'ID:PATH'
}

test_copying_out_follows_no_link_and_makes_no_privileged_file() {
	start
	mkdir outside out
	echo kept >outside/file
	ln -s ../outside out/folder
	ln -s ../outside/file out/file
	ln outside/file out/twin
	call 'mkdir folder; for name in folder/file file twin; do echo guest >$name; done; chmod 6755 twin'
	eq "$(status pk cp box:/root/. out 2>errors)" 1
	has "$(<errors)" 'not copied: folder'
	eq "$(cat outside/* out/file out/twin | xargs)" 'kept guest guest'
	eq "$(stat -c %a out/twin)" 755
	eq "$(status pk cp box:file out/folder 2>errors)" 1
	has "$(<errors)" 'is a link'
	eq "$(ls outside)" file
}

test_deny_rules_and_the_user_apply_and_all_is_audited() {
	start --deny-path .env --user 1000 --workdir /tmp --audit log --audit-level effects
	mkdir folder
	touch folder/{.env,plain} root/etc/.env
	eq "$(status pk cp folder box: 2>errors)" 1
	has "$(<errors)" 'folder/.env: Permission denied'
	eq "$(call 'ls -A folder; stat -c %u folder/plain' | xargs)" 'plain 1000'
	eq "$(status pk cp box:/etc out 2>errors)" 1
	[ -e out/passwd ] && [ ! -e out/.env ]
	eq "$(status pk cp folder/plain box:/etc 2>errors)" 1
	pk delete --force box
	has "$(pk audit show --summary log)" /tmp/folder/plain
	has "$(pk audit show --verdict deny log)" .env
}

test_a_copy_has_the_rights_of_its_user_who_owns_what_is_made() {
	start
	call 'echo ann:x:1234:77::/:/bin/sh >>/etc/passwd; echo secret >/tmp/own; chmod 600 /tmp/own'
	mkdir tree
	echo text >tree/file
	pk cp --user ann tree box:/tmp
	pk cp -u 5:6 tree/file box:/tmp
	eq "$(call 'stat -c %u:%g /tmp/tree /tmp/tree/file /tmp/file' | xargs)" '1234:77 1234:77 5:6'
	eq "$(status pk cp --user ann box:/tmp/own own 2>complaint)" 1
	has "$(cat complaint)" 'Permission denied'
	eq "$(status pk cp --user nemo tree box:/tmp 2>complaint)" 1
	has "$(cat complaint)" 'no user "nemo"'
}

test_a_full_disk_or_a_short_stream_keeps_the_old_file() {
	start --disk 1M
	call 'echo old >file'
	head -c 2M /dev/urandom >file
	has "$(pk cp file box: 2>&1 || true)" 'file: No space left'
	eq "$(tar -c file | head -c 100K | status pk cp - box: 2>errors)" 1
	has "$(<errors)" 'tar stream'
	eq "$(call 'ls -A; cat file' | xargs)" 'file old'
	eq "$(tar -cP --transform 's|^|../|' errors | status pk cp - box:new 2>said)" 1
	has "$(<said)" 'leads outside'
}

test_a_paused_sandbox_is_refused() {
	start
	pk pause box
	has "$(pk cp box:/etc/passwd . 2>&1)" 'box is paused; resume it first'
}

test_a_checkpoint_in_the_middle_harms_neither() {
	start
	mkdir first second
	echo one >first/file
	echo two >second/file
	{
		tar -b 1 -c first | head -c 1536
		head -c 200K /dev/zero >first/filler
		tar -b 1 -c first/filler | head -c -1024
		retry 20 call 'test -e first/file' >&2
		pk checkpoint --leave-running --image-path snapshot box >&2
		tar -c second
	} | pk cp - box:
	eq "$(call 'cat first/file second/file' | xargs)" 'one two'
	pk rollback box snapshot
	eq "$(call 'cat first/file; ps | grep -c "picket-[f]iles" || true' | xargs)" 'one 0'
}

run_tests "$@"
