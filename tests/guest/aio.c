/* Native asynchronous I/O. */
#include "harness.h"

#include <linux/aio_abi.h>
#include <sys/eventfd.h>

static aio_context_t context_new(void)
{
	aio_context_t context = 0;

	if (syscall(SYS_io_setup, 8, &context) < 0 && errno == ENOSYS)
		test_skip("this kernel has no native asynchronous I/O");
	CHECK(context != 0);
	return context;
}

TEST(a_write_completes_and_is_counted)
{
	aio_context_t context = context_new();
	struct iocb request = {
		.aio_data = 42,
		.aio_lio_opcode = IOCB_CMD_PWRITE,
		.aio_fildes = CHECK_OK(creat("file", 0600)),
		.aio_buf = (uintptr_t) "hello",
		.aio_nbytes = 5,
		.aio_flags = IOCB_FLAG_RESFD,
		.aio_resfd = CHECK_OK(eventfd(0, 0)),
	};
	struct iocb *list = &request;
	struct io_event event;
	eventfd_t count;

	CHECK_EQ(syscall(SYS_io_submit, context, 1, &list), 1);
	CHECK_OK(eventfd_read(request.aio_resfd, &count));
	CHECK_EQ(count, 1);
	CHECK_EQ(syscall(SYS_io_getevents, context, 1, 4, &event, NULL), 1);
	CHECK(event.data == 42 && event.res == 5 && event.obj == (uintptr_t)&request);
	CHECK_STR(read_file("file"), "hello");

	request.aio_rw_flags = 1 << 30;
	CHECK_ERRNO(syscall(SYS_io_submit, context, 1, &list), EOPNOTSUPP);
	request.aio_rw_flags = 0;
	request.aio_lio_opcode = IOCB_CMD_PREAD;
	CHECK_ERRNO(syscall(SYS_io_submit, context, 1, &list), EBADF);
}

TEST(an_empty_context_times_out)
{
	aio_context_t context = context_new();
	struct io_event event;

	CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){ 0, 1000 }),
		 0);
	CHECK_OK(syscall(SYS_io_destroy, context));
	CHECK_ERRNO(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), EINVAL);
}

TEST(a_request_that_is_not_running_cannot_be_cancelled)
{
	aio_context_t context = context_new();
	struct iocb request = { 0 };
	struct io_event event;

	CHECK_ERRNO(syscall(SYS_io_cancel, context, &request, &event), EINVAL);
	CHECK_ERRNO(syscall(SYS_io_cancel, context, bad_pointer, &event), EFAULT);
}

static void do_nothing(int signo)
{
}

TEST(a_wait_with_a_mask_lets_a_pending_signal_in)
{
	aio_context_t context = context_new();
	sigset_t blocked, none;
	struct {
		const sigset_t *set;
		size_t size;
	} mask = { &none, sizeof(uint64_t) };
	struct io_event event;

	signal(SIGUSR1, do_nothing);
	sigemptyset(&none);
	sigfillset(&blocked);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	raise(SIGUSR1);
	CHECK_ERRNO(syscall(SYS_io_pgetevents, context, 1, 1, &event, NULL, &mask), EINTR);
	CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGUSR1));
}
