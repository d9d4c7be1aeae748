/* The writer's process: it drains the warden's ring and the sentry's into the journal.
 *
 * While records flow it looks at the rings on a short timer, so that producers need not wake it;
 * after a quiet turn it asks for the bell and sleeps. It ends when the warden's channel closes,
 * or at the first record that it cannot write, which stops the sandbox.
 *
 * A log has a bound. Near it the sentry may run less and less far ahead; at it the writer tells the
 * warden, which ends the sandbox, and goes on writing until that is done. */
#include <fcntl.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "audit/journal.h"
#include "audit/verbs.h"
#include "audit/writer.h"
#include "base/channel.h"
#include "base/clock.h"
#include "base/io.h"
#include "protocol/audit_ring.h"

#define BUSY_INTERVAL (50 * NS_PER_MS)
/* How long the sentry may take to follow a warden that was killed. */
#define SENTRY_GRACE NS_PER_SECOND

/* For this long past the bound the writer dawdles, so that the warden acts before much is added. */
#define BRAKING_TIME (300 * NS_PER_MS)
#define WINDOW_MIN (2 * KIB)

enum {
	RECORDS_PER_TURN = 1024,
	/* A record grows as JSON, and other logs may be filling the same room. */
	HEADROOM_PER_WINDOW = 8,
};

enum {
	ARG_LIFELINE = 1,
	ARG_WARDEN,
	ARG_SENTRY,
	ARG_ALARM,
	ARG_LENT,
	ARG_MAX,
	ARG_ROTATE,
	ARG_MODE,
	ARG_SCOPE,
	ARG_CONTAINER,
	ARG_PATH,
	ARG_KEY
};
enum {
	FD_LIFELINE = STDERR_FILENO + 1,
	FD_WARDEN,
	FD_SENTRY,
	FD_ALARM,
	FD_LOG,
	FD_LIMIT
};
enum {
	SOURCE_WARDEN,
	SOURCE_SENTRY,
	SOURCE_COUNT
};

struct source {
	struct audit_ring ring;
	bool closed;
	ssize_t size; /* of `record`, which is taken and not yet written; or 0 */
	struct audit_record record;
};

static struct source sources[SOURCE_COUNT];
static struct journal journal;
static int lifeline = STDERR_FILENO;
static uint64_t size_max; /* 0: the room that is left */
static bool is_on_disk;
static int64_t bound_reached_at; /* 0 until then */

/* Moves the descriptors to their FD_ places, and lets go of all others that were inherited. */
static int keep_only(int fds[static FD_LIMIT - FD_LIFELINE])
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null < 0 || (null = fcntl(null, F_DUPFD, FD_LIMIT)) < 0)
		return -errno;

	for (int fd = FD_LIFELINE; fd < FD_LIMIT; fd++)
		if ((fds[fd - FD_LIFELINE] = fcntl(fds[fd - FD_LIFELINE], F_DUPFD, FD_LIMIT)) < 0)
			return -errno;
	lifeline = fds[0];
	for (int fd = 0; fd < FD_LIMIT; fd++)
		if (dup2(fd < FD_LIFELINE ? null : fds[fd - FD_LIFELINE], fd) < 0)
			return -errno;
	lifeline = FD_LIFELINE;
	closefrom(FD_LIMIT);
	return 0;
}

static int source_open(struct source *source, int channel, enum audit_scope scope)
{
	AUTO(close) int memory = audit_ring_create();
	if (memory < 0)
		return memory;

	int result = audit_ring_init(&source->ring, memory, channel);
	return result < 0 ? result : channel_send(channel, &scope, sizeof(scope), &memory, 1, 0);
}

/* The writer holds the key and reads what the sentry sends, so it keeps only the calls it needs. */
static int confine(void)
{
	static const int needed[] = {
		SCMP_SYS(write),   SCMP_SYS(close),	    SCMP_SYS(ppoll), SCMP_SYS(sendmsg),
		SCMP_SYS(recvmsg), SCMP_SYS(clock_gettime), SCMP_SYS(brk),   SCMP_SYS(mmap),
		SCMP_SYS(mremap),  SCMP_SYS(munmap),	    SCMP_SYS(futex), SCMP_SYS(exit_group),
		SCMP_SYS(fstatfs), SCMP_SYS(wait4),
	};

	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int result = filter ? 0 : -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(needed) && result == 0; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, needed[i], 0);
	if (result == 0)
		result = seccomp_load(filter);
	seccomp_release(filter);
	return result;
}

/* Nothing that is meant for the sandbox or its terminal may end the log early. */
static void stand_apart(void)
{
	static const int ignored[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXFSZ };

	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	setsid();
}

static uint64_t number_of(const char *text)
{
	return strtoull(text, NULL, DECIMAL);
}

static int descriptor_of(const char *text)
{
	return (int)strtol(text, NULL, DECIMAL);
}

/* How much the log may still grow. What it takes is missing from the room, hence the half. */
static uint64_t headroom(void)
{
	struct statfs disk;

	if (size_max)
		return size_max - MIN(journal.size, size_max);
	if (!is_on_disk || fstatfs(FD_LOG, &disk) < 0 || disk.f_blocks == 0)
		return UINT64_MAX;

	uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
	return (room - MIN(journal.size, room)) / 2;
}

static void keep_bound(void)
{
	uint64_t left = bound_reached_at ? 0 : headroom();

	audit_ring_narrow(&sources[SOURCE_SENTRY].ring,
			  MAX(left / HEADROOM_PER_WINDOW, WINDOW_MIN));
	if (left == 0 && !bound_reached_at) {
		bound_reached_at = clock_now();
		(void)io_write_all(FD_ALARM, &journal.size, sizeof(journal.size));
	}
	if (left == 0 && !sources[SOURCE_SENTRY].closed &&
	    clock_now() < bound_reached_at + BRAKING_TIME) {
		struct timespec pause = ns_to_timespec(BUSY_INTERVAL);

		ppoll(NULL, 0, &pause, NULL);
	}
}

static int open_log(char **argv, char **name, struct error *error)
{
	int lent = descriptor_of(argv[ARG_LENT]);

	journal.is_shared = lent >= 0;
	return lent >= 0 ? lent
			 : journal_open_file(&journal, argv[ARG_PATH], argv[ARG_CONTAINER],
					     strcmp(argv[ARG_MODE], "continue") == 0, name, error);
}

static int set_up(int argc, char **argv, struct error *error)
{
	AUTO(free) char *name = NULL;
	EVP_PKEY *key = NULL;
	struct stat status;

	if (argc < ARG_KEY)
		return error_set(error, -EINVAL, "only the warden starts the writer\n");
	lifeline = descriptor_of(argv[ARG_LIFELINE]);
	stand_apart();

	int result = argc > ARG_KEY ? key_load_private(argv[ARG_KEY], &key, error) : 0;
	if (result < 0)
		return result;
	journal_init(&journal, FD_LOG, key);

	int log = open_log(argv, &name, error);
	if (log < 0)
		return log;

	int fds[] = { lifeline, descriptor_of(argv[ARG_WARDEN]), descriptor_of(argv[ARG_SENTRY]),
		      descriptor_of(argv[ARG_ALARM]), log };
	enum audit_scope scope =
		strcmp(argv[ARG_SCOPE], "all") == 0 ? AUDIT_SCOPE_ALL : AUDIT_SCOPE_EFFECTS;
	size_max = number_of(argv[ARG_MAX]);
	is_on_disk = fstat(log, &status) == 0 && S_ISREG(status.st_mode);
	result = keep_only(fds);
	if (result == 0 && key && prctl(PR_SET_DUMPABLE, 0) < 0)
		result = -errno;
	if (result == 0 && journal_open_parts(&journal, name ?: argv[ARG_PATH],
					      number_of(argv[ARG_ROTATE]), error) < 0)
		return -EINVAL;
	if (result == 0 && chdir("/") < 0)
		result = -errno;
	if (result == 0)
		result = source_open(&sources[SOURCE_SENTRY], FD_SENTRY, scope);
	if (result == 0)
		result = source_open(&sources[SOURCE_WARDEN], FD_WARDEN, scope);
	if (result == 0)
		result = confine();
	return result < 0 ? error_wrap(error, result, "setting up the writer") : 0;
}

/* The source whose next record is the earliest; NULL if neither has one. The warden's ring is
 * read last, so that its start record is always seen before anything that it led to. */
static struct source *source_next(void)
{
	struct source *warden = &sources[SOURCE_WARDEN];
	struct source *sentry = &sources[SOURCE_SENTRY];

	for (struct source *source = sentry; source >= warden; source--)
		if (source->size == 0)
			source->size = audit_ring_take(&source->ring, &source->record,
						       sizeof(source->record));
	if (sentry->size == 0)
		return warden->size ? warden : NULL;
	if (warden->size == 0)
		return sentry;
	return journal.seq == journal.first_seq ||
			       warden->record.header.time <= sentry->record.header.time
		       ? warden
		       : sentry;
}

/* Returns how many records it wrote, or -EBADMSG. */
static int drain(void)
{
	struct source *source;
	int count = 0;

	for (; count < RECORDS_PER_TURN && (source = source_next()); count++) {
		if (source->size < 0 || journal_add(&journal, &source->record, source->size,
						    source == &sources[SOURCE_WARDEN]) < 0)
			return -EBADMSG;
		source->size = 0;
	}
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		audit_ring_release(&sources[i].ring);
	return count;
}

static void rest(int64_t deadline)
{
	struct pollfd bells[SOURCE_COUNT];
	int64_t left = deadline - clock_now();
	struct timespec timeout = ns_to_timespec(MAX(left, 0));

	for (size_t i = 0; i < SOURCE_COUNT; i++)
		bells[i] = (struct pollfd){ .fd = sources[i].closed ? -1 : sources[i].ring.bell,
					    .events = POLLIN };
	if (ppoll(bells, SOURCE_COUNT, deadline == NO_DEADLINE ? NULL : &timeout, NULL) <= 0)
		return;
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		if (bells[i].revents && !audit_ring_answer(&sources[i].ring))
			sources[i].closed = true;
}

static bool may_sleep(void)
{
	return audit_ring_sleep(&sources[SOURCE_WARDEN].ring) &&
	       audit_ring_sleep(&sources[SOURCE_SENTRY].ring);
}

static int run(void)
{
	int64_t give_up = NO_DEADLINE;

	while (!journal.failure) {
		/* Judged before the rings are read, so that nothing can follow what is read. */
		bool last = sources[SOURCE_WARDEN].closed &&
			    (sources[SOURCE_SENTRY].closed || clock_now() >= give_up);
		int count = drain();
		if (count < 0)
			return count;

		int64_t now = clock_now();
		int64_t due = journal_flush(&journal, now);
		if (!last && !journal.failure)
			keep_bound();
		if (count == RECORDS_PER_TURN || journal.failure)
			continue;
		if (last)
			break;
		if (sources[SOURCE_WARDEN].closed && give_up == NO_DEADLINE)
			give_up = now + SENTRY_GRACE;
		if (count > 0 || !may_sleep())
			due = MIN(due, now + BUSY_INTERVAL);
		rest(MIN(due, give_up));
	}
	return 0;
}

static int serve(int argc, char **argv, struct error *error)
{
	int result = set_up(argc, argv, error);
	if (result < 0)
		return result;

	result = run();
	journal_close(&journal);
	clerk_stop(&journal.clerk);
	if (!journal.failure && (close(FD_LOG) < 0 || (journal.part && close(journal.fd) < 0)))
		journal.failure = -errno;
	if (journal.failure)
		return error_wrap(error, journal.failure, "writing %s", argv[ARG_PATH]);
	return result < 0 ? error_set(error, result, "the sentry sent a malformed record") : 0;
}

void audit_serve(int argc, char **argv)
{
	struct error error = { 0 };

	int result = serve(argc, argv, &error);
	const char *words = result < 0 ? error.text : AUDIT_WRITER_DONE;
	(void)io_write_all(lifeline, words, strlen(words));
	_exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
