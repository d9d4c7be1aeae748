#!/bin/bash
# runc's verbs on hand-made bundles: the life cycle, hooks, limits and the words of errors.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # jq and the guests' shells expand these
. "$(dirname "$0")/engine-lib.sh"
# shellcheck source=tests/e2e/bundle-lib.sh
. "$(dirname "$0")/bundle-lib.sh"

[ -n "${ENGINE_WORK:-}" ] || need python3
engine_isolate "$@"

test_life_cycle() {
	bundle 'echo started; exec pause' '.annotations.colour = "red"'
	oci create --pid-file pid cycle >out
	eq "$(oci state cycle | jq -r '"\(.status) \(.pid) \(.bundle) \(.annotations.colour)"')" \
		"created $(<pid) $PWD red"
	eq "$(<out)" ''
	refused 'exists' oci create cycle
	oci start cycle
	retry 10 grep -q started out
	eq "$(oci list --format json | jq -r '.[] | "\(.id) \(.status)"')" 'cycle running'
	refused 'already running' oci start cycle
	refused 'not stopped' oci delete cycle
	refused 'not paused' oci resume cycle
	oci pause cycle
	is cycle paused
	refused 'paused' oci exec cycle true
	oci resume cycle
	oci kill cycle KILL
	retry 10 is cycle stopped
	refused 'not running' oci kill cycle
	refused 'has stopped' oci start cycle
	refused 'stopped' oci exec cycle true
	oci delete cycle
	refused 'does not exist' oci state cycle
	refused 'does not exist' oci delete cycle
	oci delete --force cycle
	nothing_is_left cycle
}

test_a_created_container_can_be_killed_or_deleted() {
	bundle 'touch /tmp/ran'
	oci create early
	oci kill early KILL
	retry 10 is early stopped
	oci delete early
	oci create early
	oci delete early
	nothing_is_left early
	[ ! -e ran ]
}

test_run_gives_the_status_and_cleans_up() {
	bundle 'exit 42'
	eq "$(status oci run brief)" 42
	nothing_is_left brief
	eq "$(status oci run --keep brief)" 42
	is brief stopped
	oci delete brief
}

test_bad_input_gets_one_line_and_leaves_nothing() {
	needs_picket
	refused 'config.json: No such file' oci create wrong
	refused 'did you mean --bundle?' oci create --bundel . wrong
	refused 'did you mean create?' oci craete wrong
	refused 'is not a duration' oci --timeout soon create wrong
	bundle true
	refused 'invalid container ID' oci create ../wrong
	refused 'no/pid' oci create --pid-file no/pid wrong
	bundle true '.process.cwd = "tmp"'
	refused 'process.cwd: "tmp" is not an absolute path' oci create wrong
	bundle true '.process.args = ["absent"]'
	refused '"absent": executable file not found in $PATH' oci create wrong
	bundle true '.process.terminal = true'
	refused 'console socket' oci create wrong
	bundle true '.linux.resources.cpu.cpus = "4000"'
	refused 'cpuset.cpus' oci create wrong
	bundle true '.annotations["io.picket.audit"] = "/etc/passwd"'
	refused 'io.picket.audit' oci create wrong
	bundle true
	refused 'no_such_call' oci --deny-syscall no_such_call create wrong
	nothing_is_left wrong
}

test_errors_reach_the_json_log() {
	eq "$(status oci --log log --log-format json start nobody)" 1
	eq "$(jq -r '"\(.level) \(.msg | test("does not exist"))"' log)" 'error true'
}

test_the_process_is_as_configured() {
	bundle 'id -G; umask; ulimit -n; pwd; echo $HOME; cat /proc/self/oom_score_adj
		grep -E "^(CapBnd|NoNewPrivs)" /proc/self/status | cut -f2' \
		'.process += {cwd: "/www", oomScoreAdj: 300, user: {uid: 12, gid: 34, additionalGids: [5], umask: 63},
		rlimits: [{type: "RLIMIT_NOFILE", soft: 77, hard: 88}], capabilities: {bounding: ["CAP_KILL"]}}'
	eq "$(oci run given | xargs)" '34 5 0077 77 /www / 300 0000000000000020 1'
}

test_a_bundle_without_a_hostname_gets_one() {
	needs_picket
	bundle hostname 'del(.hostname)'
	eq "$(oci run nameless)" localhost
}

test_devices_sysctls_and_seccomp() {
	bundle 'head -c 3 /dev/nothing | wc -c; stat -c %a:%u /dev/nothing; cat /proc/sys/kernel/shmmax
		cat /proc/sys/net/ipv4/ip_unprivileged_port_start; mkdir /tmp/d 2>&1 | cut -d: -f3' \
		'.linux += {devices: [{path: "/dev/nothing", type: "c", major: 1, minor: 5, fileMode: 292, uid: 7}],
		sysctl: {"kernel.shmmax": "8192", "net.ipv4.ip_unprivileged_port_start": "80"},
		seccomp: {defaultAction: "SCMP_ACT_ALLOW",
		syscalls: [{names: ["mkdir", "mkdirat"], action: "SCMP_ACT_ERRNO", errnoRet: 28}]}}'
	eq "$(oci run tuned | xargs)" '3 444:7 8192 80 No space left on device'
}

test_id_mappings() {
	chmod 777 .
	bundle 'id -u; touch /tmp/made; stat -c %u /tmp/made' \
		'[{containerID: 0, hostID: 200000, size: 1000}] as $map |
		.linux += {uidMappings: $map, gidMappings: $map} | .linux.namespaces += [{type: "user"}]'
	eq "$(oci run mapped | xargs)" '0 0'
	eq "$(stat -c %u:%g made)" 200000:200000
}

test_exec() {
	bundle 'exec sleep 600' '.process.env += ["A=1"]'
	up host
	eq "$(oci exec --cwd /www -e B=2 -u 5:6 -g 7 host sh -c 'echo $A $B $PWD $(id -u) $(id -G)')" \
		'1 2 /www 5 6 7'
	eq "$(oci exec host sh -c 'echo $HOME')" /root
	eq "$(status oci exec host sh -c 'exit 9')" 9
	eq "$(status oci exec host absent)" 255
	[ "${runtime##*/}" != picket ] || eq "$(oci exec host --cwd /www -- pwd)" /www
	echo extra >three
	eq "$(oci exec --preserve-fds 1 host sh -c 'cat <&3' 3<three)" extra

	jq -n '{args: ["sleep", "601"], cwd: "/", env: ["PATH=/bin"]}' >process.json
	oci exec --process process.json --detach --pid-file pid host >/dev/null 2>&1
	retry 10 prints 'sleep 601' oci ps host
	eq "$(oci ps --format json host | jq length)" 2
	grep -q . "/proc/$(oci ps --format json host | jq '.[1]')/maps"
	oci kill --all host TERM
	retry 10 eval '! prints "sleep 601" oci ps host'
	oci delete --force host
}

# Each hook notes its stage and the status that it was told.
readonly noting_hooks='def note($stage; $folder): [{path: "/bin/sh", env: ["PATH=/usr/bin:/bin"], args: ["sh", "-c",
	"echo \($stage) $(sed \"s/.*status...\\([a-z]*\\).*/\\1/\") >>\($folder)/notes"]}];
	.hooks = ([("prestart", "createRuntime", "createContainer", "poststart", "poststop") |
	{key: ., value: note(.; $here)}] | from_entries) | .hooks.startContainer = note("startContainer"; "/tmp")'

test_a_label_for_one_exec_is_warned_about() {
	bundle 'exec sleep 600'
	up labelled
	has "$(oci exec --apparmor strict labelled true 2>&1)" '--apparmor: ignored'
	oci delete --force labelled
}

test_a_pause_that_cannot_be_recorded_leaves_it_running() {
	mkdir state && mount -t tmpfs -o size=64k tmpfs state
	bundle 'exec sleep 600'
	up full
	cat /dev/zero >state/fill || true
	refused 'No space left' oci pause full
	is full running
	oci exec full true
	rm state/fill
	oci pause full
	cat /dev/zero >state/fill || true
	refused 'No space left' oci resume full
	rm state/fill
	oci resume full
	oci exec full true
	oci delete --force full
	umount state
}

test_a_killed_creator_leaves_nothing() {
	bundle true '.hooks.createRuntime = [{path: "/bin/sh", args: ["sh", "-c", "kill -KILL $PPID"]}]'
	refused 'picket-creator ended with status 137' oci run orphan
	nothing_is_left orphan
}

test_hooks_run_in_order() {
	needs_picket # runc 1.1 runs poststart at create
	bundle true "$noting_hooks"
	oci run hooked
	eq "$(xargs <notes)" "prestart creating createRuntime creating createContainer creating \
startContainer created poststart running poststop stopped"
}

test_a_failing_hook_ends_the_container() {
	bundle 'touch /tmp/ran' "$noting_hooks"' | .hooks.createRuntime[0].args[2] = "echo why >&2; exit 3"'
	refused 'exit status 3, stdout: , stderr: why' oci create failing
	has "$(<notes)" poststop
	bundle 'touch /tmp/ran' '.hooks.prestart = [{path: "/bin/sleep", args: ["sleep", "60"], timeout: 1}]'
	refused 'timeout' oci create failing
	nothing_is_left failing
	[ ! -e ran ]
}

test_a_hanging_hook_does_not_stop_a_forced_delete() {
	needs_picket
	mkfifo gate
	bundle 'touch /tmp/ran' '.hooks.prestart = [{path: "/bin/sh", args: ["sh", "-c", ": >\($here)/in; : <\($here)/gate"]}]'
	oci create stuck &
	retry 10 test -e in
	is stuck creating
	oci delete --force stuck
	nothing_is_left stuck
	: >gate
	if wait $!; then fail 'create succeeded'; fi
	nothing_is_left stuck
}

test_update_and_events() {
	bundle 'exec pause' '.linux.resources = {memory: {limit: 268435456, swap: 268435456}, pids: {limit: 50}}'
	up limited
	eq "$(statistic limited pids.limit)" 50
	oci update --pids-limit 60 limited
	echo '{"memory": {"limit": 67108864, "swap": 67108864}}' | oci update --resources - limited
	eq "$(statistic limited pids.limit) $(statistic limited memory.usage.limit)" '60 67108864'

	oci events --interval 20ms limited >stream &
	retry 10 grep -q stats stream
	eq "$(status oci exec limited dd if=/dev/zero of=/dev/null bs=200M count=1)" 137
	retry 10 grep -q '"type":"oom"' stream
	is limited running
	oci delete --force limited
	wait $!
	nothing_is_left limited
}

test_a_pidfd_is_sent_for_a_container_and_an_exec() {
	needs_picket # runc 1.1 has no such option
	python3 -c '
import os, signal, socket
with socket.socket(socket.AF_UNIX) as server:
    server.bind("early")
    server.listen()
    os.rename("early", "pidfds")
    got = [socket.recv_fds(server.accept()[0], 99, 1) for _ in range(2)]
print(*(message[0].decode() for message in got))
signal.pidfd_send_signal(got[0][1][0], signal.SIGKILL)' >kinds &
	retry 10 test -S pidfds
	bundle 'exec pause'
	refused '--pidfd-socket absent' oci run --pidfd-socket absent watched
	oci run --detach --pidfd-socket pidfds watched >out 2>&1
	oci exec --detach --pidfd-socket pidfds watched sleep 600 >out 2>&1
	wait $!
	eq "$(<kinds)" 'standard setns'
	retry 10 is watched stopped
	oci delete watched
}

test_an_exec_can_go_to_a_cgroup_below() {
	local folder=/sys/fs/cgroup/pids/divided place=pids:side
	[ -d /sys/fs/cgroup/pids ] || folder=/sys/fs/cgroup/divided place=side
	bundle 'exec pause' '.linux.cgroupsPath = "/divided"'
	up divided
	oci exec --cgroup / divided true
	refused side oci exec --cgroup $place divided true
	refused 'not a sub cgroup' oci exec --cgroup ../other divided true
	mkdir $folder/side
	oci exec --detach --cgroup $place divided sleep 600 >out 2>&1
	# Its stand-in is there too.
	eq "$(wc -l <$folder/side/cgroup.procs)" 2
	oci delete --force divided
	nothing_is_left divided
}

test_options_for_criu_are_taken_or_refused_by_name() {
	needs_picket
	refused 'does not exist' oci checkpoint --tcp-skip-in-flight --link-remap --lazy-pages=false none
	refused '--pre-dump: Picket does not support' oci checkpoint --pre-dump none
	bundle true
	refused '--lsm-profile: expected' oci restore --lsm-profile smack:x none
}

test_a_cgroup_above_another_container_is_refused() {
	needs_picket # runc 1.1 only warns
	bundle 'exec pause' '.linux.cgroupsPath = "/family/child"'
	up child
	bundle true '.linux.cgroupsPath = "/family"'
	refused 'cgroup is not empty' oci run parent
	is child running
	oci delete --force child
}

test_namesakes_under_two_roots_share_no_cgroup() {
	needs_picket
	bundle true
	"$runtime" --root other run --keep twin
	bundle 'exec pause'
	up twin
	"$runtime" --root other delete twin
	is twin running
	oci delete --force twin
	nothing_is_left twin
}

test_concurrent_verbs_have_one_winner() {
	needs_picket
	local verb
	bundle 'exec pause'
	for verb in create start pause; do
		for _ in 1 2 3 4 5 6; do (oci $verb contested >/dev/null 2>&1 && echo $verb >>winners) & done
		wait
	done
	eq "$(xargs <winners)" 'create start pause'
	for _ in 1 2 3 4 5 6; do (oci delete --force contested || touch failed) & done
	wait
	[ ! -e failed ]
	nothing_is_left contested
}

test_an_annotation_alone_does_not_join_a_pod() {
	local pod='.annotations = {"io.kubernetes.cri.container-type": "container", "io.kubernetes.cri.sandbox-id": "pod"}'
	bundle 'httpd -p 8080 -h /www; echo up; exec pause'
	up pod
	retry 10 grep -q up pod.out
	bundle 'wget -qO- http://127.0.0.1:8080/ 2>/dev/null || echo alone' "$pod"
	eq "$(oci run stranger)" alone
	bundle 'wget -qO- http://127.0.0.1:8080/' "$pod |
		(.linux.namespaces[] | select(.type == \"network\")).path = \"/proc/$(oci state pod | jq .pid)/ns/net\""
	eq "$(oci run member)" served
	oci delete --force pod
}

test_features_and_doctor() {
	needs_picket
	oci features | jq -e '(.hooks | length) == 6 and (.linux.capabilities | index("CAP_KILL")) == 5'
	oci doctor | grep '^ok *sandbox'
	echo '{"alow": []}' >policy.json
	eq "$(status oci --policy policy.json doctor 2>findings)" 1
	has "$(<findings)" 'did you mean allow?'
}

run_tests "$@"
