#!/bin/bash
# oci-run --here, as a developer uses it.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need git util-linux
isolate "$@"

readonly user=4321

# A home with a key, a tool and a project, which becomes the current folder.
make_home() {
	mkdir -p parts home/{.ssh,.local/share/tool/bin,project}
	cp "$build"/{oci-run,picket,picket-{creator,sentry,layer,digest}} parts/
	echo key >home/.ssh/id
	printf '#!/bin/sh\nmkdir -p ~/.cache ~/.local/state && echo tool\n' | install /dev/stdin home/.local/share/tool/bin/tool
	git -C home/project init -q
	echo private | install -m 600 /dev/stdin home/project/file
	chown -R $user:$user home
	mkdir /run/people
	mount --mkdir --bind home /run/people/me
	own_path=/run/people/me/.local/share/tool/bin:$PWD/parts:/usr/bin:/bin
	trap 'umount -l /run/people/me; rm -r /run/people' EXIT
	cd /run/people/me/project
}

as_user() {
	setpriv --reuid $user --regid $user --clear-groups env -i HOME=/run/people/me \
		XDG_RUNTIME_DIR=/run/people/me PATH="$own_path" TOKEN=secret "$@"
}

readonly work='id -u; pwd; git status --short; cat file; echo more >>file; touch new; stat -c %u:%g . new file'
readonly worked="$user /run/people/me/project ?? file private $user:$user $user:$user $user:$user"

test_the_project_is_the_users_own_and_stays_unchanged() {
	make_home
	eq "$(as_user oci-run --here -- sh -ec "$work" | xargs)" "$worked"
	eq "$(ls; cat file)" $'file\nprivate'
	eq "$(as_user oci-run --here -- sh -c 'ls -A ~; echo "$TOKEN"; stat -c %u /usr/bin' | xargs)" 'project 0'
}

test_under_sudo_it_is_the_user_who_typed_it() {
	make_home
	eq "$(SUDO_UID=$user SUDO_GID=$user oci-run --here -- sh -ec "$work" | xargs)" "$worked"
}

test_a_tool_in_the_home_needs_one_mount() {
	make_home
	eq "$(as_user oci-run --here --mount /run/people/me/.local/share/tool -- tool)" tool
}

test_the_work_outlasts_a_restart_and_is_applied() {
	make_home
	as_user oci-run --here --name box --detach
	as_user picket exec box sh -c 'echo work >notes; touch ~/kept'
	as_user picket checkpoint --image-path ../parked box
	as_user oci-run --from ../parked --name box --detach
	eq "$(as_user picket exec box sh -ec 'git status --short notes; stat -c %u notes file ~/kept' | xargs)" \
		"?? notes $user $user $user"
	as_user picket apply box "$PWD" .
	as_user picket delete --force box
	eq "$(cat notes; stat -c %u notes)" $'work\n'$user
}

test_a_file_on_a_writable_mount_is_the_users_on_both_sides() {
	make_home
	as_user mkdir ../out
	eq "$(as_user oci-run --here --mount ../out:/out:rw -- sh -c 'touch /out/file; stat -c %u /out/file')" $user
	eq "$(stat -c %u ../out/file; as_user oci-run --mount ../out:/out -- stat -c %u /out/file)" $user$'\n0'
}

test_the_whole_home_is_refused() {
	make_home
	cd ..
	has "$(as_user oci-run --here -- true 2>&1 || true)" 'keys included'
}

run_tests "$@"
