/* A cgroup's limits as the properties of a systemd unit. */
#pragma once

#include "base/buffer.h"
#include "oci/cgroup.h"

/* A method's arguments, as busctl wants them: one word to a line. */
struct properties {
	struct buffer words;
	unsigned count;
};

/* Adds the properties that make systemd write to `files` what is in them now. */
void properties_describe(struct properties *properties, const struct cgroup *cgroup,
			 const struct strv *files);
