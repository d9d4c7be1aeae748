#include "audit/parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/channel.h"
#include "host/child.h"

#define PART_FORMAT "%06u.jsonl"

static char *folder_name(const char *log)
{
	AUTO(free) char *real = realpath(log, NULL);
	char *folder;

	if (!real)
		return NULL;

	size_t parent = strrchr(real, '/') - real;
	size_t suffix = strlen(PARTS_SUFFIX);

	if (parent > suffix && strncmp(real + parent - suffix, PARTS_SUFFIX, suffix) == 0 &&
	    strcmp(real + parent + 1 + strspn(real + parent + 1, "0123456789"), ".jsonl") == 0)
		return strndup(real, parent);
	return asprintf(&folder, "%s" PARTS_SUFFIX, real) < 0 ? NULL : folder;
}

char *part_name(const char *log, unsigned part)
{
	AUTO(free) char *folder = folder_name(log);
	char *name;

	return !folder || asprintf(&name, "%s/" PART_FORMAT, folder, part) < 0 ? NULL : name;
}

/* A crash may have left the part there already, but then it is empty. */
static int part_create(int folder, unsigned part)
{
	char name[NAME_MAX];
	struct stat status;

	snprintf(name, sizeof(name), PART_FORMAT, part);

	AUTO(close)
	int fd = openat(folder, name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
			S_IRUSR | S_IWUSR);
	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	return status.st_size ? -EEXIST : fd_take(&fd);
}

static void clerk_serve(int channel, int folder, unsigned part)
{
	char request;

	child_close_others((const int[]){ channel, folder }, 2);
	while (channel_receive(channel, &request, sizeof(request), NULL, 0) > 0) {
		AUTO(close) int fd = part_create(folder, ++part);
		int result = MIN(fd, 0);

		channel_send(channel, &result, sizeof(result), &fd, result == 0, 0);
	}
}

int clerk_start(struct clerk *clerk, const char *log, unsigned part, struct error *error)
{
	AUTO(free) char *name = folder_name(log);
	AUTO(close) int ours = -1;
	AUTO(close) int theirs = -1;

	if (!name || (mkdir(name, S_IRWXU) < 0 && errno != EEXIST))
		return error_errno(error, "%s" PARTS_SUFFIX, log);

	AUTO(close) int folder = open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0 || fchmod(folder, S_IRWXU) < 0)
		return error_errno(error, "%s", name);

	int result = child_socket_pair(&ours, &theirs, error);
	if (result < 0)
		return result;

	pid_t pid = fork();
	if (pid < 0)
		return error_errno(error, "starting the clerk of %s", name);
	if (pid == 0) {
		clerk_serve(theirs, folder, part);
		(void)rmdir(name); /* it stays if the log has needed it */
		_exit(EXIT_SUCCESS);
	}
	*clerk = (struct clerk){ pid, fd_take(&ours) };
	return 0;
}

int clerk_next_part(const struct clerk *clerk)
{
	AUTO(channel_fds_close) struct channel_fds passed = { 0 };
	int result = channel_send(clerk->channel, "", 1, NULL, 0, 0);

	if (result < 0)
		return result;
	if (channel_receive(clerk->channel, &result, sizeof(result), &passed, 0) != sizeof(result))
		return -EPIPE;
	return passed.count == 1 ? fd_take(&passed.fds[0]) : result ?: -EPIPE;
}

void clerk_stop(struct clerk *clerk)
{
	if (!clerk->pid)
		return;
	fd_close(&clerk->channel);
	(void)TEMP_FAILURE_RETRY(waitpid(clerk->pid, NULL, 0));
	clerk->pid = 0;
}
