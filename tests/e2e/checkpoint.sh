#!/bin/bash
# A checkpoint that succeeds can be restored, costs what has changed, and loses nobody's work.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need busybox-static gcc python3
# shellcheck source=tests/snapshots/sample.sh
. "$top/tests/snapshots/sample.sh"
isolate "$@"
# Keeps the key that seals snapshots off the host.
mkdir -p /run/lib/dpkg
mount --bind /var/lib/dpkg /run/lib/dpkg
mount --rbind /run/lib /var/lib

remove() { printf '%s\n' "$@" | xargs -n 1 picket delete --force; }
await() { retry 60 picket exec "$1" test -e "$2"; }

# python_box NAME SETUP [FLAG...]: a sandbox whose Python runs SETUP, and then what `tell` says.
python_box() {
	oci-run --name "$1" --detach "${@:3}" -- /usr/bin/python3 -Sc "import mmap, os
$2
os.mkfifo('/tmp/answer'); os.mkfifo('/tmp/ask')
while True:
    with open('/tmp/ask') as ask: code = ask.read()
    with open('/tmp/answer', 'w') as out: exec(code)"
	await "$1" /tmp/ask
}
# shellcheck disable=SC2016
tell() { picket exec "$1" sh -c 'echo "$0" >/tmp/ask; cat /tmp/answer' "$2"; }
ask() { tell "$1" "print($2, file=out)"; }

kib_added_by() { du -sk "$@" | awk 'END { print $1 }'; }

test_a_checkpoint_shares_the_memory_that_has_not_changed() {
	local sum='__import__("zlib").crc32(held)' one two
	python_box box 'held = bytearray(os.urandom(32 << 20))'
	one=$(ask box "$sum")
	picket checkpoint --image-path one --leave-running box
	tell box 'held[5 << 20] ^= 1'
	two=$(ask box "$sum")
	picket checkpoint --image-path two box
	(($(kib_added_by one two) < 8192))
	oci-run --from two --name box --detach
	picket checkpoint --image-path three box
	(($(kib_added_by two three) < 8192))

	rm -r two
	cp -r three copy
	oci-run --from one --name first --detach
	rm -r one
	oci-run --from three --name third --detach
	oci-run --from copy --name copied --detach --fork
	eq "$(ask first "$sum") $(ask third "$sum") $(ask copied "$sum")" "$one $two $two"
	remove first third copied
}

# A debugger leaves such a page. It is saved, but the page to which its patches jump is not.
test_a_page_of_patched_code_that_was_written_to_is_restored() {
	python_box box 'import ctypes
for _ in range(1000): os.getppid()
page = ctypes.cast(ctypes.CDLL(None).getppid, ctypes.c_void_p).value & -4096
with open("/proc/self/mem", "r+b", 0) as memory:
    os.pwrite(memory.fileno(), os.pread(memory.fileno(), 1, page), page)'
	picket checkpoint --image-path written box
	oci-run --from written --name box --detach
	eq "$(timeout 30 picket exec box sh -c 'echo "print(os.getppid(), file=out)" >/tmp/ask; cat /tmp/answer')" 0
	remove box
}

test_a_long_chain_keeps_few_files() {
	local step
	python_box box 'held = [bytearray(b"0" * (1 << 20)) for _ in range(18)]'
	for step in {0..17}; do
		tell box "held[$step][:] = bytes([$step + 1]) * (1 << 20)"
		picket checkpoint --image-path chain --leave-running box
	done
	(($(find chain -name 'memory.*' | wc -l) <= 16))
	oci-run --from chain --name again --detach
	eq "$(ask again 'sum(map(sum, held)) >> 20')" 171
	remove box again
}

test_the_memory_of_another_container_is_never_shared() {
	python_box one 'held = os.urandom(1 << 20)'
	python_box two ''
	picket checkpoint --image-path place --leave-running two
	rm -r place
	picket checkpoint --image-path place one
	picket checkpoint --image-path other two
	eq "$(find other -name 'memory.*' -links +1)" ''
}

test_scattered_pages_in_a_vast_mapping() {
	python_box box 'held = mmap.mmap(-1, 1 << 34, flags=mmap.MAP_PRIVATE | 0x4000)
held.madvise(mmap.MADV_NOHUGEPAGE)
for at in range(0, 9000 << 20, 1 << 20): held[at] = 1'
	picket checkpoint --image-path warm box
	(($(du -s --apparent-size --block-size=1M warm | cut -f1) < 100))
	oci-run --from warm --name box --detach
	eq "$(ask box 'sum(held[0 : 1 << 34 : 1 << 20])')" 9000
	remove box
}

test_another_containers_snapshot_is_not_replaced() {
	local name
	for name in one two; do
		oci-run --name $name --detach
		picket exec $name sh -c "echo $name >/work"
	done
	picket checkpoint one
	eq "$(status picket checkpoint two 2>words)" 1
	has "$(<words)" 'has a snapshot of the container one'
	oci-run --from checkpoint --name heir --detach
	oci-run --from checkpoint --name sibling --detach
	picket checkpoint heir
	eq "$(status picket checkpoint sibling)" 1
	eq "$(picket exec two cat /work) $(picket exec sibling cat /work)" 'two one'
	remove two sibling
}

test_a_snapshot_that_would_not_restore_is_not_kept() {
	mkdir shared
	oci-run --name box --detach --mount shared:/shared
	picket checkpoint --image-path warm --leave-running box
	cp warm/manifest before
	mv shared moved
	eq "$(status picket checkpoint --image-path warm box 2>words)" 1
	has "$(<words)" 'could not be restored'
	cmp warm/manifest before
	picket exec box true
	eq "$(picket list -q)" box
	mv moved shared
	picket checkpoint --image-path warm box
	eq "$(find /run/picket -mindepth 1)" ''
}

test_the_terminal_of_an_exec_hangs_up() {
	mkfifo keys
	oci-run --name box --detach
	picket exec --tty box sh -c 'trap "touch /hung-up; exit" HUP; touch /ready
		while :; do sleep 0.05; done' <>keys &
	await box /ready
	picket checkpoint --image-path warm box
	oci-run --from warm --name box --detach
	await box /hung-up
	remove box
}

test_execs_that_are_starting_do_not_fail_it() {
	oci-run --name box --detach
	for _ in 1 2; do
		(until [ -e stop ]; do picket exec box true || touch failed; done) &
	done
	for _ in {1..10}; do picket checkpoint --image-path warm --leave-running box; done
	touch stop
	wait
	[ ! -e failed ]
	remove box
}

test_a_file_mapped_for_writing_and_for_reading() {
	python_box box 'with open("/dev/shm/x", "w+b") as file:
    file.truncate(4096)
    maps = [mmap.mmap(file.fileno(), 0)]
with open("/dev/shm/x", "rb") as file: maps.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
with open("/dev/shm/x", "r+b") as file: maps.append(mmap.mmap(file.fileno(), 0))'
	picket checkpoint --image-path warm box
	oci-run --from warm --name box --detach
	tell box 'maps[0][9] = 7'
	eq "$(ask box '[view[9] for view in maps]')" '[7, 7, 7]'
	remove box
}

test_more_large_files_than_descriptors() {
	ulimit -n 200
	python_box box 'for i in range(250):
    with open(f"/dev/shm/{i}", "wb") as file: file.seek(1 << 20); file.write(bytes([i]))'
	picket checkpoint --image-path warm box
	oci-run --from warm --name box --detach
	eq "$(ask box 'all(open(f"/dev/shm/{i}", "rb").read()[-1] == i for i in range(250))')" True
	remove box
}

test_a_mapped_file_is_judged_by_its_contents() {
	mkdir shared && echo before >shared/data
	python_box box 'held = mmap.mmap(os.open("/shared/data", os.O_RDONLY), 0, prot=mmap.PROT_READ)' \
		--mount shared:/shared
	picket checkpoint --image-path warm box
	touch -r shared/data time
	touch -d 2001-01-01 shared/data
	oci-run --from warm --name box --detach
	eq "$(ask box 'held[:6]')" "b'before'"
	remove box
	echo 'after!' >shared/data
	touch -r time shared/data
	eq "$(status oci-run --from warm --fork --detach 2>words)" 125
	has "$(<words)" 'the mapped file /shared/data: it has changed'
	has "$(<words)" --files-only
}

# As an upgrade of the host's packages does. Python holds the one file open, and not the other.
test_mapped_files_that_the_host_has_replaced() {
	local kind
	for kind in ro,memory overlay,memory overlay,disk; do
		rm -rf shared warm && mkdir shared && echo before >shared/data
		echo 'int answer(void) { return 42; }' | gcc -shared -xc -o shared/library -
		python_box box 'import ctypes; library = ctypes.CDLL("/shared/library")
held = mmap.mmap(os.open("/shared/data", os.O_RDONLY), 0, flags=mmap.MAP_PRIVATE)' \
			--mount "shared:/shared:${kind%,*}" --overlay "${kind#*,}"
		echo 'after!' >shared/new && mv shared/new shared/data
		rm shared/library
		picket checkpoint --image-path warm box
		oci-run --from warm --name box --detach
		eq "$(ask box 'held[:6], library.answer()')" "b'before' 42"
		remove box
	done
}

# A forged hash makes the host's vDSO pass for another. `./dev hosts` has a real update.
test_the_clocks_under_another_vdso() {
	local vdso_hash=124
	gcc -D_GNU_SOURCE -O1 -Wall -Werror -pthread -o clocks "$top/tests/snapshots/clocks.c"
	oci-run --name box --detach --mount clocks:/clocks -- /clocks /tmp/ready /mnt/go
	await box /tmp/ready
	for _ in 1 2; do
		picket checkpoint --image-path warm box
		forge warm $vdso_hash
		oci-run --from forged --name box --detach
	done
	eq "$(picket exec box grep -c 'r-xp 00000000 00:00 0 *$' /proc/1/maps)" 2
	remove box
	mkdir signal && touch signal/go
	eq "$(oci-run --from forged --fork --mount signal:/mnt 2>&1)" 'all kept'
}

# shellcheck disable=SC2016
files_only() {
	oci-run --name box --detach --overlay "$1" -- sleep 600
	picket exec box sh -c 'echo small >/small; seq 99999 >/dev/shm/large; rm /etc/passwd'
	picket checkpoint --image-path warm box
	eq "$(oci-run --from warm --files-only sh -c \
		'echo $$ `cat /small` `tail -n 1 /dev/shm/large`; test ! -e /etc/passwd')" '1 small 99999'
	oci-run --from warm --files-only --name box --detach
	eq "$(picket exec box cat /small)" small
	lacks "$(picket ps box)" 600
	remove box

	truncate -s 4096 warm/memory.*
	eq "$(oci-run --from warm --files-only cat /small 2>words)" small
	has "$(<words)" 'is truncated'
	has "$(<words)" '/dev/shm/large is left out'
}

test_files_only_in_memory() {
	files_only memory
	has "$(oci-run --files-only true 2>&1)" 'needs --from'
}

test_files_only_on_disk() {
	files_only disk
	rm warm/state.*
	eq "$(oci-run --from warm --files-only cat /small 2>words)" small
	has "$(<words)" 'without its tmpfs mounts'
}

test_the_files_of_format_1() {
	local sample=$top/tests/samples/snapshot-1
	sample_root
	busybox_root root
	has "$(oci-run --from "$sample" --rootfs root --files-only cat /lower/edited)" edit
	lacks "$(oci-run --from "$sample" --rootfs root --files-only ls /lower)" removed
	rm root/lower/moved
	oci-run --from "$sample" --rootfs root --files-only true 2>words
	has "$(<words)" 'is left out'
}

run_tests "$@"
