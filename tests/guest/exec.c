/* execve: programs, scripts, and what a new program inherits. */
#include "tests/guest/harness.h"

#include <elf.h>
#include <pthread.h>
#include <sys/auxv.h>

static int status_of(const char *path, char *const *argv, char *const *envp)
{
	pid_t child = CHECK_OK(fork());

	if (!child) {
		execve(path, argv, envp);
		_exit(100 + errno);
	}
	return child_status(child);
}

static int status_of_file(const void *contents, size_t size)
{
	int fd = CHECK_OK(open("program", O_WRONLY | O_CREAT | O_TRUNC, 0755));

	CHECK_EQ(write(fd, contents, size), size);
	close(fd);
	if (access("program", X_OK) < 0)
		test_skip("this folder is mounted noexec");
	return status_of("./program", (char *[]){ "name", "last", NULL }, NULL);
}

static int status_of_script(const char *text)
{
	return status_of_file(text, strlen(text));
}

HELPER(count_bytes)
{
	size_t total = 0;

	for (int i = 1; i < argc; i++)
		total += strlen(argv[i]);
	return total == 3 * 100000 && !strcmp(getenv("A"), "b") && getauxval(AT_PAGESZ) == 4096 &&
	       !strcmp((char *)getauxval(AT_EXECFN), helper_path());
}

TEST(long_arguments_arrive_whole)
{
	static char text[131073];
	char *argv[] = { "x", "--helper", "count_bytes", text, text, text, NULL };

	memset(text, 'x', 100000);
	CHECK_EQ(status_of(helper_path(), argv, (char *[]){ "A=b", NULL }), 1);
	memset(text, 'x', sizeof(text) - 1);
	CHECK_ERRNO(execv(helper_path(), argv), E2BIG);
}

TEST(a_failed_exec_leaves_the_caller_whole)
{
	char *argv[] = { "x", NULL };

	write_file("plain", "#!/bin/sh\n");
	CHECK_ERRNO(execv("missing", argv), ENOENT);
	CHECK_ERRNO(execv("plain", argv), EACCES);
	CHECK_ERRNO(execv(".", argv), EACCES);
	CHECK_ERRNO(execv(bad_pointer, argv), EFAULT);
	CHECK_ERRNO(execv("/bin/true", bad_pointer), EFAULT);
	CHECK_ERRNO(execv("/bin/true", (char *[]){ bad_pointer, NULL }), EFAULT);
}

TEST(a_script_gets_its_interpreter_and_one_argument)
{
	CHECK_EQ(status_of_script("#! /bin/sh -e \n[ \"$0 $1\" = './program last' ]; exit 7"), 7);
	CHECK_EQ(status_of_script("#!/missing\n"), 100 + ENOENT);
	CHECK_EQ(status_of_script("#!./program\n"), 100 + ELOOP);
	CHECK_EQ(status_of_script("#!  \n"), 100 + ENOEXEC);
	CHECK_EQ(status_of_script("exit 0\n"), 100 + ENOEXEC);
}

TEST(a_static_program_runs_with_its_bss_cleared)
{
	enum {
		BASE = 0x400000
	};
	struct {
		Elf64_Ehdr header;
		Elf64_Phdr segment;
		unsigned char code[16];
		unsigned char beyond;
	} file = {
		{ .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  .e_type = ET_EXEC,
		  .e_machine = EM_X86_64,
		  .e_entry = BASE + 120,
		  .e_phoff = 64,
		  .e_phentsize = sizeof(Elf64_Phdr),
		  .e_phnum = 1 },
		{ PT_LOAD, PF_R | PF_W | PF_X, 0, BASE, BASE, 136, 8192, 4096 },
		/* exit(beyond + 42) */
		{ 0x8b, 0x3d, 10, 0, 0, 0, 0x83, 0xc7, 42, 0xb8, SYS_exit, 0, 0, 0, 0x0f, 0x05 },
		1,
	};

	CHECK_EQ(status_of_file(&file, sizeof(file)), 42);
	CHECK_EQ(status_of_file(&file, 70) > 100, true);
	file.header.e_machine = EM_ARM;
	CHECK_EQ(status_of_file(&file, sizeof(file)), 100 + ENOEXEC);
}

HELPER(inherited)
{
	sigset_t mask;

	sigprocmask(SIG_SETMASK, NULL, &mask);
	CHECK(sigismember(&mask, SIGHUP));
	CHECK(signal(SIGUSR1, SIG_DFL) == SIG_IGN);
	CHECK(signal(SIGUSR2, SIG_DFL) == SIG_DFL);
	CHECK_OK(fcntl(20, F_GETFD));
	CHECK_ERRNO(fcntl(21, F_GETFD), EBADF);
	CHECK_EQ(gettid(), getpid());
	return 0;
}

static void *exec_helper(void *unused)
{
	execl(helper_path(), "x", "--helper", "inherited", NULL);
	_exit(1);
}

TEST(exec_from_a_thread_keeps_what_linux_keeps)
{
	sigset_t mask;
	pthread_t thread;

	sigemptyset(&mask);
	sigaddset(&mask, SIGHUP);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	signal(SIGUSR1, SIG_IGN);
	signal(SIGUSR2, _exit);
	CHECK_OK(dup2(0, 20));
	CHECK_OK(dup3(0, 21, O_CLOEXEC));
	CHECK_EQ(pthread_create(&thread, NULL, exec_helper, NULL), 0);
	pause();
	CHECK(!"the leader outlived the exec");
}

TEST(a_descriptor_can_be_run)
{
	int fd = CHECK_OK(open("/bin/true", O_PATH | O_CLOEXEC));

	CHECK_ERRNO(syscall(SYS_execveat, fd, "", NULL, NULL, 0), ENOENT);
	CHECK_OK(fexecve(fd, (char *[]){ "true", NULL }, environ));
}

/* valgrind loads the C library by itself and emulates every instruction of it. */
TEST(an_emulator_can_run_the_c_library)
{
	if (access("/usr/bin/valgrind", X_OK) < 0)
		test_skip("valgrind is not installed");

	/* A sandbox patches libraries only once it has been busy. */
	for (int i = 0; i < 500; i++)
		getppid();

	pid_t child = CHECK_OK(fork());
	if (!child)
		CHECK_OK(execl("/usr/bin/valgrind", "valgrind", "-q", "--tool=none", "/bin/sh",
			       "-c", "(exit 3); exit $(($? + 4))", NULL));
	CHECK_EQ(child_status(child), 7);
}
