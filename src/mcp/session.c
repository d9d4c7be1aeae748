#include "mcp/session.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "host/child.h"
#include "host/home.h"
#include "oci-run/fork.h"
#include "picket/report.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/random.h>

/* A sandbox that was resumed is left as it was found: stopped, with its files. */
static int clear_away(const struct session *session, struct error *error)
{
	if (!session->arguments.resumed)
		return sandbox_delete(&session->host, session->id, DELETE_FORCE, error);

	int result = sandbox_kill(&session->host, session->id, SIGKILL, false, error);

	return error->kind == ERROR_NOT_RUNNING ? 0 : result;
}

/* A byte on the pipe says that the sandbox of that name is ours. The pipe's end is the session's.
 */
static _Noreturn void janitor_run(const struct session *session, int pipe)
{
	struct buffer news = { 0 };
	struct error error = { 0 };

	setsid();
	signal(SIGTERM, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	child_silence(STDIN_FILENO);
	child_silence(STDOUT_FILENO);
	io_read_all(pipe, &news);
	if (news.size == 0 || clear_away(session, &error) == 0)
		_exit(EXIT_SUCCESS);
	report(REPORT_ERROR, "%s", error.text);
	_exit(EXIT_FAILURE);
}

static int janitor_start(struct session *session, struct error *error)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, "pipe");

	AUTO(close) int theirs = ends[0];
	AUTO(close) int ours = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_errno(error, "fork");
	if (pid == 0) {
		close(ours);
		janitor_run(session, theirs);
	}
	session->janitor_pipe = fd_take(&ours);
	return subprocess_adopt(&session->janitor, pid, error);
}

static int find_host(struct session *session, struct error *error)
{
	const struct arguments *arguments = &session->arguments;

	session->default_root = oci_state_default_root();
	session->default_data_root = home_default_root(arguments->state_root);
	session->host = (struct sandbox_host){
		.root = arguments->state_root ?: session->default_root,
		.data_root = arguments->data_root ?: session->default_data_root,
		.warn = report_warning,
	};
	if (!session->host.root || !session->host.data_root)
		return -ENOMEM;
	return sandbox_host_pin(&session->host, error);
}

static int choose_name(struct session *session, struct error *error)
{
	const char *given = session->arguments.resumed ?: session->arguments.name;

	if (getrandom(&session->tag, sizeof(session->tag), 0) < 0)
		return error_errno(error, "cannot make up a name");
	if (!given)
		snprintf(session->id, sizeof(session->id), "mcp-%08x", session->tag);
	else if (snprintf(session->id, sizeof(session->id), "%s", given) > NAME_MAX)
		return error_raise(error, ERROR_INVALID, "the sandbox's name is too long");
	return 0;
}

int session_prepare(struct session *session, struct error *error)
{
	struct arguments *arguments = &session->arguments;

	session->is_kept = arguments->detach;
	arguments->detach = true;
	/* An image's own command might end, and the sandbox with it. */
	if (arguments->image && !arguments->snapshot && !arguments->entrypoint &&
	    !arguments->command[0] && !(arguments->entrypoint = strdup("")))
		return -ENOMEM;

	int result = find_host(session, error) ?: choose_name(session, error);

	if (result == 0 && !session->is_kept)
		result = janitor_start(session, error);
	if (result < 0)
		return result;
	result = recipe_make(&session->recipe, arguments, &session->host, error);
	if (result < 0)
		recipe_fini(&session->recipe);
	session->is_prepared = result == 0;
	return result;
}

static void note_deadline(struct session *session)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;

	if (sandbox_state(&session->host, session->id, &state, &(struct error){ 0 }) == 0 &&
	    state.status != OCI_STOPPED)
		session->deadline = state.life.deadline;
}

int session_start(struct session *session, struct error *error)
{
	const struct sandbox_host *host = &session->host;
	const struct recipe *recipe = &session->recipe;
	struct create_request request = { session->id, &recipe->config,
					  &session->arguments.settings, .extras = recipe->extras };
	AUTO(fork_guard_fini)
	struct fork_guard guard = { host, recipe, session->id,
				    .consents = session->arguments.fork };
	bool resumes = extras_restoration(&recipe->extras) == RESTORE_ALL;
	int result = resumes ? fork_guard_prepare(&guard, error) : 0;

	result = result ?: sandbox_create(host, &request, &session->run, error);
	if (result < 0)
		return result;
	if (!session->is_kept)
		result = io_write_all(session->janitor_pipe, "", 1);
	result = result
			 ?: resumes ? fork_guard_start(&guard, error)
				    : sandbox_start(host, session->id, error);
	if (result < 0 && !request.extras.restarts)
		sandbox_discard(host, session->id, &session->run, &(struct error){ 0 });
	note_deadline(session);
	session->has_started = result == 0;
	return result;
}

/* The others are the work of a limit or of the operator, which a model may not undo. */
static bool ended_by_itself(const struct oci_life *life)
{
	return !strcmp(life->reason, "exit") || !strcmp(life->reason, "signal") ||
	       !strcmp(life->reason, "oom");
}

static int refuse_status(const struct oci_state *state, struct error *error)
{
	if (state->status != OCI_STOPPED)
		return error_raise(error, ERROR_WRONG_STATUS, "the sandbox is %s",
				   oci_status_name(state->status));
	if (strcmp(state->life.reason, "timeout") == 0)
		return error_raise(
			error, ERROR_NOT_RUNNING,
			"the sandbox has ended: the time that the user gave it (--timeout) is over");
	return error_raise(
		error, ERROR_NOT_RUNNING, "the sandbox has ended (%s)%s",
		*state->life.reason ? state->life.reason : "unknown",
		ended_by_itself(&state->life) ? "; a rollback to a snapshot starts it again" : "");
}

int session_check(const struct session *session, struct oci_state *state, struct error *error)
{
	int result = sandbox_state(&session->host, session->id, state, error);

	return result < 0 || state->status == OCI_RUNNING ? result : refuse_status(state, error);
}

/* A rollback starts the sandbox's time again. If that cannot be taken back, the sandbox must go. */
static int keep_deadline(struct session *session, struct error *error)
{
	int64_t left = session->deadline - clock_read(CLOCK_REALTIME);
	struct amend_request request = { session->id, .sets_timeout = true,
					 .timeout = MAX(left, 1) };
	int result = session->deadline ? sandbox_amend(&session->host, &request, error) : 0;

	if (result < 0)
		sandbox_kill(&session->host, session->id, SIGKILL, false, &(struct error){ 0 });
	return result;
}

int session_roll_back(struct session *session, const char *snapshot, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct sandbox_run run = { 0 };
	int result = sandbox_state(&session->host, session->id, &state, error);

	if (result < 0)
		return result;
	if (state.status != OCI_RUNNING &&
	    !(state.status == OCI_STOPPED && ended_by_itself(&state.life)))
		return refuse_status(&state, error);
	note_deadline(session);
	if (session->deadline && session->deadline <= clock_read(CLOCK_REALTIME))
		return error_raise(error, ERROR_NOT_RUNNING,
				   "the time that the user gave the sandbox (--timeout) is over");
	result = sandbox_rollback(&session->host, session->id, snapshot, &(struct settings){ 0 },
				  &run, error);
	if (run.stand_in.pid) {
		sandbox_run_fini(&session->run);
		session->run = run;
	}
	return result ?: keep_deadline(session, error);
}

void session_name_call(struct session *session, char name[CALL_NAME_SIZE])
{
	snprintf(name, CALL_NAME_SIZE, "mcp-%08x-%u", session->tag, ++session->call_count);
}

bool session_end(struct session *session)
{
	bool is_clean = true;

	if (subprocess_is_held(&session->janitor)) {
		fd_close(&session->janitor_pipe);
		is_clean = subprocess_wait(&session->janitor, NO_DEADLINE) == 0;
	}
	sandbox_run_fini(&session->run);
	if (session->is_prepared)
		recipe_fini(&session->recipe);
	sandbox_host_fini(&session->host);
	arguments_fini(&session->arguments);
	free(session->default_root);
	free(session->default_data_root);
	return is_clean;
}
