/* What a sandbox starts from: a template, or a snapshot of another. */
#pragma once

#include "base/json.h"
#include "base/json_writer.h"

/* What a sandbox has from its template. It passes on to snapshots and forks. */
struct profile {
	char *user; /* of commands and files, unless a request names one; NULL for root */
	char *workdir; /* of commands, unless a request names one; NULL for the user's home */
	struct strv environment; /* KEY=VALUE: the template's, and over them the client's */
	uint64_t memory, cpus; /* as in struct settings; 0 for the server's */
};

/* It owns its strings. With none of the first three, the root is oci-run's default. */
struct blueprint {
	char *snapshot; /* a folder */
	char *image, *rootfs; /* as oci-run takes them */
	bool files_only; /* of the snapshot */
	struct profile profile;
};

/* The first two fill a zeroed profile, for the caller to free even after a failure. */
int profile_copy(struct profile *copy, const struct profile *profile);
void profile_read(struct profile *profile, const struct json *object);
void profile_write(const struct profile *profile, struct json_writer *writer, const char *key);
void profile_fini(struct profile *profile);

void blueprint_fini(struct blueprint *blueprint);

static inline void blueprint_fini_auto(struct blueprint *blueprint)
{
	blueprint_fini(blueprint);
}
