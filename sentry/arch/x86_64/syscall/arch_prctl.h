/* The codes of arch_prctl(). */
#pragma once

#include <asm/prctl.h>

#ifndef ARCH_GET_XCOMP_SUPP /* Linux 5.16 */
#define ARCH_GET_XCOMP_SUPP 0x1021
#define ARCH_GET_XCOMP_PERM 0x1022
#define ARCH_REQ_XCOMP_PERM 0x1023
#endif

/* For decode_names.c. */
#define ARCH_PRCTL_NAMES \
	VALUE(ARCH_SET_FS), VALUE(ARCH_GET_FS), VALUE(ARCH_SET_GS), VALUE(ARCH_GET_GS)
