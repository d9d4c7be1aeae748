#!/bin/bash
# Real programs go on correctly after a restore. SEED varies the moments, and JOBS chooses jobs.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/../e2e/lib.sh"
need openjdk-17-jdk-headless python3
root=$(job_root)
browser_root=$(debian_root browser chromium python3 python3-websocket)
isolate "$@"
RANDOM=${SEED:-1}

start() { oci-run --name box --detach --mount "$top/tests/snapshots:/programs" "$@" >/dev/null; }
inside() { picket exec box "$@"; }
finish() { picket delete --force box; }

hop() {
	picket checkpoint --image-path image box
	oci-run --from image --name box --detach >/dev/null
}

# The servers answer each request with the number of requests so far.
fetch() { inside /usr/bin/python3 -c 'import urllib.request as r; print(r.urlopen("http://127.0.0.1:8000").read().decode())'; }

counts_on() {
	trap finish EXIT
	retry 60 fetch 2>/dev/null
	for count in 2 3 4; do
		hop
		eq "$(fetch)" $count
	done
}

test_python_with_numpy_and_threads() {
	start --rootfs "$root" -- python3 /programs/server.py
	counts_on
}

test_node() {
	start --rootfs "$root" -- node /programs/server.js
	counts_on
}

test_java() {
	start -- java /programs/Server.java
	counts_on
}

in_page() { inside python3 /programs/browser.py "$1"; }

# shellcheck disable=SC2016
test_chromium_with_a_page_open() {
	start --rootfs "$browser_root" -- sh -c 'mkdir /site && cd /site
		echo "<title>page</title><script>count = 0</script>" >index.html
		python3 -m http.server --bind 127.0.0.1 &
		until python3 -c "import socket; socket.create_connection((\"127.0.0.1\", 8000))"; do :; done
		exec chromium --headless --no-sandbox --remote-debugging-port=9222 http://127.0.0.1:8000'
	trap finish EXIT
	retry 300 in_page count 2>/dev/null
	for count in 1 2 3; do
		hop
		eq "$(in_page 'fetch("/").then(answer => `${++count} ${answer.status} ${document.title}`)')" \
			"$count 200 page"
	done
}

test_redis() {
	start --rootfs "$root" --workdir /tmp -- redis-server --save ''
	trap finish EXIT
	retry 20 inside redis-cli set kept yes
	# One client stays connected and blocked throughout.
	inside sh -c 'redis-cli blpop queue 0 >/tmp/popped 2>&1 &'
	retry 20 inside sh -c 'redis-cli info clients | grep -q blocked_clients:1'
	hop
	inside redis-benchmark -n 2000 -t incr -q
	hop
	eq "$(inside redis-cli mget kept counter:__rand_int__ | xargs)" 'yes 2000'
	inside redis-cli rpush queue last
	retry 20 inside grep -q last /tmp/popped
	inside redis-cli bgsave
	retry 20 inside test -s /tmp/dump.rdb
}

test_an_interactive_bash() {
	trap finish EXIT
	python3 "$top/tests/snapshots/shell.py" "$root"
}

# interrupt_at_random ROOT SCRIPT JOB...: with the flags in $place.
interrupt_at_random() {
	local job wanted hops flags=(--rootfs "$1" --mount "$top/tests/bench/$2:/job" "${place[@]}")
	trap finish EXIT
	for job in "${@:3}"; do
		wanted=$(oci-run "${flags[@]}" -- /job "$job" 2>&1)
		start "${flags[@]}" -- sh -c "/job $job >/out 2>&1; echo \$? >/status; exec sleep 1000"
		for ((hops = 0; hops < 12; hops++)); do
			sleep "0.$((RANDOM % (hops < 6 ? 1 : 5)))$((RANDOM % 10))"
			! inside test -s /status || break
			hop
		done
		retry 300 inside test -s /status
		eq "$job $(inside cat /status) $(inside cat /out)" "$job 0 $wanted"
		echo "$job: right after $hops restores" >&3
		finish
	done
}

# shellcheck disable=SC2086
test_jobs_interrupted_at_random() {
	local place=(--workdir /work)
	interrupt_at_random "$root" job ${JOBS:-imports spawn build git tree venv npm sqlite redis}
}

# shellcheck disable=SC2086
test_programs_with_patches_of_their_own_interrupted_at_random() {
	local place=(--workdir /srv --env HOME=/tmp)
	interrupt_at_random "$(wide_root)" wide-job ${JOBS:-go-walk go-http go-build busybox esbuild}
}

run_tests "$@" 3>&1
