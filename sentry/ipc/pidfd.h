/* A descriptor that names one process or thread for good, and turns readable when it exits. */
#pragma once

#include <fcntl.h>

#include "kernel/task.h"

#define PIDFD_FLAG_NONBLOCK O_NONBLOCK
#define PIDFD_FLAG_THREAD O_EXCL

struct file;

/* Takes a reference of its own to `pid`. Returns NULL when memory is short. */
struct file *pidfd_new(struct pid *pid, unsigned flags);

/* Borrowed; NULL if the file is not a pidfd. */
struct pid *pidfd_pid(const struct file *file);

/* Whether it names one thread rather than its process. */
bool pidfd_is_thread(const struct file *file);
