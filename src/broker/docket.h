/* The broker's end of a connection's docket: see protocol/broker.h. */
#pragma once

#include "base/loop.h"
#include "base/waitq.h"
#include "protocol/broker.h"

struct docket {
	int fd;
	struct watch watch;
	struct waitq changed;
	uint64_t asked;
};

/* Takes over `fd`, even when it fails. Call docket_fini() either way. */
int docket_init(struct docket *docket, int fd);
void docket_fini(struct docket *docket);

/* Asks about the note's inquiry, and starts its outcome. Without an answer, the request is refused.
 * Only one fiber may ask at a time. */
SUSPENDS void docket_ask(struct docket *docket, struct broker_note *note,
			 struct broker_ruling *ruling);

/* Tells how a request that was let through has ended. */
SUSPENDS void docket_report(struct docket *docket, const struct broker_outcome *outcome);
