#include "control/streams.h"

#include "base/auto.h"
#include "fs/stream/stream.h"
#include "fs/tty/bridge.h"
#include "fs/tty/control.h"
#include "kernel/task.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

static int open_terminal(struct streams *streams, struct mount_table *mounts,
			 const struct process_numbers *numbers, struct channel_fds *passed,
			 bool console)
{
	AUTO(file_put) struct file *slave = NULL;
	struct tty_bridge_options options = { .input_fd = fd_take(&passed->fds[STDIN_FILENO]),
					      .output_fd = fd_take(&passed->fds[STDOUT_FILENO]),
					      .owner = numbers->uid,
					      .console = console };
	int result = tty_bridge_new(mounts, &options, &streams->terminal, &slave);

	if (result < 0)
		return result;
	tty_bridge_resize(streams->terminal, numbers->rows, numbers->columns);
	for (int fd = 0; fd < STDIO_COUNT; fd++)
		if (numbers->terminal & (1U << fd))
			streams->files[fd] = file_get(slave);
	return 0;
}

int streams_open(struct streams *streams, struct mount_table *mounts,
		 const struct process_numbers *numbers, struct channel_fds *passed, bool console,
		 struct error *error)
{
	if (numbers->fd_count < STDIO_COUNT || numbers->fd_count > passed->count)
		return -EBADMSG;
	streams->count = numbers->fd_count;

	int result =
		numbers->terminal ? open_terminal(streams, mounts, numbers, passed, console) : 0;

	for (size_t fd = 0; result == 0 && fd < streams->count; fd++) {
		if (streams->files[fd])
			continue;
		result = stream_open(fd_take(&passed->fds[fd]), numbers->uid, numbers->gid,
				     &streams->files[fd]);
		if (result == 0 && fd < STDIO_COUNT)
			streams->files[fd]->standard_stream = fd + 1;
	}
	return result < 0 ? error_wrap(error, result, "cannot set up the standard streams") : 0;
}

int streams_install(const struct streams *streams, struct task *task)
{
	for (size_t fd = 0; fd < streams->count; fd++) {
		int result = fdtable_replace(task->fds, (int)fd, streams->files[fd], false);

		if (result < 0)
			return result;
	}
	if (streams->held_terminal)
		return tty_take_control(streams->held_terminal, task->process, false);
	return streams->terminal ? tty_bridge_control(streams->terminal, task->process) : 0;
}

void streams_put_files(struct streams *streams)
{
	for (size_t fd = 0; fd < streams->count; fd++)
		if (streams->files[fd])
			file_put(TAKE(streams->files[fd]));
}
