#include "mm/batch.h"

#include <sys/mman.h>
#include <sys/syscall.h>

int batch_flush(struct map_batch *batch)
{
	struct host_loan loans[HOST_SLOTS];

	for (size_t slot = 0; slot < HOST_SLOTS; slot++)
		loans[slot] = slot < batch->source_count ? batch->sources[slot].loan
							 : (struct host_loan){ .fd = -1 };
	if (batch->result >= 0)
		batch->result =
			thread_host_calls(batch->task->thread, batch->calls, batch->call_count,
					  batch->source_count ? loans : NULL);
	for (size_t slot = 0; slot < batch->source_count; slot++) {
		if (batch->result >= 0 && batch->sources[slot].file)
			batch->result = mm_note_source(batch->task->mm, &batch->sources[slot]);
		map_source_close(&batch->sources[slot]);
	}
	batch->source_count = 0;
	batch->call_count = 0;
	return (int)MIN(batch->result, 0);
}

void batch_call(struct map_batch *batch, struct host_call call)
{
	if (batch->call_count == HOST_CALLS_MAX)
		batch_flush(batch);
	batch->calls[batch->call_count++] = call;
}

static size_t slot_of(const struct map_batch *batch, int fd)
{
	size_t slot = 0;

	while (slot < batch->source_count && batch->sources[slot].loan.fd != fd)
		slot++;
	return slot;
}

void batch_map_source(struct map_batch *batch, uint64_t address, size_t length, int prot, int flags,
		      const struct map_source *source, int64_t offset)
{
	bool anonymous = source->loan.fd < 0;

	if (batch->call_count == HOST_CALLS_MAX ||
	    (!anonymous && slot_of(batch, source->loan.fd) == HOST_SLOTS))
		batch_flush(batch);

	size_t slot = anonymous ? 0 : slot_of(batch, source->loan.fd);
	if (!anonymous && slot == batch->source_count)
		batch->sources[batch->source_count++] = *source;
	batch->task->mm->has_shared |= (flags & MAP_SHARED) != 0;
	batch_call(batch, (struct host_call){
				  .number = SYS_mmap,
				  .args = { address, length, prot,
					    flags | MAP_FIXED | (anonymous ? MAP_ANONYMOUS : 0),
					    HOST_SLOT_FIRST + slot, offset } });
}

void batch_map_host(struct map_batch *batch, uint64_t address, size_t length, int prot, int flags,
		    int host_fd, int64_t offset)
{
	batch_map_source(batch, address, length, prot, flags,
			 &(struct map_source){ .loan.fd = host_fd }, offset);
}

static const struct map_source *private_source_of(const struct map_batch *batch,
						  const struct file *file)
{
	for (size_t slot = 0; slot < batch->source_count; slot++)
		if (batch->sources[slot].file == file && !batch->sources[slot].patched &&
		    !batch->sources[slot].shared)
			return &batch->sources[slot];
	return NULL;
}

void batch_map_file(struct map_batch *batch, uint64_t address, size_t length, int prot, int flags,
		    struct file *file, int64_t offset)
{
	bool shared = flags & MAP_SHARED;
	struct map_source plain = { 0 };
	struct map_source patched;

	/* A flush closes the sources, so none may happen once one has been chosen. */
	if (batch->call_count == HOST_CALLS_MAX)
		batch_flush(batch);

	const struct map_source *known = shared ? NULL : private_source_of(batch, file);
	if (batch->result >= 0 && !known)
		batch->result =
			map_source_open(&plain, batch->task, file, offset, length, prot, shared);
	if (batch->result < 0) {
		map_source_close(&plain);
	} else if (map_source_patched(batch->task->mm, &patched, known ? known : &plain, offset,
				      length, prot)) {
		map_source_close(&plain);
		batch_map_source(batch, address, length, prot, flags, &patched, offset);
	} else {
		batch_map_source(batch, address, length, prot, flags, known ? known : &plain,
				 offset);
	}
}
