/* The host descriptors that file systems hold, kept within the sentry's limit. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#define HOST_FD_NAME_SIZE 32

void host_descriptors_init(unsigned long limit);

/* openat(), close-on-exec. Makes room by forgetting unused names, and gives -ENFILE rather than
 * use the sentry's last descriptors. Close the result with host_close(). */
int host_open(int directory, const char *name, int flags, mode_t mode);

/* Opens the file behind `fd` again, with other rights. */
int host_reopen(int fd, int flags);

/* memfd_create(), likewise. */
int host_memfd(const char *name, unsigned flags);

/* Counts a descriptor that came from elsewhere, so that host_close() can take it. */
int host_adopt(int fd);

/* The reverse: returns *fd, for the caller to close, and leaves -1 there. */
int host_disown(int *fd);

/* Closes *fd unless it is negative, and leaves -1 there. */
void host_close(int *fd);

static inline void host_close_auto(int *fd)
{
	host_close(fd);
}

/* Writes a name that leads to the file behind `fd`, for the host calls that take only names. */
const char *host_fd_name(int fd, char name[HOST_FD_NAME_SIZE]);

/* How many descriptors may be kept open just in case. */
size_t host_descriptors_spare(void);

/* Where tmpfs keeps its large files. */
extern int host_store_fd;
