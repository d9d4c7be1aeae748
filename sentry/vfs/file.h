/* An open file: what Linux calls an open file description.
 *
 * A file is made by open(), pipe(), socket() and their kin, and lives until its last reference
 * goes. References are held by descriptor slots, by calls in progress and by descriptors in
 * flight on a socket. What a file does is in its operations; this layer checks access modes,
 * keeps the offset, and tears down what others hung on the file (epoll entries, locks, SIGIO).
 *
 * A file that was opened by name has a mount, a dentry and an inode, and owns a reference to each
 * that is set. Pipes, sockets and the like have none: they answer fstat() from `anon`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/auto.h"
#include "base/list.h"
#include "base/mutex.h"

struct dentry;
struct dir_context;
struct file;
struct file_async;
struct inode;
struct mount;
struct snapshot;
struct task;
struct uio;
struct waitq;

/* The most that one call transfers, as on Linux. */
#define FILE_TRANSFER_MAX 0x7ffff000L

/* The kernel's value: the C library defines O_LARGEFILE as 0 on 64-bit machines. */
#define FILE_O_LARGEFILE 0100000

enum file_mode {
	FILE_READABLE = 1 << 0,
	FILE_WRITABLE = 1 << 1,
	FILE_SEEKABLE = 1 << 2, /* has an offset, which its `seek` operation moves */
};

/* One read or write. */
struct file_io {
	struct task *task;
	int64_t pos; /* where to transfer; a seekable file advances it by what it moved */
	bool positioned; /* `pos` is the caller's own, as in pread(), and not the file's */
	bool nonblock; /* give -EAGAIN where the call would wait */
	bool append; /* write at the end, whatever `pos` says, and leave `pos` after the data */
	bool sync; /* O_SYNC, O_DSYNC or their per-call forms */
};

/* Collects the wait queues on which a file announces changes of its readiness. */
struct poll_table {
	void (*watch)(struct poll_table *table, struct waitq *queue);
};

/* The most queues that one `poll` operation may name. */
#define POLL_QUEUES_MAX 2

static inline void poll_watch(struct poll_table *table, struct waitq *queue)
{
	if (table)
		table->watch(table, queue);
}

/* A request for the host descriptor behind a guest's mmap(). */
struct file_mapping {
	struct task *task;
	int64_t offset;
	size_t length;
	int prot;
	bool shared;
	bool may_write; /* shared, on a writable file: mprotect() could add PROT_WRITE */

	/* The answer. */
	int host_fd; /* has no write access unless `may_write` is still true afterwards */
	bool close_after; /* the caller closes `host_fd`; otherwise it is borrowed from the file */
	bool in_memory; /* its pages count against a limit for as long as anyone has `host_fd` */
	bool of_lower; /* shared, and of the file below an overlay: see mm/follow.h */
	bool anonymous; /* fresh zeroes, as /dev/zero gives; `host_fd` may be negative */
};

/* Every member but `name` may be NULL. Failure is a negative errno. */
struct file_ops {
	/* Unique; names the kind in snapshots and, as anon_inode:[NAME], in /proc/PID/fd. */
	const char *name;

	/* Return the count moved, advancing the uio. May suspend unless io->nonblock. The access
	 * mode has been checked. Whoever returns -EPIPE from `write` raises SIGPIPE. */
	SUSPENDS long (*read)(struct file *file, struct uio *dst, struct file_io *io);
	SUSPENDS long (*write)(struct file *file, struct uio *src, struct file_io *io);

	/* Sets file->pos and returns it; see file_seek_within(). NULL: ESPIPE, for pread too. */
	SUSPENDS int64_t (*seek)(struct file *file, int64_t offset, int whence);

	/* Returns the POLL* bits that hold now, and names its queues with poll_watch(): the same
	 * ones at every call, alive as long as the file. Wakers pass the POLL* bits that may have
	 * come true. NULL: always ready, and epoll refuses the file. */
	unsigned (*poll)(struct file *file, struct poll_table *table);

	/* `arg` is a number or a guest address. -ENOTTY for an unknown request. FIONBIO, FIOASYNC,
	 * FIOCLEX and FIONCLEX never get here. */
	SUSPENDS long (*ioctl)(struct file *file, struct task *task, unsigned request,
			       uint64_t arg);

	/* Fills in the answer. Access modes have been checked. NULL: ENODEV. */
	SUSPENDS int (*mmap)(struct file *file, struct file_mapping *mapping);

	/* ftruncate() and fallocate() of a regular file that has no inode. Both or neither. */
	SUSPENDS int (*resize)(struct file *file, int64_t size);
	SUSPENDS int (*allocate)(struct file *file, int mode, int64_t offset, int64_t length);

	/* Lists a directory from file->pos. */
	int (*iterate)(struct file *file, struct dir_context *context);

	/* May suspend. NULL: EINVAL. */
	SUSPENDS int (*sync)(struct file *file, struct task *task, bool data_only);

	/* A borrowed host descriptor of the regular file that holds the data, for copies that the
	 * host can do alone and for fstat() of host streams; or a negative errno. */
	int (*host_fd)(struct file *file);

	/* Opens a file that has no inode anew, through /proc/PID/fd/N. NULL: ENXIO. */
	int (*reopen)(struct file *file, struct task *task, unsigned flags, struct file **opened);

	/* Adds this kind's lines to /proc/PID/fdinfo/N, as snprintf() would. */
	int (*describe)(struct file *file, char *text, size_t size);

	/* Saves or loads what is the kind's own; see file_snapshot.h. A load finds the operations,
	 * flags, mode and offset in place, and sets `private`. NULL: the checkpoint is refused. */
	void (*snapshot)(struct snapshot *snapshot, struct file *file);

	/* Frees `private` when the last reference goes. */
	void (*release)(struct file *file);
};

/* What fstat() shows of a file that has no inode. */
struct file_anon {
	uint64_t ino;
	mode_t mode; /* S_IFIFO or S_IFSOCK with permissions, or 0600 alone */
	uid_t uid;
	gid_t gid;
};

struct file {
	const struct file_ops *ops;
	void *private;
	unsigned references;
	unsigned flags; /* O_ACCMODE and the status flags, as F_GETFL shows them */
	unsigned mode; /* enum file_mode */
	int64_t pos;

	struct mount *mount;
	struct dentry *dentry;
	struct inode *inode;
	struct file_anon anon;

	struct list dependents; /* of struct file_dependent */
	struct file_async *async; /* F_SETOWN and F_SETSIG, once used */
	uint8_t standard_stream; /* N + 1 for the host stream that was given as descriptor N */
	struct mutex pos_lock; /* of a regular file: held while a call uses `pos` */
	struct file *next_dying;
};

/* Something that refers to a file without keeping it open, as an epoll entry does. */
struct file_dependent {
	struct list link;
	/* The file is about to be released, and `link` is off its list. */
	void (*closed)(struct file_dependent *dependent);
};

/* Returns a file with one reference and a fresh `anon` (mode 0600, owned by root), or NULL when
 * memory is short; `private` is then still the caller's. `flags` are open()'s: those that only
 * matter while opening are dropped. An opener may replace `ops` with file_set_ops(). */
struct file *file_new(const struct file_ops *ops, unsigned flags, void *private);
void file_set_ops(struct file *file, const struct file_ops *ops, void *private);

/* As file_new(), with `size` zeroed bytes as `private`, which `release` gives to charged_free(). */
struct file *file_new_with_state(const struct file_ops *ops, unsigned flags, size_t size);

/* FILE_READABLE and FILE_WRITABLE, as open()'s flags give them. */
unsigned file_access_mode(unsigned flags);

/* Keeps later files from getting this `anon.ino`. */
void file_reserve_ino(uint64_t ino);

static inline struct file *file_get(struct file *file)
{
	file->references++;
	return file;
}

/* Takes NULL. The last put calls `release`, then vfs_file_release(). */
void file_put(struct file *file);
DEFINE_AUTO(struct file *, file_put)

/* What the file's status flags ask of a transfer, at the file's offset. */
struct file_io file_io_of(struct task *task, const struct file *file);

/* Adds what one call's RWF_* flags ask, or refuses them. */
int file_io_set_flags(struct file_io *io, unsigned flags);

/* The general forms of the four below. Unless io->positioned, they use the file's offset and
 * advance it. */
SUSPENDS long file_read_with(struct file *file, struct uio *dst, struct file_io *io);
SUSPENDS long file_write_with(struct file *file, struct uio *src, struct file_io *io);

/* For the sentry's own transfers, which no task waits for: -EAGAIN where a call would. `pos`
 * matters only in a seekable file, whose own offset is left alone. */
VOUCHED_FOR long file_read_now(struct file *file, struct uio *dst, int64_t pos);
VOUCHED_FOR long file_write_now(struct file *file, struct uio *src, int64_t pos);

/* Transfer at the file's offset, and advance it. */
SUSPENDS long file_read(struct task *task, struct file *file, struct uio *dst);
SUSPENDS long file_write(struct task *task, struct file *file, struct uio *src);

/* Transfer at `pos`, leaving the file's offset alone. */
SUSPENDS long file_read_at(struct task *task, struct file *file, struct uio *dst, int64_t pos);
SUSPENDS long file_write_at(struct task *task, struct file *file, struct uio *src, int64_t pos);

/* Waits while a transfer is using the offset. */
SUSPENDS int64_t file_seek(struct file *file, int64_t offset, int whence);

/* The `seek` of a file of `size` bytes that has no holes. */
int64_t file_seek_within(struct file *file, int64_t offset, int whence, int64_t size);

/* The `seek` of a file with no offset: lseek() succeeds and goes nowhere, and pread() fails. */
int64_t file_seek_nowhere(struct file *file, int64_t offset, int whence);

/* Returns the POLL* bits that hold now. `table` may be NULL. */
unsigned file_poll(struct file *file, struct poll_table *table);

/* For an operation that cannot go on yet: -EAGAIN if io->nonblock, else as task_wait(). */
SUSPENDS int file_io_wait(const struct file_io *io, struct waitq *queue, uint32_t events);

/* For a long transfer that never has to wait: lets other tasks have a turn. Returns 0, or
 * -ERESTARTSYS if a signal wants it cut short. */
SUSPENDS int file_io_pause(const struct file_io *io);

typedef long file_transfer_fn(struct file *file, struct uio *uio, struct file_io *io);

/* The most that one step moves. It stays in the processor's cache between its two copies. */
#define FILE_STEP_SIZE (128 * KIB)

/* For a transfer that no signal cuts short but a fatal one: has `step` move a part at a time, until
 * one is short. Other tasks run in between, so a step must keep nothing from the one before. */
SUSPENDS long file_io_in_steps(struct file *file, struct uio *uio, struct file_io *io,
			       file_transfer_fn *step);

/* For `ioctl` operations: stores an int at the guest address `arg`. */
int file_ioctl_answer(struct task *task, uint64_t arg, int value);

/* Checks the access mode against `prot` and `shared`, sets `may_write`, and asks the file. */
SUSPENDS int file_mmap(struct file *file, struct file_mapping *mapping);

/* S_IFREG, S_IFIFO and so on; 0 for an anonymous file such as an eventfd. */
mode_t file_type(const struct file *file);

/* Writes the /proc/PID/fd link text of a file that has no dentry, such as "pipe:[7]". */
int file_anon_name(const struct file *file, char *text, size_t size);
