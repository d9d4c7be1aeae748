/* For glibc before 2.36. configure adds this folder only then. */
#pragma once

#include_next <sched.h>

#ifndef CLONE_NEWTIME
#define CLONE_NEWTIME 0x00000080
#endif
