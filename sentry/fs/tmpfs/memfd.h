/* The details of memfds. */
#pragma once

/* The parts of Linux's interface that older headers lack. */
#define MEMFD_NOEXEC_SEAL 0x8U
#define MEMFD_EXEC 0x10U
#define MEMFD_SEAL_EXEC 0x20U

/* The longest name, with its terminator. */
#define MEMFD_NAME_SIZE 250

/* Adds those of the seals that the host must enforce. */
int memfd_seal_on_host(int fd, unsigned seals);

/* The mount of the files that are in no tree. Returns NULL when memory is short. */
struct mount *memfd_mount(void);
