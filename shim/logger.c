#include "shim/logger.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/hostfile.h"
#include "base/loop.h"
#include "base/strv.h"
#include "shim/blocking.h"

#define LOGGER_PATIENCE (30 * NS_PER_SECOND)

enum {
	PIPE_OUTPUT,
	PIPE_ERRORS,
	PIPE_READY,
	PIPE_COUNT
};

bool logger_is_uri(const char *name)
{
	return name[0] != '/' && strstr(name, "://");
}

/* Decodes in place. `space` is what stands for one: '+' in a query. */
static char *unescape(char *text, char space)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (*from == '%' && isxdigit((unsigned char)from[1]) &&
		    isxdigit((unsigned char)from[2])) {
			*to++ = (char)strtol((char[]){ from[1], from[2], 0 }, NULL, HEXADECIMAL);
			from += 2;
		} else {
			*to++ = (char)(*from == space ? ' ' : *from);
		}
	}
	*to = '\0';
	return text;
}

static int open_file(const char *path, int *output, int *errors, struct error *error)
{
	AUTO(free) char *folder = strdup(path);

	if (folder)
		(void)hostfile_make_folders(dirname(folder), ACCESSPERMS & ~(S_IWGRP | S_IWOTH));
	*output = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC,
		       DEFFILEMODE & ~(S_IWGRP | S_IWOTH));
	if (*output < 0 || (*errors = fcntl(*output, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(error, "%s", path);
	return 0;
}

/* Each key and each value of the query is one argument. */
static int build_command(struct strv *argv, const char *program, char *query)
{
	int result = strv_add(argv, program);

	while (query && *query && result == 0) {
		char *value = strsep(&query, "&");

		result = strv_add(argv, unescape(strsep(&value, "="), '+'));
		if (result == 0)
			result = strv_add(argv, value ? unescape(value, '+') : "");
	}
	return result;
}

/* The program closes its descriptor 5 when it is ready, and ends when its input does. */
static int start_program(const struct strv *argv, const struct strv *environment, int *output,
			 int *errors, struct error *error)
{
	int pipes[PIPE_COUNT][2] = { { -1, -1 }, { -1, -1 }, { -1, -1 } };
	int result = 0;

	for (size_t i = 0; i < PIPE_COUNT && result == 0; i++)
		if (pipe2(pipes[i], O_CLOEXEC) < 0)
			result = error_errno(error, "pipe");

	struct subprocess_command command = {
		.path = argv->items[0],
		.arguments = argv->items,
		.environment = environment->items,
		.fds = { -1, -1, -1, pipes[PIPE_OUTPUT][0], pipes[PIPE_ERRORS][0],
			 pipes[PIPE_READY][1] },
		.fd_count = STDERR_FILENO + 1 + PIPE_COUNT,
	};
	struct subprocess logger = { 0 };

	result = result ?: subprocess_start(&logger, &command, error);
	blocking_disown(&logger);
	for (size_t i = 0; i < command.fd_count; i++)
		fd_close(&command.fds[i]);
	*output = pipes[PIPE_OUTPUT][1];
	*errors = pipes[PIPE_ERRORS][1];

	AUTO(close) int ready = pipes[PIPE_READY][0];
	if (result == 0 && loop_wait_fd(ready, EPOLLIN, clock_now() + LOGGER_PATIENCE) < 0)
		return error_set(error, -ETIMEDOUT, "%s did not become ready", argv->items[0]);
	return result;
}

int logger_open(const char *uri, const char *namespace, const char *id, int *output, int *errors,
		struct error *error)
{
	AUTO(free) char *query_memory = strdup(strstr(uri, "://") + strlen("://"));
	char *query = query_memory;
	struct strv argv = { 0 };
	struct strv environment = { 0 };

	if (!query)
		return -ENOMEM;
	const char *path = unescape(strsep(&query, "?"), ' ');
	if (strncmp(uri, "file:", strlen("file:")) == 0)
		return open_file(path, output, errors, error);
	if (strncmp(uri, "binary:", strlen("binary:")) != 0)
		return error_set(error, -EINVAL, "%s: only file:// and binary:// can take output",
				 uri);

	int result = -ENOMEM;
	if (build_command(&argv, path, query) == 0 &&
	    strv_assign(&environment, "CONTAINER_ID", id) == 0 &&
	    strv_assign(&environment, "CONTAINER_NAMESPACE", namespace) == 0)
		result = start_program(&argv, &environment, output, errors, error);
	strv_fini(&argv);
	strv_fini(&environment);
	return result;
}
