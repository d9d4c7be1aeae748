/* /proc and /sys. */
#include "readiness.h"

#include <cpuid.h>
#include <dirent.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/sysinfo.h>

static const char *link_text(const char *path)
{
	static char text[PATH_MAX];

	text[CHECK_OK(readlink(path, text, sizeof(text) - 1))] = '\0';
	return text;
}

static const char *path_in(const char *prefix, long number, const char *suffix)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%ld%s", prefix, number, suffix);
	return path;
}

static long field_of(const char *path, const char *key)
{
	const char *line = strstr(read_file(path), key);

	CHECK(line);
	return strtol(line + strlen(key), NULL, 10);
}

static int count_entries(const char *path)
{
	struct dirent **names;

	return (int)CHECK_OK(scandir(path, &names, NULL, NULL)) - 2;
}

TEST(status_and_stat_describe_the_process)
{
	int spaces = 0;

	CHECK_STR(link_text("/proc/self"), path_in("", getpid(), ""));
	CHECK_EQ(field_of("/proc/self/status", "\nPPid:"), getppid());
	CHECK(field_of("/proc/self/status", "\nVmRSS:") > 0);
	CHECK_EQ(field_of("/proc/self/stat", ") R "), getppid());
	for (const char *next = strrchr(read_file("/proc/self/stat"), ')'); *next; next++)
		spaces += *next == ' ';
	CHECK_EQ(spaces, 50);
	CHECK_ERRNO(access(path_in("/proc/0", getpid(), ""), F_OK), ENOENT);
}

TEST(a_zombie_shows_until_it_is_reaped)
{
	pid_t child = CHECK_OK(fork());
	siginfo_t info;

	if (child == 0)
		_exit(0);
	CHECK_OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	CHECK(strstr(read_file(path_in("/proc/", child, "/status")), "Z (zombie)"));
	CHECK_STR(read_file(path_in("/proc/", child, "/cmdline")), "");
	CHECK_EQ(child_status(child), 0);
	CHECK_ERRNO(access(path_in("/proc/", child, ""), F_OK), ENOENT);
}

static void *look_at_threads(void *unused)
{
	CHECK_EQ(count_entries("/proc/self/task"), 2);
	CHECK_EQ(field_of("/proc/thread-self/status", "\nPid:"), gettid());
	CHECK_EQ(field_of("/proc/thread-self/status", "\nTgid:"), getpid());

	/* The other thread waits in a private futex. */
	wait_until_asleep(getpid());
	return unused;
}

TEST(threads_are_listed)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, look_at_threads, NULL), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

TEST(a_descriptor_leads_to_its_removed_file)
{
	write_file("file", "contents");

	int before = count_entries("/proc/self/fd");
	int fd = CHECK_OK(open("file", O_RDONLY));
	CHECK_OK(unlink("file"));
	CHECK_OK(lseek(fd, 3, SEEK_SET));
	CHECK_EQ(count_entries("/proc/self/fd"), before + 1);
	CHECK(strstr(link_text(path_in("/proc/self/fd/", fd, "")), "/file (deleted)"));
	CHECK_STR(read_file(path_in("/proc/self/fd/", fd, "")), "contents");
	CHECK_EQ(field_of(path_in("/proc/self/fdinfo/", fd, ""), "pos:"), 3);
}

TEST(maps_name_the_guests_files_and_mem_reads_them)
{
	char start[32], text[8] = "";

	write_file("mapped", "hello");
	char *map = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE, open("mapped", O_RDONLY), 0);
	snprintf(start, sizeof(start), "%lx-%lx ---p ", (long)map, (long)map + 4096);

	const char *line = strstr(read_file("/proc/self/maps"), start);
	CHECK(line && strncmp(strchr(line, '\n') - 7, "/mapped", 7) == 0);
	CHECK(strstr(read_file("/proc/self/maps"), "[stack]"));
	CHECK_EQ(field_of("/proc/self/smaps", "\nKernelPageSize:"), 4);
	CHECK_EQ(pread(CHECK_OK(open("/proc/self/mem", O_RDONLY)), text, 5, (off_t)map), 5);
	CHECK_STR(text, "hello");
}

/* Exits with the count that it can read through the descriptor and at the address given. */
HELPER(read_inherited_mem)
{
	char byte;

	(void)argc;
	return (int)pread((int)strtol(argv[1], NULL, 10), &byte, 1, (off_t)argv[0]);
}

TEST(an_open_mem_does_not_follow_an_exec)
{
	pid_t child = CHECK_OK(fork());

	if (child == 0)
		CHECK_OK(execl(helper_path(), "helper", "--helper", "read_inherited_mem",
			       path_in("", open("/proc/self/mem", O_RDONLY), ""), NULL));
	CHECK_EQ(child_status(child), 0);
}

TEST(a_process_keeps_its_descriptors_after_setuid)
{
	struct stat status;

	CHECK_OK(setuid(1000));
	CHECK(count_entries("/proc/self/fd") > 0);
	CHECK_OK(stat("/proc/self/environ", &status));
	CHECK_EQ(status.st_uid, 0);
	CHECK_ERRNO(open(path_in("/proc/", getppid(), "/maps"), O_RDONLY), EACCES);
}

TEST(the_machine_is_the_same_everywhere)
{
	struct sysinfo info;
	struct stat own, parents;
	cpu_set_t cpus;

	CHECK_OK(sysinfo(&info));
	CHECK_EQ(field_of("/proc/meminfo", "MemTotal:"), info.totalram * info.mem_unit / 1024);
	CHECK_OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	CHECK(CPU_COUNT(&cpus) <= get_nprocs() && get_nprocs() <= get_nprocs_conf());
	CHECK(strstr(read_file("/proc/cpuinfo"), " sse2 "));
	CHECK_OK(stat("/proc/self/ns/pid", &own));
	CHECK_OK(stat(path_in("/proc/", getppid(), "/ns/pid"), &parents));
	CHECK_EQ(own.st_ino, parents.st_ino);
	CHECK_STR(link_text("/proc/self/ns/pid"), path_in("pid:[", (long)own.st_ino, "]"));
}

TEST(epoll_takes_all_but_the_files_of_a_process)
{
	static const struct {
		const char *path;
		int ready, refusal;
	} files[] = {
		{ "/proc/self/mounts", POLLIN, 0 },
		{ "/proc/thread-self/mountinfo", POLLIN, 0 },
		{ "/proc/self/status", POLLIN | POLLOUT, EPERM },
		{ "/proc/self/fdinfo/0", POLLIN | POLLOUT, EPERM },
		{ "/proc/self/net/dev", POLLIN | POLLOUT, 0 },
		{ "/proc/sys/kernel/hostname", POLLIN | POLLOUT, 0 },
		{ "/proc/uptime", POLLIN | POLLOUT, 0 },
		{ "/sys/devices/system/cpu/online", POLLIN | POLLOUT, 0 },
		{ "/sys/fs/cgroup/cpu.stat", POLLIN | POLLOUT, 0 },
	};
	int set = CHECK_OK(epoll_create1(0));

	for (size_t i = 0; i < sizeof(files) / sizeof(files[0]); i++) {
		struct epoll_event event = { .events = EPOLLPRI };
		int fd = open(files[i].path, O_RDONLY);

		/* The host may have cgroups of version 1. */
		if (fd < 0 && !in_sandbox() && strstr(files[i].path, "cgroup"))
			continue;
		next_text(CHECK_OK(fd));
		CHECK_EQ(ready_now(fd), files[i].ready);
		CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) < 0 ? errno : 0,
			 files[i].refusal);
		CHECK_EQ(epoll_wait(set, &event, 1, 0), 0);
	}
}

TEST(io_counts_the_calls_of_a_process_and_its_children)
{
	if (!in_sandbox() && access("/proc/self/io", F_OK) < 0)
		test_skip("this kernel does not count I/O");

	int fd = CHECK_OK(open("file", O_RDWR | O_CREAT, 0600));
	pid_t child = CHECK_OK(fork());

	put_text(fd, "12345");
	if (child == 0)
		_exit(0);
	CHECK_EQ(child_status(child), 0);
	CHECK_EQ(sendfile(fd, CHECK_OK(open("file", O_RDONLY)), NULL, 3), 3);
	CHECK_EQ(field_of("/proc/thread-self/io", "rchar:"), 3);
	CHECK_EQ(field_of("/proc/thread-self/io", "wchar:"), 8);
	CHECK_EQ(field_of("/proc/self/io", "wchar:"), 13);
	CHECK_EQ(field_of("/proc/self/io", "syscw:"), 3);
}

TEST(files_without_names_are_shown_as_tools_expect)
{
	CHECK_STR(link_text(path_in("/proc/self/fd/", inotify_init(), "")), "anon_inode:inotify");
	CHECK_STR(link_text(path_in("/proc/self/fd/", epoll_create1(0), "")),
		  "anon_inode:[eventpoll]");
}

static char state_of(pid_t pid)
{
	return strrchr(read_file(path_in("/proc/", pid, "/stat")), ')')[2];
}

TEST(a_process_sleeps_in_a_futex_and_not_in_a_quick_call)
{
	pid_t busy = CHECK_OK(fork());

	if (busy == 0) {
		for (;;)
			umask(0);
	}
	for (int i = 0; i < 300; i++)
		CHECK(state_of(busy) != 'S');
	CHECK_OK(kill(busy, SIGKILL));

	pid_t waiting = CHECK_OK(fork());
	while (waiting == 0)
		syscall(SYS_futex, &waiting, FUTEX_WAIT_PRIVATE, 0, NULL);
	wait_until_asleep(waiting);
	CHECK_OK(kill(waiting, SIGKILL));
}

static long cache_fact(const char *name)
{
	return atol(read_file(path_in("/sys/devices/system/cpu/cpu0/cache/index", 0, name)));
}

/* The C library asks the CPU itself. */
TEST(sysfs_describes_the_caches)
{
	if (sysconf(_SC_LEVEL1_DCACHE_SIZE) <= 0)
		test_skip("this CPU does not describe its caches");
	CHECK_STR(read_file("/sys/devices/system/cpu/cpu0/cache/index0/type"), "Data\n");
	CHECK_EQ(cache_fact("/level"), 1);
	CHECK_EQ(cache_fact("/size") * 1024, sysconf(_SC_LEVEL1_DCACHE_SIZE));
	CHECK_EQ(cache_fact("/coherency_line_size"), sysconf(_SC_LEVEL1_DCACHE_LINESIZE));
	CHECK_EQ(cache_fact("/coherency_line_size") * cache_fact("/number_of_sets") *
			 cache_fact("/ways_of_associativity"),
		 sysconf(_SC_LEVEL1_DCACHE_SIZE));
	CHECK_ERRNO(access("/sys/devices/system/cpu/cpu0/cache/index9", F_OK), ENOENT);
	CHECK_OK(access("/sys/devices/system/cpu/offline", R_OK));
	CHECK_OK(access("/sys/dev/block", R_OK));
}

TEST(cpuinfo_tells_of_an_invariant_time_stamp_counter)
{
	unsigned unused, power = 0;

	__get_cpuid(0x80000007, &unused, &unused, &unused, &power);
	if (!(power & 1 << 8))
		test_skip("this CPU has none");
	CHECK(strstr(read_file("/proc/cpuinfo"), " constant_tsc "));
	CHECK(strstr(read_file("/proc/cpuinfo"), " nonstop_tsc "));
}

/* Open MPI skips the line after one with a label that it does not know, and must see the stack. */
TEST(the_stack_does_not_follow_the_vdso_in_maps)
{
	const char *vdso = strstr(read_file("/proc/self/maps"), "[vdso]\n");

	if (!vdso)
		test_skip("this kernel has no vDSO");
	vdso += strlen("[vdso]\n");
	CHECK(!memmem(vdso, strcspn(vdso, "\n"), "[stack]", strlen("[stack]")));
}
