#!/bin/bash
# src/sandbox in a long-lived caller: the scenarios of tests/sandbox/caller.c.
# shellcheck source=tests/e2e/engine-lib.sh
. "$(dirname "$0")/engine-lib.sh"
# shellcheck source=tests/e2e/bundle-lib.sh
. "$top/tests/e2e/bundle-lib.sh"

engine_isolate "$@"

# play SCENARIO [CALLER]: every stage has a hook, since each starts a process.
play() {
	bundle 'exec sleep 600' '.root.readonly = false | .hooks = ([{(
		"prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop"
	): [{path: "/bin/true"}]}] | add)'
	"${2:-sandbox-caller}" "$1"
	eq "$(find state -mindepth 1 2>/dev/null; find /sys/fs/cgroup -name 'picket-*')" ''
}

test_every_operation_on_many_threads() { play every_operation_on_many_threads; }
test_racing_threads_have_one_winner() { play racing_threads_have_one_winner; }
test_errors_have_kinds() { play errors_have_kinds; }
test_a_silent_sandbox() { play a_silent_sandbox_fails_each_request_and_runs_on; }
test_no_descriptor_is_inherited() { play no_descriptor_is_inherited; }
test_ignoring_sigchld_is_refused() { play ignoring_sigchld_is_refused; }

test_a_pinned_creator_outlives_its_file() {
	mkdir programs
	cp "$build"/{sandbox-caller,picket-creator,picket-sentry} programs/
	play a_pinned_creator_outlives_its_file programs/sandbox-caller
}

# The linker drops what is never called, so the imports say all that the library can do.
test_it_calls_nothing_that_changes_or_forks_its_caller() {
	local imports
	imports=$(nm -Duj "$build/sandbox-caller" | cut -d@ -f1)
	grep -qx posix_spawnp <<<"$imports"
	eq "$(grep -Ex '(__)?(v?fork|clone|signal|sigprocmask|alarm|(cxa_)?atexit|exit|f?chdir|umask|setenv|setns|unshare|setsid|prctl|dup2|v?f?printf|puts|warnx?|std(in|out|err))(_chk)?' <<<"$imports")" ''
}

run_tests "$@"
