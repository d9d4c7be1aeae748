#!/bin/bash
# Picket under real dockerd, set up by contrib/docker.json. Run by `./dev docker`.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # the guests' shells expand these
. "$(dirname "$0")/../e2e/engine-lib.sh"

engine_isolate "$@"

set_up() {
	local flags=()
	(($(major dockerd) > 20)) || flags=(--oom-score-adjust 0)
	jq --arg path "$runtime" '.runtimes.picket.path = $path' "$top/contrib/docker.json" >daemon.json
	dockerd --version
	setsid dockerd --config-file daemon.json "${flags[@]}" >logs/dockerd 2>&1 &
	disown
	retry 60 prints 'Server Version' docker info
	docker import --change 'ENV PATH=/bin' layer.tar $image >/dev/null
}

run() { docker run --runtime picket "$@"; }

test_run() {
	eq "$(echo piped | run --rm -i --hostname box $image sh -c 'echo $$ $(hostname) $(cat)')" '1 box piped'
	eq "$(status run --rm $image sh -c 'exit 42')" 42
	eq "$(status run --rm $image no-such-command)" 127
	eq "$(run --rm --init $image sh -c 'echo $PPID')" 1
}

test_terminal() {
	has "$(on_terminal "docker run --runtime picket --rm -it $image sh -c '$await_size'")" sized-2
}

# Docker makes the network in a prestart hook.
test_port_exec_update_and_stop() {
	run -d --name web -p 8080:80 $image sh -c 'httpd -h /www; exec pause'
	retry 10 prints served curl -sm 2 http://127.0.0.1:8080/
	eq "$(docker exec -u 5 web id -u)" 5
	docker update --pids-limit 40 web
	docker top web
	docker stop web
	eq "$(docker inspect -f '{{.State.ExitCode}}' web)" 0
	docker rm web
}

# address_in NETWORK CONTAINER
address_in() { docker inspect -f "{{.NetworkSettings.Networks.$1.IPAddress}}" "$2"; }

test_a_network_is_connected_later() {
	local address
	docker network create later
	run -d --name joiner $image sh -c 'httpd -h /www; exec pause'
	docker network connect later joiner
	address=$(address_in later joiner)
	retry 10 prints served curl -sm 2 "http://$address/"
	has "$(docker exec joiner ip address)" "$address"
	docker network disconnect later joiner
	lacks "$(docker exec joiner ip address)" "$address"
	retry 10 prints served curl -sm 2 "http://$(address_in bridge joiner)/"
	docker rm -f joiner
}

test_another_runtimes_network_is_joined() {
	local address
	docker run -d --runtime runc --name owner $image sh -c 'httpd -h /www; exec pause'
	run -d --name lodger --network container:owner $image sh -c 'httpd -p 81 -h /www; exec pause'
	address=$(address_in bridge owner)
	retry 10 prints served curl -sm 2 "http://$address:81/"
	retry 10 prints served curl -sm 2 "http://$address/"
	docker rm -f lodger
	retry 10 prints served curl -sm 2 "http://$address/"
	docker rm -f owner
}

test_sysctls() {
	eq "$(run --rm --sysctl net.ipv6.conf.all.disable_ipv6=1 --sysctl net.ipv4.tcp_keepalive_time=600 $image \
		cat /proc/net/if_inet6 /proc/sys/net/ipv4/tcp_keepalive_time)" 600
}

set_up
run_tests "$@"
