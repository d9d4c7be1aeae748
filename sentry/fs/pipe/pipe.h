/* Pipes and FIFOs.
 *
 * A pipe is a queue of bytes that lives while any file is open on it. A FIFO's inode points to its
 * pipe for just that long, so its data goes with the last close. */
#pragma once

#include "vfs/file.h"

#define PIPE_DEFAULT_SIZE (64 * KIB)
#define PIPE_UNPRIVILEGED_MAX MIB /* fs.pipe-max-size */

struct pipe;

/* pipe2(2), with O_NONBLOCK and O_DIRECT as flags. Stores a new reference to each end. */
int pipe_new(struct task *task, unsigned flags, struct file **reader, struct file **writer);

/* The same for a pipe that no task has asked for. */
int pipe_new_for(uid_t uid, gid_t gid, unsigned flags, struct file **reader, struct file **writer);

/* The opener of FIFOs. May suspend, until the other end is opened. */
SUSPENDS int pipe_open_fifo(struct file *file, struct task *task);

/* Borrows the pipe behind a file, or returns NULL. */
struct pipe *pipe_of(const struct file *file);

/* How many bytes it holds, and the queue on which its readers wait. */
size_t pipe_length(const struct pipe *pipe);
const struct waitq *pipe_readers(const struct pipe *pipe);

/* F_GETPIPE_SZ and F_SETPIPE_SZ. */
long pipe_size(const struct pipe *pipe);
long pipe_resize(struct pipe *pipe, struct task *task, unsigned size);

/* The rest are the steps of a read and a write, for splice() and its kin. */

/* Returns how many bytes can be read, or 0 at end-of-file. */
SUSPENDS long pipe_wait_data(struct pipe *pipe, const struct file_io *io);

/* Returns how many bytes can be written, at least `wanted`; or raises SIGPIPE. */
SUSPENDS long pipe_wait_room(struct pipe *pipe, const struct file_io *io, size_t wanted);

/* Copies out the oldest bytes and keeps other readers away, across any suspension, until
 * pipe_settle() says how many of them were used. Call it just after pipe_wait_data(). */
size_t pipe_borrow(struct pipe *pipe, void *bytes, size_t size);
void pipe_settle(struct pipe *pipe, size_t used);

/* Adds bytes for which pipe_wait_room() found room, even if it has gone since. 0 or -ENOMEM. */
int pipe_append(struct pipe *pipe, const void *bytes, size_t size);
