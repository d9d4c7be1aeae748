#!/bin/bash
# Several containers in one sandbox: what they share, who pays for what, and when the sandbox ends.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # jq and the guests' shells expand these
. "$(dirname "$0")/engine-lib.sh"
# shellcheck source=tests/e2e/bundle-lib.sh
. "$(dirname "$0")/bundle-lib.sh"

[ -n "${ENGINE_WORK:-}" ] || need procps
engine_isolate "$@"
add_hog rootfs

readonly small='.linux.resources.memory = {limit: 67108864, swap: 67108864} |
	.process.rlimits = [{type: "RLIMIT_NOFILE", soft: 4096, hard: 4096}] |
	.mounts += [{destination: "/root", type: "tmpfs", source: "tmpfs", options: ["size=1g"]}]'

pid_of() { oci state "$1" | jq .pid; }

# joins ID KIND...: prints a filter that takes these namespaces from a container.
joins() {
	local kind filter=.
	for kind in "${@:2}"; do
		filter+=" | .linux.namespaces |= map(select(.type != \"$kind\")) +
			[{type: \"$kind\", path: \"/proc/$(pid_of "$1")/ns/${kind%work}\"}]"
	done
	echo "$filter"
}

# member ID SCRIPT [JQ-FILTER]: starts a container in a cgroup below the pod's.
member() {
	pod=pod-${PWD##*/}
	trap 'end_pod >/dev/null 2>&1' EXIT
	bundle "$2" ".linux.cgroupsPath = \"/$pod/$1\" | ${3:-.}"
	up "$1" || fail "$(<"$1.out")"
}

end_pod() {
	oci list -q | while read -r id; do oci delete --force "$id"; done
	eq "$(find /sys/fs/cgroup -type d -path "*/$pod/*"; find state -mindepth 1; pgrep picket-)" ''
}

# setting CGROUP V1-FILE V2-FILE: reads a file of a cgroup below the pod's.
setting() {
	local file=${2%%.*}/$pod/$1/$2
	[ ! -e /sys/fs/cgroup/cgroup.controllers ] || file=$pod/$1/$3
	# shellcheck disable=SC2086 # CGROUP may be a pattern
	cat /sys/fs/cgroup/$file
}
weight() { setting "$1" cpu.shares cpu.weight; }
sentry_weighs() { [ "$(weight 'picket-sentry-*')" = "$1" ]; }
limit_mib() { echo $(($(setting "$1" memory.limit_in_bytes memory.max) >> 20)); }
limit_is() { test "$(limit_mib "$1")" "${@:2}"; }

test_the_sentry_weighs_what_its_members_do() {
	needs_picket
	member infra 'exec pause' '.linux.resources.cpu.shares = 2'
	member app 'exec pause' "$(joins infra network) | .linux.resources.cpu.shares = 1024"
	has "$(</proc/"$(pgrep -x picket-sentry)"/cgroup)" "/$pod/picket-sentry-"
	sentry_weighs $(($(weight infra) + $(weight app)))
	oci update --cpu-share 4096 app
	sentry_weighs $(($(weight infra) + $(weight app)))
	oci delete --force app
	retry 10 sentry_weighs "$(weight infra)"
	end_pod
}

# Kubernetes gives the highest score to a container that has asked for nothing.
test_guests_rank_above_the_sentry_whatever_their_score() {
	needs_picket
	member app 'exec pause' '.process.oomScoreAdj = 1000'
	(($(</proc/"$(pgrep -x picket-sentry)"/oom_score_adj) <= $(</proc/self/oom_score_adj)))
	end_pod
}

test_the_first_container_keeps_its_own_limit() {
	member first 'exec pause' "$small"
	member second 'exec pause' "$(joins first network)"
	eq "$(status oci exec first hog touch 100)" 137
	eq "$(oci exec second hog touch 100)" 100
	end_pod
}

test_a_member_pays_for_files_and_buffers() {
	local way got
	needs_picket
	member infra 'exec pause'
	member app 'exec pause' "$(joins infra network) | $small"
	for way in 'write 200' 'pipes 200' 'unix 200' 'tcp 200' 'write 200 /root/file'; do
		# shellcheck disable=SC2086
		got=$(oci exec app hog $way)
		((got > 16 && got < 64)) || fail "hog $way got $got MiB"
	done
	# The file is still there, and leaves less for processes until it goes.
	retry 10 limit_is app -lt 16
	eq "$(status oci exec app hog touch 40)" 137
	eq "$(oci exec infra hog write 100)" 100
	oci exec app rm /root/file
	retry 10 limit_is app = 64
	eq "$(oci exec app hog touch 40)" 40
	end_pod
}

test_mapped_pages_are_paid_for_once() {
	member infra 'exec pause'
	member app 'exec pause' "$(joins infra network) | $small"
	eq "$(oci exec app sh -c 'hog map 36 /root/file && ls -s /root/file >/dev/null && hog touch 12' | xargs)" '36 12'
	limit_is app = 64
	end_pod
}

test_the_sandbox_ends_with_its_last_container() {
	member first 'exec pause'
	member web 'exec httpd -f -h /www' "$(joins first network ipc uts)"
	oci kill first KILL
	retry 10 is first stopped
	oci delete first
	member first 'exec pause' "$(joins web network ipc uts)"
	retry 10 prints served oci exec first wget -qO- http://127.0.0.1/
	oci delete --force web
	eq "$(oci exec first echo alive)" alive
	oci kill first TERM
	retry 10 is first stopped
	end_pod
}

test_a_member_that_cannot_start_spares_the_pod() {
	member infra 'exec pause'
	bundle true "$(joins infra network) | .process.args = [\"no-such-command\"]"
	refused no-such-command oci run doomed
	eq "$(oci exec infra echo alive)" alive
	end_pod
}

test_a_member_shares_with_the_container_that_it_names() {
	member infra 'exec sleep 4001' '.hostname = "infra"'
	member app 'exec sleep 4002' "$(joins infra network) | .hostname = \"app\""
	member debug 'exec sleep 4003' "$(joins infra network) | $(joins app pid uts) | del(.hostname)"
	retry 10 prints 'sleep 4002' oci exec debug sh -c 'tr "\0" " " </proc/1/cmdline'
	eq "$(oci exec debug hostname)" app
	lacks "$(oci exec debug ps)" 4001
	oci kill app KILL
	retry 10 is debug stopped
	is infra running
	end_pod
}

# As containerd makes a pod with `hostUsers: false`: the user namespace exists before the pod.
test_a_pod_in_a_user_namespace() {
	local maps='.linux.uidMappings = [{containerID: 0, hostID: 100000, size: 65536}] |
		.linux.gidMappings = .linux.uidMappings' founder
	unshare --user --net sleep 600 &
	founder=$!
	retry 10 prints sleep cat /proc/$founder/comm
	echo '0 100000 65536' | tee /proc/$founder/{uid,gid}_map >/dev/null
	nsenter -t $founder -n ip link set lo up
	chmod 777 .
	member infra 'exec httpd -f -h /www' "$maps | .linux.namespaces |= map(select(.type != \"network\")) +
		[{type: \"user\", path: \"/proc/$founder/ns/user\"}, {type: \"network\", path: \"/proc/$founder/ns/net\"}]"
	member app 'exec pause' "$maps | $(joins infra user network ipc uts) | $small"
	retry 10 prints served oci exec app wget -qO- http://127.0.0.1/
	eq "$(oci exec app sh -c 'touch /tmp/made; id -u; cat /proc/self/uid_map' | xargs)" '0 0 100000 65536'
	eq "$(stat -c %u made)" 100000
	eq "$(status oci exec app hog touch 100)" 137
	end_pod
}

run_tests "$@"
