/* Makes random system calls, to find what crashes or hangs the sentry: random-calls SEED SECONDS
 *
 * The sentry's own table says what each argument is, so most calls get past their first checks.
 * Short-lived workers make the calls, and may die of them; this process only has to survive.
 * It runs only as the first process of a Picket sandbox, and every socket address that it uses
 * is loopback or a local name. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "syscall/table.h"

#define ROUND_NS (500 * NS_PER_MS)
#define STALL_NS (20 * NS_PER_MS)
#define ARENA_SIZE (16 * PAGE_SIZE)
#define PICK(array) ((array)[below(ARRAY_SIZE(array))])

enum {
	WORKERS = 2,
	CALLS = 1000,
	CHILD_CALLS = 20,
	FDS = 32,
	NUDGE_US = 2000,
	BLOCK_WORDS = 32
};

static const char *const paths[] = {
	"",
	".",
	"..",
	"/",
	"a",
	"b",
	"d",
	"d/",
	"d/a",
	"d/d",
	"d/..",
	"link",
	"loop",
	"fifo",
	"socket",
	"a/b",
	"/tmp",
	"/bin/sh",
	"/etc/passwd",
	"/etc",
	"/dev/null",
	"/dev/zero",
	"/dev/ptmx",
	"/dev/tty",
	"/dev/pts",
	"/dev/pts/0",
	"/dev/shm/a",
	"/proc",
	"/proc/self",
	"/proc/self/fd",
	"/proc/self/fd/4",
	"/proc/self/fd/9",
	"/proc/self/cwd",
	"/proc/self/exe",
	"/proc/self/maps",
	"/proc/self/mem",
	"/proc/self/status",
	"/proc/self/task",
	"/proc/self/mountinfo",
	"/proc/self/fdinfo/5",
	"/proc/net/tcp",
	"/proc/net/unix",
	"/sys/fs/cgroup",
	"user.a",
	"security.capability",
};

static const uint64_t edges[] = {
	4095,
	4096,
	4097,
	65536,
	1 << 20,
	INT_MAX,
	1UL << 31,
	UINT_MAX,
	1UL << 32,
	1UL << 47,
	INT64_MAX,
	INT64_MAX - 4095,
	1UL << 63,
	-1UL,
	-2UL,
	-4096UL,
	(uint64_t)AT_FDCWD,
};

static const unsigned requests[] = {
	TCGETS,	   TCSETS,    TCSETSF,	  TCFLSH,      TCXONC,	    TIOCSCTTY,	TIOCNOTTY,
	TIOCSPGRP, TIOCGPGRP, TIOCSWINSZ, TIOCPKT,     TIOCGPTPEER, TIOCSPTLCK, TIOCOUTQ,
	FIONREAD,  FIONBIO,   FIOASYNC,	  SIOCGIFCONF, SIOCGIFADDR,
};

static const struct sockaddr_un local_names[] = {
	{ AF_UNIX, "socket" }, { AF_UNIX, "\0abstract" }, { AF_UNSPEC, "" }, { AF_NETLINK, "" }
};
static const struct sockaddr_in loopback = {
	AF_INET, 0x4040, { __builtin_bswap32(INADDR_LOOPBACK) }, { 0 }
};
static const struct sockaddr_in6 loopback6 = { AF_INET6, 0x4040, 0, IN6ADDR_LOOPBACK_INIT, 0 };

static uint64_t state;
static char *arena; /* an inaccessible page follows it */
static volatile uint64_t *calls_made;

/* splitmix64 */
static uint64_t next(void)
{
	uint64_t value = state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static uint64_t below(uint64_t bound)
{
	return next() % bound;
}

static uint64_t some_number(void)
{
	switch (below(8)) {
	case 0:
		return PICK(edges);
	case 1:
		return below(1 << below(16));
	case 2:
		return 8 << below(6);
	case 3:
	case 4:
		return below(FDS);
	default:
		return below(4);
	}
}

static uint64_t some_flags(void)
{
	uint64_t flags = below(2) * below(4);

	while (below(2))
		flags |= 1UL << below(below(8) ? 12 : 32);
	return flags;
}

static uint64_t some_place(void)
{
	if (below(12) == 0)
		return below(2) ? PICK(edges) : (uintptr_t)arena + ARENA_SIZE - below(16);
	return (uintptr_t)arena +
	       (below(2) ? below(ARENA_SIZE / PAGE_SIZE) * PAGE_SIZE : below(ARENA_SIZE / 8) * 8);
}

/* Memory that looks a little like any struct: small numbers, pairs of them, and pointers. */
static uint64_t some_block(void)
{
	uint64_t *words = (uint64_t *)(arena + below(ARENA_SIZE / PAGE_SIZE) * PAGE_SIZE);
	uint64_t style = below(4);

	for (size_t i = 0; i < BLOCK_WORDS; i++) {
		if (style == 0)
			words[i] = i % 2 ? some_number() : some_place();
		else if (style == 1)
			words[i] = below(FDS) | some_flags() << 32;
		else
			words[i] = below(2) ? 0 : some_number();
	}
	return (uintptr_t)words;
}

static uint64_t some_address(void)
{
	const void *addresses[] = { NULL, &loopback, &loopback, &loopback6, &PICK(local_names) };

	return (uintptr_t)PICK(addresses);
}

static uint64_t some_message(void)
{
	static struct mmsghdr messages[2];
	static struct {
		struct cmsghdr header;
		int fds[2];
	} rights;

	rights = (typeof(rights)){ { below(4) ? sizeof(rights) : some_number(), SOL_SOCKET,
				     1 + below(2) },
				   { below(FDS), below(FDS) } };
	for (size_t i = 0; i < ARRAY_SIZE(messages); i++)
		messages[i].msg_hdr = (struct msghdr){
			.msg_name = (void *)some_address(),
			.msg_namelen = below(2) * sizeof(loopback6),
			.msg_iov = (void *)some_block(),
			.msg_iovlen = below(4),
			.msg_control = &rights,
			.msg_controllen = below(2) * sizeof(rights),
		};
	return (uintptr_t)messages;
}

/* Never 1 or -1, which would reach the first process. */
static uint64_t some_pid(void)
{
	return below(3) ? getpid() + below(3) : 0;
}

static uint64_t some_argument(const struct syscall *row, const struct syscall_argument *argument)
{
	if (argument->kind == ARGUMENT_INT &&
	    (strstr(argument->name, "pid") || strstr(argument->name, "tid")))
		return some_pid();

	switch (argument->kind) {
	case ARGUMENT_FD:
		return below(6) ? below(FDS) : (uint64_t)AT_FDCWD;
	case ARGUMENT_MODE:
		return below(1 << (below(4) ? 12 : 16));
	case ARGUMENT_SIGNAL:
		return below(NSIG + 1);
	case ARGUMENT_FLAGS:
		return some_flags();
	case ARGUMENT_CHOICE:
		if (strcmp(row->name, "ioctl") == 0)
			return PICK(requests);
		return below(8) ? below(1 << below(7)) : F_SETLEASE + below(12);
	case ARGUMENT_PATH:
	case ARGUMENT_STRING:
		return below(16) ? (uintptr_t)PICK(paths) : some_place();
	case ARGUMENT_SOCKADDR:
		return some_address();
	case ARGUMENT_POINTER:
	case ARGUMENT_STRINGS:
	case ARGUMENT_STRUCT:
		return below(8) ? (below(4) ? some_block() : some_place()) : 0;
	case ARGUMENT_HEX:
		return below(2) ? some_place() : some_number();
	default:
		return some_number();
	}
}

/* These end a worker or teach little, and are drawn seldom. */
static bool is_rare(int number)
{
	static const int fatal[] = { SYS_exit,	SYS_exit_group, SYS_rt_sigreturn, SYS_seccomp,
				     SYS_vfork, SYS_clone,	SYS_close_range,  SYS_execve };
	const struct syscall *row = syscall_by_number(number);

	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		if (number == fatal[i])
			return true;
	return !row || row->support == SYSCALL_REFUSED;
}

static void make_call(void)
{
	uint64_t args[CALL_ARGS] = { 0 };
	const struct syscall *row;
	int number;

	do
		row = syscall_by_number(number = (int)below(SYSCALL_LIMIT));
	while (is_rare(number) && below(8));

	for (size_t i = 0; row && row->arguments[i].kind != ARGUMENT_NONE; i++)
		args[i] = some_argument(row, &row->arguments[i]);
	if (number == SYS_sendmsg || number == SYS_recvmsg || number == SYS_sendmmsg ||
	    number == SYS_recvmmsg)
		args[1] = some_message();
	if (number == SYS_sendmmsg || number == SYS_recvmmsg)
		args[2] = below(3);
	if (number == SYS_connect || number == SYS_bind)
		args[2] = below(4) ? sizeof(loopback6) : args[2];

	++*calls_made;
	syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

/* One of each kind of open file. Earlier workers may have spoiled any of these, which is fine. */
static void furnish(void)
{
	int pair[2];
	sigset_t signals;

	closefrom(0);
	mkdir("/tmp/d", ACCESSPERMS);
	if (chdir(below(2) ? "/tmp" : "/root") < 0 || symlink("d", "link") < 0 ||
	    symlink("loop", "loop") < 0)
		mkdir("d", ACCESSPERMS);
	mkfifo("fifo", DEFFILEMODE);
	for (int i = 0; i < 8; i++)
		open(PICK(paths), (below(2) ? O_RDWR | O_CREAT : O_RDONLY) | O_NONBLOCK,
		     DEFFILEMODE);
	open("a", O_RDWR | O_CREAT, DEFFILEMODE);
	open(".", O_RDONLY);
	if (pipe(pair) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 ||
	    socketpair(AF_UNIX, below(2) ? SOCK_DGRAM : SOCK_SEQPACKET, 0, pair) < 0)
		return;

	int listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (const void *)&loopback, sizeof(loopback)) == 0 &&
	    listen(listener, 4) == 0)
		(void)connect(socket(AF_INET, SOCK_STREAM, 0), (const void *)&loopback,
			      sizeof(loopback));
	socket(AF_INET6, SOCK_DGRAM, 0);
	socket(AF_NETLINK, SOCK_RAW, 0);
	epoll_create1(0);
	epoll_create1(0);
	eventfd(0, 0);
	timerfd_create(CLOCK_MONOTONIC, 0);
	sigfillset(&signals);
	signalfd(-1, &signals, 0);
	inotify_init();
	memfd_create("m", MFD_ALLOW_SEALING);
	syscall(SYS_pidfd_open, getpid(), 0);

	int master = posix_openpt(O_RDWR);
	unlockpt(master);
	ioctl(master, TIOCGPTPEER, O_RDWR);
}

static void shrug(UNUSED int signo)
{
}

static void work(void)
{
	/* A stream of signals gets the worker out of calls that would wait for ever. */
	const struct itimerval nudges = { { 0, NUDGE_US }, { 0, NUDGE_US } };
	const struct sigaction action = { .sa_handler = shrug };
	pid_t self = getpid();

	setsid();
	furnish();
	if (below(4) == 0 && setuid(1 + below(2)) < 0)
		_exit(1);
	for (int signo = 1; signo < NSIG; signo++)
		if (signo != SIGSEGV && signo != SIGBUS && signo != SIGILL)
			sigaction(signo, &action, NULL);
	setitimer(ITIMER_REAL, &nudges, NULL);
	for (int left = CALLS; left > 0; left--) {
		make_call();
		if (getpid() != self) {
			self = getpid();
			state += self;
			left = MIN(left, CHILD_CALLS);
		}
	}
	_exit(0);
}

/* Until all have ended, or those that are left seem stuck. */
static void wait_for_workers(void)
{
	int64_t end = clock_now() + ROUND_NS;
	int64_t stalled = end;
	uint64_t seen = *calls_made;

	while (clock_now() < MIN(end, stalled) && waitpid(-1, NULL, WNOHANG | __WALL) >= 0) {
		usleep(NUDGE_US);
		if (seen != *calls_made)
			stalled = clock_now() + STALL_NS;
		seen = *calls_made;
	}
}

/* Returns the number of calls made; or 0 if a stray call wrote over the count. */
static uint64_t run_round(void)
{
	*calls_made = 0;
	for (int i = 0; i < WORKERS; i++) {
		uint64_t seed = next();

		if (fork() == 0) {
			state = seed;
			work();
		}
	}
	wait_for_workers();
	do
		kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) >= 0);
	return *calls_made <= (uint64_t)WORKERS * CALLS * CHILD_CALLS ? *calls_made : 0;
}

int main(int argc, char **argv)
{
	struct utsname system;
	uint64_t total = 0;

	if (argc != 3 || getpid() != 1 || uname(&system) < 0 ||
	    !strcasestr(system.version, "picket"))
		errx(2, "only for the first process of a Picket sandbox: use ./dev random-calls");
	state = strtoull(argv[1], NULL, 0);
	arena = mmap(NULL, ARENA_SIZE + PAGE_SIZE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	calls_made =
		mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (arena == MAP_FAILED || calls_made == MAP_FAILED ||
	    mprotect(arena + ARENA_SIZE, PAGE_SIZE, PROT_NONE) < 0)
		err(1, "mmap");

	for (int64_t end = clock_now() + strtol(argv[2], NULL, 0) * NS_PER_SECOND;
	     clock_now() < end;)
		total += run_round();
	printf("%lu\n", total);
	return 0;
}
