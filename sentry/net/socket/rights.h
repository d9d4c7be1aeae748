/* Open files on their way through a UNIX socket (SCM_RIGHTS). */
#pragma once

#include "net/socket/socket.h"

#define RIGHTS_MAX 253

struct rights {
	struct list member;
	size_t count;
	struct file *files[RIGHTS_MAX];
};

/* Adds the file at `fd`, making the set if *rights is NULL. */
int rights_add(struct rights **rights, struct task *task, int fd);

/* Takes NULL. */
void rights_free(struct rights *rights);

/* Gives the receiver a descriptor for as many of the files as it has room for. */
void rights_install(const struct rights *rights, struct message *message);

/* A socket has closed, so others that are in flight may have become unreachable. */
void rights_collect_soon(void);

/* *rights may be NULL. */
void rights_snapshot(struct snapshot *snapshot, struct rights **rights);
