#include "tests/guest/harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <time.h>

enum {
	MAX_ENTRIES = 4096,
	TIMEOUT_SECONDS = 60,
	SKIPPED = 77,
	SIGNAL_BASE = 128
};

void *const bad_pointer = (void *)16;

static struct entry {
	char *name;
	void (*test)(void);
	int (*helper)(int argc, char **argv);
} entries[MAX_ENTRIES];
static size_t entry_count;
static const char *running = "helper";

void test_register(const char *file, const char *name, void (*body)(void))
{
	struct entry *entry = &entries[entry_count++];
	const char *base = basename(file);

	entry->test = body;
	if (asprintf(&entry->name, "%.*s.%s", (int)strcspn(base, "."), base, name) < 0)
		abort();
}

void helper_register(const char *name, int (*body)(int argc, char **argv))
{
	entries[entry_count++] = (struct entry){ .name = strdup(name), .helper = body };
}

void test_fail(const char *file, int line, const char *format, ...)
{
	int saved = errno;
	va_list arguments;

	dprintf(STDERR_FILENO, "     %s:%d: ", basename(file), line);
	errno = saved;
	va_start(arguments, format);
	vdprintf(STDERR_FILENO, format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "\n");
	_exit(1);
}

void test_skip(const char *why)
{
	dprintf(STDERR_FILENO, "skip %s: %s\n", running, why);
	_exit(SKIPPED);
}

long check_ok(long result, const char *text, const char *file, int line)
{
	if (result == -1)
		test_fail(file, line, "%s: %m", text);
	return result;
}

void check_errno(long result, int wanted, const char *text, const char *file, int line)
{
	if (result != -1)
		test_fail(file, line, "%s gave %ld, not %s", text, result, strerrorname_np(wanted));
	if (errno != wanted)
		test_fail(file, line, "%s gave %s, not %s", text, strerrorname_np(errno),
			  strerrorname_np(wanted));
}

void check_equal(long long got, long long wanted, const char *text, const char *file, int line)
{
	if (got != wanted)
		test_fail(file, line, "%s is %lld, not %lld (errno: %m)", text, got, wanted);
}

void check_string(const char *got, const char *wanted, const char *file, int line)
{
	if (!got || strcmp(got, wanted) != 0)
		test_fail(file, line, "got \"%s\", not \"%s\"", got ? got : "(null)", wanted);
}

bool in_sandbox(void)
{
	return getenv("IN_PICKET") != NULL;
}

int child_status(pid_t child)
{
	int status;

	CHECK_OK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)));
	return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_BASE + WTERMSIG(status);
}

void wait_until_asleep(pid_t pid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	while (strrchr(read_file(path), ')')[2] != 'S')
		usleep(1000);
}

void write_file(const char *path, const char *text)
{
	int fd = CHECK_OK(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));

	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
	close(fd);
}

const char *read_file(const char *path)
{
	static __thread char text[65536];
	int fd = open(path, O_RDONLY);
	size_t size = 0;
	long part;

	if (fd < 0)
		test_fail(__FILE__, __LINE__, "%s: %m", path);
	while ((part = CHECK_OK(read(fd, text + size, sizeof(text) - 1 - size))) > 0)
		size += part;
	text[size] = '\0';
	close(fd);
	return text;
}

const char *helper_path(void)
{
	static char path[PATH_MAX];

	CHECK_OK(readlink("/proc/self/exe", path, sizeof(path) - 1));
	return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

static time_t steady_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

/* Returns the wait status, having killed whatever the test left in its process group. */
static int await_test(pid_t child, const sigset_t *child_signal)
{
	time_t end = steady_seconds() + TIMEOUT_SECONDS;
	siginfo_t info = { 0 };
	int status = -1;

	while (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid &&
	       steady_seconds() < end)
		sigtimedwait(child_signal, NULL, &(struct timespec){ .tv_sec = 1 });
	if (!info.si_pid)
		fprintf(stderr, "     timed out\n");
	kill(-child, SIGKILL);
	waitpid(child, &status, 0);
	return status;
}

static int run_test(const struct entry *entry)
{
	char folder[] = "test-XXXXXX";
	sigset_t child_signal;

	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_SETMASK, &child_signal, NULL);
	CHECK(mkdtemp(folder));
	CHECK_OK(chmod(folder, 0755));

	pid_t child = CHECK_OK(fork());
	if (!child) {
		running = entry->name;
		sigprocmask(SIG_UNBLOCK, &child_signal, NULL);
		CHECK_OK(setsid());
		CHECK_OK(chdir(folder));
		entry->test();
		_exit(0);
	}

	int status = await_test(child, &child_signal);
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return status;
}

static bool is_selected(const struct entry *entry, char **prefixes)
{
	for (char **prefix = prefixes; *prefix; prefix++)
		if (strncmp(entry->name, *prefix, strlen(*prefix)) == 0)
			return true;
	return !*prefixes;
}

static int run_helper(int argc, char **argv)
{
	for (size_t i = 0; i < entry_count; i++)
		if (entries[i].helper && strcmp(entries[i].name, argv[0]) == 0)
			return entries[i].helper(argc, argv);
	test_fail(__FILE__, __LINE__, "no helper %s", argv[0]);
}

int main(int argc, char **argv)
{
	const char *place = getenv("PLACE") ? getenv("PLACE") : "guest";
	int passed = 0;
	int failed = 0;
	int skipped = 0;

	if (argc > 2 && strcmp(argv[1], "--helper") == 0)
		return run_helper(argc - 2, argv + 2);

	umask(022);
	for (int signo = 1; signo < NSIG; signo++)
		signal(signo, SIG_DFL);
	for (size_t i = 0; i < entry_count; i++) {
		if (!entries[i].test || !is_selected(&entries[i], argv + 1))
			continue;

		int status = run_test(&entries[i]);
		passed += status == 0;
		skipped += status == W_EXITCODE(SKIPPED, 0);
		if (status != 0 && status != W_EXITCODE(SKIPPED, 0)) {
			dprintf(STDERR_FILENO, "FAIL %s: %s (status %#x)\n", place, entries[i].name,
				status);
			failed++;
		}
	}
	printf("%s: %d passed, %d failed, %d skipped\n", place, passed, failed, skipped);
	return failed != 0;
}
