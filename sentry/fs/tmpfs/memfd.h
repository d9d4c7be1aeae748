/* The parts of Linux's memfd interface that older headers lack. */
#pragma once

#define MEMFD_NOEXEC_SEAL 0x8U
#define MEMFD_EXEC 0x10U
#define MEMFD_SEAL_EXEC 0x20U

/* The longest name, with its terminator. */
#define MEMFD_NAME_SIZE 250
