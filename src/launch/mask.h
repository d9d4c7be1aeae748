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

/* Call with the grants attached, in the sentry's root. */
int masks_apply(const struct grants *grants, struct error *error);
