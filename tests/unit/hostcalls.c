/* The host calls that guest and sentry can reach between them. Adding one is a decision about
 * security: it must be made in tests/samples/host-calls.txt and in docs/security.md as well. */
#include "base/auto.h"
#include "base/io.h"
#include "base/strv.h"
#include "control/filter.h"
#include "platform/route.h"
#include "syscall/table.h"
#include "unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>

#define HOST_CALLS_LIMIT 80

static void list_reachable(struct strv *names)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		if (!filter_table_has(&sentry_allowed_calls, number) && !route_reaches_host(number))
			continue;

		AUTO(free) char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

		ck_assert_ptr_nonnull(name);
		ck_assert_int_eq(strv_add(names, name), 0);
	}
}

UNIT_TEST(the_list_is_the_pinned_one)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	struct strv reachable = { 0 };
	struct strv pinned = { 0 };

	ck_assert_int_eq(
		io_read_file(AT_FDCWD, unit_source_path("tests/samples/host-calls.txt"), &text), 0);
	ck_assert_int_eq(strv_add_split(&pinned, text.data, '\n'), 0);
	list_reachable(&reachable);
	for (size_t i = 0; i < reachable.count; i++)
		ck_assert_msg(strv_contains(&pinned, reachable.items[i]), "%s is not pinned",
			      reachable.items[i]);
	ck_assert_uint_eq(reachable.count, pinned.count);
	ck_assert_uint_le(reachable.count, HOST_CALLS_LIMIT);
	strv_fini(&reachable);
	strv_fini(&pinned);
}

UNIT_TEST(the_manual_names_each)
{
	AUTO(buffer_fini) struct buffer manual = { 0 };
	struct strv reachable = { 0 };

	ck_assert_int_eq(io_read_file(AT_FDCWD, unit_source_path("docs/security.md"), &manual), 0);
	list_reachable(&reachable);
	for (size_t i = 0; i < reachable.count; i++) {
		char quoted[64];

		snprintf(quoted, sizeof(quoted), "`%s`", reachable.items[i]);
		ck_assert_msg(strstr(manual.data, quoted), "%s is not explained", quoted);
	}
	strv_fini(&reachable);
}

static bool is_the_librarys(const char *function)
{
	Dl_info library;
	Dl_info owner;

	ck_assert(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library));
	return dladdr(dlsym(RTLD_DEFAULT, function), &owner) &&
	       owner.dli_fbase == library.dli_fbase;
}

static bool is_among(const char *name, const char *const *names)
{
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

/* This program is linked as the sentry is. A new row of hostcalls.def needs its function in
 * sentry/control/hostcalls.c. */
UNIT_TEST(the_library_chooses_none)
{
	/* Linux has one call for each of these jobs, or the library makes it for its own ends. */
	static const char *const left[] = { "brk",	 "clock_gettime", "clone",    "exit",
					    "madvise",	 "mmap",	  "mprotect", "mremap",
					    "munmap",	 "ptrace",	  "pread64",  "pwrite64",
					    "prlimit64", "sched_setattr", NULL };
	static const char *const other_names[] = { "eventfd", "fstat", "fstatat",
						   "open",    "pread", "prlimit",
						   "pwrite",  "time",  "waitpid" };

	for (size_t i = 0; i < sentry_allowed_calls.count; i++) {
		int number = sentry_allowed_calls.rules[i].number;
		AUTO(free) char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

		ck_assert_int_lt(number, SENTRY_NEWER_CALLS);
		ck_assert_msg(is_among(name, left) || !is_the_librarys(name),
			      "%s is the C library's", name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(other_names); i++)
		ck_assert_msg(!is_the_librarys(other_names[i]), "%s is the C library's",
			      other_names[i]);
	ck_assert(is_the_librarys("brk"));
}
