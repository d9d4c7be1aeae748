#include "ipc/space.h"

#include <limits.h>

#include "ipc/mqueue.h"
#include "ipc/object.h"

#define SHM_UNLIMITED (UINT64_MAX - (1 << 24))

static const struct {
	uint64_t initial, highest;
} ranges[IPC_LIMITS] = {
	[IPC_MSGMAX] = { 8192, INT_MAX },
	[IPC_MSGMNB] = { 16384, INT_MAX },
	[IPC_MSGMNI] = { 32000, IPC_SLOTS_MAX },
	[IPC_SEMMSL] = { 32000, INT_MAX },
	[IPC_SEMMNS] = { 1024000000, INT_MAX },
	[IPC_SEMOPM] = { 500, INT_MAX },
	[IPC_SEMMNI] = { 32000, IPC_SLOTS_MAX },
	[IPC_SHMMAX] = { SHM_UNLIMITED, UINT64_MAX },
	[IPC_SHMALL] = { SHM_UNLIMITED, UINT64_MAX },
	[IPC_SHMMNI] = { 4096, IPC_SLOTS_MAX },
	[IPC_QUEUES_MAX] = { 256, INT_MAX },
	[IPC_QUEUE_MESSAGES_MAX] = { 10, MQUEUE_MESSAGES_HARD },
	[IPC_QUEUE_MESSAGE_SIZE_MAX] = { 8192, MQUEUE_MESSAGE_SIZE_HARD },
	[IPC_QUEUE_MESSAGES_DEFAULT] = { 10, MQUEUE_MESSAGES_HARD },
	[IPC_QUEUE_MESSAGE_SIZE_DEFAULT] = { 8192, MQUEUE_MESSAGE_SIZE_HARD },
};

struct ipc_space *ipc_space_new(void)
{
	struct ipc_space *space = calloc(1, sizeof(*space));
	if (!space)
		return NULL;

	space->references = 1;
	list_init(&space->queues);
	for (int limit = 0; limit < IPC_LIMITS; limit++)
		space->limits[limit] = ranges[limit].initial;
	return space;
}

struct ipc_space *ipc_space_get(struct ipc_space *space)
{
	space->references++;
	return space;
}

void ipc_space_put(struct ipc_space *space)
{
	if (!space || --space->references > 0)
		return;
	for (int kind = 0; kind < IPC_KINDS; kind++)
		ipc_table_fini(&space->tables[kind]);
	mqueue_unlink_all(space);
	free(space);
}

int ipc_limit_set(struct ipc_space *space, enum ipc_limit limit, uint64_t value)
{
	if (value > ranges[limit].highest)
		return -EINVAL;
	space->limits[limit] = value;
	return 0;
}

void ipc_space_snapshot(struct snapshot *snapshot, struct ipc_space *space)
{
	static ipc_visit_fn *const visitors[IPC_KINDS] = {
		[IPC_KIND_MESSAGES] = msg_visit,
		[IPC_KIND_SEMAPHORES] = sem_visit,
		[IPC_KIND_MEMORY] = shm_visit,
	};

	SNAPSHOT_FIELD(snapshot, "ipc.limits", space->limits);
	for (int limit = 0; limit < IPC_LIMITS; limit++)
		snapshot_check(snapshot, space->limits[limit] <= ranges[limit].highest,
			       "IPC limit");
	for (int kind = 0; kind < IPC_KINDS; kind++)
		ipc_table_snapshot(snapshot, &space->tables[kind], visitors[kind]);
	mqueue_snapshot_names(snapshot, space);
	if (snapshot_has(snapshot, "ipc.rmid_forced"))
		snapshot_bool(snapshot, &space->removes_unused);
}
