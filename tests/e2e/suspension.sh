#!/bin/bash
# The lint for suspensions finds a broken promise, however the call is made.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"

need clang python3-clang

# complaints: lints the C on standard input.
complaints() {
	printf '#include "%s"\n' base/fiber.h vfs/fdtable.h vfs/file.h >change.c
	cat >>change.c
	eq "$(status "$top/dev" suspension "$PWD/change.c" 2>said)" 1 && cat said
}

test_a_real_function_is_made_to_suspend() {
	"$top/dev" suspension sentry/vfs/fdtable.c
	has "$(sed '/^struct file \*fdtable_get(/,/^{/s/^{/{ fiber_yield();/' "$top/sentry/vfs/fdtable.c" |
		complaints)" 'not marked SUSPENDS, but may: fdtable_get -> fiber_yield'
}

test_through_an_operation() {
	has "$(complaints <<<'
		static void linger(struct file *file) { fiber_yield(); }
		const struct file_ops ops = { .release = linger };')" 'release -> linger -> fiber_yield'
}

test_through_a_callback() {
	has "$(complaints <<<'
		static void call(void (*back)(void)) { back(); }
		void file_put(struct file *file) { call(fiber_yield); }')" 'file_put -> call -> '
}

test_through_a_cleanup() {
	has "$(complaints <<<'
		static void linger(int *value) { fiber_yield(); }
		DEFINE_AUTO(int *, linger)
		void file_put(struct file *file) { AUTO(linger) int *value = NULL; }')" 'file_put -> linger_auto'
}

run_tests "$@"
