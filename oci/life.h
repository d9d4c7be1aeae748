/* What a container's warden says of it, in a file beside state.json. */
#pragma once

#include <stdint.h>

#define OCI_LIFE_FILE "life.json"

struct oci_life {
	int64_t deadline; /* in nanoseconds since the epoch; or 0 */
	char reason[32]; /* why it has stopped; or empty */
	int status; /* with a reason: as a shell gives it */
};

int oci_life_save(const struct oci_life *life, const char *path);

/* Leaves `life` empty if the folder has no such file that can be read. */
void oci_life_load(struct oci_life *life, const char *folder);
