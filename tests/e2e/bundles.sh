#!/bin/bash
# What a bundle asks for is honoured, refused by name or warned about: mounts above all.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # jq and the guests' shells expand these
. "$(dirname "$0")/engine-lib.sh"
# shellcheck source=tests/e2e/bundle-lib.sh
. "$(dirname "$0")/bundle-lib.sh"

engine_isolate "$@"

# The root is read-only to guests, and these exist so that no test depends on another's.
mkdir rootfs/{a,b}

# mounted DESTINATION TYPE SOURCE OPTIONS [JQ-OBJECT]: prints a filter that adds the mount.
mounted() {
	echo ".mounts += [{destination: \"$1\", type: \"$2\", source: \"$3\", options: (\"$4\" | split(\",\"))} + ${5:-null}]"
}
proc_with() { echo "(.mounts[] | select(.type == \"proc\")).options = (\"$1\" | split(\",\"))"; }
ranges() { echo "[{containerID: 0, hostID: $1, size: 1000}]"; }
readonly powers='.process.capabilities[] += ["CAP_CHOWN", "CAP_DAC_OVERRIDE"]'

# A file system of the test's own, whose mounts propagate.
shared_volume() {
	mkdir volume
	mount -t tmpfs tmpfs volume
	mount --make-shared volume
	mkdir volume/later
	trap 'oci delete --force box; umount -lR volume' EXIT
}
mount_later() {
	mount -t tmpfs tmpfs volume/later
	echo there >volume/later/file
}

test_a_private_mount_shows_no_later_one() {
	shared_volume
	bundle 'exec pause' "$(mounted /a bind volume rbind,rprivate) | $(mounted /b bind volume rbind,rslave)"
	up box
	mount_later
	eq "$(oci exec box sh -c 'cat /b/later/file; ls /a/later')" there
}

test_a_private_root_makes_the_other_mounts_private() {
	shared_volume
	bundle 'exec pause' "$(mounted /a bind volume rbind) | .linux.rootfsPropagation = \"rprivate\""
	up box
	mount_later
	eq "$(oci exec box ls /a/later)" ''
}

test_a_propagated_mount_arrives_and_can_be_unmounted() {
	shared_volume
	bundle 'exec pause' "$(mounted /a bind volume rbind,rslave)"
	up box
	# Enough lookups that the sentry begins to trust its cache of the folder.
	oci exec box sh -c 'for n in $(seq 5000); do test -e /a/$n || test -e /a/later/file; done; true'
	mount_later
	mkdir -p volume/later/x/y
	eq "$(oci exec box sh -c 'cat /a/later/file; ls /a/later/x /a/later/x/y' | head -n 1)" there
	retry 20 umount volume/later
	eq "$(oci exec box ls /a/later)" ''
}

test_nosymfollow() {
	mkdir volume && echo followed >volume/file && ln -s file volume/link
	bundle 'cat /a/link; readlink /a/link; cat /b/link; grep " /a " /proc/mounts' \
		"$(mounted /a bind volume bind,nosymfollow) | $(mounted /b bind volume bind)"
	oci run box >out 2>errors
	has "$(<errors)" 'Too many levels of symbolic links'
	eq "$(head -n 2 out | xargs)" 'file followed'
	has "$(<out)" nosymfollow
}

test_access_times() {
	shared_volume
	bundle 'cat /a/a /b/b' "$(mounted /a bind volume bind,noatime) | $(mounted /b bind volume bind)"
	echo text | tee volume/a >volume/b
	touch -a -d @1000 volume/{a,b}
	oci run box
	eq "$(stat -c %X volume/a)" 1000
	(($(stat -c %X volume/b) > 1000))
}

test_hidepid() {
	local options wanted
	while read -r options wanted; do
		bundle 'exec pause' "$(proc_with "$options")"
		up box
		eq "$(oci exec --user 5:5 box sh -c 'ls /proc | grep -cx 1; cat /proc/1/cmdline >/dev/null 2>&1
			echo $?; grep -c ^Pid /proc/self/status' | xargs)" "$wanted"
		oci delete --force box
	done <<-END
		hidepid=0 1 0 1
		hidepid=noaccess 1 1 1
		hidepid=2 0 1 1
		hidepid=2,gid=5 1 0 1
		hidepid=ptraceable,gid=5 0 1 1
	END
}

test_subset_pid() {
	bundle 'exec ls /proc' "$(proc_with subset=pid)"
	eq "$(oci run box | xargs)" '1 self thread-self'
}

test_ramfs() {
	bundle 'echo kept >/a/f; cat /a/f; grep " /a " /proc/mounts | cut -d" " -f3' "$(mounted /a ramfs ramfs mode=700)"
	eq "$(oci run box | xargs)" 'kept ramfs'
}

test_overlay() {
	shared_volume
	mkdir volume/{lower,upper,work}
	echo old >volume/lower/f
	echo hunter2 >volume/lower/key
	[ "${runtime##*/}" != picket ] || global_flags=(--allow example.org --secret "KEY=$PWD/volume/lower/key@example.org")
	bundle 'echo new >>/a/f; cat /a/f; cat /a/key >/tmp/seen; true' \
		"$(mounted /a overlay overlay "lowerdir=$PWD/volume/lower,upperdir=$PWD/volume/upper,workdir=$PWD/volume/work")"
	eq "$(oci run box | xargs)" 'old new'
	eq "$(cat volume/{lower,upper}/f | xargs)" 'old old new'
	[ "${runtime##*/}" != picket ] || eq "$(<seen)" ''
}

test_an_overlay_works_on_after_a_checkpoint() {
	[ "${runtime##*/}" = picket ] || skip 'needs CRIU'
	shared_volume
	mkdir volume/{lower,upper,work}
	echo old >volume/lower/f
	bundle 'exec 3>/a/open; exec pause' \
		"$(mounted /a overlay overlay "lowerdir=$PWD/volume/lower,upperdir=$PWD/volume/upper,workdir=$PWD/volume/work")"
	up box
	retry 20 test -e volume/upper/open
	oci checkpoint --leave-running box
	eq "$(oci exec box sh -c 'echo new >>/a/f; cat /a/f' | xargs)" 'old new'
	[ ! -e volume/work/again ]
}

test_a_mount_with_an_id_mapping_of_its_own() {
	mkdir volume && touch volume/old && chown 7:8 volume/old
	bundle 'exec pause' "$(mounted /a bind volume bind,idmap "{uidMappings: $(ranges 2000), gidMappings: $(ranges 3000)}") |
		$(mounted /b bind volume bind)"
	up box || { has "$(<box.out)" 'cannot be id-mapped' && skip "$(<box.out)"; }
	eq "$(oci exec box sh -c 'exec 3</a/old 4</b/old; stat -Lc %u:%g /proc/self/fd/3 /proc/self/fd/4' | xargs)" '2007:3008 7:8'
	oci exec --user 2000:3000 box touch /a/new
	eq "$(stat -c %u:%g volume/new)" 0:0
	oci delete --force box
}

test_a_mount_with_the_containers_id_mapping() {
	mkdir volume && touch volume/old && chown 7:8 volume/old
	bundle 'stat -c %u:%g /a/old; touch /a/new; chown 5:6 /a/new' "$(mounted /a bind volume rbind,ridmap) | $powers |
		.linux.namespaces += [{type: \"user\"}] | .linux.uidMappings = $(ranges 2000) | .linux.gidMappings = $(ranges 3000)"
	oci run box >out 2>&1 || { has "$(<out)" 'cannot be id-mapped' && skip "$(<out)"; }
	eq "$(<out)" 7:8
	eq "$(stat -c %u:%g volume/new)" 5:6
}

test_a_hook_cannot_mount_on_the_host() {
	mkdir point
	bundle true '.hooks.createContainer = [{path: "/bin/sh",
		args: ["sh", "-c", "mount -t tmpfs tmpfs \($here)/point && touch \($here)/ran \($here)/point/f"]}]'
	oci run box
	test -e ran
	eq "$(ls point)" ''
}

test_what_cannot_work_is_named_and_leaves_nothing() {
	local words filter
	needs_picket
	while IFS='#' read -r words filter; do
		bundle true "$filter"
		refused "$words" oci run doomed
		nothing_is_left doomed
	done <<-END
		no option "noswap"#$(mounted /a tmpfs tmpfs noswap)
		"size=lots"#$(mounted /a tmpfs tmpfs size=lots)
		no option "hidepid=9"#$(proc_with hidepid=9)
		an overlay at /a#$(mounted /a overlay overlay lowerdir=/no/such:/folder)
		cannot be id-mapped#$(mounted /a bind /proc/sys bind "{uidMappings: $(ranges 1), gidMappings: $(ranges 1)}")
		overlapping#$(mounted /a bind . bind "{uidMappings: ($(ranges 1) + $(ranges 2)), gidMappings: $(ranges 1)}")
	END
}

test_what_is_ignored_is_warned_about() {
	needs_picket
	bundle 'exec pause' "$(mounted /a bind . bind,sync)"
	up box
	has "$(<box.out)" 'ignoring the option "sync" of /a'
	jq '.process | .args = ["true"] | .execCPUAffinity = {final: "0"}' config.json >process.json
	has "$(oci exec --process process.json box 2>&1)" 'ignoring execCPUAffinity'
	oci delete --force box
}

run_tests "$@"
