/* A long-lived caller of src/sandbox, as unlike a command as it can be: it has threads, a handler
 * for SIGCHLD, blocked signals, and no descriptors 0 to 2. tests/e2e/library.sh runs it:
 *
 *	sandbox-caller SCENARIO, in a bundle whose process waits
 *
 * After each scenario, the process must be as it was before. */
#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "policy/settings.h"
#include "protocol/changes.h"
#include "protocol/spec.h"
#include "protocol/status.h"
#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define THREADS 4
#define ROUNDS 2
#define FDS_WATCHED 256
#define PATIENCE (60 * NS_PER_SECOND)
#define SHORT_PATIENCE (100 * NS_PER_MS)
#define SOME_STATUS 7
#define SOME_PIDS 99

static int complaints;
static _Thread_local struct error error;
static struct oci_config config;
static struct settings settings = { .overlay = OVERLAY_MEMORY };
static struct sandbox_host host = { .root = "state" };

static void expect(bool holds, const char *claim, int line)
{
	if (!holds) {
		dprintf(complaints, "line %d: %s; kind %d: %s\n", line, claim, error.kind,
			error.text);
		_exit(EXIT_FAILURE);
	}
	error = (struct error){ 0 };
}

#define EXPECT(claim) expect(claim, #claim, __LINE__)
#define WORKS(call) EXPECT((call) == 0)
#define FAILS(call, wanted) EXPECT((call) < 0 && error.kind == (wanted))
#define SILENT(call, name) \
	EXPECT((call) < 0 && error.kind == ERROR_NO_ANSWER && strstr(error.text, "\"" name "\""))

static int create(const char *id, bool foreground, struct sandbox_run *run)
{
	struct create_request request = {
		.id = id, .config = &config, .settings = &settings, .io.foreground = foreground
	};

	return sandbox_create(&host, &request, run, &error);
}

static void launch(const char *id, struct sandbox_run *run)
{
	WORKS(create(id, false, run));
	WORKS(sandbox_start(&host, id, &error));
}

static int await(struct subprocess *child)
{
	return subprocess_wait(child, clock_now() + PATIENCE);
}

static void finish(const char *id, struct sandbox_run *run)
{
	WORKS(sandbox_kill(&host, id, SIGKILL, false, &error));
	EXPECT(await(&run->stand_in) == STATUS_KILLED);
	WORKS(sandbox_delete(&host, id, 0, &error));
	sandbox_run_fini(run);
}

/* Returns the exit status. The output goes to the guest's descriptor 3. */
static int execute(const struct sandbox_host *through, const char *id, char **words, size_t count,
		   struct buffer *output)
{
	AUTO(sandbox_run_fini) struct sandbox_run run = { 0 };
	struct oci_process process = config.process;
	int ends[2];

	WORKS(pipe2(ends, O_CLOEXEC));
	process.args = (struct strv){ words, count };

	int fds[] = { -1, -1, -1, ends[1] };
	struct exec_request request = { .id = id,
					.process = &process,
					.io = { .fds = fds, .fd_count = ARRAY_SIZE(fds) } };
	int result = sandbox_exec(through, &request, &run, &error);

	close(ends[1]);
	if (result == 0 && output)
		WORKS(io_read_all(ends[0], output));
	close(ends[0]);
	return result ?: await(&run.stand_in);
}

static int shell(const char *id, char *script, struct buffer *output)
{
	char *words[] = { "sh", "-c", script };

	return execute(&host, id, words, ARRAY_SIZE(words), output);
}

static int note_change(void *found, const struct change *change, UNUSED struct change_data *data,
		       UNUSED struct error *unused)
{
	*(bool *)found |= strcmp(change->path, "made") == 0;
	return 0;
}

static enum oci_status status_of(const char *id)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;

	WORKS(sandbox_state(&host, id, &state, &error));
	return state.status;
}

static void inspect(const char *id, const struct sandbox_run *run)
{
	AUTO(free) struct process_entry *processes = NULL;
	AUTO(free) pid_t *pids = NULL;
	struct sandbox_listing listing;
	bool found = false;
	size_t count = 0;

	WORKS(sandbox_processes(&host, id, &processes, &count, &error));
	EXPECT(count > 0 && processes[0].pid == 1);
	WORKS(sandbox_host_pids(&host, id, &pids, &count, &error));
	EXPECT(count > 0 && pids[0] == run->stand_in.pid);
	WORKS(sandbox_changes(&host, &(struct changes_request){ .id = id }, note_change, &found,
			      &error));
	EXPECT(found);
	WORKS(sandbox_list(&host, &listing, &error));
	EXPECT(listing.count > 0);
	sandbox_listing_fini(&listing);
}

static void live_one_life(const char *id)
{
	AUTO(buffer_fini) struct buffer output = { 0 };
	struct create_request again = {
		.id = id, .config = &config, .settings = &settings, .snapshot_folder = id
	};
	struct sandbox_run run = { 0 };
	struct sandbox_run restored = { 0 };
	bool found = false;

	launch(id, &run);
	EXPECT(shell(id, "echo kept >/made; exit 7", NULL) == SOME_STATUS);
	WORKS(sandbox_pause(&host, id, &error));
	WORKS(sandbox_resume(&host, id, &error));
	WORKS(sandbox_update(&host, id,
			     &(struct oci_resources){ .pids_limit = { true, SOME_PIDS } }, &error));
	inspect(id, &run);
	WORKS(sandbox_checkpoint(&host, &(struct checkpoint_request){ id, id, false }, &error));
	sandbox_run_fini(&run);
	WORKS(sandbox_changes(&host, &(struct changes_request){ .snapshot = id }, note_change,
			      &found, &error));
	EXPECT(found);

	WORKS(sandbox_create(&host, &again, &restored, &error));
	WORKS(sandbox_start(&host, id, &error));
	/* The same id, but another container. */
	WORKS(sandbox_discard(&host, id, &run, &error));
	WORKS(shell(id, "cat /made >&3", &output));
	EXPECT(output.data && strcmp(output.data, "kept\n") == 0);
	finish(id, &restored);
}

static void side_by_side(void *(*work)(void *argument), void *argument)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		WORKS(pthread_create(&threads[i], NULL, work, argument));
	for (size_t i = 0; i < THREADS; i++)
		WORKS(pthread_join(threads[i], NULL));
}

static void *live_lives(UNUSED void *argument)
{
	char id[NAME_MAX];

	snprintf(id, sizeof(id), "lives-%d", gettid());
	for (int round = 0; round < ROUNDS; round++)
		live_one_life(id);
	return NULL;
}

static void every_operation_on_many_threads(void)
{
	side_by_side(live_lives, NULL);
}

struct race {
	struct sandbox_run run;
	_Atomic int created, started;
};

static void *race_to_create(void *argument)
{
	struct race *race = argument;
	struct sandbox_run run = { 0 };

	if (create("raced", true, &run) < 0) {
		EXPECT(error.kind == ERROR_EXISTS);
	} else {
		race->created++;
		race->run = run;
	}
	return NULL;
}

static void *race_to_start(void *argument)
{
	struct race *race = argument;

	if (sandbox_start(&host, "raced", &error) < 0)
		EXPECT(error.kind == ERROR_WRONG_STATUS);
	else
		race->started++;
	return NULL;
}

/* The winner's run is in the foreground, and must outlive the winner's thread. */
static void racing_threads_have_one_winner(void)
{
	struct race race = { 0 };

	side_by_side(race_to_create, &race);
	side_by_side(race_to_start, &race);
	EXPECT(race.created == 1 && race.started == 1);
	WORKS(shell("raced", "true", NULL));
	finish("raced", &race.run);
}

static void errors_have_kinds(void)
{
	struct sandbox_run run = { 0 };
	struct sandbox_run none = { 0 };

	FAILS(sandbox_start(&host, "kinds", &error), ERROR_NOT_FOUND);
	FAILS(shell("kinds", "true", NULL), ERROR_NOT_FOUND);
	FAILS(create("a/b", false, &none), ERROR_INVALID);
	launch("kinds", &run);
	FAILS(create("kinds", false, &none), ERROR_EXISTS);
	FAILS(sandbox_resume(&host, "kinds", &error), ERROR_WRONG_STATUS);
	FAILS(sandbox_delete(&host, "kinds", 0, &error), ERROR_WRONG_STATUS);
	FAILS(execute(&host, "kinds", (char *[]){ "absent" }, 1, NULL), ERROR_COMMAND_MISSING);
	FAILS(execute(&host, "kinds", (char *[]){ "/etc/passwd" }, 1, NULL),
	      ERROR_COMMAND_UNRUNNABLE);
	WORKS(subprocess_signal(&run.stand_in, SIGKILL));
	EXPECT(await(&run.stand_in) == STATUS_KILLED);
	FAILS(sandbox_kill(&host, "kinds", SIGTERM, false, &error), ERROR_NOT_RUNNING);
	FAILS(shell("kinds", "true", NULL), ERROR_NOT_RUNNING);
	WORKS(sandbox_delete(&host, "kinds", 0, &error));
	sandbox_run_fini(&run);

	char *command = config.process.args.items[0];

	config.process.args.items[0] = "absent";
	FAILS(create("kinds", false, &none), ERROR_COMMAND_MISSING);
	config.process.args.items[0] = command;
	FAILS(sandbox_start(&host, "kinds", &error), ERROR_NOT_FOUND);
}

static pid_t sentry_of(const struct sandbox_run *run)
{
	AUTO(buffer_fini) struct buffer children = { 0 };
	char path[NAME_MAX];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", run->warden.pid, run->warden.pid);
	WORKS(io_read_file(AT_FDCWD, path, &children));
	return (pid_t)strtol(children.data ?: "", NULL, DECIMAL);
}

static void ask_the_silent(const char *id)
{
	struct sandbox_host hasty = { .root = host.root, .patience = SHORT_PATIENCE };
	struct process_entry *processes;
	size_t count;
	bool found;

	SILENT(sandbox_pause(&hasty, id, &error), "pause");
	SILENT(sandbox_kill(&hasty, id, SIGCONT, false, &error), "kill");
	SILENT(sandbox_update(&hasty, id, &(struct oci_resources){ 0 }, &error), "update");
	SILENT(sandbox_processes(&hasty, id, &processes, &count, &error), "ps");
	SILENT(sandbox_changes(&hasty, &(struct changes_request){ .id = id }, note_change, &found,
			       &error),
	       "diff");
	SILENT(execute(&hasty, id, (char *[]){ "true" }, 1, NULL), "exec");
	SILENT(sandbox_checkpoint(&hasty, &(struct checkpoint_request){ id, id, false }, &error),
	       "pause");
}

/* When it wakes, the sandbox finds those requests, and none may leave it paused or dead. */
static void a_silent_sandbox_fails_each_request_and_runs_on(void)
{
	struct sandbox_run run = { 0 };

	launch("silent", &run);

	pid_t sleepers[] = { run.warden.pid, sentry_of(&run) };

	for (size_t i = 0; i < ARRAY_SIZE(sleepers); i++) {
		EXPECT(sleepers[i] > 0);
		WORKS(kill(sleepers[i], SIGSTOP));
		ask_the_silent("silent");
		WORKS(kill(sleepers[i], SIGCONT));
		EXPECT(status_of("silent") == OCI_RUNNING);
		WORKS(shell("silent", "sleep 0.1", NULL));
	}
	finish("silent", &run);
}

/* The child would otherwise hold the pipe open for as long as the sandbox lives. */
static void no_descriptor_is_inherited(void)
{
	struct sandbox_run run = { 0 };
	int ends[2];

	WORKS(pipe(ends));
	launch("heir", &run);
	close(ends[1]);
	WORKS(io_await_input(ends[0], clock_now() + PATIENCE));
	close(ends[0]);
	finish("heir", &run);
}

static void a_pinned_creator_outlives_its_file(void)
{
	struct sandbox_run run = { 0 };

	WORKS(sandbox_host_pin(&host, &error));
	WORKS(unlink("programs/picket-creator"));
	launch("pinned", &run);
	WORKS(shell("pinned", "true", NULL));
	finish("pinned", &run);
	sandbox_host_fini(&host);
}

static void ignoring_sigchld_is_refused(void)
{
	struct sigaction before;

	WORKS(sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_IGN }, &before));
	FAILS(create("lost", false, &(struct sandbox_run){ 0 }), ERROR_INVALID);
	WORKS(sigaction(SIGCHLD, &before, NULL));
}

#define SCENARIO(name)      \
	{                   \
#name, name \
	}
static const struct {
	const char *name;
	void (*play)(void);
} scenarios[] = {
	SCENARIO(every_operation_on_many_threads),
	SCENARIO(racing_threads_have_one_winner),
	SCENARIO(errors_have_kinds),
	SCENARIO(a_silent_sandbox_fails_each_request_and_runs_on),
	SCENARIO(no_descriptor_is_inherited),
	SCENARIO(a_pinned_creator_outlives_its_file),
	SCENARIO(ignoring_sigchld_is_refused),
};

static void describe_self(struct buffer *text)
{
	sigset_t mask;

	pthread_sigmask(SIG_SETMASK, NULL, &mask);
	for (int signo = 1; signo < SIGSYS; signo++) {
		struct sigaction action = { 0 };

		sigaction(signo, NULL, &action);
		buffer_printf(text, "%p %d ", (void *)action.sa_handler, sigismember(&mask, signo));
	}
	for (int fd = 0; fd < FDS_WATCHED; fd++)
		buffer_printf(text, "%d ", fcntl(fd, F_GETFD));
}

static void interrupt(UNUSED int signo)
{
}

static void become_awkward(void)
{
	sigset_t blocked;

	complaints = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDIO_COUNT);
	close_range(STDIN_FILENO, STDERR_FILENO, 0);
	/* Without SA_RESTART, so that each child's exit interrupts some thread's call. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	sigaction(SIGHUP, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &blocked, NULL);
}

int main(int argc, char **argv)
{
	AUTO(buffer_fini) struct buffer before = { 0 };
	AUTO(buffer_fini) struct buffer after = { 0 };
	void (*play)(void) = NULL;

	become_awkward();
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(scenarios); i++)
		play = strcmp(scenarios[i].name, argv[1]) == 0 ? scenarios[i].play : play;
	if (!play)
		return EXIT_FAILURE;
	WORKS(oci_config_load(&config, ".", &error));
	describe_self(&before);
	play();
	describe_self(&after);
	EXPECT(strcmp(before.data, after.data) == 0);
	EXPECT(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
	oci_config_fini(&config);
	return EXIT_SUCCESS;
}
