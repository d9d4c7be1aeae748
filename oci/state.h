/*
 * What is remembered of a container between commands: the folder ROOT/ID, and in it
 * state.json. Others may keep files there too, such as the warden's socket.
 *
 * Making the folder claims the id. An operation that changes a container holds a lock on the
 * folder; one that only looks needs none, since the file is replaced atomically. "Stopped"
 * is never stored: a container has stopped when its stand-in is gone.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "oci/cgroup.h"
#include "oci/config.h"
#include "oci/life.h"
#include "oci/pid.h"

enum oci_status {
	OCI_CREATING,
	OCI_CREATED,
	OCI_RUNNING,
	OCI_PAUSED,
	OCI_STOPPED
};

struct oci_state {
	char *id;
	char *folder; /* ROOT/ID */
	int lock_fd; /* the lock is this descriptor's, so it keeps other threads out too */
	bool locked;

	enum oci_status status;
	bool is_unfinished; /* it has stopped because its creator died half-way */
	struct oci_life life;
	struct oci_pid stand_in;
	/* Where there is none, the container joined a pod under Picket 0.1, and has no link of its
	 * own to the warden's socket. */
	struct oci_pid warden;
	char *sandbox; /* the id of the container through which it joined a pod, or else `id` */
	char *sandbox_folder; /* that container's */
	char *bundle, *rootfs;
	char *home, *work_folder; /* with a disk overlay: see host/home.h; otherwise NULL */
	char *changes; /* the file of --changes, or NULL */
	char *created; /* RFC 3339 */
	struct cgroup cgroup;
	struct cgroup sentry_cgroup; /* made only if the sandbox becomes a pod */
	struct oci_pairs annotations;
	struct oci_process process; /* what an exec starts from */
	struct oci_hooks hooks[OCI_HOOK_STAGE_COUNT];
};

#define OCI_STATE_INIT        \
	{                     \
		.lock_fd = -1 \
	}

/* The default for --root, to be freed: /run/picket, or a folder of the user's own. */
char *oci_state_default_root(void);

/*
 * Claims `id` and locks it, and fills the state from `config`. `pod` is a container of
 * the sandbox to join, or NULL. Nothing is saved yet.
 */
int oci_state_create(struct oci_state *state, const char *root, const char *id, const char *pod,
		     const struct oci_config *config, struct error *error);

/*
 * Loads a container, with its status as of now; ERROR_NOT_FOUND if there is none. One whose creator
 * died half-way has stopped. After -EBADMSG, for a damaged file, it can still be removed.
 * With `lock`, first waits for other operations to finish.
 */
int oci_state_open(struct oci_state *state, const char *root, const char *id, bool lock,
		   struct error *error);

/* The same with the lock, or without it if the deadline passes first. */
int oci_state_seize(struct oci_state *state, const char *root, const char *id, int64_t deadline,
		    struct error *error);

int oci_state_save(const struct oci_state *state, struct error *error);

/* Lets other operations in. Call it before any long wait. */
void oci_state_unlock(struct oci_state *state);

/* Whether someone has deleted the container by force, while the caller held its lock. */
bool oci_state_is_removed(const struct oci_state *state);

/* Removes the folder and all that it holds. */
int oci_state_remove(struct oci_state *state, struct error *error);

/* Returns the state as the runtime spec defines it, for the caller to free. */
char *oci_state_to_json(const struct oci_state *state, bool indented);

/* Writes the members of that object. */
struct json_writer;
void oci_state_write(const struct oci_state *state, struct json_writer *writer);

void oci_state_fini(struct oci_state *state);

static inline void oci_state_fini_auto(struct oci_state *state)
{
	oci_state_fini(state);
}

/* Adds the id of every container under `root`, in order. */
int oci_state_list(const char *root, struct strv *ids, struct error *error);

const char *oci_status_name(enum oci_status status);
