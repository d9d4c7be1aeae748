#include "process/servant.h"

#include "fs/hostfs/bulk.h"
#include "kernel/identity.h"
#include "kernel/signal.h"
#include "kernel/uio.h"
#include "kernel/upcalls.h"
#include "kernel/wait.h"
#include "mm/mm.h"
#include "platform/native.h"
#include "process/run.h"
#include "protocol/servant.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct servant {
	struct task *task;
	struct file *requests, *answers;
	uaddr_t input, output; /* in the process's own memory */
};

bool servant_is_named(char *const *argv)
{
	return !*argv[0] && argv[1] && strcmp(argv[1], SERVANT_NAME) == 0;
}

static bool is_file_call(uint32_t number)
{
	static const uint32_t numbers[] = {
		SYS_openat,	      SYS_close,	   SYS_pread64,
		SYS_pwrite64,	      SYS_lseek,	   SYS_ftruncate,
		SYS_getdents64,	      SYS_newfstatat,	   SYS_readlinkat,
		SYS_mkdirat,	      SYS_symlinkat,	   SYS_linkat,
		SYS_unlinkat,	      SYS_renameat,	   SYS_fchmod,
		SYS_fchownat,	      SYS_utimensat,	   SYS_read,
		SYS_fallocate,	      SYS_copy_file_range, SYS_llistxattr,
		SYS_lgetxattr,	      SYS_flistxattr,	   SYS_fsetxattr,
		SYS_fremovexattr,     SYS_inotify_init1,   SYS_inotify_add_watch,
		SYS_inotify_rm_watch,
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (number == numbers[i])
			return true;
	return false;
}

/* Signals and freezes take effect here, between calls. Returns whether to go on. */
static bool attend(struct task *task)
{
	if (task->attention)
		signal_deliver(task);
	return !task->killed;
}

static bool transfer(const struct servant *servant, struct file *file, struct uio bytes)
{
	struct task *task = servant->task;

	while (bytes.left && attend(task)) {
		long moved = file == servant->requests ? file_read(task, file, &bytes)
						       : file_write(task, file, &bytes);

		if (moved <= 0 && !result_is_restart(moved))
			return false;
	}
	return !bytes.left;
}

static long make_call(const struct servant *servant, const struct servant_request *request)
{
	struct task *task = servant->task;
	long result = -ERESTARTSYS;

	task->call = (struct call){ .number = request->number, .arch = NATIVE_AUDIT_ARCH };
	for (int i = 0; i < SERVANT_ARGS; i++)
		task->call.args[i] =
			request->outputs >> i & 1
				? servant->output.value
				: request->args[i] +
					  (request->inputs >> i & 1 ? servant->input.value : 0);
	while (result_is_restart(result) && attend(task)) {
		task->in_call = true;
		result = upcalls.serve_call(task);
		errands_await();
		task->in_call = false;
	}
	return result;
}

static bool serve_one(const struct servant *servant)
{
	struct task *task = servant->task;
	struct servant_request request;

	if (!transfer(servant, servant->requests, uio_local(&request, sizeof(request))) ||
	    MAX(request.input_size, request.output_size) > SERVANT_BUFFER_SIZE ||
	    !transfer(servant, servant->requests,
		      uio_guest(task, servant->input, request.input_size)))
		return false;

	struct servant_answer answer = { is_file_call(request.number) ? make_call(servant, &request)
								      : -ENOSYS };
	return !task->killed &&
	       transfer(servant, servant->answers, uio_local(&answer, sizeof(answer))) &&
	       transfer(servant, servant->answers,
			uio_guest(task, servant->output,
				  servant_output_size(&request, answer.result)));
}

/* As an exec would, for any user but root. One that is left with a capability is put out of reach
 * of its user's signals, by a real id of root. */
static int drop_capabilities(struct task *task)
{
	struct cred cred = *task->cred;

	if (cred.euid != 0)
		cred.cap_effective = cred.cap_permitted = cred.cap_ambient;
	if (cred.cap_effective)
		cred.uid = cred.suid = 0;
	return task_adopt_cred(task, &cred);
}

/* Guests cannot reach its streams or its memory, unless they may trace any process. */
void servant_run(struct task *task)
{
	AUTO(file_put) struct file *requests = fdtable_get(task->fds, STDIN_FILENO);
	AUTO(file_put) struct file *answers = fdtable_get(task->fds, STDOUT_FILENO);
	bool is_fit = requests && answers && drop_capabilities(task) == 0;

	task->process->undumpable = true;
	strcpy(task->comm, SERVANT_NAME);
	fdtable_close(task->fds, STDIN_FILENO);
	fdtable_close(task->fds, STDOUT_FILENO);
	fdtable_close(task->fds, STDERR_FILENO);

	long memory = mm_map(task, 0, 2 * SERVANT_BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE,
			     NULL, 0);
	struct servant servant = { task, requests, answers, uaddr(memory),
				   uaddr(memory + SERVANT_BUFFER_SIZE) };

	while (is_fit && memory > 0 && serve_one(&servant))
		fiber_give_way();
	process_terminate(task->process, 0);
}
