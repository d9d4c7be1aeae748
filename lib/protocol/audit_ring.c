#include "protocol/audit_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/auto.h"
#include "base/channel.h"
#include "base/cpu.h"

/* A consumer that is awake looks at the ring on a timer. It is also rung each
 * time that this much has been produced, so that a burst does not fill the ring. */
enum {
	NUDGE_BYTES = AUDIT_RING_CAPACITY / 2
};

enum {
	PREFETCH_BYTES = 448 /* most records are shorter */
};

int audit_ring_create(void)
{
	AUTO(close) int fd = memfd_create("picket-audit", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;

	/* A producer that could shrink the memory could fault the consumer. */
	if (ftruncate(fd, sizeof(struct audit_ring_memory)) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return -errno;
	return fd_take(&fd);
}

int audit_ring_init(struct audit_ring *ring, int memory_fd, int bell)
{
	void *memory =
		mmap(NULL, sizeof(*ring->memory), PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, 0);
	if (memory == MAP_FAILED)
		return -errno;

	*ring = (struct audit_ring){ .memory = memory, .bell = bell };
	return 0;
}

void audit_ring_fini(struct audit_ring *ring)
{
	if (!ring->memory)
		return;
	munmap(ring->memory, sizeof(*ring->memory));
	close(ring->bell);
	ring->memory = NULL;
}

/* A full socket has been rung already, so only a closed one is a failure. */
static int bell_ring(int bell)
{
	char stroke = 0;
	int result = channel_send(bell, &stroke, sizeof(stroke), NULL, 0, MSG_DONTWAIT);

	return result == -EAGAIN ? 0 : result;
}

static int bell_hear(int bell, int flags)
{
	char stroke;
	ssize_t size = channel_receive(bell, &stroke, sizeof(stroke), NULL, flags);

	if (size < 0)
		return (int)size;
	return size ? 0 : -EPIPE;
}

static size_t bytes_before_wrap(uint64_t position, size_t size)
{
	size_t room = AUDIT_RING_CAPACITY - position % AUDIT_RING_CAPACITY;

	return size < room ? size : room;
}

static bool has_room(const struct audit_ring *ring, size_t size)
{
	uint64_t used = ring->position - atomic_load(&ring->memory->consumed);

	return used == 0 ||
	       used + size + atomic_load(&ring->memory->withheld) <= AUDIT_RING_CAPACITY;
}

static int wait_for_room(struct audit_ring *ring, size_t size)
{
	while (!has_room(ring, size)) {
		atomic_store(&ring->memory->producer_asleep, true);
		if (has_room(ring, size))
			break;

		int result = bell_ring(ring->bell) ?: bell_hear(ring->bell, 0);
		if (result < 0)
			return result;
	}
	return 0;
}

int audit_ring_put(struct audit_ring *ring, const void *record, size_t size)
{
	struct audit_ring_memory *memory = ring->memory;

	int result = wait_for_room(ring, size);
	if (result < 0)
		return result;

	size_t first = bytes_before_wrap(ring->position, size);
	memcpy(memory->bytes + ring->position % AUDIT_RING_CAPACITY, record, first);
	memcpy(memory->bytes, (const uint8_t *)record + first, size - first);

	bool nudge = ring->position / NUDGE_BYTES != (ring->position + size) / NUDGE_BYTES;
	ring->position += size;
	atomic_store(&memory->produced, ring->position);
	/* The consumer's CPU has the next lines. Without this, the store above waits for them. */
	cpu_prefetch_for_write(memory->bytes + ring->position % AUDIT_RING_CAPACITY,
			       bytes_before_wrap(ring->position, PREFETCH_BYTES));

	if (atomic_load(&memory->consumer_asleep))
		nudge |= atomic_exchange(&memory->consumer_asleep, false);
	return nudge ? bell_ring(ring->bell) : 0;
}

static void copy_out(const struct audit_ring *ring, void *to, size_t size)
{
	size_t first = bytes_before_wrap(ring->position, size);

	memcpy(to, ring->memory->bytes + ring->position % AUDIT_RING_CAPACITY, first);
	memcpy((uint8_t *)to + first, ring->memory->bytes, size - first);
}

ssize_t audit_ring_take(struct audit_ring *ring, void *record, size_t capacity)
{
	uint64_t available = atomic_load(&ring->memory->produced) - ring->position;
	uint32_t size;

	if (available == 0)
		return 0;
	if (available < sizeof(size) || available > AUDIT_RING_CAPACITY)
		return -EBADMSG;

	copy_out(ring, &size, sizeof(size));
	if (size < sizeof(size) || size > available || size > capacity)
		return -EBADMSG;

	copy_out(ring, record, size);
	ring->position += size;
	return size;
}

void audit_ring_release(struct audit_ring *ring)
{
	atomic_store(&ring->memory->consumed, ring->position);
	/* A producer that has died shows as the bell's end of file. */
	if (atomic_exchange(&ring->memory->producer_asleep, false))
		(void)bell_ring(ring->bell);
}

void audit_ring_narrow(struct audit_ring *ring, uint64_t window)
{
	atomic_store(&ring->memory->withheld,
		     AUDIT_RING_CAPACITY - MIN(window, (uint64_t)AUDIT_RING_CAPACITY));
}

bool audit_ring_sleep(struct audit_ring *ring)
{
	atomic_store(&ring->memory->consumer_asleep, true);
	return atomic_load(&ring->memory->produced) == ring->position;
}

bool audit_ring_answer(struct audit_ring *ring)
{
	int result = bell_hear(ring->bell, MSG_DONTWAIT);

	return result == 0 || result == -EAGAIN;
}
