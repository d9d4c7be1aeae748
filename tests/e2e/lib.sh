# shellcheck shell=bash
# End-to-end tests. An executable tests/e2e/NAME.sh sources this file, defines functions named
# test_*, and ends with `run_tests "$@"`. Each test runs under `set -e`, in an empty folder, with
# the built programs on PATH. Arguments choose tests by name.
# shellcheck source=build-aux/dev/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../build-aux/dev/lib.sh"

export LC_ALL=C
suite=$(basename "$0" .sh)
readonly skipped_status=77

fail() {
	echo "$*" >&2
	return 1
}

# eq GOT WANTED
eq() { [ "$1" = "$2" ] || fail "got [$1], wanted [$2]"; }
# has TEXT PART
has() { [[ $1 == *"$2"* ]] || fail "wanted [$2] in [$1]"; }
# lacks TEXT PART
lacks() { [[ $1 != *"$2"* ]] || fail "did not want [$2] in [$1]"; }

# status COMMAND...: prints the command's exit status, and sends its output to stderr.
status() {
	local code=0
	"$@" >&2 || code=$?
	echo "$code"
}

# retry SECONDS COMMAND...
retry() {
	local end=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS < end)) || fail "gave up on: ${*:2}" || return
		sleep 0.05
	done
}

skip() {
	echo "$*"
	exit "$skipped_status"
}

needs_root() {
	[ "$(id -u)" != 0 ] || return 0
	echo "skip $suite: needs root"
	echo "$suite: 0 passed, 0 failed, 1 skipped"
	exit 0
}

# isolate "$@": runs the script again in namespaces of its own, with a private /run and data root,
# loopback and no route out. Whatever it leaves running dies with it. Install packages first.
isolate() {
	needs_root
	if [ "${PICKET_ISOLATED:-}" != "$suite" ]; then
		PICKET_DATA=$(mktemp -dp /var/tmp)
		trap 'rm -rf "$PICKET_DATA"' EXIT
		export PICKET_DATA
		PICKET_ISOLATED=$suite unshare --mount --net --pid --fork --kill-child --mount-proc "$0" "$@"
		exit
	fi
	mount --mkdir=0700 --bind "$PICKET_DATA" /var/lib/picket
	ip link set lo up
	mount -t tmpfs -o mode=755 tmpfs /run
}

# busybox_root FOLDER: makes a small root file system.
busybox_root() {
	need busybox-static
	mkdir -p "$1"/{bin,etc,proc,sys,dev,root,tmp}
	chmod 1777 "$1/tmp"
	cp "$(type -P busybox)" "$1/bin/"
	"$(realpath "$1/bin/busybox")" --install "$1/bin"
	echo 'root:x:0:0::/root:/bin/sh' >"$1/etc/passwd"
	echo 'root:x:0:' >"$1/etc/group"
}

# add_hog ROOT: builds hog.c into a root file system.
add_hog() { gcc -D_GNU_SOURCE -static -pthread -o "$1/bin/hog" "$top/tests/e2e/hog.c"; }

# Gives the test's exit status. A watchdog ends its process group after $TEST_SECONDS.
run_test() {
	local test watchdog code=0
	mkdir "$scratch/$1"
	set -m
	(cd "$scratch/$1" && set -e && "test_$1") >"$scratch/$1.log" 2>&1 </dev/null &
	test=$!
	(sleep "${TEST_SECONDS:-120}" && echo 'timed out' >>"$scratch/$1.log" && kill -KILL -- "-$test") \
		>/dev/null 2>&1 &
	watchdog=$!
	set +m
	wait "$test" 2>/dev/null || code=$?
	kill -KILL -- "-$watchdog" "-$test" 2>/dev/null
	wait "$watchdog" 2>/dev/null
	return "$code"
}

run_tests() {
	local name passed=0 failed=0 skipped=0 names=("$@")
	(($#)) || mapfile -t names < <(compgen -A function test_ | cut -c6-)
	scratch=$(mktemp -d)
	chmod 755 "$scratch"
	set +e # in a condition, the tests' own `set -e` would not hold
	for name in "${names[@]}"; do
		run_test "$name"
		case $? in
		0) passed=$((passed + 1)) ;;
		"$skipped_status")
			echo "skip $suite.$name: $(tail -n 1 "$scratch/$name.log")"
			skipped=$((skipped + 1))
			;;
		*)
			tail -n 20 "$scratch/$name.log" | sed 's/^/     /'
			echo "FAIL $suite.$name"
			failed=$((failed + 1))
			;;
		esac
	done
	rm -rf --one-file-system "$scratch"
	echo "$suite: $passed passed, $failed failed, $skipped skipped"
	((failed == 0))
}
