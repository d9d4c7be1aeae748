#include "control/boot.h"

#include "base/auto.h"
#include "base/io.h"
#include "base/loop.h"
#include "base/timer.h"
#include "control/confine.h"
#include "control/crash.h"
#include "fs/hostfs/hostfs.h"
#include "kernel/clock_step.h"
#include "kernel/container.h"
#include "kernel/machine.h"
#include "net/egress/relay.h"
#include "platform/platform.h"
#include "protocol/audit.h"
#include "protocol/spec.h"
#include "protocol/status.h"
#include "vfs/lock.h"

#include <fcntl.h>
#include <linux/oom.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

enum boot_descriptor {
	BOOT_RELAY,
	BOOT_AUDIT, /* only if there is a log */
};

/* The host refuses to lower a score without privilege; the guests' is always the higher. */
static void set_oom_score(pid_t host_pid, int score)
{
	char path[NAME_MAX];
	char text[NAME_MAX];

	snprintf(path, sizeof(path), "/" SENTRY_PROC "/%d/oom_score_adj", host_pid);
	snprintf(text, sizeof(text), "%d", score);
	io_write_file(AT_FDCWD, path, text);
}

/* At a memory limit the host must kill a guest, and not the sentry that all of them need. */
void boot_set_guest_oom_score(pid_t host_pid, int container_score)
{
	set_oom_score(host_pid, MIN(container_score + OOM_SCORE_ADJ_MAX, OOM_SCORE_ADJ_MAX));
}

static int open_folder(const char *name)
{
	return open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Returns the stub's file. */
static int prepare_platform(const struct boot_spec *spec, struct error *error)
{
	struct platform_config config = {
		.kind = spec->force_ptrace   ? PLATFORM_KIND_PTRACE
			: spec->force_notify ? PLATFORM_KIND_NOTIFY
					     : PLATFORM_KIND_AUTO,
		.trace_direct = audit_scope() == AUDIT_SCOPE_ALL,
		.mailbox = spec->mailbox,
		.restored = spec->restored,
		.procfs = open_folder(SENTRY_PROC),
	};

	if (config.procfs < 0)
		return error_errno(error, "the sentry's root is incomplete");
	return platform_prepare(&config, error);
}

static int start_platform(struct error *error)
{
	AUTO(close) int empty_root = open_folder(SENTRY_EMPTY);

	if (empty_root < 0)
		return error_errno(error, "the sentry's root is incomplete");
	return platform_start(empty_root, error);
}

static int start_kernel(const struct boot_spec *spec, struct error *error)
{
	int store = open_folder(SENTRY_STORE);
	struct rlimit files;

	if (store < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0)
		return error_errno(error, "the sentry's root is incomplete");
	hostfs_init(store, files.rlim_cur, spec->rootless);
	if (spec->is_scratch)
		lock_keep_inside();
	return 0;
}

static int attach_channels(struct channel_fds *passed, struct error *error)
{
	if (passed->count <= BOOT_RELAY)
		return -EBADMSG;

	int result =
		passed->count > BOOT_AUDIT ? audit_attach(fd_take(&passed->fds[BOOT_AUDIT])) : 0;

	if (result < 0)
		return error_wrap(error, result, "cannot reach the audit writer");
	return relay_attach(fd_take(&passed->fds[BOOT_RELAY]));
}

static void prepare_process(const struct boot_spec *spec)
{
	static const int ignored[] = { SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU };

	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	if (spec->has_oom_score)
		set_oom_score(getpid(), spec->oom_score);
}

static bool terminated;

bool boot_is_terminated(void)
{
	return terminated;
}

static void signal_guests(int signo)
{
	list_for_each(struct container, container, &containers, link)
		container_signal(container, NULL, signo);
}

static void kill_guests(UNUSED struct timer *timer)
{
	signal_guests(SIGKILL);
}

static void on_terminated(struct watch *watch, UNUSED uint32_t events)
{
	static struct timer last_call;

	watch_remove(watch);
	terminated = true;
	signal_guests(SIGTERM);
	timer_arm(&last_call, clock_now() + GUESTS_GRACE, kill_guests);
}

/* SIGTERM, from the warden or a shutdown or both, ends the guests. The warden then ends the sandbox
 * as it always does. */
static int watch_termination(void)
{
	static struct watch watch;
	sigset_t asked;

	sigemptyset(&asked);
	sigaddset(&asked, SIGTERM);
	sigprocmask(SIG_BLOCK, &asked, NULL);

	int fd = signalfd(-1, &asked, SFD_CLOEXEC);
	return fd < 0 ? -errno : watch_add(&watch, fd, EPOLLIN, on_terminated);
}

int boot(struct message *request, struct error *error)
{
	struct reader body = message_reader(request);
	struct boot_spec spec;

	reader_copy(&body, &spec, sizeof(spec));

	const char *apparmor_profile = reader_string(&body);
	const char *selinux_label = reader_string(&body);

	if (request->header.type != MESSAGE_BOOT || body.failed)
		return -EBADMSG;
	machine_init();

	/* Under a container's SELinux label, the audit writer's memory could not be mapped. */
	int result = loop_init() ?: confine_survey(error) ?: attach_channels(&request->passed, error);
	int stub = result ?: prepare_platform(&spec, error);

	result = stub < 0 ? stub : confine_files(apparmor_profile, selinux_label, stub, error);
	if (result < 0)
		return result;
	prepare_process(&spec);
	result = start_platform(error) ?: start_kernel(&spec, error) ?: watch_termination() ?: clock_steps_watch();
	crash_reports_init();
	return result ?: confine_calls(error);
}
