#!/bin/bash
# oci-run --image and picket image, on layouts and archives. ./dev images has the registry's part.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/images/lib.sh
. "$top/tests/e2e/images/lib.sh"
need busybox-static jq python3 zstd attr bsdutils procps
isolate "$@"

as=()
run() { timeout 60 "${as[@]}" oci-run --root "$PWD/state" --data-root "$PWD/data" "$@"; }
pk() { timeout 60 "${as[@]}" picket --root "$PWD/state" --data-root "$PWD/data" "$@"; }
discard_all() { for id in $(pk list -q); do pk delete --force --discard "$id"; done; }
is_clean() { eq "$(find data/images -mindepth 1 ! -name drafts)" ''; }

# refused PART COMMAND...
refused() {
	[ "$(status "${@:2}" 2>errors)" != 0 ] || fail "not refused: ${*:2}"
	has "$(<errors)" "$1"
}

become_user() {
	mkdir bin
	cp "$build"/{oci-run,picket,picket-{creator,sentry,layer,unpack,diff}} bin/
	chown 54321:54321 .
	as=(setpriv --reuid 54321 --regid 54321 --clear-groups env -u XDG_RUNTIME_DIR PATH="$PWD/bin:/usr/bin")
}

check_tree() {
	local listing='cd /t; find . -mindepth 1 | sort | xargs stat -c "%n %A %u:%g %t:%T %Y"'
	rich_script zstd | make_image oci layout
	diff - <(run --image oci:layout -- sh -c "$listing" | sed 's/n\{251\}/N/; s/ 0:0 1600000000$//') <<-END
		./changed -rw-r--r-- 0:0
		./closed d--------- 0:0
		./closed/inner -rw-r--r-- 0:0
		./disk brw-rw---- 0:6 8:1 1600000000
		./$(printf 'e\xcc\x81')-N -rw-r--r-- 9:9
		./fifo prw-r--r-- 3:3
		./link lrwxrwxrwx 1000:1001
		./merged drwxrwsr-x 0:50
		./merged/lower -rw-r--r-- 0:0
		./merged/upper -rw-r--r-- 0:0
		./null crw-rw-rw- 0:0 1:3 1600000000
		./opaque drwxr-xr-x 7:9
		./opaque/kept drwxr-xr-x 0:0
		./opaque/kept/new -rw-r--r-- 0:0
		./opaque/new -rw-r--r-- 0:0
		./second -rwsr-xr-x 1000:1001
		./secret ---------- 0:42
		./setuid -rwsr-xr-x 1000:1001
		./to-file -rw-r--r-- 0:0
		./to-folder drwxr-xr-x 0:0
	END
	eq "$(run --image oci:layout -- sh -c 'cd /t; cat changed secret closed/inner null; stat -c " %h" second')" 'newhiddeninner 2'
	refused 'Permission denied' run --image oci:layout --user app -- cat /t/secret
	eq "$(find data/images \( -type b -o -type c -o -perm /6000 \))" ''

	# Changes are told against the image as guests see it.
	run --image oci:layout --changes out.tar -- sh -c 'cd /t; echo x >>secret; mv merged m; mv m merged; mv opaque o; rm -r o/kept; mv o opaque'
	eq "$(tar tvf out.tar --numeric-owner t/secret | cut -c1-15)" '---------- 0/42'
	eq "$(tar tf out.tar | grep -v '/$' | xargs)" 't/opaque/.wh.kept t/secret'
	pk image remove oci:layout
	eq "$(find data/images -mindepth 2)" ''
}

test_layers_make_the_tree() { check_tree; }

test_layers_make_the_tree_without_root() {
	become_user
	check_tree
}

test_extended_attributes_and_capabilities_hold() {
	local mounts=(--mount /usr --mount /usr/lib:/lib --mount /usr/lib64:/lib64)
	become_user
	{
		shell_layer
		echo 'file note own=4:4 x.user.colour=726564 x.security.selinux=00'
		echo 'file raw x.security.capability=0100000200200000000000000000000000000000'
	} | make_image oci layout
	eq "$(run --image oci:layout "${mounts[@]}" -- getfattr -dm- -ehex note raw | xargs)" \
		'# file: note user.colour=0x726564 # file: raw security.capability=0x0100000200200000000000000000000000000000'
}

test_the_configuration_is_honoured() {
	trap discard_all EXIT
	shell_layer | make_image oci layout config='{"Env": ["PATH=/bin", "A=1", "B=2"], "User": "app",
		"WorkingDir": "/new/work", "Entrypoint": ["echo", "entry"], "Cmd": ["own"]}'
	eq "$(run --image oci:layout)" 'entry own'
	eq "$(run --image oci:layout given)" 'entry given'
	eq "$(run --image oci:layout --entrypoint echo)" ''
	local facts='echo $A $B $HOME $(pwd) $(id -u) $(id -G)'
	eq "$(run --image oci:layout --entrypoint '' -e B=3 -- sh -c "$facts")" '1 3 /home/app /new/work 1000 1001 50'
	eq "$(run --image oci:layout --entrypoint sh -u 77 -w /tmp -- -c "$facts")" '1 2 / /tmp 77 0'
	run --image oci:layout --entrypoint '' --name box --detach
	eq "$(pk exec box sh -c "$facts")" '1 2 /home/app /new/work 1000 1001 50'
	pk exec -u root box sh -c 'echo ada:x:7:8::/ada: >>/etc/passwd; echo crew:x:9:ada,adam >>/etc/group'
	eq "$(for user in app 1000 app:staff 0 ada 77; do pk exec -u $user box sh -c 'echo $HOME $(id -u) $(id -G)'; done | paste -sd,)" \
		'/home/app 1000 1001 50,/home/app 1000 1001 50,/home/app 1000 50,/root 0 0,/ada 7 8 9,/ 77 0'

	shell_layer | make_image oci layout tag=prompt config='{"Cmd": ["/bin/sh"]}'
	run --image oci:layout:prompt --name idle --detach
	has "$(pk exec idle cat /etc/hosts)" localhost
	refused 'Read-only' run --image oci:layout:prompt --overlay none -- touch /new
	shell_layer | make_image oci layout tag=stranger config='{"User": "nobody"}'
	refused "the image's USER: no user \"nobody\"" run --image oci:layout:stranger
}

test_every_form_gives_one_image() {
	local id form
	for form in oci oci-archive docker-archive; do
		printf 'layer\nfile a\nlayer\n' | make_image $form $form
	done
	printf 'layer\nfile a\nlayer\n' | make_image oci many index=arm64,amd64
	gzip -k docker-archive
	id=$(pk image pull oci:oci)
	eq "$(pk image pull oci:./oci/:latest oci-archive:oci-archive docker-archive:docker-archive{:test,.gz} oci:many \
		docker-archive:/dev/stdin < <(cat docker-archive) | uniq)" "$id"
	eq "$(pk image list -q)" "$id"
	has "$(pk image list)" "oci:$PWD/oci:latest"
	pk image remove oci:many
	eq "$(pk image list --format json | jq '.[0].names | length')" 6
	pk image remove "${id:7:12}"
	eq "$(pk image list --format json)" '[]'
	refused 'no such image' pk image remove "$id"
}

test_a_source_is_read_again_only_when_it_changes() {
	{ shell_layer && echo 'file version text=1'; } | make_image oci layout
	has "$(script -qec "oci-run --root state --data-root data --image oci:layout sleep 0" /dev/null)" Unpacking
	rm layout/blobs/sha256/*
	eq "$(run --image oci:layout cat version 2>&1)" 1
	{ shell_layer && echo 'file version text=2'; } | make_image oci layout
	eq "$(run --image oci:layout cat version 2>&1)" 2
	rm -r layout
	eq "$(run --image oci:layout cat version)" 2
}

test_a_bad_image_is_refused_with_the_cause() {
	local lie form
	refused 'No such file' run --image oci:missing
	refused 'expected a registry' run --image ./folder
	refused 'no such image is stored' run --image 0123456789ab
	for lie in manifest config layer diff; do
		printf 'layer\nfile a\n' | make_image oci "$lie" lie="$lie"
		refused 'wrong digest' run --image "oci:$lie"
	done
	for form in oci-archive docker-archive; do
		printf 'layer\nfile a zeroes=99999\n' | make_image $form arm arch=arm64
		refused 'it is for linux/arm64' pk image pull $form:arm
	done
	head -c 700 arm >short
	refused 'damaged' pk image pull docker-archive:short
	echo layer | make_image oci several tag=one index=arm64,s390x
	echo layer | make_image oci several tag=two config='{"Env": 1}'
	echo layer | make_image oci several tag=three
	refused 'it is for linux/arm64, linux/s390x' pk image pull oci:several:one
	refused 'config.Env: expected a list' pk image pull oci:several:two
	refused 'add :TAG, one of: one two three' pk image pull oci:several
	refused 'no image with the tag "four"' pk image pull oci:several:four
	is_clean
}

# bad_layer PART ENTRY...
bad_layer() {
	printf '%s\n' layer "${@:2}" | make_image oci-archive bad.tar
	refused "$1" run --disk 1M --image oci-archive:bad.tar
}

test_a_layer_cannot_reach_out_of_its_tree() {
	mkdir outside
	echo mine >outside/file
	chmod -R a+w outside
	bad_layer 'cannot have ".."' 'file a/../../escaped'
	bad_layer 'leads out of the image' "symlink a to=$PWD/outside" 'file a/file'
	bad_layer 'leads out of the image' 'symlink a to=../../../../../../outside' layer 'file a/.wh.file'
	bad_layer 'no file of the image' "link a to=$PWD/outside/file"
	bad_layer 'cannot have ".."' 'link a to=../config.json'
	bad_layer 'must name a file' 'file .wh...'
	bad_layer 'within a whiteout' 'file .wh.n0/file'
	bad_layer 'levels of symbolic links' 'symlink a to=a' 'file a/b'
	bad_layer 'root must be a folder' 'symlink . to=/'
	bad_layer 'too long' "file $(printf 'd/%.0s' {1..1600})f"
	bad_layer 'twice --disk' 'file bomb zeroes=9000000'
	bad_layer 'twice --disk' 'file .wh.bomb zeroes=9000000'
	bad_layer '\x1b' "file $(printf '\e')[2J/.."
	eq "$(cat outside/*)" mine
	is_clean

	{ shell_layer && printf '%s\n' 'dir run' 'symlink var/run to=/run' layer 'file var/run/a text=in' \
		"symlink b to=$PWD/outside/file" 'file b text=side'; } | make_image oci good
	eq "$(run --image oci:good cat /run/a /b)$(cat outside/file)" insidemine
}

test_bad_input_is_refused_without_root_too() {
	become_user
	test_a_bad_image_is_refused_with_the_cause
	test_a_layer_cannot_reach_out_of_its_tree
}

test_sandboxes_and_snapshots_keep_their_image() {
	local id
	trap discard_all EXIT
	{ shell_layer && printf '%s\n' 'file version text=1\\n own=3:3 mode=4644'; } | make_image oci layout
	id=$(pk image pull oci:layout)
	run --image oci:layout --name box --detach
	pk exec box sh -c 'echo work >>version'
	has "$(pk diff --patch box)" $' 1\n+work'
	pk checkpoint --leave-running --image-path snapshot box
	eq "$(cat snapshot/image-id)" "$id"

	# The name moves on to another image.
	cp -r layout first
	shell_layer | make_image oci layout
	run --image oci:layout --name other --detach --overlay memory
	refused 'the sandbox other uses it' pk image remove oci:layout
	pk delete --force other
	run --image oci:layout --name other --detach
	refused "is of the image $id" pk rollback other snapshot
	pk delete --force other
	pk image remove oci:layout

	pk rollback box snapshot
	pk kill box KILL
	retry 20 eval '[ "$(pk state box | jq -r .status)" = stopped ]'
	rm -r state
	refused 'the sandbox box uses it' pk image remove "$id"
	eq "$(run --resume box -- cat version | xargs)" '1 work'
	pk delete box
	refused "the snapshot $PWD/snapshot needs it" pk image remove "$id"
	mv snapshot moved
	refused 'has been moved' pk image remove "$id"
	cp -r moved copy
	rm -r moved
	pk image remove "$id"

	refused "needs the image $id" run --from copy --files-only -- cat version
	refused "needs the image $id" run --from copy --files-only --image oci:layout -- cat version
	mv data earlier
	eq "$(run --from copy --files-only --image oci:first -- stat -c '%a %u %s' version)" '4644 3 7'
	has "$(pk diff --patch --from copy)" $' 1\n+work'
	mkdir checkout
	echo 1 >checkout/version
	pk apply --from copy / checkout
	eq "$(xargs <checkout/version)" '1 work'
}

has_draft() { compgen -G 'data/images/drafts/*/spool' >/dev/null; }
has_ended() { [[ $(ps -o stat= -p "$1") != [^Z]* ]]; }

# A pull from a pipe stays unfinished for as long as the test likes.
test_pulls_that_are_killed_or_at_once_leave_the_store_whole() {
	local helper puller pullers=()
	shell_layer | make_image oci-archive image.tar
	mkfifo pipe
	exec 3<>pipe
	picket --root state --data-root data image pull oci-archive:pipe 3>&- &
	puller=$!
	retry 20 has_draft
	helper=$(pgrep -P $puller)
	kill -KILL $puller
	wait $puller || true
	retry 20 has_ended "$helper"
	eq "$(pk image list -q)" ''

	ln image.tar again.tar
	for puller in image image image again again; do
		run --image oci-archive:$puller.tar echo ran >>output &
		pullers+=($!)
	done
	for puller in "${pullers[@]}"; do wait "$puller"; done
	eq "$(uniq -c output | xargs)" '5 ran'
	eq "$(pk image list -q | wc -l) $(ls data/images/drafts)" '1 '
}

test_a_full_disk_leaves_the_store_whole() {
	mount --mkdir -t tmpfs -o size=1M tmpfs data
	trap 'umount data' EXIT
	printf 'layer\nfile big zeroes=3000000\n' | make_image oci layout
	refused 'half of the room' pk image pull oci:layout
	refused 'No space left' pk --disk 1G image pull oci:layout
	is_clean
}

test_the_sample_of_format_1_loads() {
	mkdir data tools
	tar xf "$top/tests/samples/images-1.tar.gz" -C data
	cp "$(type -P busybox)" tools/
	eq "$(pk image list --format json | jq -r '.[0].names[0]')" oci:/tmp/sample
	eq "$(run --image oci:/tmp/sample --mount tools:/tools | xargs)" '/ 755 0:0 0:0 file 4750 1:2 0:0 link 777 3:4 0:0 null 666 0:0 1:3'
	eq "$(run --image oci:/tmp/sample --mount /usr --mount /usr/lib:/lib --mount /usr/lib64:/lib64 -u 0 -- \
		getfattr --only-values -n user.colour file)" red
}

run_tests "$@"
