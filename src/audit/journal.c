#include "audit/journal.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

#include "audit/line.h"
#include "audit/render.h"
#include "base/clock.h"
#include "base/io.h"

/* Short of a second, so that the seal is in the file within one. */
#define SEAL_INTERVAL (900 * NS_PER_MS)
#define QUIET_WAIT_MAX NS_PER_SECOND
#define FLUSH_BYTES (128 * KIB)
/* For one more record of a usual size, and the two that end a file. */
#define ROTATE_MARGIN (2 * KIB)
#define HELD_BYTES_MAX (64 * MIB)

struct wait {
	struct hash_link by_ticket;
	struct list link;
	uint64_t ticket;
	int64_t due;
	size_t size;
	uint64_t record[]; /* the first `size` bytes of a struct audit_record */
};

void journal_init(struct journal *journal, int fd, EVP_PKEY *key)
{
	*journal = (struct journal){ .fd = fd, .key = key, .seal_due = NO_DEADLINE };
	chain_init(&journal->chain);
	list_init(&journal->quiet_waits);
	list_init(&journal->written_waits);
}

static void wait_forget(struct journal *journal, struct wait *wait)
{
	journal->held_bytes -= sizeof(*wait) + wait->size;
	hash_remove(&journal->waits, &wait->by_ticket);
	list_remove(&wait->link);
	free(wait);
}

void journal_fini(struct journal *journal)
{
	hash_for_each(struct wait, wait, &journal->waits, by_ticket)
		wait_forget(journal, wait);
	hash_fini(&journal->waits);
	buffer_fini(&journal->out);
	buffer_fini(&journal->ending);
}

/* A pipe keeps a write whole up to PIPE_BUF, so others' output can come only between lines. Those
 * others may also have made it non-blocking. */
static int write_shared(int fd, const char *lines, size_t size)
{
	while (size) {
		const char *end = memrchr(lines, '\n', MIN(size, (size_t)PIPE_BUF))
					  ?: memchr(lines, '\n', size);
		ssize_t done = TEMP_FAILURE_RETRY(
			write(fd, lines, end ? (size_t)(end + 1 - lines) : size));

		if (done < 0 && errno != EAGAIN)
			return -errno;
		if (done < 0) {
			ppoll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, NULL, NULL);
			continue;
		}
		lines += done;
		size -= done;
	}
	return 0;
}

static void write_out(struct journal *journal)
{
	if (!journal->failure && journal->out.failed)
		journal->failure = -ENOMEM;
	if (!journal->failure && journal->out.size) {
		chain_add(&journal->chain, journal->out.data, journal->out.size);
		journal->failure =
			journal->is_shared
				? write_shared(journal->fd, journal->out.data, journal->out.size)
				: io_write_all(journal->fd, journal->out.data, journal->out.size);
		journal->size += journal->out.size;
	}
	buffer_clear(&journal->out);
}

static void finish_line(struct journal *journal, size_t start)
{
	line_close(&journal->out, start);
	journal->seq++;
	if (journal->seal_due == NO_DEADLINE)
		journal->seal_due = clock_now() + SEAL_INTERVAL;
	if (journal->out.size >= FLUSH_BYTES)
		write_out(journal);
}

static void add_public_key(struct journal *journal)
{
	uint8_t public[KEY_PUBLIC_SIZE];

	if (!key_export(journal->key, public)) {
		journal->failure = -EIO;
		return;
	}
	buffer_add_text(&journal->out, ",\"key\":");
	line_add_hex(&journal->out, public, sizeof(public));
}

/* The signature covers the seal's own line up to that point, and so its number and time. */
static void seal(struct journal *journal)
{
	struct buffer *out = &journal->out;
	uint8_t digest[SHA256_DIGEST_LENGTH] = { 0 };
	uint8_t signature[KEY_SIGNATURE_SIZE] = { 0 };

	write_out(journal);
	bool made = chain_digest(&journal->chain, digest);

	size_t start = line_open(out, journal->seq, "seal", clock_read(CLOCK_REALTIME));
	buffer_add_text(out, ",\"sha256\":");
	line_add_hex(out, digest, sizeof(digest));
	if (journal->key) {
		made = made && key_sign(journal->key, out->data, out->size, signature);
		buffer_add_text(out, ",\"signature\":");
		line_add_hex(out, signature, sizeof(signature));
	}
	if (!made && !journal->failure)
		journal->failure = -EIO;
	finish_line(journal, start);
	journal->seal_due = NO_DEADLINE;
}

static void add_link(struct journal *journal, const char *type, unsigned part,
		     const uint8_t link[static SHA256_DIGEST_LENGTH])
{
	size_t start = line_open(&journal->out, journal->seq, type, clock_read(CLOCK_REALTIME));

	buffer_printf(&journal->out, ",\"part\":%u,\"link\":", part);
	line_add_hex(&journal->out, link, SHA256_DIGEST_LENGTH);
	finish_line(journal, start);
}

/* The next file exists before a record names it, so a reader never misses it. */
static void rotate(struct journal *journal)
{
	uint8_t link[SHA256_DIGEST_LENGTH];

	write_out(journal);

	int next = chain_digest(&journal->chain, link) ? clerk_next_part(&journal->clerk) : -EIO;
	if (next < 0) {
		journal->failure = journal->failure ?: next;
		return;
	}
	add_link(journal, "rotate", journal->part + 1, link);
	seal(journal);
	write_out(journal);
	if (journal->part && close(journal->fd) < 0)
		journal->failure = journal->failure ?: -errno;
	journal->fd = next;
	journal->part_start = journal->size;
	add_link(journal, "continue", ++journal->part, link);
}

static bool file_is_full(const struct journal *journal)
{
	return journal->rotate_size && !journal->failure &&
	       journal->size - journal->part_start + journal->out.size + ROTATE_MARGIN >
		       journal->rotate_size;
}

/* A blocked record that is written as a syscall record is one whose call never returned. */
static int add_line(struct journal *journal, enum audit_type type, int64_t time,
		    const struct audit_record *record, size_t size)
{
	if (file_is_full(journal))
		rotate(journal);

	bool resumes = type == AUDIT_TYPE_START && journal->first_seq > 0;
	size_t start = line_open(&journal->out, journal->seq,
				 resumes ? "resume" : render_type(type), time);

	if (render_fields(&journal->out, record, size) < 0) {
		journal->out.size = start;
		return -EBADMSG;
	}
	if (type != record->header.type)
		buffer_add_text(&journal->out, ",\"unfinished\":true");
	if (type == AUDIT_TYPE_START && journal->key)
		add_public_key(journal);
	finish_line(journal, start);
	return 0;
}

/* A held record that proves malformed is left out: its sender could as well have sent none. */
static void add_held_line(struct journal *journal, enum audit_type type, const void *record,
			  size_t size)
{
	(void)add_line(journal, type, clock_read(CLOCK_REALTIME), record, size);
}

static struct wait *wait_find(const struct journal *journal, uint64_t ticket)
{
	hash_for_each_match(struct wait, wait, &journal->waits, by_ticket, hash_number(ticket))
		if (wait->ticket == ticket)
			return wait;
	return NULL;
}

/* One ticket holds one wait, or a sender could make a chain as long as it liked. */
static bool wait_hold(struct journal *journal, const struct audit_record *record, size_t size)
{
	if (journal->held_bytes > HELD_BYTES_MAX || wait_find(journal, record->header.ticket))
		return false;
	struct wait *wait = malloc(sizeof(*wait) + size);
	if (!wait)
		return false;

	*wait = (struct wait){
		.ticket = record->header.ticket,
		.due = clock_now() + QUIET_WAIT_MAX,
		.size = size,
	};
	memcpy(wait->record, record, size);
	hash_add(&journal->waits, &wait->by_ticket, hash_number(wait->ticket));
	list_append(&journal->quiet_waits, &wait->link);
	journal->held_bytes += sizeof(*wait) + size;
	return true;
}

int journal_add(struct journal *journal, const struct audit_record *record, size_t size,
		bool trusted)
{
	if (size < sizeof(record->header))
		return -EBADMSG;

	enum audit_type type = record->header.type;
	if (type >= (trusted ? AUDIT_TYPE_COUNT : AUDIT_TYPE_START))
		return -EBADMSG;
	if (type == AUDIT_TYPE_END) {
		buffer_clear(&journal->ending);
		buffer_add(&journal->ending, record, size);
		return 0;
	}
	if (type == AUDIT_TYPE_BLOCKED && wait_hold(journal, record, size))
		return 0;

	struct wait *ended = type == AUDIT_TYPE_SYSCALL && record->header.ticket
				     ? wait_find(journal, record->header.ticket)
				     : NULL;

	if (ended)
		wait_forget(journal, ended);
	return add_line(journal, type, (int64_t)record->header.time, record, size);
}

int64_t journal_flush(struct journal *journal, int64_t now)
{
	struct wait *wait;

	while ((wait = list_first(&journal->quiet_waits, struct wait, link)) && wait->due <= now) {
		add_held_line(journal, AUDIT_TYPE_BLOCKED, wait->record, wait->size);
		list_remove(&wait->link);
		list_append(&journal->written_waits, &wait->link);
	}
	if (journal->seal_due <= now)
		seal(journal);
	write_out(journal);
	return wait ? MIN(wait->due, journal->seal_due) : journal->seal_due;
}

void journal_close(struct journal *journal)
{
	list_splice(&journal->written_waits, &journal->quiet_waits);
	list_for_each_safe(struct wait, wait, &journal->written_waits, link) {
		add_held_line(journal, AUDIT_TYPE_SYSCALL, wait->record, wait->size);
		wait_forget(journal, wait);
	}
	if (journal->ending.size)
		add_held_line(journal, AUDIT_TYPE_END, journal->ending.data, journal->ending.size);
	if (journal->seal_due != NO_DEADLINE)
		seal(journal);
	write_out(journal);
}
