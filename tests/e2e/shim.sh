#!/bin/bash
# What only our own containerd shim has to get right. containerd.sh has what both shims must.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # the guests' shells expand these
. "$(dirname "$0")/engine-lib.sh"

[ -n "${ENGINE_WORK:-}" ] || need containerd procps
engine_isolate "$@"

run() { ctr run --runtime io.containerd.picket.v1 "$@"; }
down() {
	ctr task rm -f "$1" 2>/dev/null
	ctr container rm "$1"
}
shims() { pgrep -c '^containerd-shim' || true; }
no_shim_is_left() { [ "$(shims)" = 0 ] && [ -z "$(ls /run/containerd/s)" ]; }

subscribed() {
	ctr namespaces label default "probe=$RANDOM"
	test -s stream
}

test_quick_execs_lose_no_output_or_status() {
	local n execs=()
	run -d --null-io $image host pause
	for n in {1..12}; do
		status ctr task exec --exec-id "e$n" host sh -c "echo out $n; exit $n" >"$n.status" 2>"$n.out" &
		execs+=($!)
	done
	wait "${execs[@]}"
	for n in {1..12}; do
		eq "$(cat "$n.out" "$n.status" | xargs)" "out $n $n"
	done
	has "$(ctr task exec --exec-id bad host no-such-command 2>&1)" 'executable file not found'
	eq "$(seq 100000 | ctr task exec --exec-id input host cat | sha256sum)" "$(seq 100000 | sha256sum)"
	eq "$(on_terminal 'ctr task exec -t --exec-id long host seq 20000' | tail -n 1)" 20000
	down host
	retry 10 no_shim_is_left
}

test_a_logging_program_gets_both_streams() {
	printf '#!/bin/sh\nexec 5>&-\n{ echo "$CONTAINER_NAMESPACE/$CONTAINER_ID"; cat <&3; cat <&4; } >"$2"\n' >collector
	chmod +x collector
	run -d --log-uri "binary://$PWD/collector?to=$PWD/a%20log" $image logged sh -c 'echo out; echo err >&2'
	retry 10 grep -qs err 'a log'
	eq "$(xargs <'a log')" 'default/logged out err'
	down logged
}

test_an_image_of_many_layers_mounts() {
	local n layers=(layer.tar)
	cp "$work/layer.tar" .
	for n in {1..70}; do
		echo "$n" >"file$n"
		tar -cf "$n.tar" "file$n"
		layers+=("$n.tar")
	done
	sha256sum "${layers[@]}" | jq -Rn '{architecture: "amd64", os: "linux", config: {Env: ["PATH=/bin"]},
		rootfs: {type: "layers", diff_ids: [inputs | "sha256:" + .[:64]]}}' >image.json
	jq -n '[{Config: "image.json", RepoTags: ["localhost/deep:1"], Layers: $ARGS.positional}]' \
		--args "${layers[@]}" >manifest.json
	tar -c manifest.json image.json "${layers[@]}" | ctr images import - >/dev/null
	eq "$(run --rm localhost/deep:1 deep cat /file1 /file70 | xargs)" '1 70'
}

test_an_oom_is_announced_before_the_exit() {
	ctr events >stream &
	retry 10 subscribed
	eq "$(status run --rm --memory-limit $((64 << 20)) $image hog dd if=/dev/zero of=/dev/null bs=400M count=1)" 137
	retry 10 grep -q '/tasks/delete.*hog' stream
	eq "$(grep hog stream | grep -o '/tasks/[a-z]*' | cut -d/ -f3 | uniq | xargs)" 'create start oom exit delete'
}

test_a_failed_create_leaves_nothing() {
	has "$(run --rm $image missing no-such-command 2>&1)" 'executable file not found'
	retry 10 no_shim_is_left
	lacks "$(</proc/mounts)" missing
}

test_info_has_the_features() {
	has "$(containerd-shim-picket-v1 -info | tr -cd '[:print:]')" "$(picket features | jq -r .ociVersionMax)"
	(($(major containerd) >= 2)) || return 0
	ctr plugins inspect-runtime --runtime io.containerd.picket.v1 | jq -e '.Features.mountOptions | index("rro")'
}

# field NUMBER TEXT: prints a short string field of a protocol buffer.
field() { printf "\\x$(printf %x $(($1 << 3 | 2)))\\x$(printf %x ${#2})%s" "$2"; }

# From 2.3 on, containerd passes a message in place of flags, and wants one back.
test_the_start_protocol() {
	local socket
	{ field 1 boot; field 2 default; field 5 /run/none.ttrpc; field 6 /run/none; field 9 /run/own; } |
		containerd-shim-picket-v1 start >answer
	socket=$(echo /run/own/picket-*)
	test -S "$socket"
	cmp answer <(printf '\x08\x02'; field 2 "unix://$socket"; field 3 ttrpc)
	kill -KILL "$(ss -Hxlp src "$socket" | grep -Po 'pid=\K[0-9]+')"
}

test_an_id_mapped_root() {
	(($(major containerd) >= 2)) || skip 'id-mapped roots need containerd 2'
	run -d --null-io --remap-labels --uidmap 0:100000:65536 --gidmap 0:100000:65536 $image mapped pause
	# containerd could have changed the owners in a copy instead.
	eq "$(find /var/lib/containerd -name busybox ! -uid 0)" ''
	eq "$(ctr task exec --exec-id look mapped sh -c 'touch /new; stat -c %u /bin/sh /new' | xargs)" '0 0'
	eq "$(stat -c %u /run/containerd/*.task/default/mapped/rootfs/{bin/sh,new} | xargs)" '100000 100000'
	down mapped
}

test_a_kill_gets_past_a_start_that_hangs() {
	ctr oci spec | jq --arg root "$work/rootfs" --arg here "$PWD" '.root.path = $root | .process.args = ["pause"] |
		.hooks.poststart = [{path: "/bin/sh", args: ["sh", "-c", "cd \($here); touch hung; cat gate"]}]' >spec.json
	mkfifo gate
	run -d --null-io --config spec.json hanging &
	retry 10 test -e hung
	timeout 10 ctr task kill -s KILL hanging
	: >gate
	wait $!
	retry 10 prints STOPPED ctr task ls
	down hanging
}

test_checkpoint_and_restore() {
	run -d --log-uri "file://$PWD/out" $image counter sh -c 'n=0; while :; do echo $((n += 1)) >/dev/shm/n; sleep 0.02; done'
	ctr task exec --exec-id mark counter sh -c 'echo kept >/dev/shm/mark'
	ctr containers checkpoint --rw --task counter saved
	down counter
	ctr containers restore --rw --live twin saved >/dev/null 2>&1 &
	retry 20 eval 'ctr task ls | grep -q "twin.*RUNNING"'
	eq "$(ctr task exec --exec-id read twin cat /dev/shm/mark)" kept
	down twin
}

cat >containerd.toml <<-END
	version = 2
	disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
END
start_containerd
image_archive $image /bin/sh | ctr images import - >/dev/null
run_tests "$@"
