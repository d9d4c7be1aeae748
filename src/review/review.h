/* Looking at a sandbox's work, and taking it over: `picket diff` and `picket apply`.
 *
 * All of it stands on sandbox_changes(), keeps the rules of sandbox/sandbox.h, and treats what it
 * reads as hostile. A change that cannot be given is named and counted, and the rest go on: a
 * result of 0 is a whole one only if `omissions` is 0 too. */
#pragma once

#include <stdio.h>

#include "sandbox/sandbox.h"

struct review {
	const struct sandbox_host *host;
	const char *id, *snapshot; /* as in a changes_request */
	const char *path; /* only what is at or below this path of the guest's; NULL for all */

	/* Hears of each omission and conflict, as a line that is safe to show. */
	void (*note)(void *context, const char *text);
	void *context;
	size_t omissions;

	/* Set for a patch that a guest's own model will read. It then holds only files that this
	 * says a guest can open, and of the host's only those that `guest_uid` could read. */
	bool (*guest_can_open)(void *context, const char *path);
	uint32_t guest_uid;
};

/* A line for each change, or one JSON list. */
int review_list(struct review *review, FILE *out, struct error *error);
int review_list_json(struct review *review, FILE *out, struct error *error);

/* A patch in git's form, from the host's files to the guest's, with names that start from `path`.
 * With `to_show`, whatever a terminal would act on is spelled out, so it may no longer apply. */
int review_patch(struct review *review, FILE *out, bool to_show, struct error *error);

/* An OCI layer. */
int review_archive(struct review *review, int file, struct error *error);

struct apply_request {
	const char *folder; /* the host's, which stands for `path` */
	bool dry_run;
	bool force; /* overrides conflicts, and writes what git would run */
};

/* Makes the changes in the folder, and lists them on `out`. If there are conflicts, it notes them
 * all, changes nothing and fails. A second call does only what is still to be done. */
int review_apply(struct review *review, const struct apply_request *request, FILE *out,
		 struct error *error);
