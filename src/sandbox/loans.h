/* Paths in the settings that mean something only to the caller: /dev/stdout, the /dev/fd/63 of a
 * shell's <(...), /dev/tty. The processes that write the log and read the secrets have other
 * descriptors and no terminal, so the caller lends them its own.
 *
 * A descriptor of a plain file stands for that file's path instead, where it has one: the file can
 * then be masked, and found again at a restart. */
#pragma once

#include "sandbox/creation.h"

struct loans {
	int fds[LENT_MAX]; /* 0 is none */
	char *audit;
	struct strv secrets;
	int run_fds[CREATION_FDS_MAX];
};

/* Starts from a zeroed struct, and makes `settings` and `request` borrow from it. */
int loans_open(struct loans *loans, struct settings *settings, struct create_request *request,
	       struct error *error);
/* The same for secrets alone. `loans->secrets` gets them, with the paths to keep. */
int loans_open_secrets(struct loans *loans, const struct strv *secrets, struct sandbox_io *io,
		       struct error *error);
void loans_fini(struct loans *loans);

static inline void loans_fini_auto(struct loans *loans)
{
	loans_fini(loans);
}

/* At a restart, what was lent is gone and must be given again. The first `given` secrets are new,
 * and replace the recalled ones of the same name and host. */
int loans_renew(struct settings *settings, size_t given, bool has_new_log, const char *id,
		struct error *error);

/* Appends the caller's environment, without the variables that hold these secrets. */
int loans_clean_environment(const struct strv *secrets, struct strv *environment);
