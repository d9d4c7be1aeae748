/* Sets up one of each of the kernel's services, waits to be restored from a snapshot, and checks
 * that each has kept its state. /mnt/go appears after the restore. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <mqueue.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int messages, semaphores, segment, pidfd, memory, namespace;
static int *shared;
static mqd_t queue;
static timer_t timer;
static aio_context_t context;
static clock_t cpu_before;

static void expect(int holds, const char *what)
{
	if (!holds) {
		printf("lost: %s\n", what);
		exit(1);
	}
}

#define EXPECT(condition) expect(condition, #condition)

/* The child holds a semaphore that its exit must give back, and sleeps on a shared futex. */
static void start_child(void)
{
	pid_t child = fork();

	if (child == 0) {
		while (clock() < CLOCKS_PER_SEC / 20)
			continue;
		semop(semaphores, &(struct sembuf){ 0, 3, SEM_UNDO }, 1);
		while (*shared == 0)
			syscall(SYS_futex, shared, FUTEX_WAIT, 0, NULL);
		_exit(*shared);
	}
	pidfd = (int)syscall(SYS_pidfd_open, child, 0);
	while (semctl(semaphores, 0, GETVAL) != 3)
		usleep(1000);
}

static void refuse_call(unsigned number)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code });
}

static void set_up_ipc(void)
{
	const long note[] = { 7, 42 };

	messages = msgget(1234, IPC_CREAT | 0600);
	msgsnd(messages, note, sizeof(long), 0);
	semaphores = semget(IPC_PRIVATE, 1, 0600);
	segment = shmget(IPC_PRIVATE, 4096, 0600);
	shared = shmat(segment, NULL, 0);
	shmctl(segment, IPC_RMID, NULL);
	queue = mq_open("/queue", O_RDWR | O_CREAT, 0600, NULL);
	mq_send(queue, "low", 4, 1);
	mq_send(queue, "high", 5, 2);
	syscall(SYS_io_setup, 4, &context);
}

static void set_up_process(void)
{
	const struct itimerspec often = { { 0, 5000000 }, { 0, 5000000 } };
	sigset_t set;

	memory = open("/proc/self/mem", O_RDONLY);
	namespace = open("/proc/self/ns/pid", O_RDONLY);
	sigfillset(&set);
	sigprocmask(SIG_BLOCK, &set, NULL);
	timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = SIGUSR1 }, &timer);
	timer_settime(timer, 0, &often, NULL);
	alarm(1000);
	setgroups(1, &(gid_t){ 77 });
	setpriority(PRIO_PROCESS, 0, 3);
	setrlimit(RLIMIT_AS, &(struct rlimit){ 1 << 30, 1 << 30 });
	refuse_call(SYS_sched_yield);
	while ((cpu_before = clock()) < CLOCKS_PER_SEC / 20)
		continue;
}

static void check_ipc(void)
{
	static char text[8192];
	struct shmid_ds status;
	struct rusage used;
	siginfo_t info;
	long note[2];

	EXPECT(msgget(1234, 0) == messages);
	EXPECT(msgrcv(messages, note, sizeof(long), 7, IPC_NOWAIT) > 0 && note[1] == 42);
	EXPECT(mq_receive(queue, text, sizeof(text), NULL) == 5);
	EXPECT(mq_receive(mq_open("/queue", O_RDONLY), text, sizeof(text), NULL) == 4);
	EXPECT(shmctl(segment, IPC_STAT, &status) == 0 && status.shm_nattch == 2);
	EXPECT(semctl(semaphores, 0, GETVAL) == 3);

	*shared = 9;
	syscall(SYS_futex, shared, FUTEX_WAKE, 1);
	EXPECT(waitid(P_PIDFD, pidfd, &info, WEXITED) == 0 && info.si_status == 9);
	EXPECT(semctl(semaphores, 0, GETVAL) == 0);
	EXPECT(getrusage(RUSAGE_CHILDREN, &used) == 0 &&
	       (used.ru_utime.tv_sec > 0 || used.ru_utime.tv_usec >= CLOCKS_PER_SEC / 20));
	EXPECT(shmdt(shared) == 0 && shmctl(segment, IPC_STAT, &status) < 0);
	EXPECT(syscall(SYS_io_destroy, context) == 0);
}

static void check_process(void)
{
	gid_t group;
	sigset_t set;
	int copy;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	EXPECT(sigwaitinfo(&set, NULL) == SIGUSR1 && sigwaitinfo(&set, NULL) == SIGUSR1);
	EXPECT(alarm(0) > 800);
	EXPECT(getgroups(1, &group) == 1 && group == 77);
	EXPECT(getpriority(PRIO_PROCESS, 0) == 3);
	EXPECT(mmap(NULL, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
	EXPECT(syscall(SYS_sched_yield) < 0 && errno == EDOM);
	EXPECT(syscall(SYS_getppid) < 0 && errno == EDOM);
	EXPECT(clock() >= cpu_before);
	EXPECT(pread(memory, &copy, sizeof(copy), (off_t)&pidfd) > 0 && copy == pidfd);
	EXPECT(close(namespace) == 0);
}

int main(void)
{
	set_up_ipc();
	refuse_call(SYS_getppid);
	start_child();
	set_up_process();
	close(creat("/tmp/ready", 0600));
	while (access("/mnt/go", F_OK) < 0)
		usleep(10000);
	check_ipc();
	check_process();
	puts("all kept");
	return 0;
}
