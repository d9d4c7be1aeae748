#!/bin/bash
# Access control lists and owners, between the host, the overlays and what is taken out of them.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need acl attr busybox-static jq
isolate "$@"
# Keeps the key that seals snapshots off the host.
mkdir -p /run/lib/dpkg
mount --bind /var/lib/dpkg /run/lib/dpkg
mount --rbind /run/lib /var/lib

run() { oci-run --root "$PWD/state" "$@"; }
pk() { picket --root "$PWD/state" "$@"; }
delete_all() { for id in $(pk list -q); do pk delete --force "$id" || true; done; }

as_user() {
	setpriv --reuid 54321 --regid 54321 --clear-groups env -u XDG_RUNTIME_DIR bin/oci-run \
		--root "$PWD/state" "$@"
}

start() {
	trap delete_all EXIT
	run --name box --detach --workdir /work "$@" >/dev/null
}

make_project() {
	mkdir -p "$1"/{shared,moved}
	echo text | tee "$1"/{edited,narrowed,cleared,moved/file} >/dev/null
	chmod 640 "$1"/{edited,narrowed,cleared,moved/file}
	setfacl -m u:1001:rw,g::- "$1"/{edited,narrowed,cleared,moved/file} ||
		skip 'the file system of the tests has no access control lists'
	setfacl -m d:g:2000:rwx "$1/shared"
}

readonly edits='umask 077; echo more >>edited; chmod g=r narrowed; setfacl -b cleared; mv moved there
	mkdir shared/new; touch shared/new/file own; setfacl -m u:7:r own; cp -a edited copy
	mkdir unpacked; tar --acls -c shared own | tar --acls -x -C unpacked'
readonly lists='find . -mindepth 1 | sort | xargs getfacl -n'

test_the_hosts_lists_are_honoured() {
	make_project work
	chgrp 2000 work/edited
	for mode in ro rw overlay; do
		start --mount "work:/work:$mode"
		eq "$(pk exec --user 1001:1001 box cat edited)" text
		eq "$(status pk exec --user 1002:2000 box cat edited)" 1
		echo open >work/later
		eq "$(pk exec --user 1001:1001 box cat later)" open
		setfacl -m u:1001:- work/later
		eq "$(status pk exec --user 1001:1001 box cat later)" 1
		rm work/later
		delete_all
	done
}

test_lists_change_as_on_linux_and_are_kept() {
	make_project linux
	(cd linux && sh -ec "$edits" && sh -c "$lists") >wanted
	make_project direct
	run --mount direct:/work:rw --workdir /work -- sh -ec "$edits"
	(cd direct && sh -c "$lists") | diff wanted -

	make_project work
	for overlay in memory disk; do
		start --overlay "$overlay" --mount work:/work:overlay --mount wanted:/wanted
		pk exec box sh -ec "$edits; $lists | diff /wanted -"
		pk checkpoint --image-path "saved-$overlay" box
		run --from "saved-$overlay" --name box --detach
		pk exec box sh -c "$lists | diff /wanted -"
		pk diff --tar layer.tar box
		mkdir "$overlay"
		tar --xattrs --xattrs-include='*' -xf layer.tar -C "$overlay"
		rm "$overlay"/work/.wh.moved
		(cd "$overlay/work" && sh -c "$lists") | diff wanted -
		delete_all
	done
}

test_an_edited_file_keeps_its_list_when_the_hosts_is_gone() {
	for overlay in memory disk; do
		make_project "$overlay"
		start --overlay "$overlay" --mount "$overlay:/work:overlay"
		pk exec box sh -c 'echo more >>edited'
		setfacl -b "$overlay/edited"
		rm "$overlay/edited"
		has "$(pk exec box getfacl -n edited)" user:1001:rw-
		delete_all
	done
}

test_the_ids_in_a_list_are_mapped() {
	make_project work
	setfacl -m u:101002:r work/edited
	chown 100000:100000 work/{edited,narrowed}
	busybox_root rootfs
	picket spec
	jq '[{containerID: 0, hostID: 100000, size: 65536}] as $map | .process.terminal = false
		| .linux += {uidMappings: $map, gidMappings: $map} | .linux.namespaces += [{type: "user"}]' \
		config.json >mapped
	mv mapped config.json
	set -- --bundle . --mount work:/work:rw --mount /usr --mount /lib --mount /lib64
	eq "$(run "$@" --user 1002 -- cat /work/edited)" text
	eq "$(status run "$@" --user 1001 -- cat /work/edited)" 1
	run "$@" -- /usr/bin/setfacl --set u::rw,u:7:r,g::-,o::- /work/narrowed
	has "$(getfacl -n work/narrowed)" user:100007:r--
}

test_apply_keeps_the_hosts_lists_and_names_the_guests() {
	make_project work
	setfattr -n user.note -v kept work/edited
	getfacl work/edited >before
	start --mount work:/work:overlay
	pk exec box sh -ec 'echo more >>edited; mkdir shared/new; touch shared/new/file'
	pk apply box /work work
	getfacl work/edited | diff before -
	eq "$(getfattr --only-values -n user.note work/edited)" kept
	pk exec box setfacl -m u:1001:r,m::rw narrowed
	eq "$(status pk apply box /work work 2>words)" 1
	has "$(<words)" 'access control list'
}

test_an_ordinary_users_guests_keep_their_owners_and_lists() {
	mkdir bin
	cp "$build"/{oci-run,picket-creator,picket-sentry} bin
	install -d -o 54321 -g 54321 state work
	setfattr -n user.note work || skip 'the file system of the tests has no extended attributes'
	as_user --mount work:/work:rw --workdir /work -- sh -ec \
		'mkdir folder; touch file back; chmod 444 file; chown 7:8 file folder back .; chown 0:0 back'
	as_user --user 7:8 --mount work:/work:rw -- touch /work/folder/new
	for mode in ro overlay; do
		eq "$(as_user --mount "work:/work:$mode" --workdir /work -- \
			sh -c 'stat -c %u:%g . file folder/new back; getfattr -d file' | xargs)" '7:8 7:8 7:8 0:0'
	done
	eq "$(stat -c %u work/file)" 54321
	as_user -- sh -ec 'echo text >/tmp/file; chmod 600 /tmp/file; setfacl -m u:7:r /tmp/file
		setpriv --reuid 7 cat /tmp/file'
}

test_a_size_is_never_stale_in_a_mount() {
	mkdir work elsewhere
	: >work/file
	start --mount work:/work
	# So many questions that the sentry watches the folder.
	pk exec box sh -c 'for i in $(seq 5000); do test -e file; done'
	for size in 1 2 3; do
		pk exec box stat file >/dev/null
		ln work/file elsewhere/link
		printf x >>elsewhere/link
		rm elsewhere/link
		eq "$(pk exec box stat -c %s file)" "$size"
	done
}

test_a_strangers_snapshot_does_not_pass_for_whole() {
	make_project work
	start --overlay memory --mount work:/work:overlay
	pk exec box sh -c 'rm edited; touch new'
	pk checkpoint --image-path saved box
	has "$(pk diff --from saved)" 'D /work/edited'
	rm /var/lib/picket-snapshot.key
	eq "$(status pk diff --from saved 2>words)" 1
	has "$(<words)" 'A /work/new'
	has "$(<words)" 'deletions are not listed'
}

run_tests "$@"
