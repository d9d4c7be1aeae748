/* Grants: the host trees that a container may use, mounted in the sentry's root.
 *
 * The work has two steps, because they need different namespaces and ids: grants_open() clones each
 * tree while the host's mounts are in view, and grants_attach() hangs the clones in the sentry's
 * root. Both belong in a short-lived child, whose exit or exec releases everything. */
#pragma once

#include "base/strv.h"
#include "launch/request.h"

struct oci_mount;

struct grant {
	char *source; /* on the host, without symlinks */
	char *target; /* relative to the sentry's root */
	int tree;
};

struct grants {
	struct grant *items;
	size_t count;
	struct strv masked; /* host paths to hide within them */
	unsigned slot;
	const struct sandbox_request *request;
};

/* The file system that the guest gets for a mount: "bind" if it needs a grant. A bind of the
 * host's /proc, /sys or /dev gets the sentry's own, which shows nothing of the host. */
const char *grant_mount_type(const struct oci_mount *mount);

/* Returns a detached copy of the mount at `path`, without devices or set-id programs, or a negative
 * errno. Honours MS_REC and MS_RDONLY in `flags`. */
int grant_clone(const char *path, unsigned long flags);

int grants_open(struct grants *grants, const struct sandbox_request *request, unsigned slot,
		struct error *error);

/* The working directory must be the sentry's root. */
int grants_attach(const struct grants *grants, struct error *error);

/* Mounts the grants of a container that joins the running sentry behind the pidfd `sentry`. */
int grants_add(int sentry, const struct sandbox_request *request, unsigned slot,
	       struct error *error);

/* Unmounts them again, so that the engine can remove the container's root. */
int grants_remove(int sentry, unsigned slot, struct error *error);
