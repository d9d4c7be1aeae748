#include "serve/daemon/account.h"

#include "serve/daemon/base64.h"
#include "serve/daemon/fault.h"

#include <limits.h>
#include <stdio.h>
#include <strings.h>

#define BASIC "Basic "
#define VARIABLES_MAX 4096

int actor_find(struct actor *actor, const struct request *request, const char *user,
	       struct error *error)
{
	const struct sandbox_host *host = &request->server->host;
	const struct instance *instance = request->instance;
	bool is_named = user && *user;

	/* A signature joins its fields with colons, so one in a name would let them slide. */
	if (is_named && (strchr(user, ':') || strlen(user) > NAME_MAX))
		return error_set(error, -EUNAUTHENTICATED, "\"%.64s\" is not a user's name", user);

	int result = sandbox_state(host, instance->id, &actor->state, error)
			     ?: sandbox_find_account(host, instance->id, is_named ? user : instance->profile.user ?: "0",
						     &actor->state.process, &actor->account, error);

	return result < 0 && error->kind == ERROR_INVALID ? -EUNAUTHENTICATED : result;
}

int actor_authorize(struct actor *actor, const struct request *request, struct error *error)
{
	const char *header = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
	AUTO(buffer_fini) struct buffer login = { 0 };

	/* Another scheme is meant for a proxy on the way. */
	if (!header || strncasecmp(header, BASIC, strlen(BASIC)) != 0)
		return actor_find(actor, request, NULL, error);
	if (base64_read(&login, header + strlen(BASIC)) < 0 || !strchr(login.data, ':'))
		return error_set(error, -EUNAUTHENTICATED,
				 "Authorization is not \"USER:\" in Base64");
	*strchr(login.data, ':') = '\0';
	return actor_find(actor, request, login.data, error);
}

void actor_fini(struct actor *actor)
{
	oci_state_fini(&actor->state);
	sandbox_account_fini(&actor->account);
}

static void add_names(struct buffer *whole, const char *path)
{
	for (size_t size; *(path += strspn(path, "/")); path += size) {
		size = strcspn(path, "/");
		if (strncmp(path, "..", size) != 0) {
			buffer_printf(whole, "/%.*s", (int)size, path);
		} else if (size == strlen("..") && whole->size) {
			whole->size = (char *)memrchr(whole->data, '/', whole->size) - whole->data;
			whole->data[whole->size] = '\0';
		}
	}
}

int actor_resolve(const struct actor *actor, const char *path, char **resolved, struct error *error)
{
	AUTO(buffer_fini) struct buffer whole = { .limit = PATH_MAX - 1 };

	if (*path != '/')
		add_names(&whole, actor->account.home);
	add_names(&whole, path[0] == '~' && strchr("/", path[1]) ? path + 1 : path);
	if (whole.failed)
		return fault_on_file(-ENAMETOOLONG, path, error);
	*resolved = strdup(whole.size ? whole.data : "/");
	return *resolved ? 0 : -ENOMEM;
}

static int assign_all(struct strv *environment, const struct strv *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		AUTO(free) char *key = strdup(entries->items[i]);
		char *value = key;

		if (!strsep(&value, "=") || strv_assign(environment, key, value ?: "") < 0)
			return -ENOMEM;
	}
	return 0;
}

static int assign_account(struct strv *environment, const struct sandbox_account *account)
{
	int result = strv_assign(environment, "HOME", *account->home ? account->home : "/");

	if (result < 0 || !*account->name)
		return result;
	return strv_assign(environment, "USER", account->name)
		       ?: strv_assign(environment, "LOGNAME", account->name);
}

int actor_prepare(struct actor *actor, const struct request *request, const char *cwd,
		  const struct strv *environment, struct error *error)
{
	const struct profile *profile = &request->instance->profile;
	struct oci_process *process = &actor->state.process;

	free(TAKE(process->cwd));
	strv_fini(&process->args);
	process->terminal = false;

	int result = actor_resolve(actor, cwd && *cwd ? cwd : profile->workdir ?: "~", &process->cwd, error);

	result = result ?: assign_account(&process->env, &actor->account);
	result = result ?: assign_all(&process->env, &profile->environment);
	return result ?: assign_all(&process->env, environment);
}

void environment_read(const struct json *object, struct strv *environment)
{
	json_for_each(member, object, JSON_OBJECT)
	{
		AUTO(buffer_fini) struct buffer entry = { 0 };

		if (environment->count == VARIABLES_MAX) {
			json_fail(object, "there are more than %d variables", VARIABLES_MAX);
			return;
		}
		if (!*member->key || strchr(member->key, '='))
			json_fail(member, "that is no name for a variable");
		buffer_printf(&entry, "%s=%s", member->key, json_string(member) ?: "");
		json_allocated(member, !entry.failed && strv_add(environment, entry.data) == 0);
	}
}
