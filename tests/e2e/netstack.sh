#!/bin/bash
# The packet link against Linux's own TCP/IP, over veth. WIRE_BYTES sizes the transfers under loss.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 iproute2 iputils-ping nftables openssl jq
isolate "$@"
world_start
link=packet

readonly bytes=${WIRE_BYTES:-20000000} peer=192.0.2.1 peer6=2001:db8::1 guest=192.0.2.20
readonly wire=(/usr/bin/python3 -S "$world/share/wire.py")
cp "$top/tests/e2e/network/wire.py" "$world/share/"
ip netns exec world "${wire[@]}" serve >"$world/wire" 2>&1 &
retry 20 grep -qs ready "$world/wire"

in_world() { ip netns exec world "$@"; }
in_guest() {
	sandbox --allow={,udp://,icmp://}{192.0.2.0/24,'[2001:db8::1]',198.51.100.1} -- "$@"
}
ask() { in_guest /usr/bin/python3 -S /mnt/wire.py "$@"; }

# Drops 5% each way, until the test ends.
lose_packets() {
	trap 'in_world nft delete table inet lossy' EXIT
	in_world nft -f - <<-END
		table inet lossy {
			chain in { type filter hook input priority 0; numgen random mod 100 < 5 drop; }
			chain out { type filter hook postrouting priority 0; numgen random mod 100 < 5 drop; }
		}
	END
}

test_data_arrives_intact_in_both_families() {
	eq "$(ask {upload,download}\ {$peer,$peer6}\ 20000000)" 'intact intact intact intact'
}

test_data_survives_loss() {
	lose_packets
	eq "$(ask {upload,download}" $peer $bytes")" 'intact intact'
}

# With offloads, a whole burst is lost or none of it.
test_data_survives_the_loss_of_single_segments() {
	lose_packets
	ip -n box link set eth0 gso_max_segs 1
	result=$(ask "upload $peer $bytes")
	ip -n box link set eth0 gso_max_segs 65535
	eq "$result" intact
}

test_a_peer_without_options() {
	in_world sysctl -qw net.ipv4.tcp_{sack,timestamps,window_scaling}=0
	lose_packets
	result=$(ask {upload,download}" $peer 1000000")
	in_world sysctl -qw net.ipv4.tcp_{sack,timestamps,window_scaling}=1
	eq "$result" 'intact intact'
}

test_a_closed_window_opens_again() {
	eq "$(ask "stall $peer 20000000")" intact
}

test_a_thousand_connections_at_once_each_way() {
	eq "$(ask "crowd $peer 1000")" 1000
	ask 'serve 1000' >served &
	retry 20 grep -q ready served
	eq "$(in_world "${wire[@]}" "crowd $guest 1000")" 1000
	wait $!
}

test_large_datagrams_travel_in_fragments() {
	eq "$(ask datagram\ {$peer,$peer6}\ {1,60000})" 'intact intact intact intact'
}

test_an_absent_host_is_unreachable() {
	eq "$(ask 'download 192.0.2.99 1')" EHOSTUNREACH
}

test_a_narrow_path_is_discovered() {
	ip netns add far
	ip -n world link add narrow mtu 700 up type veth peer name eth0 netns far
	ip -n world address add 198.51.100.2/24 dev narrow
	ip -n far -batch - <<-END
		link set eth0 up
		address add 198.51.100.1/24 dev eth0
		route add default via 198.51.100.2
	END
	in_world sysctl -qw net.ipv4.ip_forward=1
	ip netns exec far "${wire[@]}" 'serve 1' >served &
	retry 20 grep -q ready served
	eq "$(ask 'upload 198.51.100.1 2000000')" intact
}

test_the_mtu_of_a_route_is_kept() {
	trap 'ip -n box route delete $peer' EXIT
	ip -n box route add $peer dev eth0 mtu 900
	eq "$(in_guest python3 -c "import socket
print(socket.create_connection(('$peer', 7)).getsockopt(socket.SOL_TCP, socket.TCP_MAXSEG))")" 848
}

test_the_guest_answers_each_ping_once() {
	ask 'serve 1' >served &
	retry 20 grep -q ready served
	for address in $guest 2001:db8::20; do
		has "$(in_world ping -c 3 -i 0.01 -s 3000 "$address")" '3 received, 0% packet loss'
	done
	eq "$(in_world "${wire[@]}" 'download 2001:db8::20 1000')" intact
	wait $!
}

test_tools_see_the_interface() {
	has "$(in_guest ip -brief address)" "$guest/24 2001:db8::20/64"
	has "$(in_guest ip route)" "default via $peer dev eth0"
	has "$(in_guest ip route get 198.51.100.1)" "via $peer dev eth0 src $guest"
	cp "$(type -P ping)" "$world/share/" # without its file capabilities
	has "$(in_guest /mnt/ping -c 1 $peer)" '1 received'
}

test_the_interface_is_handed_back() {
	before=$(ip -n box rule && ip -n box -6 rule)
	in_guest true
	eq "$(ip -n box rule && ip -n box -6 rule)" "$before"
	in_world ping -c 1 -W 5 $guest
}

test_sockets_come_through_a_snapshot() {
	local flags=(--mount "$PWD:/mnt" --allow "$peer")
	cp "$top/tests/e2e/network/saved.py" .
	mkdir /run/lib && mount --bind /run/lib /var/lib # for the key that seals snapshots
	oci-run "${flags[@]}" --name saved --detach -- python3 -S /mnt/saved.py $peer 9000
	retry 20 picket exec saved test -e /tmp/ready
	picket checkpoint --image-path image saved
	touch go
	eq "$(oci-run "${flags[@]}" --from image)" 'checked 7'
}

run_tests "$@"
