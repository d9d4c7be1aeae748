#include "control/streams.h"

#include "base/auto.h"
#include "fs/stream/stream.h"
#include "fs/tty/bridge.h"
#include "kernel/task.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

static int open_terminal(struct task *task, const struct process_numbers *numbers,
			 const struct tty_bridge_options *options, struct tty_bridge **terminal,
			 struct file **slave)
{
	int result = tty_bridge_new(task->fs->mounts, options, terminal, slave);

	if (result < 0)
		return result;
	tty_bridge_resize(*terminal, numbers->rows, numbers->columns);
	return tty_bridge_control(*terminal, task->process);
}

static int install_stream(struct task *task, int fd, int host_fd)
{
	AUTO(file_put) struct file *file = NULL;

	return stream_open(host_fd, task->cred->uid, task->cred->gid, &file)
		       ?: fdtable_replace(task->fds, fd, file, false);
}

int streams_install(struct task *task, const struct process_numbers *numbers,
		    struct channel_fds *passed, bool console, struct tty_bridge **terminal,
		    struct error *error)
{
	AUTO(file_put) struct file *slave = NULL;
	int result = numbers->fd_count < STDIO_COUNT ? -EBADMSG : 0;

	if (result == 0 && numbers->terminal) {
		struct tty_bridge_options options = { .input_fd =
							      fd_take(&passed->fds[STDIN_FILENO]),
						      .output_fd =
							      fd_take(&passed->fds[STDOUT_FILENO]),
						      .owner = task->cred->uid,
						      .console = console };

		result = open_terminal(task, numbers, &options, terminal, &slave);
	}
	for (int fd = 0; result >= 0 && fd < (int)numbers->fd_count; fd++) {
		if (fd < STDIO_COUNT && numbers->terminal & (1U << fd))
			result = fdtable_replace(task->fds, fd, slave, false);
		else
			result = install_stream(task, fd, fd_take(&passed->fds[fd]));
	}
	return result < 0 ? error_wrap(error, result, "cannot set up the standard streams") : 0;
}
