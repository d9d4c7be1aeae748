#!/bin/bash
# Mounts as the operator sees them: host folders, overlays, limits and the deny rules.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3

# in_work MODE [FLAG...] SCRIPT: runs a script in ./work, mounted in that mode.
in_work() {
	timeout 60 oci-run --mount "$PWD/work:/work:$1" --workdir /work "${@:2:$#-2}" -- bash -c "${!#}"
}

# start MODE [FLAG...]: starts a lasting sandbox over ./work, for `call`.
start() {
	name=files-$BASHPID
	trap 'picket delete --force "$name" || true' EXIT
	oci-run --name "$name" --detach --mount "$PWD/work:/work:$1" --workdir /work "${@:2}" >/dev/null
}

# call [FLAG...] SCRIPT
call() { timeout 60 picket exec "${@:1:$#-1}" "$name" bash -c "${!#}"; }

has_stopped() { ! picket state "$name" 2>&1 | grep -q '"running"'; }

make_tree() {
	mkdir -p work/{src/deep,old/inner,emptied,turned}
	echo main >work/src/main
	echo deep >work/src/deep/file
	echo inner >work/old/inner/file
	echo gone >work/emptied/gone
	echo child >work/turned/child
	echo twin >work/twin
	ln work/twin work/src/deep/twin
	echo plain >work/plain
	ln -s src/main work/link
	head -c 600000 /dev/urandom >work/large
}

# A script that prints all that a layer can say of the tree in which it runs.
readonly describe='find . -mindepth 1 \( -type d -printf "%p d %m %U\n" \) -o -printf "%p %y %m %U %n %l\n" |
	sort; find . -type f -print0 | sort -z | xargs -0 sha256sum'

readonly edits='set -e; echo more >>src/main; rm plain; mv old new; echo added >new/inner/added
	rm -r emptied; mkdir emptied; echo fresh >emptied/fresh; rm -r turned; echo file >turned
	echo again >>twin; ln -sfn new link; chmod 600 large; mkfifo fifo; ln src/main src/hard
	printf x | dd of=large bs=1 seek=300000 conv=notrunc status=none
	touch "$(printf "odd\377\nname")"; mkdir -p "$(printf "%0200d" 1)/$(printf "%0200d" 2)"'

# apply_layer TAR FOLDER: as the OCI image specification says.
apply_layer() {
	python3 - "$@" <<-'END'
		import os, shutil, sys, tarfile
		def is_folder(path): return os.path.isdir(path) and not os.path.islink(path)
		def remove(path):
		    if is_folder(path): shutil.rmtree(path)
		    elif os.path.lexists(path): os.unlink(path)
		with tarfile.open(sys.argv[1]) as layer:
		    for member in layer:
		        folder, name = os.path.split(os.path.join(sys.argv[2], member.name))
		        if name.startswith(".wh."):
		            remove(os.path.join(folder, name[4:]))
		            continue
		        if not (member.isdir() and is_folder(os.path.join(folder, name))):
		            remove(os.path.join(folder, name))
		        if member.islnk():
		            source = os.path.join(sys.argv[2], member.linkname)
		            os.link(source, os.path.join(folder, name), follow_symlinks=False)
		            continue
		        layer.extract(member, sys.argv[2], numeric_owner=True)
	END
}

test_an_overlay_leaves_the_host_alone_and_its_layer_gives_the_same_tree() {
	make_tree
	local before seen
	before=$(cd work && bash -c "$describe")
	seen=$(in_work overlay --changes layer.tar "$edits; $describe")
	eq "$(cd work && bash -c "$describe")" "$before"
	apply_layer layer.tar .
	eq "$(cd work && bash -c "$describe")" "$seen"
}

# An agent's turn: it edits, builds, tests and commits.
readonly turn='set -e; git mv lib source; sed -i s/lib/source/ Makefile; sed -i s/41/42/ source/answer.c
	rm -r docs; mkdir docs; echo new >docs/new; git rm -q old; ln -s answer latest; chmod +x check
	make -s; ./check; git add -A; git commit -qm second; git gc -q --prune=now'

test_work_on_a_repository_comes_out_as_a_layer() {
	need git make gcc libc6-dev
	local before seen state="git log --format=%s; git status --short; git fsck; $describe"
	mkdir -p work/{lib,docs/inner}
	echo 'int main(void) { return 41; }' >work/lib/answer.c
	printf 'answer: lib/answer.c\n\tcc -o $@ $<\n' >work/Makefile
	echo './answer || [ $? = 42 ]' >work/check
	touch work/{old,docs/inner/page}
	(cd work && git init -q && git config user.name test && git config user.email test@example.org &&
		git add -A && git commit -qm first)
	before=$(cd work && bash -c "$describe")
	seen=$(in_work overlay --changes layer.tar --env GIT_OPTIONAL_LOCKS=0 "$turn; $state")
	has "$seen" $'second\nfirst\n./.git d'
	eq "$(cd work && bash -c "$describe")" "$before"
	apply_layer layer.tar .
	eq "$(cd work && GIT_OPTIONAL_LOCKS=0 bash -c "$state")" "$seen"
	(cd work && ./check)
}

test_an_overlay_behaves_as_the_host_does() {
	make_tree
	local overlaid
	overlaid=$(in_work overlay "$edits; $describe")
	eq "$(in_work rw "$edits; $describe")" "$overlaid"
	eq "$(cd work && bash -c "$describe")" "$overlaid"
}

test_random_work_ends_as_on_the_host() {
	local seed mode shuffle=$top/tests/e2e/shuffle.py
	for seed in ${SEEDS:-1 2 15 51 52}; do
		rm -rf work native start
		mkdir start
		(cd start && python3 "$shuffle" "100$seed" 600 >/dev/null)
		cp -a start native
		(cd native && python3 "$shuffle" "$seed" 500 && bash -c "$describe") >wanted
		for mode in rw overlay; do
			rm -rf work
			cp -a start work
			in_work "$mode" --changes layer.tar "python3 - $seed 500 && $describe" <"$shuffle" >got
			diff wanted got
			[ "$mode" = rw ] || diff <(cd start && bash -c "$describe") <(cd work && bash -c "$describe")
			apply_layer layer.tar .
			diff <(cd native && bash -c "$describe") <(cd work && bash -c "$describe") || fail "seed $seed"
		done
	done
}

test_a_run_that_changes_nothing_has_an_empty_layer() {
	make_tree
	in_work overlay --changes layer.tar 'cat src/main >/dev/null; : >>plain'
	eq "$(tar tf layer.tar)" ''
}

test_changes_are_written_after_a_deadline() {
	mkdir work
	eq "$(status in_work overlay --changes layer.tar --timeout 1s 'echo saved >file; sleep 30')" 124
	eq "$(tar xOf layer.tar work/file)" saved
}

test_a_layer_leaves_out_what_it_cannot_hold() {
	mkdir work
	eq "$(status in_work overlay --overlay memory --changes layer.tar --disk 1M \
		'touch .wh.x kept; truncate -s 1T holes' 2>errors)" 125
	eq "$(tar tf layer.tar | xargs)" 'work/ work/kept'
	has "$(<errors)" '/work/.wh.x: '
	has "$(<errors)" '/work/holes: '
}

test_diff_lists_the_changes() {
	make_tree
	start overlay
	call 'echo >>src/main; rm plain; touch "$(printf "new\033[2J")"; touch brief; rm brief'
	picket diff "$name" >listed
	eq "$(grep -v new listed | sort | paste -sd,)" 'C /work,C /work/src,C /work/src/main,D /work/plain'
	has "$(<listed)" 'A /work/new'
	lacks "$(<listed)" $'\033'
}

test_a_full_overlay_gives_enospc_and_recovers() {
	make_tree
	eq "$(in_work overlay --disk 1M 'head -c 2M /dev/zero 2>&1 >fill | grep -o "No space"
		stat -c %s fill | cut -c1-2; rm plain fill && head -c 900k /dev/zero >fill && echo fits' | xargs)" \
		'No space 10 fits'
	has "$(in_work overlay --disk 1M 'for ((i = 0; i < 9999; i++)); do : >$i || break; done 2>&1')" 'No space'
}

test_files_in_memory_cannot_exhaust_the_memory_limit() {
	[ "$(id -u)" = 0 ] || skip 'needs root, for a cgroup'
	mkdir work
	eq "$(in_work overlay --memory 96M 'for file in fill /dev/shm/fill /dev/fill; do
		head -c 96M /dev/zero >$file; done 2>&1 | grep -c "No space"')" 3
}

test_a_read_only_mount_cannot_be_changed() {
	make_tree
	eq "$(in_work ro 'for change in "touch new" "rm plain" "chmod 0 plain" "mv plain x" "tee plain"; do
		$change </dev/null; done 2>&1 | grep -c Read-only')" 5
}

test_links_in_a_mount_do_not_lead_to_the_host() {
	mkdir work
	echo secret >outside
	ln -s ../outside work/relative
	ln -s "$PWD/outside" work/absolute
	eq "$(in_work rw 'cat relative absolute ../outside 2>&1 | grep -c "No such file"')" 3
}

test_a_folder_that_the_host_moves_away_leads_nowhere() {
	mkdir -p work/inner
	echo secret >outside
	in_work rw 'cd inner; touch ready; while [ -e /work/inner ]; do sleep 0.01; done; cat ../outside' \
		>seen 2>&1 &
	retry 20 test -e work/inner/ready
	mv work/inner moved
	wait $! || true
	has "$(<seen)" 'No such file'
}

# The host keeps swapping a folder with a link to the outside, and replacing a file.
test_host_renames_that_race_with_lookups_show_only_whole_states() {
	mkdir -p work/folder outside
	echo inside | tee work/folder/file >work/replaced
	echo secret >outside/file
	ln -s "$PWD/outside" work/link
	python3 -c 'import ctypes, os
while not os.path.exists("work/done"):
    ctypes.CDLL(None).renameat2(-100, b"work/folder", -100, b"work/link", 2)
    with open("work/next", "w") as file: file.write("inside\n")
    os.rename("work/next", "work/replaced")' &
	eq "$(in_work rw 'for i in {1..3000}; do
		{ read -r line <folder/file && echo "$line"; } 2>/dev/null
		[ -s replaced ] && read -r line <replaced && echo "$line" || echo missed
		done | sort -u; touch done')" inside
	wait $!
}

test_a_mount_point_that_is_a_link_stays_inside_the_root() {
	busybox_root root
	mkdir work outside
	touch work/file
	ln -s "$PWD/outside/made" root/point
	eq "$(timeout 60 oci-run --rootfs root --mount "$PWD/work:/point" -- ls /point/)" file
	eq "$(ls outside)" ''
}

test_a_device_node_in_a_mount_is_not_the_hosts() {
	[ "$(id -u)" = 0 ] || skip 'needs root'
	mkdir work
	mknod work/node c 240 0 # a number kept for experiments
	eq "$(status in_work rw 'cat node')" 1
	eq "$(status in_work rw 'mknod new c 1 3')" 1
}

# The guest first makes its cache hot, and then answers each line at once.
follow_host_edits() {
	mkdir -p work/folder
	echo 1 >work/folder/file
	coproc guest {
		in_work "$1" 'for i in {1..6000}; do [ -e folder/file ] && [ ! -e folder/new ]; done
			while read -r line; do eval "$line" 2>/dev/null || echo absent; done'
	}
	local answer
	ask() {
		echo "$1" >&"${guest[1]}"
		read -r answer <&"${guest[0]}"
		eq "$answer" "$2"
	}
	ask 'echo folder/*' folder/file
	for round in {1..30}; do
		printf "%${round}s" >work/folder/new
		ask 'stat -c %s folder/new' "$round"
		ask 'echo folder/*' 'folder/file folder/new'
		echo "$round" >work/folder/new
		mv work/folder/new work/folder/file
		ask 'cat folder/new' absent
		ask 'echo $(<folder/file)' "$round"
	done
	chmod 600 work/folder/file
	ask 'stat -c %a folder/file' 600
	mv work/folder work/other
	mkdir work/folder
	ask 'cat folder/file' absent
	ask 'cat other/file' 30
}

test_host_edits_show_at_once_in_a_mount() { follow_host_edits rw; }
test_host_edits_show_at_once_under_an_overlay() { follow_host_edits overlay; }

test_inotify_hears_of_host_edits() {
	mkdir work
	local mode listen='import ctypes, os
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
libc.inotify_add_watch(fd, b"/work", 8)
print("listening", flush=True)
print(os.read(fd, 256)[16:].strip(b"\0").decode())'
	for mode in ro overlay; do
		in_work "$mode" --env "LISTEN=$listen" 'python3 -c "$LISTEN"' >"$mode.log" &
		retry 20 grep -q listening "$mode.log"
		echo text >work/edited
		wait $!
		eq "$(tail -n 1 "$mode.log")" edited
	done
}

test_inotify_watches_nothing_that_could_hold_it() {
	mkdir work
	local watch='import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
events, ends = libc.inotify_init(), socket.socketpair()
for fd in events, ends[0].fileno():
    result = libc.inotify_add_watch(events, b"/proc/self/fd/%d" % fd, 2)
    print(result, errno.errorcode.get(ctypes.get_errno()), end=";")'
	eq "$(in_work ro --env "WATCH=$watch" 'python3 -c "$WATCH"')" '-1 EINVAL;-1 EINVAL;'
}

test_a_denied_file_stays_denied_under_every_name() {
	local mode
	for mode in overlay rw; do
		mkdir -p work/keys work/vault
		echo secret >work/keys/key
		echo secret >work/vault/item
		echo public >work/keys/other
		ln work/keys/key work/hard
		ln work/vault/item work/harder
		ln -s keys/key work/soft
		eq "$(in_work "$mode" --deny-path '/work/keys/k*' --deny-path /work/vault 'exec 2>/dev/null
			cat keys/key hard harder soft vault/item /proc/self/cwd/keys/key /proc/self/root/work/hard
			ln keys/key new; mv keys/key out; mv vault open; mv keys moved; cat new out open/item moved/*
			python3 -c "import os; print(open(\"/proc/self/fd/%d\" % os.open(\"moved/key\", os.O_PATH)).read())"
			rm -f moved/key; ls moved' | xargs)" 'public key other'
		rm -r work
	done
}

# reach [FLAG...] 'VERB WORD...': runs reach.py in the lasting sandbox, and prints the distinct ends.
reach() {
	call "${@:1:$#-1}" "python3 - ${!#}" <"$top/tests/e2e/reach.py" >reached || echo failed
	cat reached >&2
	cut -d' ' -f1 reached | sort -u | xargs
}

# Each name in $secrets leads to a file that the rules in $denials cover.
readonly secrets='keys/key hard soft vault/item harder app/.env'
readonly denials=(--deny-path '/work/keys/k*' --deny-path /work/vault --deny-path .env)

make_secrets() {
	rm -rf work
	mkdir -p work/{keys,vault,app}
	echo secret | tee work/{keys/key,vault/item} >work/app/.env
	ln work/keys/key work/hard
	ln work/vault/item work/harder
	ln -s keys/key work/soft
}

test_no_way_leads_to_a_file_that_the_sandbox_is_denied() {
	local mode
	for mode in overlay rw; do
		make_secrets
		start "$mode" "${denials[@]}"
		eq "$(reach "read $secrets")" EACCES
		call 'mv keys moved; mv app other'
		eq "$(reach 'read moved/key other/.env')" EACCES
		picket delete --force "$name"
	done
}

test_no_way_leads_to_a_file_that_one_call_is_denied() {
	local mode
	for mode in overlay rw; do
		make_secrets
		start "$mode"
		eq "$(reach "${denials[@]}" "read $secrets")" EACCES
		eq "$(reach "read $secrets")" ok
		call 'python3 - hold keys/key' <"$top/tests/e2e/reach.py" >"held-$mode" &
		retry 20 test -s "held-$mode"
		eq "$(reach "${denials[@]}" "borrow $(<"held-$mode")")" 'EACCES EPERM'
		eq "$(reach "borrow $(<"held-$mode")")" ok
		picket delete --force "$name"
		wait $! || true
	done
}

test_a_denied_link_is_not_followed() {
	mkdir -p work/{app,vault}
	echo secret >work/target
	ln -s ../target work/app/.env
	ln -s ../target work/vault/link
	eq "$(in_work ro --deny-path .env --deny-path /work/vault \
		'cat app/.env vault/link 2>&1 | grep -c "Permission denied"; stat -c %F app/.env' | xargs)" '2 symbolic link'
}

test_a_denial_for_one_call_follows_another_calls_rename() {
	mkdir work
	echo secret >work/.env
	start overlay
	call --deny-path .env 'echo waiting; until [ -e renamed ]; do sleep 0.01; done; cat renamed' >seen 2>&1 &
	retry 20 grep -q waiting seen
	eq "$(call 'mv .env renamed; cat renamed')" secret
	wait $! || true
	has "$(<seen)" 'Permission denied'
}

test_a_read_only_call_cannot_write_and_the_next_can() {
	local mode before
	for mode in overlay rw; do
		mkdir -p work/folder
		echo text >work/file
		start "$mode"
		before=$(call "$describe")
		call --read-only 'echo quiet >/dev/null'
		eq "$(reach --read-only change)" EROFS
		eq "$(call "$describe")" "$before"
		eq "$(reach change)" ok
		picket delete --force "$name"
	done
}

test_a_denied_program_does_not_run() {
	mkdir work
	eq "$(in_work rw --deny-exec /bin/date 'ln -s /usr/bin/date link; for p in date ./link; do $p; done 2>&1 |
		grep -c "Permission denied"')" 2
}

# Holds a file of each awkward kind across a snapshot, and prints what became of them.
readonly holder='import ctypes, fcntl, mmap, os, time
def opened(name, text):
    fd = os.open(name, os.O_RDWR | os.O_CREAT)
    os.write(fd, text)
    return fd
deleted, locked = opened("deleted", b"deleted"), opened("locked", b"locked")
os.unlink("deleted")
shared = mmap.mmap(deleted, 7)
fcntl.flock(locked, fcntl.LOCK_EX)
fcntl.lockf(deleted, fcntl.LOCK_EX, 2, 1)
sealed = os.memfd_create("sealed", os.MFD_ALLOW_SEALING)
os.write(sealed, b"sealed")
fcntl.fcntl(sealed, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
os.setxattr("/tmp", "user.note", b"note")
listing, status = os.scandir("/usr/bin"), os.open("/proc/self/status", os.O_RDONLY)
first = next(listing)
os.mkdir("removed")
removed = os.open("removed", os.O_RDONLY)
os.rmdir("removed")
libc = ctypes.CDLL(None)
events = libc.inotify_init()
libc.inotify_add_watch(events, b".", 0x100)
os.mkdir("before")
os.mkdir("/tmp/ready")
while not os.path.exists("/tmp/go"):
    time.sleep(0.01)
shared[:1] = b"D"
os.mkdir("after")
print(os.pread(deleted, 9, 0), os.fstat(deleted).st_nlink, os.pread(sealed, 9, 0),
      fcntl.fcntl(sealed, fcntl.F_GET_SEALS), os.getxattr("/tmp", "user.note"), os.read(status, 5),
      len([first, *listing]) == len(os.listdir("/usr/bin")), os.fstat(removed).st_nlink,
      len(os.read(events, 999)), open("/proc/locks").read().count("WRITE"))'

test_files_come_through_a_snapshot() {
	local mode seen wanted="b'Deleted' 0 b'sealed' 8 b'note' b'Name:' True 0 64 2"
	for mode in overlay rw; do
		rm -rf work image
		make_tree
		mkdir work/keys
		echo secret >work/keys/key
		start "$mode" --deny-path /work/keys/key --env "HOLDER=$holder"
		call "$edits; python3 -c \"\$HOLDER\" >/tmp/said 2>&1 </dev/null &"
		[ "$mode" = rw ] || call 'mv keys /work/moved'
		retry 20 call 'test -e /tmp/ready'
		seen=$(call "$describe" 2>&1 || true)
		picket checkpoint --image-path image "$name"
		picket delete --force "$name"
		start "$mode" --deny-path /work/keys/key --from image --data-root data
		eq "$(call "$describe" 2>&1 || true)" "$seen"
		call 'touch /tmp/go'
		retry 20 call 'test -s /tmp/said'
		eq "$(call 'cat /tmp/said')" "$wanted"
		picket delete --force "$name"
	done
}

test_random_work_goes_on_after_a_snapshot() {
	local seed shuffle=$top/tests/e2e/shuffle.py
	for seed in ${SEEDS:-4}; do
		rm -rf work native image
		mkdir work
		(cd work && python3 "$shuffle" "100$seed" 600 >/dev/null)
		cp -a work native
		(cd native && python3 "$shuffle" "$seed" 400 >/dev/null && python3 "$shuffle" "7$seed" 300 &&
			bash -c "$describe") >wanted
		start overlay
		call "python3 - $seed 400" <"$shuffle" >/dev/null
		picket checkpoint --image-path image "$name"
		picket delete --force "$name"
		start overlay --from image --changes layer.tar
		call "python3 - 7$seed 300 && $describe" <"$shuffle" >got
		diff wanted got
		picket kill "$name" TERM
		retry 20 has_stopped
		picket delete --force "$name"
		apply_layer layer.tar .
		diff <(cd native && bash -c "$describe") <(cd work && bash -c "$describe") || fail "seed $seed"
	done
}

test_without_root_owners_are_remembered() {
	[ "$(id -u)" = 0 ] || skip 'needs root, to become another user'
	mkdir work parts
	cp "$build"/{oci-run,picket,picket-creator,picket-sentry} parts/
	chown nobody: . work
	eq "$(XDG_RUNTIME_DIR=$PWD timeout 60 setpriv --reuid nobody --regid nogroup --clear-groups \
		parts/oci-run --mount "$PWD/work:/work:rw" --workdir /work -- \
		bash -c 'touch file; chown 12:34 file; mv file moved; stat -c %u:%g moved /usr/bin' | xargs)" '12:34 0:0'
	eq "$(stat -c %U work/moved)" nobody
}

large_file() {
	mkdir -p "${1%/*}"
	head -c 24M /dev/zero | tr '\0' x >"$1"
}

test_a_long_copy_up_loses_no_write_and_hides_nothing() {
	large_file work/large
	eq "$(in_work overlay 'for i in 1 2 3; do echo $i >>large & done
		head -c 24M large | tr -d x | wc -c; wait; tail -c 6 large | sort; stat -c %s large' | xargs)" \
		"0 1 2 3 $(((24 << 20) + 6))"
}

# The room that it has taken so far shows that it is under way.
test_others_run_during_a_copy_up_and_a_kill_undoes_it() {
	large_file work/large
	cat >work/interrupt.py <<-'END'
		import os, sys
		def used(): return (lambda room: (room.f_blocks - room.f_bfree) * room.f_frsize >> 20)(os.statvfs("."))
		if not (child := os.fork()):
		    os.write(os.open("large", os.O_WRONLY | os.O_APPEND), b"y")
		    os._exit(0)
		while not used():
		    pass
		os.kill(child, 9)
		os.wait()
		print(used(), os.stat("large").st_size % 2)
	END
	retry 60 eval '[ "$(in_work overlay "python3 -S interrupt.py")" = "0 0" ]'
}

test_a_copy_up_that_does_not_fit_gives_its_room_back() {
	large_file work/large
	eq "$(in_work overlay --disk 16M 'echo more >>large || head -c 15M large >other && wc -c <large' 2>/dev/null)" \
		$((24 << 20))
}

# on_host_mounts SETUP SCRIPT: runs SCRIPT in ./work, after SETUP has mounted it in a private namespace.
on_host_mounts() {
	[ "$(id -u)" = 0 ] || skip 'needs root'
	mkdir work
	unshare --mount bash -ec "$1"'; oci-run --mount "$PWD/work:/work:rw" --workdir /work -- bash -ec "$0"' "$2"
}

test_a_large_host_files_space_is_free_when_its_removal_returns() {
	on_host_mounts 'mount -t tmpfs -o size=32m tmpfs work' 'python3 -Sc "import os
for round in range(5):
    with open(\"large\", \"wb\") as file: file.write(bytes(24 << 20))
    os.unlink(\"large\")
    assert os.statvfs(\".\").f_bfree == os.statvfs(\".\").f_blocks"'
}

test_large_files_are_changed_on_a_hosts_overlayfs_while_others_run() {
	local name
	for name in open chmod rename link truncate; do large_file "lower/$name"; done
	for name in {1..8}; do cp lower/open "lower/watched$name"; done
	cat >lower/watch.py <<-'END'
		import glob, os
		def is_seen_under_way(name):
		    before = os.statvfs(".").f_bfree
		    if not (child := os.fork()):
		        os.close(os.open(name, os.O_WRONLY))
		        os._exit(0)
		    seen = False
		    while not os.waitpid(child, os.WNOHANG)[0]:
		        seen |= 1 << 20 < (before - os.statvfs(".").f_bfree) * 4096 < 23 << 20
		    return seen
		print(any(map(is_seen_under_way, glob.glob("watched*"))))
	END
	mkdir top
	on_host_mounts 'mount -t tmpfs tmpfs top; mkdir top/{upper,work}
		mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work overlay work' \
		'echo 1 >>open & echo 2 >>open; wait; chmod 1755 chmod; mv rename renamed; ln link linked
		truncate -s 5 truncate; stat -c %s open renamed truncate; stat -c %a chmod; stat -c %h link
		python3 -S watch.py' >said
	eq "$(xargs <said)" "$(((24 << 20) + 4)) $((24 << 20)) 5 1755 2 True"
}

run_tests "$@"
