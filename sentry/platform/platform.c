/* Start-up: the zygote is a process that runs nothing. It has the stub, the filter, an empty root
 * and no capability, and every guest descends from a fork of it. */
#include "base/auto.h"
#include "base/loop.h"
#include "platform/filter.h"
#include "platform/lanes.h"
#include "platform/stub_file.h"
#include "platform/xstate.h"

#include <asm/hwcap2.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV /* Linux 5.19 */
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

#define LISTENER_FLAGS (SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)

struct lanes lanes = { .listener = -1, .loan_sender = -1, .loan_receiver = -1 };

int platform_open_proc(pid_t host_pid, const char *name, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "%d/%s", host_pid, name);

	int fd = openat(lanes.procfs, path, flags | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* Without this flag a reply can be lost, and a call run twice. */
static bool host_has_notify(void)
{
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, LISTENER_FLAGS, NULL) < 0 &&
	       errno == EFAULT;
}

static int drop_privileges(void)
{
	cap_t none = cap_init();

	/* With no_new_privs, exec gives root nothing that it has dropped. */
	if (!none || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -1;
	for (int cap = 0; prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) == 0; cap++)
		;
	return cap_set_proc(none);
}

static int place_descriptors(void)
{
	int last = lanes.notify ? STUB_PROGRAM_FD : STUB_SOCKET_FD;
	int program = fcntl(lanes.program, F_DUPFD, STUB_SOCKET_FD + 1);

	if (!lanes.notify &&
	    dup2(fcntl(lanes.loan_receiver, F_DUPFD, STUB_SOCKET_FD + 1), STUB_SOCKET_FD) < 0)
		return -1;
	if (dup2(program, STUB_PROGRAM_FD) < 0 || close_range(0, STUB_PROGRAM_FD - 1, 0) < 0)
		return -1;
	return close_range(last + 1, ~0U, 0);
}

/* Exits with errno. A guest that blocked or ignored a fault's signal would die unheard. */
static _Noreturn void become_zygote(int empty_root, int gate)
{
	static char *const argv[] = { "picket-guest", NULL };
	sigset_t none;
	char byte;

	/* A guest that took the CPU as soon as it was answered would leave the sentry waiting in
	 * line behind it, deaf to the others. It is only slower if this fails. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	sigemptyset(&none);
	for (int signo = 1; signo < NSIG; signo++)
		signal(signo, SIG_DFL);
	if (prctl(PR_SET_DUMPABLE, 1) == 0 && write(gate, "", 1) == 1 &&
	    read(gate, &byte, 1) == 1 && sigprocmask(SIG_SETMASK, &none, NULL) == 0 &&
	    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0 && setsid() >= 0 &&
	    fchdir(empty_root) == 0 && chroot(".") == 0 && drop_privileges() == 0 &&
	    place_descriptors() == 0)
		syscall(SYS_execveat, STUB_PROGRAM_FD, "", argv, argv + 1, AT_EMPTY_PATH);
	_exit(errno);
}

static int await_zygote(struct thread *zygote, int wanted)
{
	int status;

	if (waitpid(zygote->tid, &status, __WALL) < 0)
		return -errno;
	if (WIFEXITED(status) && WEXITSTATUS(status))
		return -WEXITSTATUS(status);
	if (status != wanted)
		return -EPROTO;
	return ptrace(PTRACE_GETREGS, zygote->tid, NULL, &zygote->regs) < 0 ? -errno : 0;
}

static int start_zygote(int empty_root)
{
	int gate[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
		return -errno;

	AUTO(close) int ours = gate[0];
	pid_t pid = fork();
	if (pid == 0)
		become_zygote(empty_root, gate[1]);
	close(gate[1]);
	if (pid < 0 || read(ours, &byte, 1) < 0 ||
	    ptrace(PTRACE_SEIZE, pid, NULL, TRACE_OPTIONS | PTRACE_O_TRACEEXIT) < 0 ||
	    write(ours, "", 1) < 0)
		return -errno;

	struct thread *zygote = thread_new(pid);
	if (!zygote)
		return -ENOMEM;
	zygote->process = host_process_new(pid, NULL);
	if (!zygote->process)
		return -ENOMEM;
	zygote->cpus = lanes.cpus;
	zygote->stopped = true;
	zygote->inside_host_call = true;
	lanes.zygote = zygote;
	return await_zygote(zygote, W_STOPCODE(SIGTRAP | PTRACE_EVENT_EXEC << 8))
		       ?: xstate_probe(pid);
}

static long call_in_zygote(struct host_call call)
{
	inject_start(lanes.zygote, &call);

	int result = await_zygote(lanes.zygote, W_STOPCODE(SIGTRAP));
	return result < 0 ? result : (long)lanes.zygote->regs.rax;
}

/* The listener is born in the first slot, which must be empty before any guest is. */
static int take_listener(int number)
{
	AUTO(close) int zygote = (int)syscall(SYS_pidfd_open, lanes.zygote->tid, 0);

	lanes.listener = zygote < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, zygote, number, 0);
	if (lanes.listener < 0)
		return -errno;
	notify_init();
	return (int)call_in_zygote((struct host_call){
		.number = SYS_close_range, .args = { HOST_SLOT_FIRST, HOST_SLOTS - 1 } });
}

static int load_filter(const struct sock_fprog *program)
{
	size_t size = program->len * sizeof(struct sock_filter);
	uint64_t code = align_down(lanes.zygote->regs.rsp - size, sizeof(uint64_t));
	uint64_t header = code - sizeof(struct sock_fprog);
	struct sock_fprog filter = { program->len, (void *)code };

	if (host_copy(lanes.zygote, true, program->filter, code, size) < 0 ||
	    host_copy(lanes.zygote, true, &filter, header, sizeof(filter)) < 0)
		return -EFAULT;

	long result = call_in_zygote((struct host_call){
		.number = SYS_seccomp,
		.args = { SECCOMP_SET_MODE_FILTER, lanes.notify ? LISTENER_FLAGS : 0, header } });
	return result >= 0 && lanes.notify ? take_listener((int)result) : (int)result;
}

static int open_channels(void)
{
	sigset_t child;
	int pair[2];

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &child, NULL);
	lanes.child_signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
	if (lanes.child_signals < 0)
		return -errno;
	if (lanes.notify)
		return 0;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	lanes.loan_sender = pair[0];
	lanes.loan_receiver = pair[1];
	return 0;
}

static int choose_lanes(const struct platform_config *config, struct error *error)
{
	lanes.notify = config->kind != PLATFORM_KIND_PTRACE && host_has_notify();
	if (config->kind == PLATFORM_KIND_NOTIFY && !lanes.notify)
		return error_set(error, -ENOSYS,
				 "the notify platform needs Linux 5.19: use --platform ptrace");
#ifndef WITHOUT_MAILBOX
	lanes.mailbox = config->mailbox && lanes.notify && (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE);
#endif
	lanes.trace_direct = config->trace_direct;
	lanes.restored = config->restored;
	lanes.procfs = config->procfs;
	sched_getaffinity(0, sizeof(lanes.cpus), &lanes.cpus);
	lanes.cpu_count = CPU_COUNT(&lanes.cpus);
	return 0;
}

int platform_prepare(const struct platform_config *config, struct error *error)
{
	int result = choose_lanes(config, error);

	if (result < 0)
		return result;
	lanes.program = stub_file_make(error);
	return lanes.program;
}

int platform_start(int empty_root, struct error *error)
{
	int result = open_channels();

	if (result == 0)
		result = start_zygote(empty_root);
	if (result < 0)
		return error_wrap(error, result, "starting and tracing the first guest process");

	result = load_filter(&guest_filters[(lanes.notify ? FILTER_NOTIFY : 0) |
					    (lanes.trace_direct ? 0 : FILTER_DIRECT) |
					    (lanes.restored ? FILTER_RESTORED : 0)]);
	if (result < 0)
		return error_wrap(error, result, "loading the guests' seccomp filter");
	loop_set_wait(spin_wait);
	return 0;
}

pid_t platform_zygote_pid(void)
{
	return lanes.zygote->tid;
}
