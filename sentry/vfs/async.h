/* Signal-driven I/O: a file's owner, and the SIGIO or SIGURG that it is sent. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

struct file;
struct snapshot;
struct task;

/* F_SETOWN_EX and F_GETOWN_EX. A pid of 0 means nobody. */
int file_set_owner(struct task *task, struct file *file, struct f_owner_ex owner);
struct f_owner_ex file_owner(const struct task *viewer, const struct file *file);

/* F_SETOWN and F_GETOWN, where a negative number names a process group. */
int file_set_owner_number(struct task *task, struct file *file, int number);
int file_owner_number(const struct task *viewer, const struct file *file);

/* Makes the task's process the owner, unless there is one. 0 or -ENOMEM. */
int file_claim_owner(struct task *task, struct file *file);

/* F_SETSIG and F_GETSIG. */
int file_set_signal(struct file *file, unsigned signo);
int file_signal(const struct file *file);

/* Whether O_ASYNC means anything for this kind of file. */
bool file_supports_async(const struct file *file);

/* Sets or clears O_ASYNC. `fd` is the number that the signals will carry. */
int file_set_async(struct file *file, int fd, bool on);

/* A write found the file full: its owner is told when there is room again. */
void file_async_await_room(struct file *file);

/* Sends the owner the file's signal, whatever O_ASYNC says. `reason` is a POLL_IN-style code. */
void file_async_notify(struct file *file, int fd, int reason);

/* Sends the owner SIGURG. */
void file_async_urgent(struct file *file);

/* For file_put(). */
void file_async_release(struct file *file);

void file_async_snapshot(struct snapshot *snapshot, struct file *file);
