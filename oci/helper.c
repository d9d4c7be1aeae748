#include "oci/helper.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/io.h"
#include "oci/pid.h"

#define OUTPUT_SHOWN 400
#define MS_PER_SECOND 1000

/* Input and output are files in memory, so neither side can block the other. */
static int memory_file(const char *text)
{
	AUTO(close) int fd = memfd_create("helper", MFD_CLOEXEC);

	if (fd < 0 || io_write_all(fd, text, strlen(text)) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -1;
	return fd_take(&fd);
}

static _Noreturn void helper_enter(const struct helper *helper, int input, int output, int errors)
{
	struct error error = { 0 };
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setpgid(0, 0);
	if (dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
	    dup2(errors, STDERR_FILENO) < 0)
		_exit(EXIT_FAILURE);
	close_range(STDERR_FILENO + 1, UINT_MAX, 0);

	int status = helper->enter(helper->context, &error);

	if (status < 0)
		dprintf(STDERR_FILENO, "%s", error.text);
	_exit(status < 0 ? EXIT_FAILURE : status);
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

int helper_run(const struct helper *helper, struct error *error)
{
	AUTO(close) int input = memory_file(helper->input ? helper->input : "");
	AUTO(close) int output = memory_file("");
	AUTO(close) int errors = memory_file("");
	pid_t pid = input < 0 || output < 0 || errors < 0 ? -1 : fork();
	char output_text[OUTPUT_SHOWN], errors_text[OUTPUT_SHOWN];
	int status = 0;

	if (pid < 0)
		return error_errno(error, "cannot start a process");
	if (pid == 0)
		helper_enter(helper, input, output, errors);

	struct oci_pid child = oci_pid_of(pid);
	bool late = helper->timeout &&
		    !oci_pid_wait(&child, (int)MIN(helper->timeout * MS_PER_SECOND, INT_MAX));

	if (late)
		kill(-pid, SIGKILL);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_errno(error, "waitpid");
	if (late)
		return error_set(error, -ETIMEDOUT, "ran past specified timeout of %llds",
				 (long long)helper->timeout);
	if (status == 0)
		return 0;
	return error_set(error, -ECANCELED, "%s %d, stdout: %s, stderr: %s",
			 WIFEXITED(status) ? "exit status" : "signal",
			 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
			 output_line(output, output_text), output_line(errors, errors_text));
}
