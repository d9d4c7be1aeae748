/* Grants: the host trees that a container may use, mounted in the sentry's root.
 *
 * The work has three steps, because they need different namespaces and ids: grants_prepare() has
 * the caller's privileges, grants_open() clones the other trees while the host's mounts are in
 * view, and grants_attach() hangs them all in the sentry's root. The last two belong in a
 * short-lived child, whose exit or exec releases everything. */
#pragma once

#include "base/strv.h"
#include "launch/request.h"

struct oci_mount;

struct grant {
	struct strv sources; /* the host folders that it shows, without symlinks */
	char *target; /* relative to the sentry's root */
	int tree;
	bool hides_homes;
};

struct grants {
	struct grant *items;
	size_t count;
	struct strv masked; /* host paths to hide within them */
	struct strv homes; /* and these, within the default root */
	unsigned slot;
	const struct sandbox_request *request;
	/* By mount: a tree that grants_prepare() opened, or -1. */
	int *prepared;
};

/* The file system that the guest gets for a mount: "bind" if it needs a grant. A bind of the
 * host's /proc, /sys or /dev gets the sentry's own, which shows nothing of the host. */
const char *grant_mount_type(const struct oci_mount *mount);

/* Fills in `grants`, and opens the trees that the sentry's user namespace could not. Comes before
 * that namespace is entered. End with grants_close_prepared(), after a failure too. */
int grants_prepare(struct grants *grants, const struct sandbox_request *request, unsigned slot,
		   struct error *error);
void grants_close_prepared(struct grants *grants);

/* Closes every descriptor from 3 on, but `kept` and the prepared trees. */
void grants_close_others(struct grants *grants, int kept);

int grants_open(struct grants *grants, struct error *error);

/* The working directory must be the sentry's root. */
int grants_attach(const struct grants *grants, struct error *error);

/* Mounts the grants of a container that joins the running sentry behind the pidfd `sentry`. */
int grants_add(int sentry, const struct sandbox_request *request, unsigned slot,
	       struct error *error);

/* Unmounts them again, so that the engine can remove the container's root. */
int grants_remove(int sentry, unsigned slot, struct error *error);
