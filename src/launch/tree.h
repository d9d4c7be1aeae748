/* Trees: detached host mounts, ready to be attached in the sentry's root or the stand-in's. Each
 * is without devices and set-id programs, and sends no mount event back to the host. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

struct oci_config;
struct oci_mount;

/* Returns a copy of the mount at `path`, or a negative errno. Honours MS_REC and MS_RDONLY. */
int tree_clone(const char *path, unsigned long flags);

/* Returns the container's root. With `overlaid`, the sentry keeps the guest's writes. */
int tree_open_root(const struct oci_config *config, bool read_only, bool overlaid,
		   struct error *error);

/* Returns the tree of a bind or overlay mount, with its flags, propagation and id mapping. */
int tree_open(const struct oci_config *config, const struct oci_mount *mount, struct error *error);

/* Whether tree_open() needs more privilege than a new user namespace gives. */
bool tree_needs_privilege(const struct oci_mount *mount);

/* Changes a mount that is in use, so that it can be opened again by someone who will not write. The
 * host's overlayfs empties its work folder at each mount, so it gets another, which is appended to
 * `made` for the caller to remove. */
int tree_allow_second_mount(struct oci_mount *mount, struct strv *made);

/* Appends the host folders whose contents the tree shows, without symlinks. */
int tree_list_sources(const struct oci_mount *mount, struct strv *sources);
