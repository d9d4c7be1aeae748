/* Core dumps. */
#include "harness.h"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

static volatile long marker;

static void need_cores_here(void)
{
	if (strcmp(read_file("/proc/sys/kernel/core_pattern"), "core\n") != 0)
		test_skip("cores go elsewhere on this host");
}

static int status_of_abort(rlim_t limit, bool dumpable)
{
	int status;

	need_cores_here();

	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		marker = 0x1234567;
		CHECK_OK(setrlimit(RLIMIT_CORE, &((struct rlimit){ limit, limit })));
		CHECK_OK(prctl(PR_SET_DUMPABLE, dumpable));
		abort();
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	return status;
}

TEST(there_is_none_without_leave)
{
	CHECK_EQ(status_of_abort(0, true), SIGABRT);
	CHECK_EQ(status_of_abort(1 << 30, false), SIGABRT);
	CHECK_ERRNO(access("core", F_OK), ENOENT);
}

TEST(it_holds_the_memory)
{
	const uint64_t address = (uintptr_t)&marker;
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	long value = 0;

	CHECK_EQ(status_of_abort(1 << 30, true), SIGABRT | WCOREFLAG);
	int fd = open("core", O_RDONLY);
	if (fd < 0 && !in_sandbox())
		test_skip("this host adds the process id to the name");

	CHECK_EQ(read(fd, &header, sizeof(header)), sizeof(header));
	CHECK_EQ(header.e_type, ET_CORE);
	for (int i = 0; i < header.e_phnum; i++) {
		CHECK_EQ(read(fd, &segment, sizeof(segment)), sizeof(segment));
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			CHECK_OK(pread(fd, &value, sizeof(value),
				       (off_t)(segment.p_offset + address - segment.p_vaddr)));
	}
	CHECK_EQ(value, 0x1234567);
}

TEST(a_tracer_that_is_not_the_parent_hears_of_it_too)
{
	int status;

	need_cores_here();
	CHECK_OK(setrlimit(RLIMIT_CORE, &((struct rlimit){ 1 << 30, 1 << 30 })));

	pid_t target = CHECK_OK(fork());
	if (target == 0)
		_exit(pause());
	wait_until_asleep(target); /* A later C library blocks all signals within fork(). */

	pid_t tracer = CHECK_OK(fork());
	if (tracer == 0) {
		CHECK_OK(ptrace(PTRACE_ATTACH, target, 0, 0));
		CHECK_EQ(waitpid(target, &status, 0), target);
		CHECK_OK(ptrace(PTRACE_CONT, target, 0, SIGABRT));
		CHECK_EQ(waitpid(target, &status, 0), target);
		CHECK_EQ(status, SIGABRT | WCOREFLAG);
		_exit(0);
	}
	CHECK_EQ(child_status(tracer), 0);
}
