# shellcheck shell=bash disable=SC2154
# Virtual machines for tests: qemu in emulation, with no network, on one of Debian's kernels.
# Source it after tests/e2e/lib.sh. The machine's files are gathered in $root.

need qemu-system-x86 busybox-static cpio jq util-linux binutils

# vm_copy FOLDER PROGRAM...: with their libraries.
vm_copy() {
	local program
	for program in "${@:2}"; do
		install -D --strip "$program" "$root$1/${program##*/}"
		ldd "$program" | grep -o '/[^ ]*' | xargs cp -Ln --parents -t "$root"
	done
}

# vm_make_root INIT...: busybox, bash, the built programs in /src/build, and the tests' libraries.
vm_make_root() {
	local name
	mkdir -p "$root"/{run,src/{build-aux/dev,tests/e2e}}
	busybox_root "$root"
	for name in bash install jq rm setpriv unshare; do
		vm_copy /usr/bin "$(type -P "$name")"
	done
	ln -s /usr/bin/bash "$root/bin/bash"
	vm_copy /src/build "$build"/{picket,oci-run}
	for name in "$build"/picket-*; do
		[ ! -x "$name" ] || vm_copy /src/build "$name"
	done
	cp "$top"/build-aux/dev/lib.sh "$root/src/build-aux/dev/"
	cp "$top"/tests/e2e/*lib.sh "$root/src/tests/e2e/"
	echo 'user:x:1000:1000::/tmp:/bin/sh' >>"$root/etc/passwd"
	touch "$root/etc/picket-test-machine"

	# The first root file system cannot be pivoted away from, so all moves to a tmpfs.
	install /dev/stdin "$root/init" <<-END
		#!/bin/sh
		mkdir /new && mount -t tmpfs -o mode=755 tmpfs /new
		for entry in /*; do [ \$entry = /new ] || cp -a \$entry /new/; done
		exec switch_root /new $*
	END
}

# vm_run RELEASE CPU [KERNEL-ARGUMENT...]: prints what the machine does. $VM_OPTIONS are for qemu,
# whose pid is in $root.pid.
vm_run() {
	local package
	package=$(debian_package "$1" linux-image-cloud-amd64) || return
	(cd "$root" && chmod 755 . && find . | cpio --quiet -o -H newc -R 0:0) >"$root.cpio"
	timeout 1800 qemu-system-x86_64 -accel tcg -cpu "$2" -m 1G -nic none -nographic -no-reboot \
		-kernel "$package"/boot/vmlinuz-* -initrd "$root.cpio" -pidfile "$root.pid" "${VM_OPTIONS[@]}" \
		-append "console=ttyS0 loglevel=1 panic=-1 ${*:3}" </dev/null |
		sed -u 's/\r//g; s/\x1b[][0-9;?]*[a-zA-Z]//g'
}
