#!/bin/bash
# Every kind of open file must say how it is saved, and be one that a load can find by name.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"

# Prints each definition of a struct file_ops, with the line that follows it, on one line.
definitions() {
	grep -rhzoP '(?s)struct file_ops \w+ = \{.*?\};\n[^\n]*' "$top/sentry" --include='*.c' |
		tr '\n\0' ' \n'
}

test_each_has_a_snapshot_operation() {
	has "$(definitions)" pipe_ops
	eq "$(definitions | grep -vP 'file_ops (\w+) = .*\.snapshot = .*FILE_KIND\(\1\)' | cut -d' ' -f3)" ''
}

test_names_are_unique() {
	eq "$(definitions | grep -o '\.name = "[^"]*"' | sort | uniq -d)" ''
}

run_tests "$@"
