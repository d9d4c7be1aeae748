/* A client's builds of templates.
 *
 * A build *waits* while its client uploads files, runs on a thread of its own once it has its plan,
 * and is then remembered for a while with its log. Only the template that it makes is stored, so a
 * restart of the server ends it. A build is named by its id, and any thread may call these. */
#pragma once

#include "base/buffer.h"
#include "serve/template/shelf.h"

struct build_ticket {
	char id[ID_SIZE];
	char token[TOKEN_SIZE]; /* lets its files be uploaded */
};

/* Begins one that waits, and cancels any other of that name. Of `size`, only the limits count. */
int build_request(const struct server *server, const char *name, const struct profile *size,
		  struct build_ticket *ticket, struct error *error);

/* Finds the one of that name that waits. */
int build_find_waiting(const char *name, struct build_ticket *ticket, struct error *error);

/* Counts bytes that are uploaded for it; false if they are more than `limit` in all. */
bool build_charge(const char *id, uint64_t size, uint64_t limit);

/* Starts one that waits. `plan` is the text of a plan that has been checked, and `base` what it
 * begins with. After a success the build owns both, and they are left zeroed. */
int build_start(const char *name, const char *id, struct buffer *plan, struct built_template *base,
		struct error *error);

/* Ends one that waits, whose plan has been refused for this reason. */
void build_give_up(const char *name, const char *id, const struct error *reason);

/* Writes the members of a status, with the log from that entry on. */
int build_describe(const struct server *server, const char *name, const char *id, uint64_t offset,
		   struct json_writer *writer, struct error *error);
