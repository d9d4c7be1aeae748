#!/bin/bash
# Picket as the runtime of real podman, rootful and rootless.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # the guests' shells expand these
. "$(dirname "$0")/engine-lib.sh"

[ -n "${ENGINE_WORK:-}" ] || need podman conmon containernetworking-plugins iptables uidmap runc slirp4netns criu nftables
engine_isolate "$@"

readonly user=54321

rootless() {
	setpriv --reuid $user --regid $user --clear-groups env -i PODMAN_IGNORE_CGROUPSV1_WARNING=1 \
		PATH=/run/engines/programs:/usr/sbin:/usr/bin \
		HOME="$work/user" XDG_RUNTIME_DIR=/run/user/$user CONTAINERS_CONF="$CONTAINERS_CONF" \
		podman "$@"
}

set_up() {
	export CONTAINERS_CONF=$work/containers.conf PODMAN_IGNORE_CGROUPSV1_WARNING=1
	: >"$CONTAINERS_CONF"
	podman --version
	cat >"$CONTAINERS_CONF" <<-END
		[containers]
		log_driver = "k8s-file"
		default_sysctls = ["net.ipv4.ping_group_range=0 0"]
		default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
		${LATER_ENGINES:+seccomp_profile = '/run/engines/usr/share/containers/seccomp.json'}
		[network]
		network_backend = "$( (($(major podman) < 5)) && echo cni || echo netavark)"
		cni_plugin_dirs = ["/usr/lib/cni"]
	END
	sed -e "s|/usr/local/bin/picket|$runtime|" -e '/^\[engine\]/r /dev/stdin' \
		"$top/contrib/podman.conf" >>"$CONTAINERS_CONF" <<-END
			cgroup_manager = "cgroupfs"
			events_logger = "file"
			image_copy_tmp_dir = "$TMPDIR"
			${LATER_ENGINES:+conmon_path = ['/run/engines/programs/conmon']}
			${LATER_ENGINES:+helper_binaries_dir = ['/run/engines/programs']}
		END
	echo "tester:x:$user:$user::$work/user:/bin/sh" >>/etc/passwd
	echo "tester:x:$user:" >>/etc/group
	echo tester:1000000:65536 | tee /etc/subuid >/etc/subgid
	install -d -m 700 -o $user -g $user "$work/user" /run/user/$user
	podman import -q --change 'ENV PATH=/bin' layer.tar $image >/dev/null
	rootless import -q --change 'ENV PATH=/bin' layer.tar $image >/dev/null
}

# Setting up a network takes podman most of its time, so only tests of one have one.
once() { podman run --rm --network none "$@"; }
up() { podman run -d --network none --name "$1" "${@:2}" >/dev/null; }
down() { podman rm -f -t 0 "$@" >/dev/null; }
state() { podman inspect -f '{{.State.Status}} {{.State.ExitCode}}' "$1"; }

test_run() {
	eq "$(once --hostname box -u 12:34 -e A=b -w /www $image \
		sh -c 'echo $$ $(hostname) $(id -u) $(id -g) $A $PWD; echo oops >&2' 2>errors)" '1 box 12 34 b /www'
	has "$(<errors)" oops
}

test_exit_statuses() {
	eq "$(status once $image sh -c 'exit 42')" 42
	eq "$(status once $image no-such-command)" 127
	eq "$(status once $image /www/index.html)" 126
}

test_standard_input() { eq "$(seq 20000 | once -i $image md5sum)" "$(seq 20000 | md5sum)"; }

test_terminal() {
	has "$(on_terminal "podman run --rm --network none -it $image sh -c '$await_size'")" sized-2
}

test_volumes_and_read_only_root() {
	mkdir volume && echo in >volume/in
	once --read-only -v "$PWD/volume:/rw" -v "$PWD/volume:/ro:ro" $image \
		sh -c 'cat /ro/in >/rw/out; touch /ro/x /x /tmp/x 2>&1; true' >out
	eq "$(<volume/out)" in
	eq "$(grep -c Read-only out)" 2
}

test_overlay_volumes_image_mounts_and_ramfs() {
	local ramfs=(--mount 'type=ramfs,dst=/ram')
	(($(major podman) >= 5)) || ramfs=(--tmpfs /ram)
	mkdir volume && echo in >volume/in
	eq "$(once -v "$PWD/volume:/v:O" --mount type=image,src=$image,dst=/image "${ramfs[@]}" $image \
		sh -c 'echo more >>/v/in; cat /v/in /image/www/index.html >/ram/f; cat /ram/f' | xargs)" \
		'in more served'
	eq "$(<volume/in)" in
}

test_published_port() {
	podman run -d --name web -p 8080:80 $image httpd -f -h /www
	retry 10 prints served curl -sm 2 http://127.0.0.1:8080/
	down web
}

test_exec_cp_top_and_stats() {
	up busy $image sleep 4321
	podman exec busy sh -c 'echo shared >/www/f'
	eq "$(echo piped | podman exec -i -u 5 -e A=b busy sh -c 'echo $(id -u) $A $(cat /www/f -)')" \
		'5 b shared piped'
	eq "$(status podman exec busy sh -c 'exit 7')" 7
	eq "$(status podman exec busy no-such-command)" 127
	has "$(on_terminal "podman exec -it busy sh -c '$await_size'")" sized-2

	podman cp busy:/www/f out
	eq "$(<out)" shared
	podman exec busy test ! -e /www/new
	podman cp out busy:/www/new
	eq "$(podman exec busy cat /www/new)" shared

	podman stats --no-stream --format json busy |
		jq -e '.[0] | (.pids | tonumber) > 0 and (.mem_usage | test("^[0-9.]+[kMG]B"))'
	has "$(podman top busy)" 'sleep 4321'
	down busy
}

test_stop_restart_and_kill() {
	local id
	up daemon $image sh -c 'trap "echo bye; exit 3" TERM; echo hi; while :; do sleep 1 & wait; done'
	retry 10 prints hi podman logs daemon
	podman stop -t 10 daemon
	eq "$(state daemon)" 'exited 3'
	eq "$(podman logs daemon)" $'hi\nbye'

	podman start daemon
	id=$(podman inspect -f '{{.Id}}' daemon)
	podman kill daemon
	eq "$(podman wait daemon)" 137
	podman rm daemon
	eq "$(find /run /sys/fs/cgroup -name "*$id*" -not -path '/run/libpod/*' 2>/dev/null)" ''
}

test_pause() {
	local count
	up ticker -v "$PWD:/t" $image sh -c 'while :; do echo >>/t/ticks; sleep 0.02; done'
	retry 10 test -s ticks
	podman pause ticker
	has "$(state ticker)" paused
	count=$(wc -l <ticks)
	sleep 0.3
	eq "$(wc -l <ticks)" "$count"
	podman unpause ticker
	retry 10 longer_than "$count" ticks
	down ticker
}

test_memory_limit() {
	eq "$(status once -m 128m --memory-swap 128m $image sh -c \
		'dd if=/dev/zero of=/dev/null bs=8M count=1 || exit 1; dd if=/dev/zero of=/dev/null bs=400M count=1')" 137
}

test_commit() {
	podman run --network none --name edited $image sh -c 'echo kept >/kept; rm /www/index.html'
	podman commit -q edited localhost/edited:1
	down edited
	eq "$(once localhost/edited:1 sh -c 'cat /kept; ls /www')" kept
}

test_pod() {
	podman pod create --name duo --infra-image $image --infra-command /bin/pause
	podman run -d --pod duo $image sh -c 'echo shm >/dev/shm/f; exec httpd -f -h /www'
	eq "$(podman run --rm --pod duo $image sh -c \
		'until wget -qO- http://127.0.0.1/; do sleep 0.1; done; hostname; cat /dev/shm/f')" $'served\nduo\nshm'
	podman pod rm -f -t 0 duo
}

test_egress_needs_a_grantable_rule() {
	needs_picket
	serve 10.99.0.1
	serve 10.99.0.2
	has "$(once --annotation io.picket.allow=10.99.0.1 $image true 2>&1)" --grantable
	eq "$(podman --runtime-flag grantable=10.99.0.0/24 run --rm --annotation io.picket.allow=10.99.0.1 \
		$image sh -c 'wget -qO- http://10.99.0.1/; wget -qO- http://10.99.0.2/ || echo refused')" \
		$'served\nrefused'
	eq "$(<"$work/10.99.0.2.log")" ''
}

test_rootless() {
	install -d -o $user volume
	rootless run -d --name mine --network none -v "$PWD/volume:/v" $image pause
	eq "$(rootless exec mine sh -c 'touch /v/a /v/b; chown 7 /v/b; id -u')" 0
	eq "$(stat -c %u volume/a volume/b)" $'54321\n1000006'
	rootless stop -t 10 mine
	eq "$(rootless inspect -f '{{.State.Status}} {{.State.ExitCode}}' mine)" 'exited 0'
	rootless rm mine
}

prepare_rootless_network() {
	mount -t tmpfs tmpfs /dev/net || skip 'no /dev/net'
	mknod -m 666 /dev/net/tun c 10 200
	# pasta copies the host's default route. This one leads nowhere.
	ip link add dead0 type veth peer dead1
	ip address add 192.0.2.2/24 dev dead0
	ip link set dead0 up && ip link set dead1 up
	ip route add default via 192.0.2.1
}

# Here the port is forwarded by a process that dials the container's own address from inside.
test_rootless_published_port() {
	prepare_rootless_network
	rootless run -d --name web -p 8081:80 $image httpd -f -h /www
	retry 10 prints served curl -sm 2 http://127.0.0.1:8081/
	rootless rm -f -t 0 web
	ip link delete dead0
}

test_a_rootless_packet_link_has_its_fence() {
	needs_picket
	prepare_rootless_network
	rootless --runtime-flag link=packet run -d --name fenced $image pause
	nsenter --net --target "$(rootless inspect -f '{{.State.Pid}}' fenced)" nft list tables >listed
	rootless rm -f -t 0 fenced
	ip link delete dead0
	eq "$(<listed)" 'table netdev picket'
}

# podman asks criu for its version, and for nothing else.
test_checkpoint_and_restore() {
	needs_picket
	podman run -d --name counter -p 8082:80 $image sh -c \
		'httpd -h /www; n=0; while :; do echo $((n += 1)); sleep 0.02; done'
	retry 10 prints 3 podman logs counter
	podman container checkpoint counter
	has "$(state counter)" exited
	podman logs counter >before
	podman container restore counter
	retry 10 longer_than "$(wc -l <before)" "$(podman inspect -f '{{.HostConfig.LogConfig.Path}}' counter)"
	eq "$(podman logs counter | awk '$1 != NR')" ''
	retry 10 prints served curl -sm 2 http://127.0.0.1:8082/
	down counter
}

test_build() {
	printf 'FROM %s\nRUN echo built >/note\nUSER 7\nRUN [ "$(id -u)" = 7 ]\n' $image >Containerfile
	podman build --runtime "$runtime" --network none -q -t localhost/built:1 .
	eq "$(once localhost/built:1 cat /note)" built
}

set_up
run_tests "$@"
