/* A setup: how a sandbox with a disk overlay was started, so that it can be started again on its
 * files. It is a file in the sandbox's home (host/home.h), which only the owner can read. */
#pragma once

#include "launch/origin.h"
#include "policy/settings.h"

struct setup {
	struct oci_config config;
	struct sandbox_extras extras; /* its paths are the two below */
	char *changes_path, *work_folder;
	char *created; /* RFC 3339 */
};

/* Returns once it would outlast a power cut, unless the sandbox is transient. */
int setup_save(const char *home, const struct sandbox_request *request, const char *created,
	       struct error *error);

/* Replaces the setup of a sandbox that has been updated, if it has one. */
int setup_amend(const struct sandbox_request *request, struct error *error);

/* Fills a zeroed setup, for the caller to free even after a failure. The recorded settings go
 * under those in `settings`, as a policy file's do. With NULL there, the config is left out too.
 * Gives -ENOENT if the sandbox was never fully made. */
int setup_load(struct setup *setup, const char *home, struct settings *settings,
	       struct error *error);

void setup_fini(struct setup *setup);

static inline void setup_fini_auto(struct setup *setup)
{
	setup_fini(setup);
}
