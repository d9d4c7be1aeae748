/* Which calls the stub carries. */
#include "platform/carried.h"

#include "platform/filter.h"
#include "platform/lanes.h"

#include <limits.h>
#include <sys/syscall.h>

/* Those that need the registers, such as clone and rt_sigreturn, would gain nothing. */
static const short worth_carrying[] = {
	SYS_newfstatat,
	SYS_close,
	SYS_read,
	SYS_openat,
	SYS_write,
	SYS_mmap,
	SYS_epoll_ctl,
	SYS_fcntl,
	SYS_ioctl,
	SYS_getdents64,
	SYS_lseek,
	SYS_pwrite64,
	SYS_pread64,
	SYS_rt_sigaction,
	SYS_rt_sigprocmask,
	SYS_brk,
	SYS_fstat,
	SYS_stat,
	SYS_lstat,
	SYS_statx,
	SYS_open,
	SYS_readlink,
	SYS_access,
	SYS_munmap,
	SYS_mprotect,
	SYS_futex,
	SYS_epoll_wait,
	SYS_epoll_pwait,
	SYS_recvfrom,
	SYS_sendto,
	SYS_recvmsg,
	SYS_sendmsg,
	SYS_readv,
	SYS_writev,
	SYS_poll,
	SYS_ppoll,
	SYS_pselect6,
	SYS_wait4,
	SYS_getpid,
	SYS_gettid,
	SYS_getuid,
	SYS_geteuid,
	SYS_getgid,
	SYS_getegid,
	SYS_getppid,
	SYS_dup,
	SYS_dup2,
	SYS_dup3,
	SYS_pipe2,
	SYS_set_robust_list,
	SYS_set_tid_address,
	SYS_rseq,
	SYS_prlimit64,
	SYS_getrandom,
	SYS_exit_group,
	SYS_unlink,
	SYS_unlinkat,
	SYS_mkdir,
	SYS_mkdirat,
	SYS_rmdir,
	SYS_rename,
	SYS_renameat,
	SYS_renameat2,
	SYS_link,
	SYS_linkat,
	SYS_symlink,
	SYS_symlinkat,
	SYS_readlinkat,
	SYS_faccessat,
	SYS_faccessat2,
	SYS_utimensat,
	SYS_chmod,
	SYS_fchmod,
	SYS_fchmodat,
	SYS_chown,
	SYS_fchown,
	SYS_lchown,
	SYS_fchownat,
	SYS_fadvise64,
	SYS_copy_file_range,
	SYS_sendfile,
	SYS_fsync,
	SYS_fdatasync,
	SYS_ftruncate,
	SYS_flistxattr,
	SYS_llistxattr,
	SYS_listxattr,
	SYS_fgetxattr,
	SYS_lgetxattr,
	SYS_getxattr,
	SYS_fsetxattr,
	SYS_setxattr,
	SYS_removexattr,
	SYS_getcwd,
	SYS_chdir,
	SYS_fchdir,
	SYS_umask,
	SYS_flock,
	SYS_statfs,
	SYS_fstatfs,
	SYS_clock_nanosleep,
	SYS_nanosleep,
	SYS_clock_gettime,
	SYS_getrusage,
	SYS_times,
	SYS_socket,
	SYS_socketpair,
	SYS_connect,
	SYS_accept,
	SYS_accept4,
	SYS_bind,
	SYS_listen,
	SYS_shutdown,
	SYS_setsockopt,
	SYS_getsockopt,
	SYS_getsockname,
	SYS_getpeername,
	SYS_preadv,
	SYS_pwritev,
	SYS_kill,
	SYS_tgkill,
	SYS_sigaltstack,
	SYS_prctl,
	SYS_uname,
	SYS_sysinfo,
	SYS_getpgrp,
	SYS_setpgid,
	SYS_sched_getaffinity,
	SYS_madvise,
	SYS_mremap,
	SYS_sched_yield,
	SYS_waitid,
	SYS_splice,
	SYS_sync_file_range,
	SYS_fallocate,
	SYS_sendmmsg,
	SYS_recvmmsg,
	SYS_epoll_pwait2,
	SYS_eventfd2,
	SYS_timerfd_settime,
	SYS_select,
	SYS_close_range,
	SYS_getgroups,
	SYS_getresuid,
	SYS_getresgid,
	SYS_getpriority,
	SYS_setitimer,
};

/* Only the stub can tell whether an mmap() is for the direct lane. */
static bool goes_direct(int number)
{
	return number != SYS_mmap && !lanes.trace_direct && guest_filter_is_direct(number);
}

int carried_rank(int number)
{
	if (goes_direct(number))
		return -1;
	for (size_t rank = 0; rank < ARRAY_SIZE(worth_carrying); rank++)
		if (worth_carrying[rank] == number)
			return (int)rank;
	return -1;
}

void carried_mark(unsigned char *bitmap)
{
	for (size_t i = 0; i < ARRAY_SIZE(worth_carrying); i++) {
		int number = worth_carrying[i];

		if (!goes_direct(number))
			bitmap[number / CHAR_BIT] |= 1U << number % CHAR_BIT;
	}
}
