/* A request's *visit* to the files of a sandbox: a servant that has root's rights, but makes files
 * as the request's user. Its calls are real ones, so --deny-path, the limits and the audit log
 * apply. */
#pragma once

#include "sandbox/file_tree.h"
#include "serve/daemon/account.h"

#define KNOWN_NAMES 8

/* The latest names that have been looked up, of users or of groups. */
struct known_names {
	struct {
		uint32_t id;
		char *name;
	} slots[KNOWN_NAMES];
};

struct visit {
	const struct sandbox_host *host;
	struct actor actor;
	struct sandbox_files files;
	struct known_names users, groups;
};

#define VISIT_INIT                  \
	{                           \
		.actor = ACTOR_INIT \
	}

/* Its actor has been found. */
int visit_begin(struct visit *visit, const struct request *request, struct error *error);

/* For an RPC: finds the actor, stores the path that the message has under `key`, as actor_resolve()
 * does, and begins. It first asks json_status(). */
int visit_begin_at(struct visit *visit, const struct request *request, const struct json *message,
		   const char *key, char **path, struct error *error);

void visit_end(struct visit *visit);

static inline void visit_end_auto(struct visit *visit)
{
	visit_end(visit);
}

/* Both lend a name, or a number in its place, until they are next called; or give NULL. */
const char *visit_name_user(struct visit *visit, uint32_t uid);
const char *visit_name_group(struct visit *visit, uint32_t gid);
