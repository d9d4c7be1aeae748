#include "oci/helper.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "protocol/spec.h"

#define OUTPUT_SHOWN 400

/* Input and output are files in memory, so neither side can block the other. */
static int memory_file(const char *text)
{
	AUTO(close) int fd = memfd_create("helper", MFD_CLOEXEC);

	if (fd < 0 || io_write_all(fd, text, strlen(text)) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -1;
	return fd_take(&fd);
}

static const char *output_line(int fd, char line[OUTPUT_SHOWN])
{
	ssize_t length = MAX(pread(fd, line, OUTPUT_SHOWN - 1, 0), 0);

	for (ssize_t i = 0; i < length; i++) {
		if ((unsigned char)line[i] < ' ')
			line[i] = ' ';
	}
	while (length > 0 && line[length - 1] == ' ')
		length--;
	line[length] = '\0';
	return line;
}

static int helper_await(const struct helper *helper, struct subprocess *child, struct error *error)
{
	int64_t patience = ns_from_timespec((struct timespec){ .tv_sec = helper->timeout });
	int status = subprocess_wait(child, patience ? ns_add(clock_now(), patience) : NO_DEADLINE);

	if (status >= 0)
		return status;
	if (status == -ETIMEDOUT)
		kill(-child->pid, SIGKILL);
	subprocess_end(child);
	if (status == -ETIMEDOUT)
		return error_set(error, status, "ran past specified timeout of %llds",
				 (long long)helper->timeout);
	return error_set(error, status, "its exit status was lost: %s", strerror(-status));
}

int helper_run_with(const struct helper *helper, helper_starter *start, struct error *error)
{
	AUTO(close) int input = memory_file(helper->input ?: "");
	AUTO(close) int output = memory_file("");
	AUTO(close) int errors = memory_file("");
	char output_text[OUTPUT_SHOWN], errors_text[OUTPUT_SHOWN];
	struct subprocess child = { 0 };

	if (input < 0 || output < 0 || errors < 0)
		return error_errno(error, "cannot start a process");

	int status = start(helper, (int[]){ input, output, errors }, &child, error)
			     ?: helper_await(helper, &child, error);

	if (status <= 0)
		return status;
	return error_set(error, -ECANCELED, "exit status %d, stdout: %s, stderr: %s", status,
			 output_line(output, output_text), output_line(errors, errors_text));
}

static int start_program(const struct helper *helper, const int *stdio, struct subprocess *child,
			 struct error *error)
{
	struct subprocess_command command = *(const struct subprocess_command *)helper->context;

	memcpy(command.fds, stdio, STDIO_COUNT * sizeof(*stdio));
	command.fd_count = STDIO_COUNT;
	return subprocess_start(child, &command, error);
}

int helper_run_program(const struct helper *helper, const struct subprocess_command *command,
		       struct error *error)
{
	struct helper program = *helper;

	program.context = command;
	return helper_run_with(&program, start_program, error);
}

static _Noreturn void helper_enter(const struct helper *helper, const int *stdio)
{
	struct error error = { 0 };
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setpgid(0, 0);
	for (int fd = 0; fd < STDIO_COUNT; fd++) {
		if (dup2(stdio[fd], fd) < 0)
			_exit(EXIT_FAILURE);
	}
	close_range(STDIO_COUNT, UINT_MAX, 0);

	int status = helper->enter(helper->context, &error);

	if (status < 0)
		dprintf(STDERR_FILENO, "%s", error.text);
	_exit(status < 0 ? EXIT_FAILURE : status);
}

static int start_fork(const struct helper *helper, const int *stdio, struct subprocess *child,
		      struct error *error)
{
	pid_t pid = fork();

	if (pid == 0)
		helper_enter(helper, stdio);
	return pid < 0 ? error_errno(error, "cannot start a process")
		       : subprocess_adopt(child, pid, error);
}

int helper_run(const struct helper *helper, struct error *error)
{
	return helper_run_with(helper, start_fork, error);
}
