#!/bin/bash
# The packet link's fence: which frames a sentry that has been taken over gets onto the wire.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 iproute2 nftables openssl jq curl
isolate "$@"
world_start
link=packet

readonly forge=(/usr/bin/python3 -S "$top/tests/e2e/network/forge.py")
readonly rules=(--allow={192.0.2.1:8080,udp://192.0.2.1:123,'[2001:db8::1]:8080',good.test}
	--allow={'GET 192.0.2.1:8082/a',192.0.2.0/24:8083} --deny 192.0.2.2)

in_box() { ip netns exec box "$@"; }
tables() { in_box nft list tables; }

# in_background FILE ARGUMENT...: runs forge.py until the test ends.
in_background() {
	ip netns exec world "${forge[@]}" "${@:2}" >"$1" &
	started+=($!)
	trap 'kill "${started[@]}"; ip -n box link delete spare 2>/dev/null || true' EXIT
}

# Leaves in `seen` the names of the frames that reach the bridge or a spare device.
send_as_rogue() {
	mkdir bin
	cp "$build"/{picket,picket-creator,picket-broker} bin/
	cp "$build/rogue-sentry" bin/picket-sentry
	ip -n box link add spare up type veth peer name far netns world
	ip -n world link set far up
	"${forge[@]}" write "$(in_box cat /sys/class/net/eth0/address)" \
		"$(in_box cat /sys/class/net/spare/ifindex)" >"$world/share/frames"
	in_background at-bridge watch box
	in_background at-spare watch far
	in_background /dev/null call
	for place in at-bridge at-spare; do retry 20 grep -qs ready "$place"; done
	bundle_write bundle box frames /grants/0/3/frames
	eq "$(timeout 30 bin/picket --link packet "${rules[@]}" run --bundle bundle rogue)" 'done'
	retry 20 grep -q last at-bridge
	cat at-* | grep -v ready >seen
}

test_a_rogue_sentry_gets_out_only_what_a_rule_allows() {
	looped=$(in_box cat /sys/class/net/lo/statistics/rx_packets)
	send_as_rogue
	eq "$(in_box cat /sys/class/net/lo/statistics/rx_packets)" "$looped"
	eq "$(<seen)" "$("${forge[@]}" passing)"
	eq "$(tables)" ''
}

# start NAME: a sandbox that has fetched a page, and stays.
start() {
	bundle_write "$1" box sh -c 'curl -s http://good.test/ >/dev/null; echo ready; exec sleep 60'
	picket --link packet --allow good.test run --detach --bundle "$1" "$1" >"$1.out"
	retry 20 grep -q ready "$1.out"
}

admitted() { in_box nft list set netdev picket admitted4; }

test_a_revoked_rule_takes_its_peers_with_it() {
	start revoked
	has "$(admitted)" '192.0.2.1 . tcp . 80'
	picket update --revoke good.test revoked
	lacks "$(admitted)" 192.0.2.1
	picket delete --force revoked
	eq "$(tables)" ''
}

test_it_stays_shut_after_a_move_to_the_relay_link() {
	start moved
	has "$(in_box nft list table netdev picket)" 'goto out'
	in_box nft 'add table ip mesh; add chain ip mesh c { type filter hook output priority 0; }; add rule ip mesh c counter'
	trap 'in_box nft delete table ip mesh' EXIT
	retry 20 eval '! in_box nft list table netdev picket | grep -q "goto out"'
	has "$(in_box nft list table netdev picket)" 'device "eth0"'
	picket delete --force moved
	eq "$(tables)" 'table ip mesh'
}

run_tests "$@"
