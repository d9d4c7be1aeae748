/* inotify instances, as their three calls use them. */
#pragma once

#include <stdint.h>

#include "vfs/path.h"

#define INOTIFY_INSTANCES_MAX 1024
#define INOTIFY_WATCHES_MAX 131072
#define INOTIFY_EVENTS_MAX 16384 /* queued, in each instance */

/* `flags` is 0 or O_NONBLOCK. */
int inotify_new(unsigned flags, struct file **made);

bool file_is_inotify(const struct file *file);

/* Returns the watch's number. The caller has checked that the file may be read. */
int inotify_watch(struct file *file, const struct path *path, uint32_t mask);

int inotify_unwatch(struct file *file, int number);
