#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "oci/names.h"
#include "picket/foreground.h"
#include "picket/launch.h"
#include "picket/repeated.h"
#include "picket/report.h"
#include "picket/result.h"
#include "picket/user.h"

/* Of a held terminal, until a client that has one attaches. */
#define HELD_ROWS 24
#define HELD_COLUMNS 80
/* Enough for a result in which every byte of every refusal is escaped. */
#define RESULT_ROOM (CALL_REFUSALS_MAX * sizeof(struct call_refusal) * sizeof("\\u0000"))

struct exec {
	struct launch launch; /* only how the process is tied to us */
	char *process_file, *cwd, *user, *call, *result;
	struct strv env, groups, capabilities, cgroups;
	bool tty, interactive, no_new_privileges, ignore_paused;
	bool no_network, read_only;
	struct settings narrowing;
};

#define FIELD(name) offsetof(struct exec, name)

static int narrowing_parse(const struct option_spec *spec, const char *text, void *field,
			   struct error *error)
{
	return settings_set(field, spec->name, text, error);
}

static const struct option_type option_narrowing = { narrowing_parse, NULL };

static int label_parse(const struct option_spec *spec, const char *text, UNUSED void *field,
		       UNUSED struct error *error)
{
	if (*text)
		report(REPORT_WARNING,
		       "--%s: ignored: the container's own applies to the whole sandbox",
		       spec->name);
	return 0;
}

static const struct option_type option_label = { label_parse, NULL };

static const struct option_spec options[] = {
	{ "process", 'p', &option_string, FIELD(process_file), "FILE",
	  "take the whole process from a JSON file" },
	{ "id", 0, &option_string, FIELD(call), "CALL",
	  "name it, for wait, logs, attach, kill and the audit log" },
	{ "result", 0, &option_string, FIELD(result), "FILE", "write how it ended here, in JSON" },
	{ "workdir", 'w', &option_string, FIELD(cwd), "DIR", "start here" },
	{ "cwd", 0, &option_string, FIELD(cwd), "DIR", "the same" },
	{ "env", 'e', &option_list, FIELD(env), "NAME[=VALUE]",
	  "set a variable, or pass on yours" },
	{ "user", 'u', &option_string, FIELD(user), "USER[:GROUP]", "run as this user" },
	{ "additional-gids", 'g', &option_list, FIELD(groups), "GID", "add a group" },
	{ "cap", 'c', &option_list, FIELD(capabilities), "CAP_NAME", "add a capability" },
	{ "no-new-privs", 0, &option_flag, FIELD(no_new_privileges), NULL,
	  "let no program gain privileges" },
	{ "tty", 't', &option_flag, FIELD(tty), NULL, "give it a terminal" },
	{ "interactive", 'i', &option_flag, FIELD(interactive), NULL,
	  "keep its standard input open, as is done anyway" },
	{ "console-socket", 0, &option_string, FIELD(launch.console_socket), "PATH",
	  "send the terminal's master to this socket" },
	{ "detach", 'd', &option_flag, FIELD(launch.detach), NULL,
	  "return once it has started; with --id, the sandbox holds its streams" },
	{ "pid-file", 0, &option_string, FIELD(launch.pid_file), "FILE", "write its pid here" },
	{ "pidfd-socket", 0, &option_string, FIELD(launch.pidfd_socket), "PATH",
	  "send a pidfd of it to this socket" },
	{ "cgroup", 0, &option_list, FIELD(cgroups), "[CONTROLLER:]PATH",
	  "run it in this cgroup below the container's" },
	{ "preserve-fds", 0, &option_count, FIELD(launch.preserve_fds), "N",
	  "pass N more descriptors, from 3 on" },
	{ "ignore-paused", 0, &option_flag, FIELD(ignore_paused), NULL,
	  "allow it in a paused container" },
	{ "apparmor", 0, &option_label, 0, "PROFILE", NULL },
	{ "process-label", 0, &option_label, 0, "LABEL", NULL },

	{ "allow", 0, &option_narrowing, FIELD(narrowing), "RULE",
	  "keep only this much of the sandbox's egress" },
	{ "deny", 0, &option_narrowing, FIELD(narrowing), "RULE", "refuse this egress too" },
	{ "no-network", 0, &option_flag, FIELD(no_network), NULL, "keep none of it" },
	{ "read-only", 0, &option_flag, FIELD(read_only), NULL, "refuse every change to files" },
	{ "timeout", 0, &option_narrowing, FIELD(narrowing), "DURATION",
	  "then kill it and its descendants" },
	{ "deny-path", 0, &option_narrowing, FIELD(narrowing), "GLOB", "refuse these files too" },
	{ "deny-exec", 0, &option_narrowing, FIELD(narrowing), "GLOB",
	  "refuse these programs too" },
	{ "deny-syscall", 0, &option_narrowing, FIELD(narrowing), "NAME", "refuse this call too" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "exec [OPTIONS] ID [--] [COMMAND...]",
	.about = "Runs one more process in a container, and exits with its status. The last eight\n"
		 "options narrow what it and its descendants may do.\n\n"
		 "  picket exec --timeout 60s --no-network agent make test\n"
		 "  picket exec --id step7 --result step7.json agent make test\n"
		 "  picket exec --read-only --deny-path '/work/.env' agent grep -r TODO /work",
	.options = options,
	.min_operands = 1,
	.max_operands = OPERANDS_ANY,
};

static int groups_apply(struct oci_process *process, const struct strv *groups, struct error *error)
{
	uint32_t *all = reallocarray(process->groups, process->group_count + groups->count + 1,
				     sizeof(*all));

	if (!all)
		return -ENOMEM;
	process->groups = all;
	for (size_t i = 0; i < groups->count; i++) {
		if (id_parse(groups->items[i], &all[process->group_count++], error) < 0)
			return error_wrap(error, -EINVAL, "--additional-gids");
	}
	return 0;
}

static int capabilities_apply(struct oci_capabilities *sets, const struct strv *names,
			      struct error *error)
{
	for (size_t i = 0; i < names->count; i++) {
		int number = oci_capability_number(names->items[i]);

		if (number < 0)
			return error_set(error, -EINVAL,
					 "--cap: \"%s\" is not a name like CAP_CHOWN",
					 names->items[i]);

		uint64_t bit = UINT64_C(1) << number;

		sets->bounding |= bit;
		sets->effective |= bit;
		sets->permitted |= bit;
		sets->ambient |= bit & sets->inheritable;
	}
	return 0;
}

static int env_apply(struct strv *env, const struct strv *entries, struct error *error)
{
	for (size_t i = 0; i < entries->count; i++) {
		char *value = entries->items[i];
		const char *name = strsep(&value, "=");

		if (!*name)
			return error_set(error, -EINVAL, "--env: expected NAME=VALUE or NAME");
		value = value ?: getenv(name);
		if (value && strv_assign(env, name, value) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Turns the container's own process into the one that the flags ask for. */
static int process_from_flags(struct oci_process *process, struct exec *exec, char **command,
			      struct error *error)
{
	int status = 0;

	if (!*command)
		return error_set(error, -EINVAL, "no command; usage: picket %s", syntax.usage);
	if (exec->cwd && exec->cwd[0] != '/')
		return error_set(error, -EINVAL, "--cwd, --workdir: \"%s\" is not an absolute path",
				 exec->cwd);
	if (exec->cwd) {
		free(process->cwd);
		process->cwd = TAKE(exec->cwd);
	}
	process->terminal = exec->tty;
	process->no_new_privileges |= exec->no_new_privileges;
	strv_fini(&process->args);
	for (; *command && status == 0; command++)
		status = strv_add(&process->args, *command);
	if (status == 0)
		status = groups_apply(process, &exec->groups, error);
	if (status == 0)
		status = capabilities_apply(&process->capabilities, &exec->capabilities, error);
	return status < 0 ? status : env_apply(&process->env, &exec->env, error);
}

static int process_from_file(struct oci_process *process, const char *path, struct error *error)
{
	struct strv warnings = { 0 };

	oci_process_fini(process);
	*process = (struct oci_process){ 0 };

	int status = oci_process_load(process, path, &warnings, error);

	for (size_t i = 0; status == 0 && i < warnings.count; i++)
		report(REPORT_WARNING, "%s: %s", path, warnings.items[i]);
	strv_fini(&warnings);
	return status;
}

/* A result says whose it is, so such a call gets a name anyway. */
static int name_at_random(struct exec *exec, struct error *error)
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), 0) < 0)
		return error_errno(error, "getrandom");
	if (asprintf(&exec->call, "call-%016" PRIx64, number) >= 0)
		return 0;
	exec->call = NULL;
	return -ENOMEM;
}

static int hold(const struct launch *launch, struct oci_process *process, struct error *error)
{
	if (launch->pid_file || launch->pidfd_socket || launch->console_socket ||
	    launch->preserve_fds)
		return error_raise(
			error, ERROR_INVALID,
			"a call with --detach and --id has no process or descriptors on the host, so it takes no --pid-file, --pidfd-socket, --console-socket or --preserve-fds");
	process->rows = process->rows ?: HELD_ROWS;
	process->columns = process->columns ?: HELD_COLUMNS;
	return 0;
}

static int start_detached(const struct sandbox_host *host, const struct exec_request *request,
			  int result, struct error *error)
{
	struct stat file;

	if (fstat(result, &file) < 0 || !S_ISREG(file.st_mode))
		return error_raise(
			error, ERROR_INVALID,
			"--result: with --detach it must be a regular file; `picket wait --result` takes any");
	/* Nobody will be there to hear of a full disk. */
	if (fallocate(result, FALLOC_FL_KEEP_SIZE, 0, RESULT_ROOM) < 0 && errno != EOPNOTSUPP)
		return error_errno(error, "--result: cannot reserve room for it");
	return foreground_exec(host, request, NULL, error)
		       ?: sandbox_call_deliver(host, request->id, request->call, result, error);
}

static int run_for_result(const struct sandbox_host *host, const struct exec_request *request,
			  const char *path, struct error *error)
{
	AUTO(call_watch_fini) struct call_watch watch = CALL_WATCH_INIT;
	AUTO(close) int result = -1;
	int status = call_name_check(request->call, error) ?: result_open(path, &result, error);

	if (status < 0 || !request->io.foreground)
		return status ?: start_detached(host, request, result, error);
	status = foreground_exec(host, request, &watch, error);
	return status < 0 ? status : result_collect(&watch, result, error);
}

static int exec_run(struct exec *exec, const struct sandbox_host *host, const char *id,
		    char **command, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct exec_request request = {
		.id = id,
		.process = &state.process,
		.narrowing = exec->narrowing.given ? &exec->narrowing : NULL,
		.no_network = exec->no_network,
		.read_only = exec->read_only,
		.ignore_paused = exec->ignore_paused,
		.is_held = exec->call && exec->launch.detach,
		.cgroups = exec->cgroups,
		.pid_file = exec->launch.pid_file,
	};
	int status = sandbox_state(host, id, &state, error);

	if (status == 0 && exec->process_file)
		status = process_from_file(&state.process, exec->process_file, error);
	else if (status == 0)
		status = exec_user_apply(&state, host, exec->user, error)
				 ?: process_from_flags(&state.process, exec, command, error);
	status = status ?: launch_io(&exec->launch, &request.io, error);
	if (status == 0 && request.is_held)
		status = hold(&exec->launch, &state.process, error);
	if (status == 0 && exec->result && !exec->call)
		status = name_at_random(exec, error);
	request.call = exec->call;
	if (status == 0 && exec->result)
		return run_for_result(host, &request, exec->result, error);
	return status ?: foreground_exec(host, &request, NULL, error);
}

int verb_exec(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct exec exec = { 0 };
	struct verb_syntax after_id = syntax;
	int first = verb_parse(&syntax, &exec, argc, argv, error);
	int status = first;

	/* No command begins with a dash, so options may follow the id as well. */
	after_id.min_operands = 0;
	if (first > 0)
		status = verb_parse(&after_id, &exec, argc - first, argv + first, error);
	if (status > 0)
		status = repeated_narrow(globals, argv[first], exec.process_file, &exec.narrowing,
					 error)
				 ?: exec_run(&exec, &globals->host, argv[first],
					     argv + first + status, error);
	options_release(options, &exec);
	free(exec.launch.fds);
	settings_fini(&exec.narrowing);
	return verb_own_failure(status, "exec", error);
}
