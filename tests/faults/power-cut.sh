#!/bin/bash
# Cuts the power of a virtual machine while a guest works, and finds all that it had synced.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/../e2e/lib.sh"
needs_root
# shellcheck source=build-aux/dev/vm.sh
. "$top/build-aux/dev/vm.sh"
need e2fsprogs

readonly cuts=${POWER_CUTS:-6}

# Copies the machine's console to `log`, and cuts the power once a round has synced that many steps.
cut_after() {
	local line count=0
	while IFS= read -r line; do
		echo "$line" >>log
		[[ $line != synced* ]] || ((++count != $1)) || kill -KILL "$(<"$root.pid")"
	done
}

test_nothing_that_was_synced_is_lost() {
	local root=$PWD/root round synced=0
	vm_make_root /src/tests/hosts/init
	busybox_root "$root/box"
	install -D "$top/tests/hosts/init" -t "$root/src/tests/hosts"
	install "$top/tests/faults/power-cut-guest" "$root/box/bin"
	mke2fs -q -t ext4 disk 256M
	VM_OPTIONS=(-drive 'file=disk,format=raw,if=none,id=disk' -device 'nvme,drive=disk,serial=1')
	RANDOM=${FAULT_SEED:-1}
	for ((round = 0; round <= cuts; round++)); do
		cat >"$root/commands" <<-END
			mkdir -p /var/lib/picket && mount -t ext4 /dev/nvme0n1 /var/lib/picket
			PATH=/src/build:\$PATH
			if [ $round = 0 ]; then
				oci-run --name box --detach --rootfs /box -- sleep 1d
			else
				picket list | grep stopped
				picket diff box >/dev/null
				oci-run --resume box
			fi
			picket exec box power-cut-guest $synced $((round < cuts))
		END
		: >log
		vm_run trixie max | cut_after $((5 + RANDOM % 40)) || true
		grep -q "^found $synced steps" log || fail "$(tail -n 15 log)"
		synced=$(sed -n 's/^synced \([0-9]*\)\.$/\1/p' log | tail -n 1 | grep . || echo "$synced")
	done
	echo "$synced synced steps outlasted $cuts power cuts" >&3
}

run_tests "$@" 3>&1
