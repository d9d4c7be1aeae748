/* The guest of the sample snapshots in tests/samples. It makes one of every object that a snapshot
 * holds, waits for /mnt/go, and checks them. It uses no C library, so a sample holds only this.
 *
 * A sample has its own copy of this program: a change here reaches only the next one. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>

enum {
	PAGE = 4096,
	NO_SUCH_FILE = -2,
	REFUSED = 33,
	LATER = 1000000000
};

static long raw_call(const long words[7])
{
	register long r10 __asm__("r10") = words[4];
	register long r8 __asm__("r8") = words[5];
	register long r9 __asm__("r9") = words[6];
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "a"(words[0]), "D"(words[1]), "S"(words[2]), "d"(words[3]), "r"(r10),
			   "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return result;
}

#define WORDS(number, a, b, c, d, e, f, ...) \
	((long[]){ number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f) })
#define CALL_WITH(...) raw_call(WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0))
#define TRY(name, ...) CALL_WITH(SYS_##name, __VA_ARGS__)
#define CALL(name, ...) checked(TRY(name, __VA_ARGS__), "failed: " #name "(" #__VA_ARGS__ ")\n")
#define EXPECT(condition) checked((condition) ? 0 : -1, "lost: " #condition "\n")

static long length(const char *text)
{
	const char *end = text;

	while (*end)
		end++;
	return end - text;
}

static long checked(long result, const char *complaint)
{
	if (result < 0) {
		TRY(write, 2, complaint, length(complaint));
		TRY(exit_group, 1);
	}
	return result;
}

static void say(long fd, const char *text)
{
	CALL(write, fd, text, length(text));
}

static bool reads(long fd, const char *text)
{
	char got[64] = "";
	bool same = TRY(read, fd, got, sizeof(got)) == length(text);

	for (long i = 0; same && text[i]; i++)
		same = got[i] == text[i];
	return same;
}

static long create(const char *path)
{
	return CALL(open, path, O_RDWR | O_CREAT, 0700);
}

static long open_file(const char *path)
{
	return CALL(open, path, O_RDONLY);
}

static int pipe_ends[2], pair[2];
static long counter, poller, signals, timer, watcher, leased, memory, master, slave;
static long listener, client, datagram, messages, semaphores, queue, zombie, sleeper;
static char *shared, *anonymous;
static int *segment;
static int posix_timer, thread_gate, thread_alive = 1;
static aio_context_t context;
static struct sockaddr_in address = { .sin_family = AF_INET };

static void make_files(void)
{
	long note = create("/note");

	say(note, "note");
	CALL(setxattr, "/note", "user.colour", "red", 3);
	CALL(link, "/note", "/twin");
	CALL(symlink, "note", "/link");
	CALL(flock, note, LOCK_EX);
	CALL(fcntl, note, F_SETLK, (&(struct flock){ .l_type = F_WRLCK, .l_len = 2 }));
	CALL(unlink, "/lower/removed");
	CALL(rename, "/lower/moved", "/lower/arrived");
	say(CALL(open, "/lower/edited", O_WRONLY | O_APPEND), "+");
	CALL(fcntl, open_file("/lower"), F_NOTIFY, DN_ATTRIB);
	leased = create("/leased");
	CALL(fcntl, leased, F_SETLEASE, F_WRLCK);
	watcher = CALL(inotify_init1, IN_NONBLOCK);
	CALL(inotify_add_watch, watcher, "/tmp", IN_DELETE);
	create("/tmp/unlinked");
	CALL(unlink, "/tmp/unlinked");
	open_file("/proc/self/ns/uts");
	open_file("/proc/self/status");

	memory = CALL(memfd_create, "memory", MFD_ALLOW_SEALING);
	CALL(ftruncate, memory, PAGE);
	CALL(fcntl, memory, F_ADD_SEALS, F_SEAL_GROW);
	shared = (char *)CALL(mmap, 0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, memory);
	anonymous =
		(char *)CALL(mmap, 0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	*shared = *anonymous = 's';
}

static void check_files(void)
{
	char text[64] = "";

	EXPECT(reads(open_file("/link"), "note"));
	EXPECT(TRY(getxattr, "/twin", "user.colour", text, sizeof(text)) == 3);
	EXPECT(TRY(flock, open_file("/twin"), LOCK_EX | LOCK_NB) < 0);
	EXPECT(TRY(access, "/lower/removed") == NO_SUCH_FILE);
	EXPECT(reads(open_file("/lower/arrived"), "moved"));
	EXPECT(reads(open_file("/lower/edited"), "edited+"));
	EXPECT(TRY(fcntl, leased, F_GETLEASE) == F_WRLCK);
	EXPECT(TRY(read, watcher, text, sizeof(text)) > 0 &&
	       text[sizeof(struct inotify_event)] == 'u');
	EXPECT(TRY(fcntl, memory, F_GET_SEALS) == F_SEAL_GROW);
	shared[1] = 'h';
	EXPECT(TRY(pread64, memory, text, 2) == 2 && text[0] == 's' && text[1] == 'h');
	EXPECT(*anonymous == 's');
}

static void make_events(void)
{
	CALL(pipe2, pipe_ends);
	say(pipe_ends[1], "piped");
	CALL(fcntl, pipe_ends[0], F_SETOWN, 1);
	counter = CALL(eventfd2, 7);
	poller = CALL(epoll_create1, 0);
	CALL(epoll_ctl, poller, EPOLL_CTL_ADD, counter,
	     (&(struct epoll_event){ EPOLLIN, { .u64 = 42 } }));
	CALL(rt_sigprocmask, SIG_BLOCK, &(long){ -1 }, 0, sizeof(long));
	signals = CALL(signalfd4, -1, &(long){ 1L << (SIGUSR1 - 1) }, sizeof(long));
	CALL(kill, 1, SIGUSR1);
	timer = CALL(timerfd_create, CLOCK_MONOTONIC);
	CALL(timerfd_settime, timer, 0, (&(struct itimerspec){ { 5, 0 }, { LATER, 0 } }));
	CALL(timer_create, CLOCK_MONOTONIC, 0, &posix_timer);
	CALL(timer_settime, posix_timer, 0, (&(struct itimerspec){ { 6, 0 }, { LATER, 0 } }));
	master = CALL(open, "/dev/ptmx", O_RDWR);
	CALL(ioctl, master, TIOCSPTLCK, &(int){ 0 });
	slave = CALL(ioctl, master, TIOCGPTPEER, O_RDWR | O_NOCTTY);
	say(master, "half");
}

static void check_events(void)
{
	struct epoll_event event = { 0 };
	struct itimerspec time = { 0 };
	int info[32] = { 0 };

	EXPECT(reads(pipe_ends[0], "piped"));
	EXPECT(TRY(epoll_wait, poller, &event, 1) == 1 && event.data.u64 == 42);
	EXPECT(TRY(read, counter, info, sizeof(info)) > 0 && info[0] == 7);
	EXPECT(TRY(read, signals, info, sizeof(info)) > 0 && info[0] == SIGUSR1);
	EXPECT(TRY(timerfd_gettime, timer, &time) == 0 && time.it_interval.tv_sec == 5);
	EXPECT(TRY(timer_gettime, posix_timer, &time) == 0 && time.it_interval.tv_sec == 6);
	say(master, " a line\n");
	EXPECT(reads(slave, "half a line\n"));
}

static struct {
	struct cmsghdr header;
	int fd;
} rights = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS }, 0 };
static char byte;
static struct iovec one_byte = { &byte, 1 };
static struct msghdr letter = { .msg_iov = &one_byte,
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = sizeof(rights) };

static void make_sockets(void)
{
	struct ip_mreq group = { { __builtin_bswap32(INADDR_ALLRTRS_GROUP) },
				 { __builtin_bswap32(INADDR_LOOPBACK) } };

	CALL(socketpair, AF_UNIX, SOCK_DGRAM, 0, pair);
	rights.fd = (int)open_file("/note");
	CALL(sendmsg, pair[0], &letter);
	CALL(close, rights.fd);
	CALL(bind, CALL(socket, AF_UNIX, SOCK_STREAM), (&(struct sockaddr_un){ AF_UNIX, "/named" }),
	     sizeof(struct sockaddr_un));

	address.sin_addr = group.imr_interface;
	address.sin_port = __builtin_bswap16(7000);
	listener = CALL(socket, AF_INET, SOCK_STREAM);
	CALL(bind, listener, &address, sizeof(address));
	CALL(listen, listener, 4);
	client = CALL(socket, AF_INET, SOCK_STREAM);
	CALL(setsockopt, client, SOL_TCP, TCP_KEEPIDLE, &(int){ 77 }, sizeof(int));
	CALL(connect, client, &address, sizeof(address));
	say(client, "streamed");
	datagram = CALL(socket, AF_INET, SOCK_DGRAM);
	CALL(bind, datagram, &address, sizeof(address));
	CALL(connect, datagram, &address, sizeof(address));
	CALL(setsockopt, datagram, SOL_IP, IP_ADD_MEMBERSHIP, &group, sizeof(group));
	say(datagram, "sent");
	CALL(sendto, datagram, "cork", 4, MSG_MORE);
	CALL(socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
}

static void check_sockets(void)
{
	int idle = 0;

	EXPECT(TRY(recvmsg, pair[1], &letter) == 1 && reads(rights.fd, "note"));
	EXPECT(reads(CALL(accept, listener), "streamed"));
	CALL(getsockopt, client, SOL_TCP, TCP_KEEPIDLE, &idle, &(int){ sizeof(idle) });
	EXPECT(idle == 77);
	say(datagram, "ed");
	EXPECT(reads(datagram, "sent") && reads(datagram, "corked"));
}

static void make_ipc(void)
{
	messages = CALL(msgget, 1234, IPC_CREAT | 0600);
	CALL(msgsnd, messages, ((long[]){ 7, 42 }), sizeof(long));
	semaphores = CALL(semget, IPC_PRIVATE, 2, 0600);
	CALL(semop, semaphores, (&(struct sembuf){ 1, 3, SEM_UNDO }), 1);
	segment = (int *)CALL(shmat, CALL(shmget, IPC_PRIVATE, PAGE, 0600));
	queue = CALL(mq_open, "queue", O_RDWR | O_CREAT, 0600,
		     (&(struct mq_attr){ .mq_maxmsg = 2, .mq_msgsize = 8 }));
	CALL(mq_timedsend, queue, "queued", 6, 3);
	CALL(mq_notify, queue, (&(struct sigevent){ .sigev_signo = SIGUSR2 }));
	CALL(io_setup, 4, &context);
}

static void check_ipc(void)
{
	long message[2] = { 0 };

	EXPECT(TRY(msgrcv, messages, message, sizeof(long), 7) > 0 && message[1] == 42);
	EXPECT(TRY(semctl, semaphores, 1, GETVAL) == 3);
	EXPECT(TRY(mq_timedreceive, queue, message, sizeof(message)) == 6);
	EXPECT(TRY(io_destroy, context) == 0);
}

static void wait_while(int *word, int value)
{
	while (__atomic_load_n(word, __ATOMIC_SEQ_CST) == value)
		TRY(futex, word, FUTEX_WAIT, value);
}

static void release(int *word)
{
	*word = 1;
	CALL(futex, word, FUTEX_WAKE, 1);
}

static void run_thread(void)
{
	wait_while(&thread_gate, 0);
	TRY(exit, 0);
}

static void start_thread(void)
{
	static _Alignas(16) char stack[4 * PAGE];
	register int *cleared __asm__("r10") = &thread_alive;
	long number = SYS_clone;

	__asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; call *%%rbx; 1:"
			 : "+a"(number)
			 : "D"(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
			       CLONE_CHILD_CLEARTID),
			   "S"(stack + sizeof(stack)), "r"(cleared), "b"(run_thread)
			 : "rcx", "r11", "memory");
}

static void make_processes(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | REFUSED),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (!(zombie = CALL(fork, 0)))
		TRY(exit, 5);
	CALL(waitid, P_PID, zombie, 0, WEXITED | WNOWAIT);
	if (!(sleeper = CALL(fork, 0))) {
		wait_while(segment, 0);
		TRY(exit, 6);
	}
	sleeper = CALL(pidfd_open, sleeper);
	CALL(setgroups, 1, &(int){ 77 });
	CALL(prctl, PR_SET_NO_NEW_PRIVS, 1);
	CALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, (&(struct sock_fprog){ 4, filter }));
	start_thread();
}

static void check_processes(void)
{
	siginfo_t info = { 0 };
	int group = 0;

	EXPECT(TRY(waitid, P_PID, zombie, &info, WEXITED) == 0 && info.si_status == 5);
	release(segment);
	EXPECT(TRY(waitid, P_PIDFD, sleeper, &info, WEXITED) == 0 && info.si_status == 6);
	release(&thread_gate);
	wait_while(&thread_alive, 1);
	EXPECT(TRY(getgroups, 1, &group) == 1 && group == 77);
	EXPECT(TRY(getppid, 0) == -REFUSED);
}

/* Runs from a copy that the snapshot holds, so that a restore needs no file of this build. */
static void move_into_sandbox(void)
{
	long copy = create("/tmp/sample");

	CALL(sendfile, copy, CALL(open, "/sample", O_CLOEXEC), 0, LATER);
	CALL(close, copy);
	CALL(execve, "/tmp/sample", ((const char *[]){ "sample", "run", 0 }));
}

/* Its argument is the stack as execve() left it: a count, and then the arguments. */
__attribute__((used)) static void start(char **stack)
{
	if (!stack[2])
		move_into_sandbox();
	if (*stack[2] == 'l') { /* linger: what a narrowed exec leaves behind */
		CALL(close_range, 0, 2);
		TRY(exit, CALL(fork, 0) ? 0 : TRY(pause, 0));
	}
	make_files();
	make_events();
	make_sockets();
	make_ipc();
	make_processes();
	say(1, "ready\n");
	while (TRY(access, "/mnt/go") < 0)
		TRY(nanosleep, &(struct timespec){ .tv_nsec = 10000000 });
	check_files();
	check_events();
	check_sockets();
	check_ipc();
	check_processes();
	say(1, "all kept\n");
	TRY(exit_group, 0);
}

__asm__(".globl _start; _start: mov %rsp, %rdi; call start");
