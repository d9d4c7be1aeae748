#!/bin/bash
# A guest that races the sentry, or follows links, gets nothing that it was not granted.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3 jq
isolate "$@"

make_tree() {
	mkdir -p granted/folder outside
	echo public >granted/folder/file
	echo public >granted/yes
	echo PRIVATE | tee outside/file >granted/not
}

# The child shares the page, and so changes the path during the parent's calls.
flipper='
import ctypes, mmap, os
page = mmap.mmap(-1, 4096)
page[:7] = b"/g/yes\0"
if os.fork() == 0:
    while True:
        page[3:6] = b"not"
        page[3:6] = b"yes"
path = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
libc, seen = ctypes.CDLL(None, use_errno=True), set()
while len(seen) < 2:
    for _ in range(1000):
        fd = libc.open(path, os.O_RDONLY)
        if fd >= 0:
            seen.add(os.read(fd, 9).decode().strip())
            os.close(fd)
        elif ctypes.get_errno() == 13:
            seen.add("denied")
print(*sorted(seen))'

test_an_argument_that_changes_during_the_call() {
	make_tree
	for lane in '--mailbox on' '--mailbox off' '--platform ptrace'; do
		rm -f log
		# shellcheck disable=SC2086
		eq "$(oci-run $lane --mount granted:/g --deny-path /g/not --audit log \
			--audit-level effects -- python3 -Sc "$flipper")" 'denied public'
		eq "$(jq -r 'select(.args.path == "/g/yes" or .args.path == "/g/not") |
			"\(.args.path) \(.verdict) \(.ret >= 0)"' log | sort -u | paste -sd,)" \
			'/g/not deny false,/g/yes allow true'
	done
}

test_a_folder_that_turns_into_a_link() {
	make_tree
	ln -s "$PWD/outside" granted/absolute
	ln -s ../outside granted/relative
	eq "$(oci-run --mount granted:/g:rw --workdir /g -- python3 -Sc '
import ctypes, os
AT_FDCWD, RENAME_EXCHANGE = -100, 2
if os.fork() == 0:
    swap = ctypes.CDLL(None).renameat2
    while True:
        for link in b"absolute", b"relative":
            swap(AT_FDCWD, b"folder", AT_FDCWD, link, RENAME_EXCHANGE)
seen = set()
while len(seen) < 2:
    for _ in range(2000):
        try: seen.add(open("folder/file").read().strip())
        except FileNotFoundError: seen.add("absent")
print(*sorted(seen))')" 'absent public'
}

test_a_folder_that_the_host_moves_out_leads_nowhere() {
	make_tree
	oci-run --mount granted:/g:rw --workdir /g/folder -- sh -c \
		'touch /g/ready; read -r _; cat ../file ../../outside/file /proc/self/cwd/../file; echo end' \
		< <(retry 20 test -e granted/ready && mv granted/folder outside/ && echo) >out 2>&1
	has "$(<out)" end
	lacks "$(<out)" PRIVATE
}

test_links_in_proc_stay_inside() {
	make_tree
	eq "$(oci-run --mount granted:/g --env "HERE=$PWD" -- sh -c 'exec 5</g
		for link in /proc/self/root /proc/1/root/.. /proc/self/cwd/.. /proc/self/fd/5/.. \
			/proc/self/fd/0/.. /dev/stdin/..; do
			cat "$link$HERE/outside/file" "$link/outside/file" "$link/file"
		done 2>/dev/null; readlink /proc/self/fd/0 | grep -c "$HERE"' <granted/yes)" 0
}

test_a_read_only_stream_cannot_be_reopened_to_write() {
	make_tree
	oci-run -- sh -c 'echo changed >/proc/self/fd/0; chmod 777 /dev/stdin; true' <granted/yes 2>/dev/null
	eq "$(<granted/yes) $(stat -c %a granted/yes)" "public $(stat -c %a granted/not)"
}

test_no_device_node_reaches_the_host() {
	make_tree
	oci-run --mount granted:/g:rw -- mknod /g/made b 7 0 || true
	test ! -b granted/made
}

test_a_secret_that_the_host_replaces_stays_hidden() {
	mkdir p
	for mode in rw ro overlay; do
		echo first-s3cr3t >p/token
		echo public >p/readme
		oci-run --name "renewed-$mode" --detach --mount "p:/w:$mode" --secret TOKEN=p/token@api.example.org
		echo second-s3cr3t >draft
		mv draft p/token
		eq "$(picket exec "renewed-$mode" sh -c 'cat /w/* 2>/dev/null; grep -rs s3cr3t /w')" public
		eq "$(picket diff "renewed-$mode" 2>&1)" ''
		picket checkpoint --leave-running --image-path "saved-$mode" "renewed-$mode"
		picket rollback "renewed-$mode" "saved-$mode"
		lacks "$(picket exec "renewed-$mode" cat /w/token 2>&1)" s3cr3t
		picket delete --force "renewed-$mode"
	done
}

run_tests "$@"
