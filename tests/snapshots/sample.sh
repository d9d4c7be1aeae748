# shellcheck shell=bash disable=SC2154
# The sample snapshots of tests/samples, whose guest is sample.c.

# Makes ./root, the files beneath a sample's overlay.
sample_root() {
	local name
	mkdir -p root/{lower,tmp,mnt}
	for name in removed moved edited; do
		printf %s $name >root/lower/$name
	done
}

# sample_make FOLDER: makes a sample with the picket and oci-run that are on PATH.
sample_make() {
	gcc -O1 -Wall -Werror -D_GNU_SOURCE -static -nostdlib -ffreestanding -fno-stack-protector -s \
		-o root/sample "$top/tests/snapshots/sample.c"
	rm -f sample.log
	oci-run --name sample --rootfs root -- /sample >sample.log 2>&1 &
	retry 30 test -s sample.log
	eq "$(<sample.log)" ready
	picket exec --deny-path /note --deny-syscall sync --no-network sample /tmp/sample linger
	picket checkpoint --image-path "$1" sample
	wait $! || true
	rm root/sample
}

# sample_resume FOLDER: prints "all kept" if the guest finds everything as it left it.
sample_resume() {
	mkdir -p signal && touch signal/go
	oci-run --from "$1" --fork --no-inherit --rootfs root --mount signal:/mnt
}

# forge SNAPSHOT OFFSET: copies it to ./forged with a byte of the state inverted, and makes the
# checksums right again.
forge() {
	rm -rf forged && cp -a "$1" forged
	PYTHONPATH=$top/tests/snapshots python3 -B -c 'import mutate, pathlib, sys
folder = pathlib.Path("forged")
state = bytearray(next(folder.glob("state.*")).read_bytes())
state[int(sys.argv[1])] ^= 0xff
mutate.replace_state(folder, state)' "$2"
}
