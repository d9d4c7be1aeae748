#include "serve/daemon/visit.h"

#include "base/clock.h"
#include "base/hash.h"

#include <linux/capability.h>
#include <stdio.h>

#define CAPABILITY(name) (UINT64_C(1) << (name))
#define FILE_RIGHTS                                                                                \
	(CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_FOWNER) | \
	 CAPABILITY(CAP_FSETID))
/* A guest that goes on making files could keep a walk from ever ending. */
#define WALK_PATIENCE (100 * NS_PER_SECOND)

int visit_begin(struct visit *visit, const struct request *request, struct error *error)
{
	struct oci_process process = visit->actor.state.process;
	uint64_t rights = process.capabilities.bounding & FILE_RIGHTS;

	visit->host = &request->server->host;
	process.cwd = NULL;
	process.env = (struct strv){ 0 };
	process.capabilities = (struct oci_capabilities){ rights, rights, rights, rights, rights };
	return sandbox_files_open(
		&visit->files, visit->host,
		&(struct exec_request){ .id = request->instance->id, .process = &process }, error);
}

int visit_begin_at(struct visit *visit, const struct request *request, const struct json *message,
		   const char *key, char **path, struct error *error)
{
	const char *given = json_string(json_get(message, key)) ?: "";
	int result = json_status(message) ?: actor_authorize(&visit->actor, request, error);

	result = result ?: actor_resolve(&visit->actor, given, path, error);
	result = result ?: visit_begin(visit, request, error);
	visit->files.deadline = clock_now() + WALK_PATIENCE;
	return result;
}

void visit_end(struct visit *visit)
{
	sandbox_files_close(&visit->files);
	actor_fini(&visit->actor);
	for (size_t i = 0; i < KNOWN_NAMES; i++) {
		free(visit->users.slots[i].name);
		free(visit->groups.slots[i].name);
	}
}

static char *look_up_user(const struct visit *visit, uint32_t uid)
{
	char number[sizeof("4294967295")];
	struct sandbox_account account = { 0 };
	struct oci_process ids = { 0 };

	snprintf(number, sizeof(number), "%u", uid);
	sandbox_find_account(visit->host, visit->actor.state.id, number, &ids, &account,
			     &(struct error){ 0 });
	oci_process_fini(&ids);
	free(account.home);
	return account.name;
}

static char *look_up_group(const struct visit *visit, uint32_t gid)
{
	char *name = NULL;

	sandbox_name_group(visit->host, visit->actor.state.id, gid, &name, &(struct error){ 0 });
	return name;
}

static const char *recall(struct visit *visit, struct known_names *known, uint32_t id,
			  char *(*look_up)(const struct visit *visit, uint32_t id))
{
	typeof(*known->slots) *slot = &known->slots[hash_number(id) % KNOWN_NAMES];

	if (slot->name && slot->id == id)
		return slot->name;
	free(slot->name);
	slot->id = id;
	slot->name = look_up(visit, id);
	if (slot->name && *slot->name)
		return slot->name;
	free(slot->name);
	if (asprintf(&slot->name, "%u", id) < 0)
		slot->name = NULL;
	return slot->name;
}

const char *visit_name_user(struct visit *visit, uint32_t uid)
{
	return recall(visit, &visit->users, uid, look_up_user);
}

const char *visit_name_group(struct visit *visit, uint32_t gid)
{
	return recall(visit, &visit->groups, gid, look_up_group);
}
