#!/bin/bash
# What a guest sees of its limits, tracing within its scope, and kernel services across a restore.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need procps python3 strace
isolate "$@"
# Keeps the key that seals snapshots off the host.
mkdir /run/lib && mount --bind /run/lib /var/lib

test_limits_show_where_runtimes_look() {
	local script='grep -c ^processor /proc/cpuinfo; nproc; getconf _NPROCESSORS_ONLN
		free -m | grep -o "Mem: *[0-9]*" | tr -d " "; cd /sys/fs/cgroup; cat cpu.max memory.max pids.max'
	eq "$(oci-run --memory 256M --cpus 0.5 --pids 50 -- sh -c "$script" | paste -sd' ')" \
		'1 1 1 Mem:256 50000 100000 268435456 50'
}

# With so little CPU, the whole write would take longer than the sentry has to answer a kill.
test_an_execs_deadline_ends_a_long_write_and_spares_the_sandbox() {
	oci-run --name writer --detach --cpus 0.05 --disk 2G >/dev/null
	trap 'picket delete --force writer' EXIT
	eq "$(status picket exec --timeout 1500ms writer python3 -Sc 'open("/tmp/large", "wb").write(bytes(2000 << 20))')" 124
	eq "$(picket exec writer find /tmp -size +1900M)" ''
}

test_ps_lists_only_the_sandbox() {
	eq "$(oci-run -- sh -c 'exec ps -eo pid=,user=,args=' | tr -s ' ')" ' 1 root ps -eo pid=,user=,args='
}

test_the_feature_list_is_valid_gzip() {
	has "$(oci-run -- zcat /proc/config.gz)" CONFIG_SYSVIPC=y
}

test_strace_follows_a_pipeline() {
	local trace
	trace=$(oci-run -- strace -f -e trace=execve,write sh -c 'echo hello | cat >/dev/null' 2>&1)
	has "$trace" 'write(1, "hello\n", 6'
	has "$trace" '/cat", ["cat"]'
}

test_a_narrowed_call_cannot_reach_a_wider_process() {
	oci-run --name wide --detach -- sleep infinity
	has "$(picket exec --read-only wide strace -p 1 2>&1 || true)" 'Operation not permitted'
	has "$(picket exec --no-network wide cat /proc/1/environ 2>&1 || true)" 'Permission denied'
	picket exec wide cat /proc/1/environ >/dev/null
	picket delete --force wide
}

test_every_service_keeps_its_state() {
	mkdir bin signal
	gcc -D_GNU_SOURCE -o bin/services "$top/tests/e2e/snapshot-services.c"
	oci-run --name first --detach --mount bin:/opt -- /opt/services
	retry 20 picket exec first test -e /tmp/ready
	picket checkpoint --image-path warm first
	touch signal/go
	eq "$(oci-run --from warm --mount signal:/mnt)" 'all kept'
}

run_tests "$@"
