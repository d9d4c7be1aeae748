#!/bin/bash
# picket doctor, beside programs that do not work.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
isolate "$@"

# doctor_with PART: with that program replaced by one that does nothing, and succeeds.
doctor_with() {
	mkdir bin
	cp "$build"/{picket,oci-run} bin/
	ln -s "$build"/picket-* bin/
	# It finds the other parts beside where it really is.
	cp --remove-destination "$build/picket-creator" bin/
	ln -sf "$(type -P true)" "bin/$1"
	eq "$(status bin/picket doctor 2>findings)" 1
}

test_only_a_sandbox_that_does_its_work_is_believed() {
	doctor_with oci-run
	has "$(<findings)" 'had not done its work'
	grep '^? *ptrace' findings
	eq "$(grep -Ec '^ok +(kernel|seccomp|namespaces)' findings)" 0
}

test_a_broken_part_is_found() {
	doctor_with picket-audit
	grep '^ok *sandbox' findings
	grep '^FAIL *programs' findings
}

run_tests "$@"
