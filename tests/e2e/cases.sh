#!/bin/bash
# The scripts in tests/cases: faults that users of other sandboxes have met, or that a user-space
# kernel invites. NAME.out is what NAME prints under runc.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3 gcc libc6-dev procps
isolate "$@"

run_case() {
	oci-run --mount "$top/tests/cases:/opt/cases" --workdir /var/tmp/case -- "/opt/cases/$1" >got
	diff -u "$top/tests/cases/$1.out" got
}

for wanted in "$top"/tests/cases/*.out; do
	name=$(basename "$wanted" .out)
	eval "test_$name() { run_case $name; }"
done

run_tests "$@"
