#include "sandbox/hooks.h"

#include "base/auto.h"
#include "oci/names.h"
#include "protocol/spec.h"

struct subprocess_command hook_command(const struct oci_hook *hook, char *words[2])
{
	words[0] = hook->path;
	words[1] = NULL;
	/* With no `env`, a hook has the runtime's, as in runc. */
	return (struct subprocess_command){
		.path = hook->path,
		.arguments = hook->args.count ? hook->args.items : words,
		.environment = hook->env.count ? hook->env.items : environ,
	};
}

static int run_on_host(const struct helper *helper, struct error *error)
{
	const struct hook_call *call = helper->context;
	char *words[2];
	struct subprocess_command command = hook_command(call->hook, words);

	return helper_run_program(helper, &command, error);
}

static int start_in_sandbox(const struct helper *helper, const int *stdio, struct subprocess *child,
			    struct error *error)
{
	const struct hook_call *call = helper->context;
	const struct oci_hook *hook = call->hook;
	struct oci_process process = call->state->process;
	struct exec_request request = {
		.id = call->state->id,
		.process = &process,
		.io = { .fds = stdio, .fd_count = STDIO_COUNT, .foreground = true },
	};
	struct sandbox_run run = { 0 };

	process.terminal = false;
	process.args = (struct strv){ 0 };
	if (hook->env.count)
		process.env = hook->env;

	int result = strv_add(&process.args, hook->path);

	for (size_t i = 1; i < hook->args.count && result == 0; i++)
		result = strv_add(&process.args, hook->args.items[i]);
	result = result ?: sandbox_exec(call->host, &request, &run, error);
	strv_fini(&process.args);
	*child = run.stand_in;
	return result;
}

static int run_in_sandbox(const struct helper *helper, struct error *error)
{
	return helper_run_with(helper, start_in_sandbox, error);
}

int hooks_run_by(hook_runner *run, const struct sandbox_host *host, const struct oci_state *state,
		 enum oci_hook_stage stage, struct error *error)
{
	const struct oci_hooks *hooks = &state->hooks[stage];
	AUTO(free) char *input = hooks->count ? oci_state_to_json(state, false) : NULL;

	for (size_t i = 0; i < hooks->count; i++) {
		struct hook_call call = { host, state, &hooks->items[i] };
		struct helper helper = { .input = input,
					 .timeout = call.hook->timeout.value,
					 .context = &call };
		int result = input ? run(&helper, error) : -ENOMEM;

		if (result == 0)
			continue;
		/* A hook that is missing must not pass for a missing command. */
		error->kind = ERROR_OTHER;
		return error_wrap(error, result, "error running %s hook #%zu",
				  oci_hook_stage_names[stage], i);
	}
	return 0;
}

int hooks_run(const struct sandbox_host *host, const struct oci_state *state,
	      enum oci_hook_stage stage, struct error *error)
{
	return hooks_run_by(stage == OCI_HOOK_START_CONTAINER ? run_in_sandbox : run_on_host, host,
			    state, stage, error);
}
