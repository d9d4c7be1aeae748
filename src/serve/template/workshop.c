#include "serve/template/workshop.h"

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/io.h"
#include "base/visible.h"
#include "images/catalog.h"
#include "serve/template/user.h"

#include <signal.h>
#include <sys/stat.h>

#define LOG_LINE_MAX KIB
#define REFUSALS_SHOWN 3

void workshops_recover(const struct server *server)
{
	AUTO(free) char *folder = server_path(server, WORKSHOPS_FOLDER);
	struct strv ids = { 0 };

	if (!folder)
		return;
	catalog_read_folder(folder, &ids);
	for (size_t i = 0; i < ids.count; i++)
		sandbox_delete(&server->host, ids.items[i], DELETE_FORCE, &(struct error){ 0 });
	strv_fini(&ids);
	hostfile_remove_tree(folder);
}

int workshop_open(struct workshop *workshop, const struct boot_request *request,
		  struct error *error)
{
	const struct server *server = workshop->server;
	AUTO(free) char *folder = server_path(server, WORKSHOPS_FOLDER "/%s", request->id);

	workshop->snapshot = server_path(server, WORKSHOPS_FOLDER "/%s/snapshot", request->id);
	workshop->instance = instance_new();
	if (!folder || !workshop->snapshot || !workshop->instance)
		return -ENOMEM;
	snprintf(workshop->instance->id, ID_SIZE, "%s", request->id);

	struct profile *profile = &workshop->instance->profile;
	int result = hostfile_make_folders(folder, S_IRWXU);

	if (result < 0)
		return error_wrap(error, result, "%s", folder);
	result = profile_copy(profile, &request->blueprint->profile);
	if (result == 0 && !profile->user && !(profile->user = strdup(USER_DEFAULT)))
		return -ENOMEM;
	result = result ?: boot(server, request, NULL, error);
	if (error->kind == ERROR_COMMAND_MISSING)
		return error_raise(error, ERROR_INVALID,
				   "the root has no `sleep`, which a sandbox's first process runs");
	return result ?: user_ensure(workshop, profile->user, error);
}

void workshop_close(struct workshop *workshop)
{
	if (workshop->instance) {
		sandbox_delete(&workshop->server->host, workshop->instance->id, DELETE_FORCE,
			       &(struct error){ 0 });
		instance_put(TAKE(workshop->instance));
	}
	free(TAKE(workshop->snapshot));
}

int workshop_act(const struct workshop *workshop, const char *user, struct actor *actor,
		 struct error *error)
{
	const struct request request = { .server = (struct server *)workshop->server,
					 .instance = workshop->instance };

	return actor_find(actor, &request, user, error)
		       ?: actor_prepare(actor, &request, NULL, &(struct strv){ 0 }, error);
}

int workshop_files(const struct workshop *workshop, struct sandbox_files *files,
		   struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	const struct sandbox_host *host = &workshop->server->host;
	struct exec_request request = { .id = workshop->instance->id, .process = &state.process };

	return sandbox_state(host, request.id, &state, error)
		       ?: sandbox_files_open(files, host, &request, error);
}

int workshop_start(struct workshop *workshop, struct workshop_command *command, struct error *error)
{
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;
	struct oci_process *process = &actor.state.process;
	struct call_start request = {
		workshop->instance->id, command->name, process,
		.terms = { .has_no_input = true,
			   .attach_flags =
				   ATTACH_FOLLOW | (command->runs_on ? 0 : ATTACH_INTERACT) }
	};
	int result = workshop_act(workshop, command->user, &actor, error);

	for (size_t i = 0; result == 0 && command->words[i]; i++)
		result = strv_add(&process->args, command->words[i]);
	snprintf(command->name, sizeof(command->name), "build-%u", ++workshop->call_count);
	command->socket = result
				  ?: sandbox_call_start(&workshop->server->host, &request,
							&(struct call_facts){ 0 }, error);
	return MIN(command->socket, 0);
}

static void log_line(const struct workshop *workshop, struct buffer *line)
{
	AUTO(buffer_fini) struct buffer shown = { 0 };

	if (line->size)
		visible_add(&shown, line->data, line->size);
	if (workshop->log && shown.size)
		workshop->log(workshop->context, shown.data);
	buffer_clear(line);
}

static void log_output(const struct workshop *workshop, struct buffer *line,
		       const struct buffer *bytes)
{
	for (size_t i = 0; i < bytes->size; i++) {
		bool ends_line = bytes->data[i] == '\n' || bytes->data[i] == '\r';

		if (!ends_line)
			buffer_add(line, bytes->data + i, 1);
		if (ends_line || line->size >= LOG_LINE_MAX)
			log_line(workshop, line);
	}
}

static int judge(const struct workshop *workshop, const char *name, struct error *error)
{
	AUTO(call_watch_fini) struct call_watch watch = CALL_WATCH_INIT;
	AUTO(buffer_fini) struct buffer refusals = { 0 };
	const struct call_result *ended = &watch.result;
	int result = sandbox_call_watch(&workshop->server->host, workshop->instance->id, name,
					&watch, error)
			     ?: sandbox_call_await(&watch, NO_DEADLINE, error);

	if (result < 0 || ended->facts.status == 0)
		return result;
	for (size_t i = 0; i < MIN(ended->facts.refusal_count, REFUSALS_SHOWN); i++) {
		const struct call_refusal *refusal = &ended->refusals[i];

		buffer_add_text(&refusals, "; the sandbox refused ");
		visible_add_quoted(&refusals, refusal->target, strlen(refusal->target));
		buffer_add_text(&refusals,
				refusal->has_fix ? ", for which the server needs " : ": ");
		visible_add_text(&refusals, refusal->advice);
	}
	return error_raise(error, ERROR_INVALID, "exit status %d%s%s", ended->facts.status,
			   strcmp(call_result_reason(ended), "oom") == 0 ? ", for lack of memory"
									 : "",
			   refusals.data ?: "");
}

int workshop_follow(struct workshop *workshop, struct workshop_command *command, int64_t deadline,
		    struct error *error)
{
	while (command->socket >= 0 && clock_now() < deadline &&
	       io_await_input(command->socket, deadline) == 0) {
		AUTO(buffer_fini) struct buffer bytes = { 0 };
		int kind = sandbox_call_receive(command->socket, &bytes, error);

		if (kind == CALL_OUTPUT_STDOUT && command->output) {
			buffer_add(command->output, bytes.data, bytes.size);
		} else if (kind == CALL_OUTPUT_STDOUT || kind == CALL_OUTPUT_STDERR) {
			log_output(workshop, &command->line, &bytes);
		} else if (kind <= CALL_OUTPUT_END) {
			log_line(workshop, &command->line);
			fd_close(&command->socket);
			return kind ?: judge(workshop, command->name, error);
		}
	}
	return 0;
}

void workshop_command_fini(struct workshop_command *command)
{
	fd_close(&command->socket);
	buffer_fini(&command->line);
}

int workshop_run(struct workshop *workshop, struct workshop_command command, struct error *error)
{
	int result = workshop_start(workshop, &command, error)
			     ?: workshop_follow(workshop, &command, NO_DEADLINE, error);

	sandbox_call_kill(&workshop->server->host, workshop->instance->id, command.name, SIGKILL,
			  &(struct error){ 0 });
	workshop_command_fini(&command);
	return result;
}

int workshop_seal(struct workshop *workshop, struct error *error)
{
	struct checkpoint_request request = { .id = workshop->instance->id,
					      .folder = workshop->snapshot };

	return sandbox_checkpoint(&workshop->server->host, &request, error);
}
