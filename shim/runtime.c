#include "shim/runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"
#include "base/json.h"
#include "base/part.h"
#include "shim/child.h"

#define STATE_FOLDER "/run/containerd/picket"

enum {
	WORDS_MAX = 32,
	STDIO_COUNT = 3,
	LOG_TAIL_MAX = 1 << 20
};

static char *join(const char *folder, const char *name)
{
	char *path;

	return asprintf(&path, "%s/%s", folder, name) < 0 ? NULL : path;
}

int runtime_init(struct runtime *runtime, const char *namespace, const char *id, const char *bundle)
{
	*runtime = (struct runtime){
		.id = strdup(id),
		.bundle = strdup(bundle),
		.root = join(STATE_FOLDER, namespace),
	};
	return runtime->id && runtime->bundle && runtime->root ? 0 : -ENOMEM;
}

void runtime_fini(struct runtime *runtime)
{
	free(runtime->id);
	free(runtime->bundle);
	free(runtime->root);
	free(runtime->policy);
}

static void take_message(const char *line, struct error *error)
{
	struct error ignored = { 0 };
	struct json *record = json_parse("log.json", line, strlen(line), &ignored);

	if (!record)
		return;
	const char *level = json_string(json_get(record, "level"));
	const char *message = json_string(json_get(record, "msg"));
	if (level && message && strcmp(level, "error") == 0)
		error_set(error, -EIO, "%s", message);
	json_free(record);
}

/* Replaces the error's text with the last error that was logged after `offset`. */
static void read_complaint(const char *log, off_t offset, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { .limit = LOG_TAIL_MAX };
	AUTO(close) int fd = open(log, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || lseek(fd, offset, SEEK_SET) < 0 || io_read_all(fd, &text) < 0)
		return;
	for (char *rest = text.data; rest && *rest;)
		take_message(strsep(&rest, "\n"), error);
}

int runtime_run(const struct runtime *runtime, const char *const *words, const int *stdio,
		struct error *error)
{
	static const int no_stdio[STDIO_COUNT] = { -1, -1, -1 };
	AUTO(free) char *log = join(runtime->bundle, "log.json");
	char program[PATH_MAX];
	struct stat before = { 0 };
	struct child child;

	if (!log || part_path("picket", program, error) < 0)
		return error_wrap(error, -EIO, "running picket");
	(void)stat(log, &before);

	const char *argv[WORDS_MAX] = { program, "--root", runtime->root, "--log-format=json",
					"--log", log };
	size_t count = 0;
	while (argv[count])
		count++;
	if (runtime->systemd_cgroup)
		argv[count++] = "--systemd-cgroup";
	if (runtime->policy) {
		argv[count++] = "--policy";
		argv[count++] = runtime->policy;
	}
	for (size_t i = 0; words[i] && count < WORDS_MAX - 1; i++)
		argv[count++] = words[i];

	pid_t pid = child_spawn(argv, environ, stdio ? stdio : no_stdio, STDIO_COUNT, error);
	if (pid < 0)
		return pid;
	child_track(&child, pid);
	child_wait(&child);
	if (child.status == 0)
		return 0;

	error_set(error, -EIO, "exit status %d", child.status);
	read_complaint(log, before.st_size, error);
	return error_wrap(error, -EIO, "picket %s", words[0]);
}

char *scratch_name(const struct runtime *runtime, const char *suffix)
{
	static unsigned long count;
	char *path;

	return asprintf(&path, "%s/shim-%lu.%s", runtime->bundle, ++count, suffix) < 0 ? NULL
										       : path;
}

char *scratch_write(const struct runtime *runtime, const void *bytes, size_t size,
		    struct error *error)
{
	AUTO(scratch_remove) char *path = scratch_name(runtime, "json");
	AUTO(close)
	int fd = path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;

	int result = fd < 0 ? -errno : io_write_all(fd, bytes, size);
	if (result < 0) {
		error_wrap(error, result, "writing in %s", runtime->bundle);
		return NULL;
	}
	return TAKE(path);
}

void scratch_remove_auto(char **path)
{
	if (*path)
		unlink(*path);
	free(*path);
}
