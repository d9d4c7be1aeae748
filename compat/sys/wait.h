/* For glibc before 2.36. configure adds this folder only then. */
#pragma once

#include_next <sys/wait.h>

#define P_PIDFD ((idtype_t)3)
