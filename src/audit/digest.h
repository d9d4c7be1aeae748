/* What a run did, gathered from its log in one pass and in bounded memory: the matter of both the
 * summary and the report. All its text is visible (visible.h). */
#pragma once

#include "audit/entry.h"
#include "audit/lineage.h"
#include "audit/tally.h"

enum digest_topic {
	DIGEST_REFUSALS,
	DIGEST_LIMITS,
	DIGEST_COMMANDS,
	DIGEST_FILES,
	DIGEST_HOSTS,
	DIGEST_REQUESTS,
	DIGEST_LISTENING,
	DIGEST_VISITORS,
	DIGEST_UNSUPPORTED,
	DIGEST_PROBES,
	DIGEST_TOPIC_COUNT,
};

struct digest {
	struct buffer container;
	struct buffer began; /* the time, as the log has it */
	bool has_ended; /* and if so: */
	int64_t status;
	struct buffer reason;
	int64_t first_time, last_time;
	uint64_t records, calls;
	struct lineage lineage;
	struct tally topics[DIGEST_TOPIC_COUNT];
	struct tally names; /* an address, and in its note the names that resolved to it */
	struct tally ports; /* those that guests have bound, as ":80" */
	struct buffer scratch;
};

void digest_init(struct digest *digest);
void digest_fini(struct digest *digest);

/* An entry_visitor, whose context is the digest. Never fails. */
int digest_add(const struct entry *entry, void *context, struct error *error);

/* Sorts the files and completes the hosts, once every entry has been added. */
void digest_finish(struct digest *digest);

const char *digest_title(enum digest_topic topic);
const char *digest_key(enum digest_topic topic); /* in JSON */

/* Some topics are left out while they are empty. */
bool digest_shows(const struct digest *digest, enum digest_topic topic);

/* Appends one sentence: when the run began, how long it took and how it ended. */
void digest_headline(const struct digest *digest, struct buffer *out);
