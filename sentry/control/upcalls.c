#include "kernel/upcalls.h"

#include "control/guest_run.h"
#include "fs/dev/dev.h"
#include "fs/pipe/pipe.h"
#include "fs/tmpfs/memfd.h"
#include "mm/orphan.h"
#include "syscall/decode.h"
#include "syscall/dispatch.h"

const struct upcalls upcalls = {
	.serve_call = dispatch_call,
	.program_spawned = decode_spawn,
	.limit_met = guest_run_report_limit,
	.open_device = dev_open,
	.open_fifo = pipe_open_fifo,
	.inode_gone = orphan_note,
	.hidden_mount = memfd_mount,
};
