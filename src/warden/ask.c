/*
 * One question is put at a time, since a person may be answering. A yes becomes a rule, exactly as
 * if the operator had run `picket update --allow`. A no is kept for as long as the warden lives.
 */
#include "warden/ask.h"

#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>

#include "base/auto.h"
#include "base/loop.h"
#include "base/subprocess.h"
#include "base/waitq.h"
#include "launch/mask.h"
#include "oci/config.h"
#include "policy/settings.h"
#include "protocol/amendment.h"
#include "protocol/audit.h"
#include "protocol/audit_record.h"
#include "warden/amend.h"

#define DEFAULT_PATIENCE (30 * NS_PER_SECOND)

enum {
	REFUSALS_MAX = 1024 /* after which nothing more is asked */
};

static char *spelled, *program;
static int64_t patience;
static struct strv refused;
static struct subprocess thinker;
static bool is_busy;
static struct waitq turn;

static bool lies_in(const char *path, const char *folder)
{
	AUTO(free) char *resolved = folder ? realpath(folder, NULL) : NULL;

	return resolved && mask_path_below(path, resolved);
}

static bool guests_can_write(const struct sandbox_request *request, const char *path)
{
	const struct oci_config *config = request->config;

	for (size_t i = 0; i < config->mount_count; i++) {
		const struct oci_mount *mount = &config->mounts[i];

		if (strcmp(mount->type, "bind") == 0 && !mount->overlay &&
		    !(mount->flags & MS_RDONLY) && lies_in(path, mount->source))
			return true;
	}
	return request->settings->overlay == OVERLAY_NONE && !config->root_readonly &&
	       lies_in(path, config->root);
}

/* Returns an absolute path, for the caller to free; or NULL. */
static char *locate(const char *name)
{
	AUTO(free) char *folders = strdup(getenv("PATH") ?: "/usr/bin:/bin");
	char *path;

	if (strchr(name, '/'))
		return strdup(name);
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		if (folder[0] != '/' || asprintf(&path, "%s/%s", folder, name) < 0)
			continue;
		if (access(path, X_OK) == 0)
			return path;
		free(path);
	}
	return NULL;
}

int ask_open(const struct sandbox_request *request, struct error *error)
{
	const struct settings *settings = request->settings;

	if (!settings->ask)
		return settings->ask_timeout ? error_set(error, -EINVAL,
							 "ask-timeout has no effect without --ask")
					     : 0;

	AUTO(free) char *found = locate(settings->ask);
	if (!found)
		return error_set(error, -ENOENT,
				 "ask: %s is not in PATH; for a file here, write ./%s",
				 settings->ask, settings->ask);
	program = realpath(found, NULL);
	if (!program || access(program, X_OK) < 0)
		return error_errno(error, "ask: %s", found);

	AUTO(free) char *folder = realpath(dirname(found), NULL);
	if (guests_can_write(request, program) || guests_can_write(request, folder ?: program))
		return error_set(
			error, -EPERM,
			"ask: guests could change %s, which would then run on the host; keep it outside their writable mounts",
			settings->ask);
	spelled = strdup(settings->ask);
	patience = (int64_t)settings->ask_timeout ?: DEFAULT_PATIENCE;
	waitq_init(&turn);
	return spelled ? 0 : -ENOMEM;
}

void ask_close(void)
{
	if (subprocess_is_held(&thinker))
		kill(-thinker.pid, SIGKILL);
	subprocess_end(&thinker);
}

/* Returns 0 for yes. Otherwise `why` says what happened. */
static int consult(const char *container, const char *rule, struct error *why)
{
	const struct subprocess_command command = {
		.path = program,
		.arguments = (char *[]){ spelled, (char *)rule, (char *)container, NULL },
		.fds = { -1, STDERR_FILENO, STDERR_FILENO },
		.fd_count = STDERR_FILENO + 1,
	};
	int status = subprocess_start(&thinker, &command, why);

	if (status < 0) {
		runs_notice(why->text);
		return status;
	}
	status = loop_wait_fd(thinker.pidfd, EPOLLIN, clock_now() + patience);
	if (status == 0 && subprocess_is_held(&thinker))
		status = subprocess_wait(&thinker, clock_now() + NS_PER_SECOND);
	ask_close();
	if (status < 0)
		return error_set(why, status, "no answer in time");
	return status ? error_set(why, -EACCES, "status %d", status) : 0;
}

static void record(const char *container, const char *rule, const struct error *why_not)
{
	if (audit_scope() == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record = audit_begin(AUDIT_TYPE_ASK);

	audit_record_string(record, "container", container);
	audit_record_string(record, "destination", rule);
	audit_record_string(record, "verdict", why_not ? "deny" : "allow");
	audit_record_string(record, "reason", why_not ? why_not->text : NULL);
	audit_send(record);
}

static struct run *live_container(const char *id)
{
	struct run *container = run_find_container(id);

	return container && run_is_live_container(container) ? container : NULL;
}

static void grant(const char *id, const char *rule)
{
	struct amendment_spec spec = { .allow = { .items = (char *[]){ (char *)rule, NULL },
						  .count = 1 } };
	AUTO(buffer_fini) struct buffer body = { 0 };
	AUTO(buffer_fini) struct buffer warnings = { 0 };
	struct run *container = live_container(id);
	struct error error = { 0 };

	amendment_spec_code(&(struct codec){ .out = &body }, &spec);

	struct reader reader = reader_of(body.data, body.size);
	int result =
		container ? amend(container, &reader, &(struct channel_fds){ 0 }, &warnings, &error)
			  : 0;
	if (result < 0) {
		error_wrap(&error, result, "ask: cannot allow %s", rule);
		runs_notice(error.text);
	}
}

/* A name that begins with a dash would be an option to the program. */
static bool is_open_question(const char *id, const char *rule)
{
	const struct run *container = live_container(id);

	return container && rule[0] != '-' && !strv_contains(&container->allow, rule) &&
	       !strv_contains(&refused, rule) && refused.count < REFUSALS_MAX;
}

void ask_about(const char *container, const char *rule)
{
	int64_t deadline = clock_now() + patience;
	struct error why = { 0 };

	while (is_open_question(container, rule) && is_busy)
		if (!waitq_wait(&turn, WAIT_ANY, deadline))
			return;
	if (!is_open_question(container, rule))
		return;

	is_busy = true;
	int result = consult(container, rule, &why);
	record(container, rule, result < 0 ? &why : NULL);
	if (result < 0)
		strv_add(&refused, rule);
	else
		grant(container, rule);
	is_busy = false;
	waitq_wake(&turn, WAIT_ANY);
}
