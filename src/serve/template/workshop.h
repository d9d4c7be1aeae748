/* A *workshop* is the container in which a template is made. It has no record, so no request
 * reaches it, and it ends as a snapshot in its folder, builds/ID. One thread uses it. */
#pragma once

#include "sandbox/files.h"
#include "serve/core/boot.h"
#include "serve/daemon/account.h"

#define WORKSHOPS_FOLDER "builds"

struct workshop {
	const struct server *server;
	struct instance *instance; /* in no table. Its id and its profile are the workshop's. */
	char *snapshot; /* where that is to be */
	unsigned call_count;
	/* Hears each line that a command prints, made safe to show; or is NULL. */
	void (*log)(void *context, const char *line);
	void *context;
};

/* At the server's start: removes the workshops of an earlier one, with their folders. */
void workshops_recover(const struct server *server);

/* With `server` set, starts it as boot() does, and makes sure of the profile's user. Call
 * workshop_close() even after a failure; that leaves the folder. */
int workshop_open(struct workshop *workshop, const struct boot_request *request,
		  struct error *error);
void workshop_close(struct workshop *workshop);

static inline void workshop_close_auto(struct workshop *workshop)
{
	workshop_close(workshop);
}

/* Fills an ACTOR_INIT with what a command of that user gets. NULL is the profile's user. */
int workshop_act(const struct workshop *workshop, const char *user, struct actor *actor,
		 struct error *error);

/* Opens the files as root. */
int workshop_files(const struct workshop *workshop, struct sandbox_files *files,
		   struct error *error);

struct workshop_command {
	const char *user; /* NULL for the profile's */
	const char *const *words; /* ends with NULL */
	struct buffer *output; /* takes standard output in place of the log; or NULL */
	bool runs_on; /* it must not wait for its output to be read */

	char name[CALL_NAME_SIZE];
	int socket; /* -1 once it has ended */
	struct buffer line;
};

/* Runs it, and kills what it leaves behind. Any exit status but 0 is ERROR_INVALID, in words that
 * include what the sandbox refused it. */
int workshop_run(struct workshop *workshop, struct workshop_command command, struct error *error);

/* The parts of that, for one that is to run on. workshop_follow() returns 0 at the deadline too. */
int workshop_start(struct workshop *workshop, struct workshop_command *command,
		   struct error *error);
int workshop_follow(struct workshop *workshop, struct workshop_command *command, int64_t deadline,
		    struct error *error);
void workshop_command_fini(struct workshop_command *command);

/* Turns the container into its snapshot. */
int workshop_seal(struct workshop *workshop, struct error *error);
