#!/bin/bash
# The shape of the source tree: includes between folders point one way.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"

# folder_includes ROOT: prints "FOLDER FOLDER-THAT-IT-INCLUDES" for the product's sources, with
# folders named as an #include names them. The files in a table/ are part of the folder above.
# The network stack is one layer: a send calls down through it, and an arrival calls up.
# The folders of an architecture add to those of the same name.
folder_includes() {
	(cd "$1" && grep -rE --include='*.[chS]' --include='*.def' '^#\s*include "[^"]*/' \
		lib oci sentry shim src) |
		sed -E 's|/[^/]*:#\s*include "([^"]*)/.*| \1|; s,^(lib|src|sentry)/,,; s,/table\b,,g' |
		sed -E 's,^arch/[^/]+/,,; s,net/[a-z]+,net,g' |
		sort -u
}

# tsort fails on a cycle, and names its folders.
check_layers() { folder_includes "$1" | tsort >/dev/null; }

test_includes_point_one_way() {
	has "$(folder_includes "$top")" 'fs/proc vfs'
	check_layers "$top"
}

# The trusted side knows the sentry only through lib/protocol.
test_nothing_outside_the_sentry_includes_it() {
	local folders
	folders=$(cd "$top/sentry" && printf '%s|' */)
	eq "$(cd "$top" && grep -rE "^#\s*include \"(${folders}sentry/)" lib oci shim src)" ''
}

test_a_cycle_is_found() {
	mkdir -p oci sentry/fs/pipe shim src lib/base
	echo '#include "base/list.h"' >oci/config.h
	echo '#include "oci/config.h"' >sentry/fs/pipe/pipe.c
	check_layers .
	echo '#include "fs/pipe/pipe.h"' >lib/base/list.h
	eq "$(status check_layers . 2>complaint)" 1
	has "$(cat complaint)" fs/pipe
}

run_tests "$@"
