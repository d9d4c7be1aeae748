#!/bin/bash
# Random file work under random faults loses no write that had returned. `./dev faults` runs more.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need python3 util-linux
isolate "$@"

test_no_write_is_lost() {
	/usr/bin/python3 -B "$top/tests/faults/check.py" "${FAULT_SEED:-1}" "${FAULT_COUNT:-25}" >&3
}

run_tests "$@" 3>&1
