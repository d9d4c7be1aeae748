#include "warden/warden.h"

#include "audit/writer.h"
#include "base/auto.h"
#include "host/child.h"
#include "host/home.h"
#include "launch/describe.h"
#include "launch/grant.h"
#include "launch/launch.h"
#include "policy/proxy.h"
#include "policy/settings.h"
#include "protocol/broker.h"
#include "protocol/status.h"
#include "relay/relay.h"
#include "snapshot/image.h"
#include "warden/ask.h"
#include "warden/calls.h"
#include "warden/changes.h"
#include "warden/linger.h"
#include "warden/pod.h"
#include "warden/ports.h"
#include "warden/run.h"
#include "warden/sentry.h"
#include "warden/serve.h"
#include "warden/starter.h"

#include <string.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

static struct {
	const struct sandbox_request *request;
	struct audit_writer audit; /* its pid is 0 if there is no log */
	struct watch audit_lifeline, audit_alarm;
	struct layer_target changes;
	int caller;
	struct watch termination;
	struct timer last_call;
	int64_t linger_deadline; /* 0 unless the end is an ordinary one, which waits for peers */
	bool has_run; /* the first container was started */
	bool restarts; /* another sandbox goes on with the work and the log */
	const char *reason; /* set once the teardown has begun */
	int status;
} warden = { .changes = LAYER_TARGET_INIT };

bool warden_is_finishing(void)
{
	return warden.reason;
}

const char *warden_reason(void)
{
	return warden.reason;
}

void warden_note_start(void)
{
	warden.has_run = true;
}

void warden_note_restart(void)
{
	warden.restarts = !warden_is_finishing();
}

void warden_hurry(void)
{
	warden.linger_deadline = 0;
	linger_hurry();
}

const struct sandbox_request *warden_request(void)
{
	return warden.request;
}

void warden_replace_request(const struct sandbox_request *request)
{
	warden.request = request;
}

/* A part of the teardown that fails is never passed over in silence. */
static void note_failure(int result, const struct error *error)
{
	if (result >= 0)
		return;
	run_notice(run_eldest(), NOTICE_PREFIX "%s\n", error->text);
	serve_report_failure(error);
	warden.status = STATUS_OWN_FAILURE;
}

static void close_sentry(void)
{
	struct error error = { 0 };

	if (warden.request->extras.changes_path && warden.has_run && !warden.restarts)
		note_failure(changes_export(&warden.changes, &error), &error);
	target_fini(&warden.changes);
	sentry_reap();
}

/* `unsent` is how many bytes went down with the sentry. */
static void close_network(uint64_t unsent)
{
	AUTO(buffer_fini) struct buffer refusals = { 0 };

	ask_close();
	unsent += linger_for_relay();
	if (unsent)
		run_notice(
			run_eldest(),
			NOTICE_PREFIX
			"%llu bytes of TCP data were dropped: the peer had not taken them when the sandbox ended\n",
			(unsigned long long)unsent);
	if (warden.request->extras.report_refusals)
		relay_describe_refusals(&refusals);
	if (refusals.size)
		run_notice(run_eldest(), "%s", refusals.data);
	relay_close();
}

static void close_log(void)
{
	struct error error = { 0 };

	watch_remove(&warden.audit_lifeline);
	if (warden.audit.pid)
		note_failure(audit_writer_finish(&warden.audit, warden.status,
						 warden.restarts ? NULL : warden.reason, &error),
			     &error);
}

/* The eldest stand-in is released last: whoever sees it exit finds no guest, and a sealed log. */
static void tear_down(UNUSED void *argument)
{
	linger_begin(warden.linger_deadline);

	uint64_t unsent = linger_for_sentry();

	close_sentry();
	close_network(unsent);
	close_log();
	runs_release_all(warden.status);
	_exit(EXIT_SUCCESS);
}

void warden_finish(int status, const char *reason)
{
	if (warden.reason)
		return;
	warden.reason = reason;
	warden.status = status;
	if (!fiber_start(tear_down, NULL))
		_exit(EXIT_FAILURE);
}

static void finish_with(const struct run *last, const char *reason)
{
	bool is_ordinary = !last->timed_out && last->status != STATUS_KILLED &&
			   last->status != STATUS_SIGNAL_BASE + SIGINT && warden.termination.active;

	if (is_ordinary && !warden_is_finishing())
		warden.linger_deadline =
			last->numbers.timeout ? last->deadline.deadline : NO_DEADLINE;
	warden_finish(last->status, last->timed_out ? "timeout" : reason);
}

static void release_grants(const struct run *run)
{
	AUTO(close) int sentry = sentry_open_pidfd();
	struct error error = { 0 };

	if (sentry >= 0 && grants_remove(sentry, run->numbers.slot, &error) < 0)
		run_notice(run, NOTICE_PREFIX "%s\n", error.text);
}

/* --changes can be written only when the sandbox has ended, so there the first decides. */
static bool is_last(const struct run *run)
{
	if (run->number == RUN_FIRST && warden.request->extras.changes_path)
		return true;
	return run_is_container(run) && !serve_is_needed();
}

static bool on_run_exited(uint32_t number, int status, struct reader body)
{
	struct run *run = run_find(number);

	if (!run)
		return false;
	run->signal = reader_u32(&body);
	run_end(run, status);
	if (!call_finish(run, &body))
		return false;
	if (warden_is_finishing() && run_is_container(run))
		return true;
	if (is_last(run)) {
		finish_with(run, "exit");
		return true;
	}
	if (run_is_container(run)) {
		release_grants(run);
		pod_balance_soon();
	}
	run_release(run, run->status);
	if (run->connection < 0)
		run_free(run);
	return true;
}

static void kill_containers(UNUSED struct timer *timer)
{
	list_for_each(struct run, run, &runs, link)
		if (run_is_live_container(run))
			run_kill(run);
}

/* No exec could ever start again. The sentry is sound, so it can still write --changes. */
static void on_zygote_lost(void)
{
	if (warden_is_finishing())
		return;
	run_notice(run_eldest(),
		   NOTICE_PREFIX "the sandbox has lost its zygote, and was stopped\n");
	kill_containers(NULL);
	warden_finish(STATUS_OWN_FAILURE, "failed");
}

static void on_sentry_lost(bool misbehaved)
{
	struct run *eldest = run_eldest();

	if (warden_is_finishing())
		return;

	int status = sentry_reap();
	bool killed = status == STATUS_KILLED && !misbehaved;

	if (misbehaved)
		run_notice(eldest,
			   NOTICE_PREFIX "the sentry broke the protocol, and was stopped\n");
	else if (status > STATUS_SIGNAL_BASE && !(eldest && eldest->ultimatum.armed))
		run_notice(eldest, NOTICE_PREFIX "the sentry died: %s\n",
			   strsignal(status - STATUS_SIGNAL_BASE));
	else if (!killed)
		run_notice(eldest, NOTICE_PREFIX "the sentry ended with status %d\n", status);
	status = killed ? STATUS_KILLED : STATUS_OWN_FAILURE;
	if (eldest) {
		run_end(eldest, status);
		finish_with(eldest, "killed");
	}
	warden_finish(status, "killed");
}

/* No call may go unrecorded, so the guests end at once. */
static void on_log_lost(struct watch *watch, UNUSED uint32_t events)
{
	watch_remove(watch);
	sentry_kill();
	warden_finish(STATUS_OWN_FAILURE, "audit");
}

/* The writer goes on meanwhile, so the changes are written and the log gets its end. */
static void on_log_full(struct watch *watch, UNUSED uint32_t events)
{
	uint64_t size_max = warden.request->settings->audit_max;
	const char *limit = size_max ? "audit-max" : "audit-room";
	const char *text =
		size_max
			? "the audit log has reached --audit-max: the sandbox was stopped"
			: "the audit log is larger than the room left on its file system: the sandbox was stopped; make room, or set --audit-max";
	uint64_t size;

	watch_remove(watch);
	if (read(warden.audit.alarm, &size, sizeof(size)) != sizeof(size) || warden_is_finishing())
		return;
	kill_containers(NULL);
	audit_limit(&(struct audit_limit){
		.container = warden.request->ref.id,
		.limit = limit,
		.value = size_max ?: size,
		.message = text,
	});
	runs_notice(text);
	warden_finish(STATUS_OWN_FAILURE, limit);
}

/* A shutdown, or a service's stop. Guests hear of it too, and have a moment to end by themselves.
 */
static void on_terminated(struct watch *watch, UNUSED uint32_t events)
{
	watch_remove(watch);
	warden_hurry();
	sentry_terminate();
	timer_arm(&warden.last_call, clock_now() + GUESTS_GRACE, kill_containers);
}

static int open_log(struct message *boot, struct error *error)
{
	const struct settings *settings = warden.request->settings;
	const struct image *snapshot = warden.request->extras.snapshot;

	if (!settings->audit)
		return 0;

	AUTO(free) char *proxy = settings->proxy ? proxy_without_login(settings->proxy) : NULL;
	struct settings shown = *settings;

	shown.proxy = proxy;

	AUTO(free) char *policy = settings_to_json(&shown);
	struct audit_options options = {
		.path = settings->audit,
		.lent = warden.request->extras.lent[LENT_LOG] ?: -1,
		.size_max = settings->audit_max,
		.rotate_size = settings->audit_rotate,
		.key_path = settings->audit_key,
		.scope = settings->audit_level == AUDIT_DETAIL_ALL ? AUDIT_SCOPE_ALL
								   : AUDIT_SCOPE_EFFECTS,
		.container = warden.request->ref.id,
		.policy = policy,
		.continues = warden.request->extras.restarts,
		.snapshot = snapshot ? snapshot->hash : NULL,
	};
	int result = audit_writer_start(&options, &warden.audit, error);

	if (result < 0) {
		warden.audit.pid = 0;
		return result;
	}
	return message_add_fd(boot, warden.audit.sentry_channel)
		       ?: watch_add(&warden.audit_lifeline, warden.audit.lifeline, EPOLLIN,
				    on_log_lost) ?: watch_add(&warden.audit_alarm, warden.audit.alarm, EPOLLIN, on_log_full);
}

static void on_network_notice(const char *line)
{
	run_notice(run_eldest(), NOTICE_PREFIX "%s\n", line);
}

/* A snapshot has only the lineage, which is of no use without its owner's key. Where there can be
 * no such key, the CA lasts for this start alone. */
static int make_broker_seed(struct broker_seed *seed)
{
	struct {
		char purpose[sizeof("broker")];
		struct lineage_id lineage;
	} input = { "broker", warden.request->extras.lineage };
	struct checksum sum = checksum_seal(&input, sizeof(input), true);
	uint8_t random[BROKER_SEED_DIGITS];

	_Static_assert(sizeof(sum.digits) == BROKER_SEED_DIGITS, "a seed is a checksum");
	memcpy(seed->digits, sum.digits, sizeof(sum.digits));
	explicit_bzero(&sum, sizeof(sum));
	if (seed->digits[0])
		return 0;
	if (getrandom(random, sizeof(random), 0) < 0)
		return -errno;
	for (size_t i = 0; i < sizeof(random); i++)
		seed->digits[i] = "0123456789abcdef"[random[i] % HEXADECIMAL];
	explicit_bzero(random, sizeof(random));
	return 0;
}

/* Returns the sentry's end of the relay's channel. */
static int open_network(struct error *error)
{
	const struct sandbox_request *request = warden.request;

	relay_set_listeners(on_network_notice, runs_notice);
	relay_set_seed(make_broker_seed);
	relay_set_asker(request->settings->ask ? ask_about : NULL);
	relay_set_rule_finder(run_find_rules);

	AUTO(close)
	int channel = ask_open(request, error) ?: ports_reopen(error)
			      ?: relay_open(request->settings, request->config,
					    request->extras.lent + LENT_SECRETS, error);
	return channel < 0 ? channel : ports_save(error) ?: fd_take(&channel);
}

static int start_sentry(struct error *error)
{
	static const struct sentry_events events = { on_run_exited, run_met_limit, pod_note_held,
						     on_zygote_lost, on_sentry_lost };
	const struct sandbox_request *request = warden.request;
	AUTO(message_release) struct message boot = { .header.type = MESSAGE_BOOT };
	const int *lent = request->extras.lent;
	int channel = -1;
	pid_t pid = 0;

	describe_boot(&boot.body, request);

	int result = message_add_fd(&boot, open_network(error));

	result = result ?: open_log(&boot, error);
	for (size_t i = 0; i < LENT_MAX; i++)
		if (lent[i])
			close(lent[i]);
	result = result ?: launch_sentry(request, &boot, &pid, &channel, error);
	return result ?: sentry_adopt(pid, channel, &events);
}

/* Lets go of everything of the caller's. A caller that waits lends its standard error. */
static int leave_caller(int listener, int connection)
{
	int kept[] = { [LENT_MAX] = listener,
		       connection,
		       warden.changes.folder,
		       warden.changes.file,
		       warden.caller };
	struct rlimit files;
	sigset_t none;

	setsid();
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	memcpy(kept, warden.request->extras.lent, sizeof(warden.request->extras.lent));
	child_close_others(kept, ARRAY_SIZE(kept));
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });

	int result = child_silence(STDIN_FILENO) ?: child_silence(STDOUT_FILENO);

	return result ?: warden.request->io.foreground ? 0 : child_silence(STDERR_FILENO);
}

/* Comes after the sentry and the audit writer have started, which would inherit the mask. */
static int watch_termination(void)
{
	sigset_t asked;

	sigemptyset(&asked);
	sigaddset(&asked, SIGTERM);
	sigaddset(&asked, SIGINT);
	sigaddset(&asked, SIGHUP);
	sigprocmask(SIG_BLOCK, &asked, NULL);

	int fd = signalfd(-1, &asked, SFD_CLOEXEC);
	return fd < 0 ? -errno : watch_add(&warden.termination, fd, EPOLLIN, on_terminated);
}

/* The home is held until the warden exits. */
static int start(int listener, int connection, struct error *error)
{
	const struct sandbox_extras *extras = &warden.request->extras;
	int result = extras->changes_path
			     ? target_claim(&warden.changes, extras->changes_path, error)
			     : 0;

	result = result ?: leave_caller(listener, connection) ?: loop_init();
	if (result == 0 && extras->home) {
		int held = home_hold(extras->home, false);

		result = MIN(held, 0);
	}
	result = result ?: start_sentry(error) ?: watch_termination();
	if (result == 0 && extras->detached)
		result = starter_watch(warden.caller, &warden.request->ref);
	if (result == 0 && chdir("/") < 0)
		result = -errno;
	return result ?: serve_start(listener, connection);
}

/* The request is read first, since closing on it would reset the connection and lose the answer. */
static _Noreturn void refuse(int connection, int result, struct error *error)
{
	struct message request = { 0 };

	sentry_reap();
	relay_close();
	warden.status = STATUS_OWN_FAILURE;
	warden.reason = "failed";
	close_log();
	message_receive(connection, &request, 0);
	child_report(connection, result, error);
	_exit(EXIT_FAILURE);
}

void warden_main(const struct sandbox_request *request, int listener, int connection, int caller)
{
	struct error error = { 0 };

	warden.request = request;
	warden.caller = request->extras.detached ? caller : -1;

	int result = start(listener, connection, &error);
	if (result < 0)
		refuse(connection, result, &error);
	loop_run();
	_exit(EXIT_FAILURE);
}
