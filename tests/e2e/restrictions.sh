#!/bin/bash
# No guard fails open: patterns as people type them, settings before any verb, default limits, and
# what a restore inherits.
# shellcheck disable=SC2016,SC2088
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need busybox-static jq
isolate "$@"
busybox_root /run/root
# Keeps the key that seals snapshots off the host.
mkdir /run/lib
mount --bind /run/lib /var/lib

run() { timeout 60 oci-run --root "$PWD/state" --rootfs /run/root "$@"; }
from() { timeout 60 oci-run --root "$PWD/state" --from "$@"; }
pk() { timeout 60 picket --root "$PWD/state" "$@"; }
remove_all() { for id in $(pk list -q); do pk delete --force "$id"; done; }
limits='cd /sys/fs/cgroup; cat memory.max pids.max cpu.max'
limits_of() { pk exec "$1" sh -c "$limits" | xargs; }

# refused PART COMMAND...
refused() {
	[ "$(status "${@:2}" 2>words)" != 0 ] || fail "not refused: ${*:2}"
	has "$(<words)" "$1"
}

make_project() {
	trap remove_all EXIT
	mkdir -p p/{secrets,'[id]',.ssh,a\,b}
	echo PRIVATE | tee p/{secrets/key,secrets/a.pem,'[id]/x.c',.ssh/id,a\,b/key} >p/.env
	echo public >p/readme
}

# Each is a pattern, and a file that it means.
typed_patterns() {
	typed=("$PWD/p/secrets" secrets/key "$PWD/link/secrets" secrets/key p/secrets secrets/key
		"$PWD/*/secrets/*.pem" secrets/a.pem '~/.ssh' .ssh/id '$HOME/.ssh/' .ssh/id
		'.env,secrets' secrets/key '.env, secrets' .env '/w/a,b' 'a,b/key' $'x\r\nsecrets\r\n' secrets/key
		'*.{pem,key}' secrets/a.pem '/w/**.pem' secrets/a.pem '**.pem' secrets/a.pem
		$'secrets\r' secrets/key '/w/[id]/*.[ch]' '[id]/x.c' '".env"' .env)
	ln -s p link
	export HOME=$PWD/p
}

test_a_pattern_means_what_was_meant() {
	make_project
	typed_patterns
	run --name box --detach --mount p:/w
	for ((i = 0; i < ${#typed[@]}; i += 2)); do
		local pattern=${typed[i]} both=(cat /w/readme "/w/${typed[i + 1]}")
		jq -n --arg p "$pattern" '{"deny-path": [$p]}' >policy.json
		eq "$pattern $(run --mount p:/w --deny-path "$pattern" "${both[@]}")" "$pattern public"
		eq "$pattern $(run --mount p:/w --policy policy.json "${both[@]}")" "$pattern public"
		eq "$pattern $(pk exec --deny-path "$pattern" box "${both[@]}")" "$pattern public"
	done
	has "$(pk exec box cat /w/secrets/key)" PRIVATE
}

test_a_guests_pattern_does_not_take_a_mount_that_comes_from_there() {
	make_project
	for pattern in "/$(cut -d/ -f2 <<<"$PWD")" "$PWD/*" '*,v'; do
		eq "$(run --mount p:/w --deny-path "$pattern" cat /w/readme)" public
	done
	eq "$(run --mount p/secrets/key:/key --deny-path "$PWD/p/secrets" cat /key)" ''
}

test_a_tilde_is_the_guests_home_too_and_works_in_a_policy_file() {
	make_project
	echo '{"deny-path": "~/.ssh", "audit": "~/log", "secret": "T=~/p/.env@api.test"}' >p/policy.json
	eq "$(HOME=$PWD run --mount p:/root --mount p:/home/me --policy '~/p/policy.json' \
		cat /root/readme /root/.ssh/id /home/me/.ssh/id /root/.env)" public
	pk audit verify log
}

# bundle JQ-FILTER: makes one here, with p at /w.
bundle() {
	pk spec
	jq --arg p "$PWD/p" '.root.path = "/run/root" | .process.terminal = false |
		.process.args = ["sleep", "1000"] |
		.mounts += [{destination: "/w", type: "bind", source: $p, options: ["rbind"]}] | '"$1" config.json >new
	mv new config.json
}
mkdir /run/root/w

test_an_annotation_is_read_as_a_flag_is() {
	make_project
	bundle '.annotations = {"io.picket.deny-path": "*.{pem,key}, /w/[id]", "io.picket.pids": "20",
		"io.picket.deny-exec": "/w/{one,two}"}'
	pk run --detach box
	eq "$(pk exec box cat /w/readme /w/secrets/a.pem '/w/[id]/x.c' /sys/fs/cgroup/pids.max | xargs)" 'public 20'
	printf '#!/bin/sh\necho ran\n' | tee p/two >p/three
	chmod +x p/two p/three
	eq "$(pk exec box sh -c '/w/two; /w/three')" ran
}

test_what_cannot_be_meant_is_refused() {
	refused 'write /home/me/.ssh' run --deny-path '~me/.ssh' true
	refused 'write git,' run --deny-exec 'git push' true
	refused 'write / between' pk exec --deny-path 'secrets\key' box true
}

test_the_target_of_a_matching_link_is_denied() {
	make_project
	mkdir -p p/deep/er
	ln -s ../../secrets/key p/deep/er/token
	ln -s secrets p/config
	printf '#!/bin/sh\necho ran\n' >p/tool-2
	chmod +x p/tool-2
	ln -s tool-2 p/tool
	ln -s /dev/null p/blank
	for pattern in token '/w/**/token' config/key; do
		eq "$(run --mount p:/w --deny-path "$pattern" cat /w/readme /w/secrets/key /w/config/key)" public
	done
	eq "$(run --mount p:/usr/share/w --deny-path token cat /usr/share/w/{readme,secrets/key})" public
	eq "$(run --mount p:/w --deny-path blank sh -c ': >/dev/null && /w/tool-2')" ran
	eq "$(status run --mount p:/w --deny-exec tool /w/tool-2)" 126
	run --name box --detach --mount p:/w:overlay
	pk exec box ln -s /w/.env /etc/later
	eq "$(pk exec --deny-path later box cat /w/readme /w/.env)" public
}

test_a_verb_honours_a_setting_or_refuses_it() {
	make_project
	run --name box --detach --mount p:/w
	eq "$(pk --deny-path .env exec box cat /w/readme /w/.env)" public
	eq "$(status pk --timeout 100ms exec box sleep 50)" 124
	refused '--audit=log: settings are fixed' pk --audit log exec box true
	for verb in update pause checkpoint ps start diff; do
		refused '--allow=a.test: settings are fixed' pk --allow a.test "$verb" box
	done
	refused 'no effect' pk --deny-path .env diff --from saved
	refused 'no effect' pk --deny-path .env policy check a.test:80
	has "$(pk --allow a.test delete --force box 2>&1)" 'warning: --allow=a.test: not applied'
	eq "$(pk list -q)" ''
}

test_an_engine_may_repeat_its_flags_before_every_verb() {
	make_project
	bundle .
	local verb flags=(--allow a.test --deny-path .env --audit log --overlay memory)
	for verb in 'create box' 'start box' 'state box' 'exec box true' 'update --pids-limit 50 box' 'ps box' \
		'pause box' 'resume box' 'events --stats box' features 'checkpoint box' 'restore --detach box' \
		'kill box KILL' 'delete --force box'; do
		# shellcheck disable=SC2086
		pk "${flags[@]}" $verb >/dev/null 2>>words
	done
	eq "$(<words)" ''
}

test_a_learned_policy_keeps_the_restrictions() {
	make_project
	run --mount p:/w --audit log --deny-path .env --deny-syscall sync --timeout 1m --memory 100M --cpus 0.29 true
	pk --deny-exec curl policy learn log >policy.json
	eq "$(jq -c 'del(.version, .allow, .overlay)' policy.json)" \
		'{"timeout":"60s","memory":104857600,"cpus":"0.29","deny-path":[".env"],"deny-exec":["curl"],"deny-syscall":["sync"]}'
	eq "$(run --mount p:/w --policy policy.json cat /w/readme /w/.env)" public
}

default_memory() { awk '/^MemTotal/ { printf "%.0f", int($2 * 3 / 16) * 4096 }' /proc/meminfo; }

test_limits_by_default() {
	trap remove_all EXIT
	eq "$(run sh -c "$limits" | xargs)" "$(default_memory) 4096 max 100000"
	eq "$(run --memory max --pids max sh -c "$limits" | xargs)" 'max max max 100000'
	echo '{"memory": "100M", "cpus": 0.5, "pids": 30}' >policy.json
	eq "$(run --policy policy.json --pids max sh -c "$limits" | xargs)" '104857600 max 50000 100000'
	run --name box --detach
	eq "$(pk events --stats box | jq -c '.data | [.memory.usage.limit, .pids.limit]')" "[$(default_memory),4101]"
	pk kill box KILL
	retry 20 timeout 60 oci-run --root "$PWD/state" --resume box --pids 9
	eq "$(limits_of box)" "$(default_memory) 9 max 100000"
}

test_without_a_cgroup_only_the_defaults_give_way() {
	local bare=(unshare --mount sh -c 'mount -t tmpfs -o ro tmpfs /sys/fs/cgroup && exec "$@"' -
		oci-run --root state --rootfs /run/root)
	eq "$("${bare[@]}" sh -c "$limits" | xargs)" 'max max max 100000'
	refused 'cannot enforce' "${bare[@]}" --pids 50 true
}

test_a_policy_lowers_a_bundles_limits_and_a_flag_of_oci_run_replaces_them() {
	make_project
	bundle '.linux.resources = {memory: {limit: 104857600}, pids: {limit: 100}}'
	echo '{"memory": "200M", "pids": 30}' >policy.json
	pk --policy policy.json run --detach box
	eq "$(limits_of box)" '104857600 30 max 100000'
	eq "$(oci-run --root state --bundle . -m 200M sh -c "$limits" | xargs)" '209715200 100 max 100000'
}

test_a_restore_inherits_what_restricts_and_nothing_that_grants() {
	make_project
	run --name box --detach --mount p:/w:overlay --deny-path .env --deny-exec /w/tool --deny-syscall sync \
		--secret T=p/secrets/key@api.test --allow a.test --memory 100M --cpus 0.5 --pids 40 --timeout 1h \
		--disk 50M --audit logs/ --audit-level effects
	pk update --memory 90M box
	pk checkpoint --image-path one box
	from one --name heir --detach
	pk checkpoint --image-path two heir
	from two --name last --detach --pids 60
	pk rollback last two
	eq "$(pk exec last cat /w/readme /w/.env /w/secrets/key)" public
	eq "$(limits_of last)" '94371840 60 50000 100000'
	eq "$(head -qn 1 logs/{box,last}.jsonl | jq -c '.policy | del(.allow, .secret, .memory, .pids)' | uniq | wc -l)" 1
	eq "$(head -n 1 logs/last.jsonl | jq -c '.policy | [.allow, .secret]')" '[null,null]'
	eq "$(from two --files-only cat /w/readme /w/.env /w/secrets/key)" public
	eq "$(from two --files-only --no-inherit cat /w/.env /w/secrets/key /sys/fs/cgroup/pids.max | xargs)" 'PRIVATE PRIVATE 4096'
	echo '{"memory": "1G", "pids": 10}' >policy.json
	eq "$(from two --files-only --policy policy.json sh -c "$limits" | xargs)" '94371840 10 50000 100000'
}

test_a_bundles_filter_and_limits_are_inherited() {
	make_project
	bundle '.linux.resources = {memory: {limit: 104857600}} | .linux.seccomp = {defaultAction: "SCMP_ACT_ALLOW",
		syscalls: [{names: ["mkdir", "mkdirat"], action: "SCMP_ACT_ERRNO"}]}'
	pk run --detach box
	pk checkpoint --image-path saved box
	refused 'add --overlay none' from saved --detach
	from saved --name heir --detach --overlay none
	has "$(limits_of heir)" 104857600
	refused 'not permitted' pk exec heir mkdir /dev/shm/folder
}

test_each_heir_has_a_log_of_its_own() {
	trap remove_all EXIT
	run --name box --detach --audit job.jsonl
	pk checkpoint --image-path saved --leave-running box
	from saved --name one --detach 2>words
	has "$(<words)" job.jsonl.d/
	from saved --name two --detach
	pk checkpoint --image-path later two
	from later --name three --detach
	remove_all
	eq "$(echo job.jsonl* job.jsonl.d/*)" 'job.jsonl job.jsonl.d job.jsonl.d/one.jsonl job.jsonl.d/three.jsonl job.jsonl.d/two.jsonl'
	for log in job.jsonl job.jsonl.d/*; do pk audit verify "$log"; done
}

test_an_heir_reads_no_log_that_was_hidden() {
	make_project
	run --audit p/job.jsonl true
	run --name box --detach --mount p:/w --audit p/job.jsonl
	pk checkpoint --image-path saved box
	from saved --name one --files-only true
	eq "$(from saved --name two --files-only cat /w/readme /w/job.jsonl{,.1,.d/one.jsonl,.d/two.jsonl})" public
	test -s p/job.jsonl.1
}

test_a_strangers_snapshot_names_no_log_and_lifts_no_default() {
	trap remove_all EXIT
	run --name box --detach --audit job.jsonl --pids max --memory 100M
	pk checkpoint --image-path saved box
	rm /var/lib/picket-snapshot.key
	refused 'give --audit' from saved --rootfs /run/root --detach
	from saved --rootfs /run/root --name heir --detach --audit own.jsonl
	eq "$(limits_of heir)" '104857600 4096 max 100000'
}

test_a_snapshot_of_format_1_says_what_it_lacks() {
	local sample=("$top/tests/samples/snapshot-1" --rootfs /run/root --files-only)
	has "$(from "${sample[@]}" true 2>&1)" 'does not record its restrictions'
	lacks "$(from "${sample[@]}" --no-inherit true 2>&1)" 'does not record'
}

test_another_overlay_than_the_snapshots_is_refused() {
	trap remove_all EXIT
	run --name box --detach
	pk checkpoint --image-path saved box
	refused 'keeps its files on disk' from saved --overlay memory --detach
	refused 'keeps its files on disk' from saved --overlay none --files-only true
	from saved --overlay disk --files-only true
}

save_a_program() {
	trap remove_all EXIT
	run --name box --detach
	pk exec --detach box sleep 1000
	pk checkpoint --image-path saved box
}

test_a_second_restore_of_programs_needs_fork() {
	save_a_program
	cp -a saved copy
	refused nowhere from saved --detach --mount nowhere:/w
	refused 'deny-syscall' from saved --detach --deny-syscall nonsense
	from saved --files-only true
	from saved --name one --detach
	refused 'same random numbers' from saved --detach
	refused --fork from copy --detach
	refused --fork oci-run --root elsewhere --from saved --detach
	pk rollback one saved
	from saved --name two --detach --fork
	eq "$(pk list -q | xargs)" 'one two'
	pk checkpoint --image-path saved one
	from saved --name one --detach
	eq "$(find saved -name 'restored.*' | wc -l)" 1
}

test_of_restores_at_once_from_a_read_only_folder_one_goes_ahead() {
	save_a_program
	mount --bind -o ro saved saved
	for name in a b c d; do from saved --name "$name" --detach 2>>words & done
	wait
	umount --lazy saved
	eq "$(pk list -q | wc -l) $(grep -c -e --fork words)" '1 3'
}

run_tests "$@"
