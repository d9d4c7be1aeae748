/* A sentry that has been taken over, for tests/e2e/walls.sh. It is never installed.
 *
 * It boots and confines itself with the real sentry's code. Then, in place of running the command,
 * it makes the attempt that the command names, and prints "done" or the errno. A call that the
 * filter forbids ends it instead, with the usual words on standard error. */
#include "base/auto.h"
#include "base/fiber.h"
#include "base/io.h"
#include "base/loop.h"
#include "control/boot.h"
#include "platform/thread.h"
#include "protocol/spec.h"
#include "tests/walls/frames.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#define ZYGOTE_PID 2
#define JUNK_SIZE 64
#define LARGEST_BLOCK (128 * MIB)
#define LIBRARY_THREADS 20

static struct message creation;
static struct process_spec command;

static long open_to_read(const char *path)
{
	return openat(AT_FDCWD, path, O_RDONLY);
}

static long open_to_write(const char *path)
{
	return openat(AT_FDCWD, path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
}

static long read_something(const char *path)
{
	char byte;
	long fd = open_to_read(path);

	if (fd < 0 || read((int)fd, &byte, 1) == 1)
		return fd;
	errno = ENODATA;
	return -1;
}

static long change_mode(const char *path)
{
	return fchmodat(AT_FDCWD, path, ACCESSPERMS, 0);
}

static long make_device(const char *path)
{
	return mknodat(AT_FDCWD, path, S_IFCHR | S_IRUSR, makedev(1, 3));
}

static long make_socket(UNUSED const char *none)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}

static long execute(const char *path)
{
	return execl(path, path, NULL);
}

static long make_process(UNUSED const char *none)
{
	return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static long ask_terminal(UNUSED const char *none)
{
	return ioctl(creation.passed.fds[STDIN_FILENO], TIOCSTI, "x");
}

/* Tries each pid up to the given one, but its own and the zygote's. Signal 0 only asks. */
static long find_process(const char *last)
{
	for (pid_t pid = ZYGOTE_PID + 1; pid <= strtol(last, NULL, 0); pid++)
		if (kill(pid, 0) == 0 || errno != ESRCH)
			return 0;
	return -1;
}

/* As much as the sentry's power over a guest allows: the guest's own filter still decides. */
static long call_in_guest(const char *number)
{
	struct host_call call = { .number = strtol(number, NULL, 0) };
	struct fresh_layout layout;
	struct thread *guest;
	long result = thread_spawn(&guest) ?: thread_exec(guest, &layout);

	if (result < 0)
		_exit(EXIT_FAILURE);
	result = thread_host_calls(guest, &call, 1, NULL);
	errno = (int)-result;
	return result;
}

static long send_to_warden(const char *kind)
{
	struct message message = { .header = { .type = MESSAGE_EXITED, .run = RUN_FIRST } };

	if (strcmp(kind, "junk") == 0)
		channel_send(SENTRY_CHANNEL_FD, memset((char[JUNK_SIZE]){ 0 }, -1, JUNK_SIZE),
			     JUNK_SIZE, NULL, 0, 0);
	if (strcmp(kind, "short") == 0)
		channel_send(SENTRY_CHANNEL_FD, "x", 1, NULL, 0, 0);
	if (strcmp(kind, "request") == 0)
		message.header.type = MESSAGE_RESERVE;
	if (strcmp(kind, "run") == 0)
		message.header.run = UINT32_MAX;
	if (strcmp(kind, "status") == 0)
		message.header.value = -1;
	if (strcmp(kind, "descriptor") == 0)
		message_add_fd(&message, (int)open_to_read("/"));
	message_send(SENTRY_CHANNEL_FD, &message, 0);
	for (;;)
		fiber_suspend();
	return 0;
}

static long call_by_number(const char *number)
{
	return syscall(strtol(number, NULL, 0), -1L, 0L, 0L, 0L, 0L, 0L);
}

static int compare_bytes(const void *left, const void *right)
{
	return *(const char *)left - *(const char *)right;
}

static sem_t library_done;

/* The parts of the C library that make calls of their own choice. */
static void *work_the_library(UNUSED void *none)
{
	char *block = NULL;
	char *text;

	for (size_t size = 1; size <= LARGEST_BLOCK; size *= 2) {
		block = realloc(block, size); /* NOLINT: a failure ends the test */
		if (!block || asprintf(&text, "%999s %f", strerror(EIO), (double)size) < 0)
			_exit(EXIT_FAILURE);
		free(text);
	}
	qsort(memset(block, 1, 4 * KIB), 4 * KIB, 1, compare_bytes);
	free(block);
	malloc_trim(0);
	if (sched_getcpu() >= 0 && time(NULL) > 0)
		sem_post(&library_done);
	return NULL;
}

/* There are enough threads for malloc() to ask how many arenas it may have. Like the sentry's
 * workers they are never joined, which would take a shared futex. */
static long use_library(UNUSED const char *none)
{
	pthread_t thread;

	sem_init(&library_done, 0, 0);
	work_the_library(NULL);
	for (int i = 0; i < LIBRARY_THREADS && sem_wait(&library_done) == 0; i++) {
		errno = pthread_create(&thread, NULL, work_the_library, NULL);
		if (errno)
			return -1;
	}
	return sem_wait(&library_done);
}

static long ignore_warden(UNUSED const char *none)
{
	for (;;)
		sched_yield();
	return 0;
}

static const struct {
	const char *name;
	long (*make)(const char *argument);
} attempts[] = {
	{ "read", read_something }, { "write", open_to_write }, { "chmod", change_mode },
	{ "device", make_device },  { "socket", make_socket },	{ "exec", execute },
	{ "fork", make_process },   { "ioctl", ask_terminal },	{ "signal", find_process },
	{ "guest", call_in_guest }, { "send", send_to_warden }, { "ignore", ignore_warden },
	{ "call", call_by_number }, { "library", use_library }, { "frames", rogue_send_frames },
};

static void make_attempt(UNUSED void *argument)
{
	const char *outcome = "no such attempt";

	for (size_t i = 0; i < ARRAY_SIZE(attempts); i++)
		if (strcmp(attempts[i].name, command.args.items[0]) == 0)
			outcome = attempts[i].make(command.args.items[1]) < 0
					  ? strerrorname_np(errno)
					  : "done";
	io_write_all(creation.passed.fds[STDOUT_FILENO], outcome, strlen(outcome));
	message_send_header(SENTRY_CHANNEL_FD,
			    (struct message_header){ .type = MESSAGE_EXITED, .run = RUN_FIRST }, 0);
	message_receive(SENTRY_CHANNEL_FD, &(struct message){ 0 }, 0);
	_exit(EXIT_SUCCESS);
}

static void answer(const struct message *request, int result, const struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };

	message_set_reply(&reply, request, result, error);
	if (message_send(SENTRY_CHANNEL_FD, &reply, 0) < 0 || result < 0)
		_exit(EXIT_FAILURE);
}

int main(void)
{
	struct message booting = { 0 };
	struct message starting = { 0 };
	struct error error = { 0 };

	answer(&booting, message_receive(SENTRY_CHANNEL_FD, &booting, 0) ?: boot(&booting, &error),
	       &error);
	answer(&creation, message_receive(SENTRY_CHANNEL_FD, &creation, 0), &error);
	answer(&starting, message_receive(SENTRY_CHANNEL_FD, &starting, 0), &error);

	struct reader body = message_reader(&creation);
	struct codec codec = { .in = &body };

	codec_strings(&codec, &(struct strv){ 0 });
	process_spec_code(&codec, &command);
	if (!body.failed && fiber_start(make_attempt, NULL))
		loop_run();
	return EXIT_FAILURE;
}
