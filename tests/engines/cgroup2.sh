#!/bin/bash
# Limits on pure cgroup v2, with both drivers. `./dev cgroup2` runs this in a virtual machine.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # the guests' shells expand these
. "$(dirname "$0")/../e2e/engine-lib.sh"
# shellcheck source=tests/e2e/bundle-lib.sh
. "$(dirname "$0")/../e2e/bundle-lib.sh"
# shellcheck source=tests/e2e/offender-lib.sh
. "$(dirname "$0")/../e2e/offender-lib.sh"

work=/vm
[[ -e /sys/fs/cgroup/cgroup.controllers && -d $work/rootfs ]] || die 'run ./dev cgroup2'
echo "Linux $(uname -r)"

readonly limits='.linux.resources = {memory: {limit: 67108864, swap: 67108864}, pids: {limit: 20},
	cpu: {quota: 80000, period: 100000, shares: 1024}}'

cgroup_of() { echo "/sys/fs/cgroup$(cut -d: -f3 "/proc/$(oci state "$1" | jq .pid)/cgroup")"; }

# limits_hold ID CGROUPS-PATH FOLDER
limits_hold() {
	bundle 'exec sleep 3600' "$limits | .linux.cgroupsPath = \"$2\""
	up "$1"
	eq "$(cgroup_of "$1")" "$3"
	eq "$(cd "$3" && cat memory.max pids.max cpu.max cpu.weight | xargs)" '67108864 20 80000 100000 100'

	eq "$(oci exec "$1" sh -c 'dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?')" 137
	has "$(<"$3/memory.events")" 'oom_kill 1'
	oci exec "$1" sh -c 'for i in $(seq 30); do sleep 3600 & done' >forks 2>&1 || true
	has "$(<forks)" 'Resource temporarily unavailable'
	is "$1" running

	oci update --memory 128M --memory-swap 128M --cpu-quota 20000 --pids-limit 40 "$1"
	eq "$(statistic "$1" memory.usage.limit) $(<"$3/cpu.max")" '134217728 20000 100000'
	oci exec "$1" sh -c 'i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); done'
	(($(statistic "$1" cpu.throttling.throttledPeriods) > 0))
}

test_cgroupfs() {
	limits_hold plain /jobs/plain /sys/fs/cgroup/jobs/plain
	oci delete --force plain
	nothing_is_left plain
}

test_systemd() {
	local folder=/sys/fs/cgroup/machine.slice/job-scoped.scope
	global_flags=(--systemd-cgroup)
	limits_hold scoped machine.slice:job:scoped $folder
	systemctl daemon-reload
	eq "$(<$folder/memory.max) $(<$folder/pids.max)" '134217728 40'
	oci delete --force scoped
	nothing_is_left scoped
	lacks "$(systemctl list-units --all)" job-scoped
}

test_systemd_keeps_every_limit() {
	local folder=/sys/fs/cgroup/machine.slice/job-kept.scope
	values() {
		(cd $folder && cat memory.{min,low,high,max,swap.max,oom.group} cpu.{max,weight} \
			cpuset.cpus io.weight pids.max | xargs)
	}
	global_flags=(--systemd-cgroup)
	bundle 'exec sleep 3600' '.linux.cgroupsPath = "machine.slice:job:kept" | .linux.resources = {
		memory: {limit: 67108864, swap: 67108864, reservation: 8388608}, pids: {limit: 20},
		cpu: {quota: 40000, period: 50000, shares: 512, cpus: "0"},
		unified: {"memory.high": "48M", "memory.min": "4096", "memory.oom.group": "1",
			"io.weight": "300"}}'
	up kept
	systemctl daemon-reload
	eq "$(values)" '4096 8388608 50331648 67108864 0 1 40000 50000 59 0 default 300 20'
	oci update --cpu-period 200000 --memory 128M --memory-swap 192M kept
	systemctl daemon-reload
	eq "$(values)" '4096 8388608 50331648 134217728 67108864 1 40000 200000 59 0 default 300 20'
	echo '{"memory": {"limit": 4096, "checkBeforeUpdate": true}}' >small
	refused 'rejecting memory limit' oci update --resources small kept
	oci delete --force kept
}

test_no_bystander_dies_at_the_memory_limit() {
	root=$work/rootfs
	offend victim "${#offenders[@]}"
}

test_exec_works_at_the_pids_limit() {
	bundle '(while :; do sleep 600 & done); echo full; exec sleep 600' "$limits"
	up crowded
	retry 100 grep -q full crowded.out
	for _ in 1 2 3; do oci exec --detach crowded sleep 600; done
	eq "$(oci exec crowded echo alive) $(statistic crowded pids.limit)" 'alive 20'
	oci delete --force crowded
}

test_a_pod_under_systemd() {
	local slice=/sys/fs/cgroup/pod.slice
	global_flags=(--systemd-cgroup)
	bundle 'exec sleep 3600' '.linux.cgroupsPath = "pod.slice:job:infra" | .linux.resources.cpu.shares = 2'
	up infra
	bundle 'exec sleep 3600' "$limits | .linux.cgroupsPath = \"pod.slice:job:app\" |
		(.linux.namespaces[] | select(.type == \"network\")).path = \"/proc/$(oci state infra | jq .pid)/ns/net\""
	up app
	oci exec app hog write 32 /dev/shm/file
	retry 30 prints 33554432 systemctl show -p MemoryMax job-app.scope
	systemctl daemon-reload
	eq "$(cat $slice/picket-sentry-*.scope/cpu.weight $slice/job-app.scope/memory.max | xargs)" '101 33554432'
	eq "$(status oci exec app hog touch 40)" 137
	oci delete --force infra
	is app running
	oci delete --force app
	nothing_is_left picket-sentry
	lacks "$(systemctl list-units --all)" picket-sentry
}

as_user() { setpriv --reuid 1000 --regid 1000 --clear-groups "$@"; }

test_a_user_needs_a_delegated_cgroup() {
	local hog=(oci-run --rootfs "$work/rootfs" --memory 64M -- dd if=/dev/zero of=/dev/null bs=200M count=1)
	refused 'cannot enforce memory.max' as_user "${hog[@]}"

	mkdir -p /sys/fs/cgroup/delegated/shell
	echo '+memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
	chown -R 1000:1000 /sys/fs/cgroup/delegated
	echo 0 >/sys/fs/cgroup/delegated/shell/cgroup.procs
	eq "$(status as_user "${hog[@]}")" 137
}

# As rootless podman calls its runtime: from the user's own tree, and inside a user namespace.
test_a_user_asks_their_own_systemd() {
	local tree=/sys/fs/cgroup/system.slice/manager.service
	export XDG_RUNTIME_DIR=/run/user/1000
	systemctl start manager
	echo 0 >$tree/init.scope/cgroup.procs
	bundle 'dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?' \
		"$limits"' | .linux.cgroupsPath = "user.slice:job:mine"'
	eq "$(as_user unshare -Ur picket --systemd-cgroup run mine)" 137
	eq "$(find $tree $XDG_RUNTIME_DIR/picket -name '*mine*')" ''
}

# A default must neither fail a start, nor lead out of the caller's own limit.
test_default_limits() {
	local tree=/sys/fs/cgroup show=(oci-run --rootfs "$work/rootfs" -- cat /sys/fs/cgroup/{memory,pids}.max)
	within() { (echo 0 >"$tree/$1/cgroup.procs" && "${@:2}" | xargs); }
	[[ $("${show[@]}" | xargs) =~ ^[0-9]+\ 4096$ ]]
	eq "$(as_user "${show[@]}" | xargs)" 'max max'

	mkdir -p $tree/{bounded,contained,given/shell}
	echo '+memory +pids' >$tree/cgroup.subtree_control
	echo 300M >$tree/bounded/memory.max
	eq "$(within bounded "${show[@]}")" 'max max'
	eq "$(within contained unshare --cgroup --mount sh -c \
		"umount $tree && mount -t cgroup2 none $tree"' && exec "$@"' - "${show[@]}")" 'max max'
	chown -R 1000:1000 $tree/given
	[[ $(within given/shell as_user "${show[@]}") =~ ^[0-9]+\ 4096$ ]]
	eq "$(find $tree -name 'picket-run-*')" ''
}

# Here its cgroup lies beside the scope. detached.sh has the logins.
test_a_detached_sandbox_outlives_its_service() {
	systemd-run --quiet --wait --property DefaultDependencies=no "$build/oci-run" --name box --detach \
		--rootfs $work/rootfs --overlay memory --changes "$PWD/changes.tar" -- \
		sh -c 'trap "touch /told; exit" TERM; touch /ready; sleep 1d & wait'
	retry 60 picket exec box test -e /ready
	sleep 3 # longer than an orderly end takes
	picket exec box touch /work
	systemctl stop 'picket-warden-*.scope'
	eq "$(tar tf changes.tar | sort | xargs)" 'ready told work'
	picket delete box
}

test_both_platforms_run() {
	local platform
	for platform in auto ptrace; do
		eq "$(oci-run --platform $platform --rootfs $work/rootfs -- sh -c \
			'trap "echo caught" USR1; kill -USR1 $$; seq 3 | sort -r >/tmp/f; cat /tmp/f' | xargs)" 'caught 3 2 1'
	done
}

run_tests "$@"
