#!/bin/bash
# `picket serve` and `picket mcp`, driven by their unchanged SDKs. Each tests/serve/NAME.test.js is
# one test here, and ONLY=PATTERN chooses among those within it.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
needs_root
need python3 python3-matplotlib sudo curl iproute2 openssl

# Puts a Node that the SDK accepts on PATH, if need be from conda-forge. Fails if none can be had.
# Guests still run the machine's own.
need_new_node() {
	type node >/dev/null 2>&1 || need nodejs
	! printf '%s\n' v20.18.1 "$(node --version)" | sort --version-sort --check=quiet || return 0
	PATH=$cache/node/bin:$PATH
	[ ! -x "$cache/node/bin/node" ] || return 0
	type micromamba >/dev/null 2>&1 &&
		micromamba create -y -q -p "$cache/node" -c conda-forge nodejs=20 >&2
}

if ! need_new_node; then
	echo "skip $suite: the SDK needs Node 20.18.1 or later, or micromamba to install it"
	echo "$suite: 0 passed, 0 failed, 1 skipped"
	exit 0
fi
NODE_PATH=$(node_packages)/node_modules
export NODE_PATH
isolate "$@"
mount -t tmpfs tmpfs /var/tmp # for an ordinary user's server
# The default root shows this folder of the host, so a test can put there what must be hidden.
[ ! -d /var/cache/debconf ] || mount -t tmpfs tmpfs /var/cache/debconf

run_file() {
	node --test-reporter=spec ${ONLY:+"--test-name-pattern=$ONLY"} "$top/tests/serve/$1.test.js" >out 2>&1 && return
	grep -v '^ *at \|^ *✔\|# SKIP\|^ℹ\|^$' out >&2
	return 1
}

for file in "$top"/tests/serve/*.test.js; do
	name=$(basename "$file" .test.js)
	eval "test_$name() { run_file $name; }"
done

run_tests "$@"
