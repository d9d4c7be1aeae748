#include "picket/foreground.h"

#include "base/auto.h"
#include "base/clock.h"
#include "picket/report.h"
#include "protocol/status.h"

#include <signal.h>

int terminal_make_raw(struct terminal *terminal, struct error *error)
{
	if (tcgetattr(STDIN_FILENO, &terminal->before) < 0)
		return 0;

	struct termios raw = terminal->before;

	cfmakeraw(&raw);
	terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
	return terminal->is_raw ? 0 : error_errno(error, "cannot set the terminal's modes");
}

/* The guest has a terminal of the sentry's, which does the echoing and editing. */
static int terminal_lend(struct terminal *terminal, const struct oci_process *process,
			 const struct sandbox_io *io, struct error *error)
{
	return process->terminal && io->foreground ? terminal_make_raw(terminal, error) : 0;
}

void terminal_restore_auto(struct terminal *terminal)
{
	if (terminal->is_raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->before);
	terminal->is_raw = false;
}

/* Passes signals on until the stand-in exits, and returns its status. It leaves them blocked. */
static int await_exit(struct subprocess *stand_in)
{
	sigset_t all;
	int status;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	while ((status = subprocess_wait(stand_in, 0)) == -ETIMEDOUT) {
		siginfo_t info;
		int signo = sigwaitinfo(&all, &info);

		if (signo > 0 && signo != SIGCHLD)
			subprocess_signal(stand_in, signo);
		/* The user's shell gets its terminal back only when this process stops. */
		if (signo == SIGTSTP && info.si_code == SI_KERNEL)
			raise(SIGSTOP);
	}
	return status < 0 ? STATUS_OWN_FAILURE : status;
}

/* Drops the signals that the guest missed, and lets later ones end this process again. */
static void signals_resume(void)
{
	sigset_t all;

	sigfillset(&all);
	while (sigtimedwait(&all, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &all, NULL);
}

static int create_and_wait(const struct sandbox_host *host, const struct create_request *request,
			   const struct foreground_starter *starter, struct sandbox_run *run,
			   struct error *error)
{
	AUTO(terminal_restore) struct terminal terminal = { 0 };
	int status = terminal_lend(&terminal, &request->config->process, &request->io, error)
			     ?: sandbox_create(host, request, run, error);

	if (status == 0)
		status = starter ? starter->start(starter->context, error)
				 : sandbox_start(host, request->id, error);
	return status < 0 || !request->io.foreground ? status : await_exit(&run->stand_in);
}

static void suggest_files_only(struct error *error)
{
	struct error cause = *error;

	error_raise(error, cause.kind,
		    "%s; oci-run --from SNAPSHOT --files-only starts from its files", cause.text);
}

/* A sandbox that was restarted stays, as it was found. */
int foreground_run_by(const struct sandbox_host *host, const struct create_request *request,
		      const struct foreground_starter *starter, bool keep, struct error *error)
{
	AUTO(sandbox_run_fini) struct sandbox_run run = { 0 };
	struct error problem = { 0 };
	int status = create_and_wait(host, request, starter, &run, error);
	bool stays = request->extras.restarts || (status >= 0 && (keep || !request->io.foreground));

	if (status < 0 && error->kind == ERROR_CANNOT_RESUME)
		suggest_files_only(error);
	signals_resume();
	if (run.stand_in.pid && !stays && sandbox_discard(host, request->id, &run, &problem) < 0)
		report(REPORT_WARNING, "%s", problem.text);
	return status;
}

int foreground_run(const struct sandbox_host *host, const struct create_request *request, bool keep,
		   struct error *error)
{
	return foreground_run_by(host, request, NULL, keep, error);
}

int foreground_exec(const struct sandbox_host *host, const struct exec_request *request,
		    struct call_watch *watch, struct error *error)
{
	AUTO(sandbox_run_fini) struct sandbox_run run = { 0 };
	AUTO(terminal_restore) struct terminal terminal = { 0 };
	int status = terminal_lend(&terminal, request->process, &request->io, error)
			     ?: sandbox_exec(host, request, &run, error);

	if (status == 0 && watch)
		status = sandbox_call_watch(host, request->id, request->call, watch, error);
	return status < 0 || !request->io.foreground ? status : await_exit(&run.stand_in);
}
