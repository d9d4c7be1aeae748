/* The flags of runc's checkpoint and restore that only steer CRIU. Engines pass them, and Picket
 * has no use for them. Those that would promise something, such as --pre-dump, are refused. */
#pragma once

#include "picket/verb.h"

#define DEFAULT_IMAGE_PATH "checkpoint"

/* clang-format off */
#define CRIU_OPTIONS \
	{ "manage-cgroups-mode", 0, &option_ignored, 0, "MODE", NULL }, \
	{ "empty-ns", 0, &option_ignored, 0, "NAME", NULL }, \
	{ "tcp-established", 0, &option_ignored, 0, NULL, NULL }, \
	{ "ext-unix-sk", 0, &option_ignored, 0, NULL, NULL }, \
	{ "shell-job", 0, &option_ignored, 0, NULL, NULL }, \
	{ "file-locks", 0, &option_ignored, 0, NULL, NULL }, \
	{ "lazy-pages", 0, &option_unsupported, 0, NULL, NULL }, \
	{ "auto-dedup", 0, &option_ignored, 0, NULL, NULL }
/* clang-format on */
