/* A log being written: numbering, seals and the file.
 *
 * A call that waits is announced by a blocked record, which the journal holds back. If the call
 * returns within a second, its syscall record is all that is written. If not, the blocked record
 * is written too, so that the log shows the wait. A call still waiting when the log closes becomes
 * a syscall record marked unfinished. Either way each call has exactly one syscall record.
 *
 * Failures are sticky: `failure` holds the first, as a negative errno. */
#pragma once

#include "audit/chain.h"
#include "audit/parts.h"
#include "base/buffer.h"
#include "base/hash.h"
#include "base/list.h"
#include "protocol/audit_record.h"

struct journal {
	int fd; /* borrowed while `part` is 0 */
	bool is_shared; /* a pipe or the like, to which others may write too */
	int failure;
	EVP_PKEY *key; /* borrowed; may be NULL */
	struct chain chain;
	struct buffer out; /* whole lines that are not yet in the file */
	uint64_t seq;
	uint64_t first_seq; /* not 0 in a log that goes on after a restart */
	int64_t seal_due; /* NO_DEADLINE while all is sealed */

	uint64_t size; /* written, in all its files */
	uint64_t part_start; /* how much of that is in earlier files */
	unsigned part;
	uint64_t rotate_size; /* 0: never */
	struct clerk clerk;

	struct hash waits; /* by ticket */
	struct list quiet_waits; /* not yet written, oldest first */
	struct list written_waits;
	size_t held_bytes;
	struct buffer ending; /* the end record, kept for last */
};

/* Opens the file for a log at `path`, or for `container` in the folder `path`, locks it and makes
 * it private. Stores its name, for the caller to free. An earlier log of that name is kept, as
 * NAME.1, NAME.2 and so on. But if the journal `continues`, and that log has no end, is sealed to
 * its last byte and has the same key, the journal takes it up. Its start record is then written as
 * a resume record. */
int journal_open_file(struct journal *journal, const char *path, const char *container,
		      bool continues, char **name, struct error *error);

/* Goes on in the last file of a log that was taken up, and prepares to rotate at `rotate_size`
 * unless that is 0. */
int journal_open_parts(struct journal *journal, const char *name, uint64_t rotate_size,
		       struct error *error);

/* Borrows `fd` and `key`. */
void journal_init(struct journal *journal, int fd, EVP_PKEY *key);
void journal_fini(struct journal *journal);

/* Takes a record that may be malformed, and then returns -EBADMSG without writing any of it.
 * Only a trusted one may start or end the log. */
int journal_add(struct journal *journal, const struct audit_record *record, size_t size,
		bool trusted);

/* Writes what is buffered, and the blocked records and the seal that are due at `now`. Returns
 * when it must next be called, or NO_DEADLINE. */
int64_t journal_flush(struct journal *journal, int64_t now);

/* Writes the unfinished calls, the end record if one came, and the last seal. */
void journal_close(struct journal *journal);
