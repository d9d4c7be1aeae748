/* The queue that carries records to the audit writer.
 *
 * Records travel through shared memory, so that sending one costs no host call
 * and a producer that is killed loses nothing that it had sent. A socket beside
 * the ring is only a bell: each side rings it when the other has said that it
 * is asleep, and its closing tells either that the other is gone.
 *
 * The consumer distrusts the producer. It keeps its own position, and copies a
 * record out before looking at it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	AUDIT_RING_CAPACITY = 1 << 20,
	AUDIT_RING_ALIGNMENT = 64, /* a cache line for each side's words */
};

struct audit_ring_memory {
	_Alignas(AUDIT_RING_ALIGNMENT) _Atomic uint64_t produced;
	_Alignas(AUDIT_RING_ALIGNMENT) _Atomic uint64_t consumed;
	_Atomic uint64_t withheld; /* of the capacity */
	_Alignas(AUDIT_RING_ALIGNMENT) atomic_uint consumer_asleep;
	atomic_uint producer_asleep;
	_Alignas(AUDIT_RING_ALIGNMENT) uint8_t bytes[AUDIT_RING_CAPACITY];
};

/* One side's view. */
struct audit_ring {
	struct audit_ring_memory *memory;
	uint64_t position; /* bytes that this side has produced, or consumed */
	int bell;
};

/* Returns a descriptor for a new ring's memory, which cannot be resized. */
int audit_ring_create(void);

/* Takes over bell on success. memory_fd stays the caller's. */
int audit_ring_init(struct audit_ring *ring, int memory_fd, int bell);
void audit_ring_fini(struct audit_ring *ring);

/* Appends a record, whose first four bytes are its size. Blocks the process
 * while the ring is full. Fails if the consumer is gone. */
int audit_ring_put(struct audit_ring *ring, const void *record, size_t size);

/* Copies out the next record and returns its size: 0 if there is none, or
 * -EBADMSG if the producer has broken the ring. */
ssize_t audit_ring_take(struct audit_ring *ring, void *record, size_t capacity);

/* Gives the room of the records taken so far back to the producer. */
void audit_ring_release(struct audit_ring *ring);

/* Has the producer wait once it is `window` bytes ahead. One record may always be larger. */
void audit_ring_narrow(struct audit_ring *ring, uint64_t window);

/* Asks for the bell at the next record. False if one has arrived meanwhile. */
bool audit_ring_sleep(struct audit_ring *ring);

/* Silences the bell. False once the producer has closed its end. */
bool audit_ring_answer(struct audit_ring *ring);
