/* Keeps the operator's private files out of the grants. A secret, the audit key or the audit log
 * may lie inside a mounted folder; an empty file that nobody may read is then mounted over it, so
 * that not even the sentry can reach it. */
#pragma once

#include "base/error.h"

struct grants;
struct sandbox_request;
struct strv;

/* Adds the host path of each such file. Call with the host in view. */
int masks_list(struct strv *paths, const struct sandbox_request *request);

/* Adds where guests see those of them that the host may replace, as when it renews a token. The
 * host's mount then goes, so the sentry must hold on to the empty file. */
int masks_list_in_guest(struct strv *paths, const struct sandbox_request *request);

/* Adds the earlier logs, and the other hard links of each file, that lie within the grants. Call
 * with the host in view and the grants open. */
int masks_add_kin(struct grants *grants, struct error *error);

/* Returns what is left of `path` below `folder`, or NULL if it lies elsewhere. */
const char *mask_path_below(const char *path, const char *folder);

/* Call with the grants attached, in the sentry's root. */
int masks_apply(const struct grants *grants, struct error *error);
