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

# x86_details ROOT: prints the lines that name a register, an instruction or a constant of x86, in
# files that are not written for it. An __asm__ that only gives a symbol's name is no instruction,
# and neither are the directives of embed.h.
x86_details() {
	local words='(orig_)?r[a-d]x|r[sd]i|r[sbi]p|r(8|9|1[0-5])|eflags|[fg]s_base|[xyz]mm[0-9]+|mxcsr'
	words+='|_*cpuid\w*|_mm_\w+|\w*intrin\.h|__builtin_(ia32|cpu)\w+|\w+_(X86|I386)\w*|ARCH_[GS]ET_\w+'
	(cd "$1" && grep -rnP --include='*.[chS]' --exclude-dir={arch,platform} --exclude=embed.h \
		"\\b($words)\\b|\"x86_64|\\b_*asm_*\\b(?!/|\\(\"\\w+\"\\))" lib sentry) || true
}

test_only_arch_and_platform_know_the_processor() {
	eq "$(x86_details "$top")" ''
	mkdir -p lib sentry/{arch,mm}
	printf '%s\n' 'regs->rip = 0;' '__asm__("pause; ret");' '#include <cpuid.h>' |
		tee sentry/mm/map.c >sentry/arch/map.c
	eq "$(x86_details . | cut -d: -f1,2 | xargs)" 'sentry/mm/map.c:1 sentry/mm/map.c:2 sentry/mm/map.c:3'
}

# outsiders FOLDER ALLOWED...: prints the includes in FOLDER of anything in a folder that is not
# within one of those allowed.
outsiders() {
	local known
	known=$(cd "$top" && find "${@:2}" -type d -printf '%f|')
	(cd "$top" && grep -rE '^#\s*include "[^"]*/' "$1") | grep -Ev "include \"(${known%|})/" || true
}

# What runs inside the second wall links nothing of the trusted side.
test_the_folders_follow_the_walls() {
	eq "$(outsiders lib lib)" ''
	eq "$(outsiders oci oci lib)" ''
	eq "$(outsiders sentry sentry lib)" ''
	has "$(outsiders src/warden src)" 'include "base/'
}

test_the_sentry_is_in_the_documented_order() {
	local order
	order=$(grep '^.control. →' "$top/docs/architecture.md" | grep -o '[a-z]\+')
	has "$order" platform
	{
		folder_includes "$top" | sed -E 's,/[a-z]+,,g'
		paste -d ' ' <(sed '$d' <<<"$order") <(sed 1d <<<"$order")
	} | tsort >/dev/null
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
