/* Scope cleanup.
 *
 *	DEFINE_AUTO(struct file *, file_put)		once, beside file_put()
 *	AUTO(file_put) struct file *file = ...;		released unless NULL
 *	return TAKE(file);				hands the reference on instead
 */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(release) __attribute__((cleanup(release##_auto)))

#define DEFINE_AUTO(type, release)                              \
	static inline void release##_auto(typeof(type) *scoped) \
	{                                                       \
		if (*scoped)                                    \
			release(*scoped);                       \
	}

#define TAKE(pointer)                              \
	({                                         \
		typeof(pointer) taken = (pointer); \
		(pointer) = NULL;                  \
		taken;                             \
	})

/* AUTO(free), for a pointer of any type. */
static inline void free_auto(void *scoped)
{
	free(*(void **)scoped);
}

/* Closes *fd unless it is negative, and leaves -1 there. Keeps errno. */
static inline void fd_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

/* AUTO(close), for a descriptor. */
static inline void close_auto(int *scoped)
{
	fd_close(scoped);
}

static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
