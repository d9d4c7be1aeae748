/* The upcalls of the unit tests and the fuzzers, which have files but no warden and no guest. */
#include "kernel/upcalls.h"

#include "fs/dev/dev.h"
#include "fs/pipe/pipe.h"
#include "fs/tmpfs/memfd.h"
#include "mm/orphan.h"

static void tell_nobody(UNUSED struct task *task, UNUSED const char *limit)
{
}

const struct upcalls upcalls = {
	.limit_met = tell_nobody,
	.open_device = dev_open,
	.open_fifo = pipe_open_fifo,
	.inode_gone = orphan_note,
	.hidden_mount = memfd_mount,
};
