/* Runs `picket` for one container. The shim holds no sandbox itself, so it does to containers only
 * what a person could do from a shell, and a shim that dies takes none with it. */
#pragma once

#include "base/error.h"

struct runtime {
	char *id;
	char *bundle;
	char *root; /* picket's --root */
	char *policy; /* its --policy, or NULL */
	bool systemd_cgroup;
};

int runtime_init(struct runtime *runtime, const char *namespace, const char *id,
		 const char *bundle);
void runtime_fini(struct runtime *runtime);

/* Runs picket with these words, which end in NULL, and suspends until it exits. `stdio` is three
 * descriptors, or NULL. Fails with -EIO and picket's own message. */
int runtime_run(const struct runtime *runtime, const char *const *words, const int *stdio,
		struct error *error);

#define RUNTIME_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A file in the bundle that lasts for one command: AUTO(scratch_remove) char *path. */
char *scratch_name(const struct runtime *runtime, const char *suffix);
char *scratch_write(const struct runtime *runtime, const void *bytes, size_t size,
		    struct error *error);
void scratch_remove_auto(char **path);
