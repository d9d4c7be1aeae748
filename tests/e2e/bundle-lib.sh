# shellcheck shell=bash
# For tests that call $runtime themselves, on a bundle in the working folder over $work/rootfs.
# shellcheck disable=SC2154 # engine-lib.sh sets those two

global_flags=()

oci() { "$runtime" --root "$PWD/state" "${global_flags[@]}" "$@"; }
state() { oci state "$1" | jq -r .status; }
is() { [ "$(state "$1")" = "$2" ]; }

# bundle SCRIPT [JQ-FILTER]: writes a config.json that runs SCRIPT in the busybox root.
bundle() {
	rm -f config.json
	oci spec
	jq --arg root "$work/rootfs" --arg script "$1" --arg here "$PWD" ".root.path = \$root |
		.process.terminal = false | .process.args = [\"sh\", \"-c\", \$script] |
		.mounts += [{destination: \"/tmp\", source: \$here, options: [\"bind\"]}] | ${2:-.}" \
		config.json >edited.json
	mv edited.json config.json
}

# up ID: starts a container that writes to ID.out.
up() { oci run --detach "$1" >"$1.out" 2>&1; }

# refused WORDS COMMAND...: the command fails with one line that holds WORDS.
refused() {
	local code=0
	"${@:2}" >refusal 2>&1 || code=$?
	((code != 0)) || fail "succeeded: ${*:2}"
	has "$(<refusal)" "$1"
	eq "$(wc -l <refusal)" 1
}

nothing_is_left() {
	eq "$(find state -mindepth 1 2>/dev/null; find /sys/fs/cgroup -name "*$1*")" ''
}

statistic() { oci events --stats "$1" | jq ".data.$2"; }
