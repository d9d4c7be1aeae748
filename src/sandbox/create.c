/* Making a run, as its caller sees it. picket-creator does the work: see creation.h. */
#include "base/auto.h"
#include "base/clock.h"
#include "base/part.h"
#include "host/child.h"
#include "launch/bequest.h"
#include "launch/origin.h"
#include "protocol/call.h"
#include "sandbox/creation.h"
#include "sandbox/loans.h"
#include "sandbox/parts.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#define PINNED_FD 4
#define PINNED_PATH "/proc/self/fd/4"
/* The warden and the stand-in write their titles for ps(1) over the creator's arguments. */
#define TITLE_ROOM 256

/* The rules for a terminal are runc's, as are their words. */
static int check_caller(const struct sandbox_io *io, bool terminal, struct error *error)
{
	struct sigaction present;

	if (terminal && !io->foreground && !io->console_socket)
		return error_raise(
			error, ERROR_INVALID,
			"cannot allocate tty if picket will detach without setting console socket");
	if (io->console_socket && (io->foreground || !terminal))
		return error_raise(
			error, ERROR_INVALID,
			"cannot use console socket if picket will not detach or allocate tty");
	if (sigaction(SIGCHLD, NULL, &present) == 0 &&
	    (present.sa_handler == SIG_IGN || (present.sa_flags & SA_NOCLDWAIT)))
		return error_raise(error, ERROR_INVALID,
				   "SIGCHLD is ignored, so the exit status would be lost");
	if (io->fd_count > CREATION_FDS_MAX)
		return error_raise(error, ERROR_INVALID, "--preserve-fds: at most %d",
				   CREATION_FDS_MAX - STDIO_COUNT);
	return 0;
}

static int creator_start(struct subprocess *creator, const struct creation *creation,
			 const struct sandbox_io *io, int channel, struct error *error)
{
	const struct sandbox_host *host = &creation->host;
	const struct settings *settings = creation->create.settings;
	struct strv environment = { 0 };
	char *no_variables[] = { NULL };
	char path[PATH_MAX] = PINNED_PATH;
	char room[TITLE_ROOM];
	struct subprocess_command command = {
		.path = path,
		.arguments = (char *[]){ CREATOR_PROGRAM, room, NULL },
		.fds = { [CREATOR_CHANNEL_FD] = channel, [PINNED_FD] = host->creator },
		.fd_count = (host->creator ? PINNED_FD : CREATOR_CHANNEL_FD) + 1,
	};
	int result = host->creator ? 0 : part_path(CREATOR_PROGRAM, path, error);

	snprintf(room, sizeof(room), "%*s", TITLE_ROOM - 1, "");
	for (size_t fd = 0; fd < STDIO_COUNT; fd++)
		command.fds[fd] = fd < io->fd_count ? io->fds[fd] : -1;
	if (result == 0 && settings && settings->secret.count) {
		result = loans_clean_environment(&settings->secret, &environment);
		command.environment = environment.items ?: no_variables;
	}
	result = result ?: subprocess_start(creator, &command, error);
	strv_fini(&environment);
	return result;
}

static void take_child(struct sandbox_run *run, struct message *report)
{
	struct subprocess child = { report->header.value, fd_take(&report->passed.fds[0]) };

	if (report->header.run == CHILD_WARDEN) {
		run->warden = child;
		return;
	}
	run->stand_in = child;
	run->identity = oci_pid_of(child.pid);
}

/* There is no deadline here, since a hook may take as long as it likes. Each of the creator's own
 * waits has one. Returns false if the creator ended without a reply. */
static bool await_reply(const struct sandbox_host *host, int channel, struct sandbox_run *run,
			struct message *reply)
{
	while (message_receive(channel, reply, 0) == 0) {
		if (reply->header.type == MESSAGE_REPLY)
			return true;
		if (reply->header.type == MESSAGE_NOTICE && reply->body.data)
			sandbox_warn(host, "%s", reply->body.data);
		if (reply->header.type == MESSAGE_CHILD && reply->passed.count == 1)
			take_child(run, reply);
		message_release(reply);
	}
	return false;
}

static void run_end(struct sandbox_run *run)
{
	subprocess_end(&run->stand_in);
	subprocess_end(&run->warden);
	*run = (struct sandbox_run){ 0 };
}

/* A creator that has died has not cleaned up. */
static int creator_lost(const struct creation *creation, struct subprocess *creator,
			struct sandbox_run *run, struct error *error)
{
	subprocess_signal(creator, SIGKILL);

	int status = subprocess_wait(creator, NO_DEADLINE);

	if (!creation->is_exec && !creation->create.extras.restarts)
		sandbox_discard(&creation->host, creation->create.id, run, &(struct error){ 0 });
	return error_set(error, -ECHILD, CREATOR_PROGRAM " ended with status %d", status);
}

static int creator_call(const struct creation *creation, const struct sandbox_io *io,
			struct sandbox_run *run, struct error *error)
{
	AUTO(message_release) struct message message = { 0 };
	AUTO(close) int ours = -1;
	AUTO(close) int theirs = -1;
	struct subprocess creator = { 0 };
	const struct oci_process *process =
		creation->exec.process ?: &creation->create.config->process;
	int result = check_caller(io, process->terminal && !creation->exec.is_held, error)
			     ?: child_socket_pair(&ours, &theirs, error);

	if (result < 0)
		return result;
	result = creation_pack(creation, &message) ?: message_send(ours, &message, 0);
	if (result < 0)
		return error_wrap(error, result, "cannot pass the request on");
	message_release(&message);
	result = creator_start(&creator, creation, io, theirs, error);
	if (result < 0)
		return result;
	fd_close(&theirs);
	if (await_reply(&creation->host, ours, run, &message)) {
		result = message_trusted_result(&message, error);
		subprocess_wait(&creator, NO_DEADLINE);
	} else {
		result = creator_lost(creation, &creator, run, error);
	}
	if (result < 0)
		run_end(run);
	return result;
}

/* The root, the mounts and the limits are the config's. Only a few traits are the snapshot's. */
int sandbox_open_snapshot(struct image *image, const char *folder, struct settings *settings,
			  struct sandbox_extras *extras, struct error *error)
{
	struct oci_config recorded = { 0 };
	struct origin_traits traits = { 0 };
	int result = image_open(image, folder, error)
			     ?: origin_unpack(&image->origin, &recorded, &traits, error);

	oci_config_fini(&recorded);
	extras->snapshot = image;
	return result ?: origin_repeat(&traits, settings, extras, error);
}

/* A snapshot's running programs trust the broker of the sandbox that it was taken from. */
static int lineage_settle(struct sandbox_extras *extras, struct error *error)
{
	AUTO(bequest_fini) struct bequest bequest = { 0 };
	struct lineage_id *lineage = &extras->lineage;

	if (extras->snapshot &&
	    bequest_unpack(&extras->snapshot->origin, &bequest, &(struct error){ 0 }) == 0)
		*lineage = bequest.lineage;
	if (memory_is_zero((const char *)lineage, sizeof(*lineage)) &&
	    getrandom(lineage, sizeof(*lineage), 0) < 0)
		return error_errno(error, "cannot get random bytes");
	return 0;
}

int sandbox_create(const struct sandbox_host *host, const struct create_request *request,
		   struct sandbox_run *run, struct error *error)
{
	AUTO(image_fini) struct image image = IMAGE_INIT;
	AUTO(close) int home = -1;
	AUTO(loans_fini) struct loans loans = { 0 };
	struct creation creation = { .host = *host, .create = *request };
	struct settings settings = *request->settings;
	int result = 0;

	creation.create.settings = &settings;
	if (request->snapshot_folder)
		result = sandbox_open_snapshot(&image, request->snapshot_folder, &settings,
					       &creation.create.extras, error);
	result = result ?: lineage_settle(&creation.create.extras, error);
	result = result ?: loans_open(&loans, &settings, &creation.create, error);
	if (result == 0 && request->extras.restarts) {
		home = sandbox_vacate(host, &creation.create, error);
		result = MIN(home, 0);
	} else {
		sandbox_revive(host, request->id);
	}
	return result ?: creator_call(&creation, &creation.create.io, run, error);
}

int sandbox_exec(const struct sandbox_host *host, const struct exec_request *request,
		 struct sandbox_run *run, struct error *error)
{
	struct creation creation = { .is_exec = true, .host = *host, .exec = *request };

	if (request->is_held)
		creation.exec.io = (struct sandbox_io){ 0 };
	if ((request->call || request->is_held) && call_name_check(request->call ?: "", error) < 0)
		return -EINVAL;
	return creator_call(&creation, &creation.exec.io, run, error);
}

void sandbox_run_fini(struct sandbox_run *run)
{
	subprocess_release(&run->stand_in);
	subprocess_release(&run->warden);
}
