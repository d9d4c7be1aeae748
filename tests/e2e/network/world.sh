# shellcheck shell=bash disable=SC2154
# A small network for tests, with no way out. Source it after lib.sh, and call world_start after
# `isolate`. One bridge joins three namespaces:
#
#   the test's own   192.0.2.10   the host, from which oci-run relays
#   box              192.0.2.20   a container's, as an engine would prepare it
#   world            192.0.2.1-3, 10.9.0.1, 2001:db8::1 and fe80::53, where mock.py answers
world=/run/world

# world_join NAMESPACE_OR_PID NAME NUMBER COMMAND...: COMMAND runs `ip` in that namespace.
world_join() {
	ip -n world link add "$2" master bridge up type veth peer name eth0 netns "$1"
	"${@:4}" -batch - <<-END
		link set lo up
		link set eth0 up
		address add 192.0.2.$3/24 dev eth0
		address add 2001:db8::$3/64 dev eth0 nodad
		address add fe80::$3/64 dev eth0 nodad
		route add default via 192.0.2.1
	END
}

world_certify() {
	local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
	openssl req -x509 "${key[@]}" -subj '/CN=Test CA' -keyout "$world/ca.key" -out "$world/ca.pem"
	openssl req -x509 "${key[@]}" -subj /CN=good.test -CA "$world/ca.pem" -CAkey "$world/ca.key" \
		-addext basicConstraints=CA:FALSE \
		-addext subjectAltName=DNS:good.test,DNS:evil.test,DNS:model.test,IP:192.0.2.1 -keyout - >"$world/server.pem"
	cp "$world/ca.pem" "$world/share/"
}

# A bridge with no address of its own takes its lowest port's, so a new pod would spoil ARP caches.
world_start() {
	mkdir -p "$world"/{www,share}
	ip netns add world
	ip netns add box
	ip -n world -batch - <<-END
		link set lo up
		link add bridge address 02:00:00:00:00:01 up type bridge
		address add 192.0.2.1/24 dev bridge
		address add 192.0.2.2/24 dev bridge
		address add 192.0.2.3/24 dev bridge
		address add 10.9.0.1/32 dev bridge
		address add 2001:db8::1/64 dev bridge nodad
		address add fe80::53/64 dev bridge nodad
	END
	world_join $$ host 10 ip
	world_join box box 20 ip -n box
	world_certify 2>/dev/null
	cp "$top/tests/e2e/network/probe.py" "$world/share/"
	printf 'nameserver 192.0.2.1\n' >"$world/resolv.conf"
	mount --bind "$world/resolv.conf" "$(realpath /etc/resolv.conf)"
	ip netns exec world /usr/bin/python3 "$top/tests/e2e/network/mock.py" "$world" &
	retry 20 grep -qs ready "$world/seen"
}

# Adds site.js to the world, and gives guests its client.
world_start_site() {
	cp "$top/tests/e2e/network/visitor.py" "$world/share/"
	ip netns exec world node "$top/tests/e2e/network/site.js" "$world" &
	retry 20 grep -qs 'site ready' "$world/seen"
}

# What has reached the mock since the last `forget`.
seen() { cat "$world/seen"; }
forget() { : >"$world/seen"; }

# bundle_write FOLDER NAMESPACE COMMAND...: the host's programs, read-only, in that namespace.
# $amend is a jq filter for the config.
bundle_write() {
	mkdir -p "$1/root"/{usr,etc,mnt,tmp,proc,dev}
	ln -sf usr/{bin,sbin,lib,lib64} "$1/root/"
	printf '%s\0' "${@:3}" | jq -Rs --arg namespace "/run/netns/$2" --arg share "$world/share" '
		def bind(from; to): {type: "bind", source: from, destination: to, options: ["rbind", "ro"]};
		{ociVersion: "1.0.2", root: {path: "root"},
		process: {args: (split("\u0000") - [""]), cwd: "/tmp", user: {uid: 0, gid: 0},
			env: ["PATH=/usr/bin:/usr/sbin", "HOME=/tmp"]},
		mounts: [bind("/usr"; "/usr"), bind("/etc"; "/etc"), bind($share; "/mnt"),
			{type: "proc", source: "proc", destination: "/proc"},
			(("/dev", "/tmp") | {type: "tmpfs", source: "tmpfs", destination: .})],
		linux: {namespaces: [{type: "mount"}, {type: "pid"}, {type: "network", path: $namespace}]}} | '"${amend:-.}" \
		>"$1/config.json"
}

# sandbox SETTINGS... -- COMMAND...: runs it where $link says: `host` for oci-run, `packet` or
# `relay` for that link in the box. $world/share is at /mnt.
sandbox() {
	local settings=()
	while [ "$1" != -- ]; do
		settings+=("$1")
		shift
	done
	if [ "$link" = host ]; then
		oci-run --mount "$world/share:/mnt" --workdir /tmp --env HOME=/tmp "${settings[@]}" "$@"
	else
		bundle_write "bundle-$BASHPID" "${namespace:-box}" "${@:2}"
		picket --link "$link" "${settings[@]}" run --bundle "bundle-$BASHPID" "egress-$BASHPID"
	fi
}

# probe 'SETTINGS' 'ACTION ARGUMENT...'...: see probe.py.
probe() {
	local settings
	read -ra settings <<<"$1"
	sandbox "${settings[@]}" -- /usr/bin/python3 -S /mnt/probe.py "${@:2}"
}

# on_each_link: makes a test of each function named each_*, for each of the three places.
on_each_link() {
	local name link
	for name in $(compgen -A function each_); do
		for link in host relay packet; do
			eval "test_${name#each_}_$link() { link=$link; forget; $name; }"
		done
	done
}

# world_start_proxy: Debian's tinyproxy, at $world_proxy. It wants a login, and tunnels only to
# ports 25 and 443. Its log is $world/proxy.log.
world_start_proxy() {
	# shellcheck disable=SC2034
	world_proxy=http://agent:pa55word@192.0.2.2:3128
	printf '%s\n' 'Listen 192.0.2.2' 'Port 3128' 'Timeout 60' 'BasicAuth agent pa55word' \
		'ConnectPort '{25,443} 'LogLevel Info' "LogFile \"$world/proxy.log\"" >"$world/proxy.conf"
	ip netns exec world tinyproxy -d -c "$world/proxy.conf" &
	retry 20 grep -qs 'Starting main loop' "$world/proxy.log"
}
