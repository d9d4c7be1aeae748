#!/bin/bash
# What engines and clusters do to a container's network: resolv.conf, meshes, neighbours, interfaces
# that come and go, and sysctls.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 iproute2 iptables nftables openssl jq
isolate "$@"
mkdir /run/lib && mount --bind /run/lib /var/lib # for the key that seals snapshots
world_start
cp "$top"/tests/e2e/network/{mesh,sysctls}.py "$world/share/"
link=auto
readonly python=(/usr/bin/python3 -S)

# resolv_conf LINE...: the host's and the guest's, until the test ends.
resolv_conf() {
	trap 'echo nameserver 192.0.2.1 >"$world/resolv.conf"' EXIT
	printf '%s\n' "$@" >"$world/resolv.conf"
	forget
}

# pod NUMBER: makes $namespace, at 192.0.2.NUMBER. Its name is also that of the container in it.
pod() {
	namespace=pod$1
	ip netns add "$namespace"
	world_join "$namespace" "$namespace" "$1" ip -n "$namespace"
}

in_pod() { ip netns exec "$namespace" "$@"; }
in_guest() { picket exec "$namespace" "$@"; }
guest_probe() { in_guest "${python[@]}" /mnt/probe.py "$@"; }
world_probe() { ip netns exec world "${python[@]}" "$world/share/probe.py" 'timeout 2' "$@" | cut -c3-; }
gives() { [ "$("${@:2}")" = "$1" ]; }
uses_packet_link() { in_pod ip rule | grep blackhole >/dev/null; }

# up COMMAND...: starts the pod's container, until the test ends.
up() {
	trap 'picket delete --force "$namespace"' EXIT
	bundle_write bundle "$namespace" "$@"
	picket --allow 192.0.2.0/24 --allow 10.0.0.0/8 --allow good.test run --detach --bundle bundle \
		"$namespace" >output 2>&1
}

test_a_short_name_is_taken_for_what_the_search_list_made_of_it() {
	resolv_conf 'nameserver 192.0.2.1' 'search other.example space.svc.test svc.test' 'options ndots:5'
	for link in relay packet; do
		eq "$(probe '--allow web.space.svc.test --allow evil.cdn.test' 'get web 80' 'get web.space 80' \
			'hello web 443 web 100000' 'get web 80 db' 'get evil.cdn.test 80 evil')" \
			'hello hello answered EACCES EACCES'
	done
}

test_a_slow_name_server_is_waited_for() {
	resolv_conf 'nameserver 192.0.2.2'
	eq "$(link=host probe '--allow good.test' 'query good.test 1 udp')" 0/1
}

test_a_silent_name_server_is_passed_within_a_short_timeout() {
	resolv_conf 'nameserver 192.0.2.3' 'nameserver 192.0.2.1' 'options timeout:1 attempts:1'
	eq "$(link=host probe '--allow good.test' 'query good.test 1 udp 192.0.2.99')" 0/1
	eq "$(seen | cut -d' ' -f1 | sort | paste -sd' ')" 'dns unanswered'
}

test_the_name_server_that_the_guest_addresses_is_asked_first() {
	resolv_conf 'nameserver 192.0.2.3' 'nameserver 192.0.2.1' 'options timeout:30'
	eq "$(link=host probe '--allow good.test' 'query good.test 1 udp 192.0.2.1')" 0/1
	lacks "$(seen)" unanswered
}

test_a_link_local_name_server_works() {
	resolv_conf 'nameserver fe80::53%eth0'
	for link in host packet; do
		eq "$(probe '--allow good.test' 'lookup good.test')" 192.0.2.1
	done
	eq "$(probe '--allow good.test --dns [fe80::53%eth0]:53' 'lookup good.test')" 192.0.2.1
}

test_lookups_go_over_tcp_when_that_is_asked_for() {
	resolv_conf 'nameserver 192.0.2.1' 'options use-vc'
	eq "$(link=host probe '--allow good.test' 'lookup good.test')" 192.0.2.1
	lacks "$(seen)" udp
	resolv_conf 'nameserver 10.9.0.1' # which has no UDP
	eq "$(link=host probe '--allow good.test' 'query good.test 1 '{tcp,udp})" '0/1 2/0'
}

mesh_rules() {
	in_pod "$1" -t nat -A PREROUTING -p tcp -j REDIRECT --to-ports 15006
	in_pod "$1" -t nat -A OUTPUT -p tcp -m owner ! --uid-owner 1337 -j REDIRECT --to-ports 15001
}

up_with_proxy() {
	amend='.process.capabilities = {bounding: ["CAP_SETUID"], effective: ["CAP_SETUID"], permitted: ["CAP_SETUID"]}' \
		up "${python[@]}" /mnt/mesh.py
}

# mesh_holds NUMBER
mesh_holds() {
	retry 20 gives "ping-via-proxy-to-192.0.2.$1:8080" world_probe "talk 192.0.2.$1 8080"
	eq "$(guest_probe 'talk 192.0.2.1 7' 'talk 198.51.100.1 7')" 'ping-via-proxy-to-192.0.2.1:7 EACCES'
}

test_a_meshs_rules_apply_both_ways() {
	pod 30
	mesh_rules iptables-nft
	up_with_proxy
	mesh_holds 30
}

test_rules_that_come_later_apply_too() {
	pod 31
	up_with_proxy
	retry 20 eval '[ -n "$(in_pod ss -Hltn sport = :15001)" ]'
	uses_packet_link
	mesh_rules iptables-nft
	mesh_holds 31
	retry 20 grep -q 'moving to the relay link' output
}

test_the_older_iptables_count() {
	pod 32
	in_pod iptables-legacy -t nat -L >/dev/null 2>&1 || skip 'this kernel has only nftables'
	mesh_rules iptables-legacy
	up_with_proxy
	mesh_holds 32
}

test_a_filter_applies_and_the_packet_link_is_refused() {
	pod 33
	in_pod nft 'add table inet own; add chain inet own out { type filter hook output priority 0; }
		add rule inet own out tcp dport 7 reject with tcp reset'
	eq "$(probe '--allow 192.0.2.1' 'connect 192.0.2.1 '{7,80})" 'ECONNREFUSED ok'
	has "$(link=packet sandbox -- true 2>&1)" 'the namespace has NAT or filter rules; use --link relay'
	in_pod nft 'flush ruleset; add table inet own
		add chain inet own in { type filter hook input priority 0; policy drop; }'
	has "$(link=packet sandbox -- true 2>&1)" 'NAT or filter rules'
}

test_dockers_rules_for_its_name_server_leave_the_packet_link() {
	pod 34
	in_pod iptables-nft -t nat -N DOCKER_OUTPUT
	in_pod iptables-nft -t nat -A OUTPUT -d 127.0.0.11 -j DOCKER_OUTPUT
	in_pod iptables-nft -t nat -A DOCKER_OUTPUT -d 127.0.0.11 -p udp --dport 53 -j DNAT --to 127.0.0.11:5300
	in_pod iptables-nft -t nat -A POSTROUTING -s 127.0.0.11 -p udp --sport 5300 -j SNAT --to :53
	link=packet sandbox -- true
}

test_a_guest_is_never_asked_the_wardens_lookups() {
	pod 35
	resolv_conf 'nameserver 192.0.2.1' 'options timeout:1 attempts:1'
	in_pod iptables-nft -t nat -A OUTPUT -p udp --dport 53 -j REDIRECT --to-ports 15053
	sandbox --allow good.test -- "${python[@]}" -c 'import socket
proxy = socket.socket(type=socket.SOCK_DGRAM)
proxy.bind(("", 15053))
query = bytes([0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]) + b"\4good\4test\0\0\1\0\1"
socket.socket(type=socket.SOCK_DGRAM).sendto(query, ("192.0.2.1", 53))
print(proxy.recv(100))' >heard &
	retry 20 eval '[ -n "$(in_pod ss -Hun dport = :53)" ]'
	retry 20 eval 'in_pod bash -c "echo later >/dev/udp/127.0.0.1/15053"; test -s heard'
	wait $!
	eq "$(<heard)" "b'later\\n'"
}

test_a_neighbour_in_the_namespace_stays_reachable() {
	pod 36
	mkfifo go
	in_pod sh -c 'echo >joined; read -r _ <go; exec "$@"' sh "${python[@]}" "$world/share/probe.py" \
		'serve 0.0.0.0 8080 1' &
	retry 20 test -e joined
	has "$(link=packet sandbox -- true 2>&1)" 'other processes or servers; use --link relay'
	up "${python[@]}" /mnt/probe.py 'timeout 100' 'serve 0.0.0.0 8081 2'
	echo >go
	retry 20 gives ping world_probe 'talk 192.0.2.36 8080'
	retry 20 gives ping world_probe 'talk 192.0.2.36 8081'
}

# second_network NUMBER: gives the pod an eth1, at 10.NUMBER.0.2.
second_network() {
	ip -n world link add "second$1" up type veth peer name eth1 netns "$namespace"
	ip -n world address add "10.$1.0.1/24" dev "second$1"
	in_pod ip address add "10.$1.0.2/24" dev eth1
	in_pod ip link set eth1 up
}

# comes_and_goes NUMBER
comes_and_goes() {
	second_network "$1"
	retry 20 gives ping world_probe "talk 10.$1.0.2 8080"
	eq "$(guest_probe "talk 10.$1.0.1 7")" ping
	has "$(in_guest ip -brief address)" "10.$1.0.2/24"
	in_pod ip link delete eth1
	lacks "$(in_guest ip -brief address; in_pod ip rule)" eth1
}

test_an_interface_comes_and_goes_on_the_packet_link() {
	pod 37
	up "${python[@]}" /mnt/probe.py 'timeout 100' 'serve 0.0.0.0 8080 100'
	comes_and_goes 37
	comes_and_goes 38
	eq "$(guest_probe 'talk 192.0.2.1 7')" ping
	uses_packet_link
}

test_a_first_interface_may_come_late() {
	namespace=late
	ip netns add late
	in_pod nft 'add table inet own; add chain inet own in { type filter hook input priority 0; }
		add rule inet own in counter'
	up "${python[@]}" /mnt/probe.py 'timeout 100' 'serve 0.0.0.0 8080 100'
	retry 20 gives ping guest_probe 'talk 127.0.0.1 8080'
	comes_and_goes 39
}

# with_sysctls 'KEY=VALUE;...' COMMAND...
with_sysctls() {
	amend=".linux.sysctl = (\"$1\" | split(\";\") | map(split(\"=\") | {(.[0]): .[1]}) | add // {})" "${@:2}"
}

effects() { with_sysctls "$1" sandbox --allow '[2001:db8::1]' -- "${python[@]}" /mnt/sysctls.py "${@:2}"; }

test_the_safe_sysctls_take_effect() {
	local net=net.ipv4 all
	all="$net.ip_local_port_range=5000 5005;$net.ip_local_reserved_ports=5001,5003-5004;kernel.shm_rmid_forced=1"
	all+=";$net.tcp_rmem=4096 87380 268435456;$net.tcp_wmem=4096 65536 16777216;$net.tcp_keepalive_time=600"
	all+=";$net.tcp_keepalive_intvl=30;$net.tcp_keepalive_probes=5;$net.tcp_syncookies=0;$net.tcp_fin_timeout=30"
	all+=";$net.ping_group_range=1 0;$net.ip_unprivileged_port_start=0;$net.tcp_notsent_lowat=16384"
	all+=";$net.tcp_slow_start_after_idle=0"
	eq "$(effects "$all" ports buffers keepalive segments)" '5000,5002,5005 87380,65536 600,30,5 kept,gone,gone'
	eq "$(effects '' segments)" kept,kept,kept
	eq "$(with_sysctls "$all" sandbox -- cat /proc/sys/net/ipv4/ip_local_reserved_ports)" 5001,5003-5004
	has "$(effects "$net.ip_local_reserved_ports=9-1" 2>&1)" 'ip_local_reserved_ports=9-1: Invalid argument'
}

test_the_relays_sockets_obey_them_too() {
	pod 40
	link=relay with_sysctls net.ipv4.tcp_fin_timeout=7 sandbox -- true
	eq "$(in_pod cat /proc/sys/net/ipv4/tcp_fin_timeout)" 7
}

test_ipv6_can_be_disabled() {
	local conf=net.ipv6.conf
	eq "$(effects "$conf.all.disable_ipv6=0" interfaces6 bind6 connect6)" 'eth0,lo bound connected'
	eq "$(effects "$conf.all.disable_ipv6=1" interfaces6 bind6 connect6)" 'none EADDRNOTAVAIL EADDRNOTAVAIL'
	eq "$(effects "$conf.eth0.disable_ipv6=1" interfaces6 bind6 connect6)" 'lo bound ENETUNREACH'
	eq "$(effects "$conf.default.disable_ipv6=1" interfaces6)" lo
}

test_sysctls_hold_after_a_restore() {
	pod 41
	with_sysctls 'net.core.somaxconn=77;kernel.shm_rmid_forced=1' up sleep 100
	picket checkpoint --image-path image "$namespace"
	picket delete --force "$namespace"
	picket restore --detach --image-path image --bundle bundle "$namespace" >output 2>&1
	eq "$(in_guest cat /proc/sys/{net/core/somaxconn,kernel/shm_rmid_forced} | paste -sd' ')" '77 1'
}

# The host's settings are stood in for by files, so that none of them changes.
test_what_the_host_enforces_has_the_hosts_value() {
	local names=(/proc/sys/vm/{max_map_count,mmap_min_addr,overcommit_{memory,ratio,kbytes},swappiness})
	eq "$(oci-run -- cat "${names[@]}")" "$(cat "${names[@]}")"
	mkdir vm
	echo 1048576 >vm/max_map_count
	eq "$(unshare --mount sh -c 'mount --bind vm /proc/sys/vm && oci-run -- cat "$1"' sh "${names[0]}")" 1048576
}

run_tests "$@"
