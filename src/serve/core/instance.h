/* A sandbox as the API knows it: its record, and the container of the same id while that runs.
 *
 * The table of instances is only a cache of the records. Any thread may hold a reference. The first
 * group of fields never changes once an instance is in the table. The rest change only with the
 * instance's turn and the table's lock, so either is enough to read them. */
#pragma once

#include "base/list.h"
#include "serve/core/blueprint.h"
#include "serve/core/network.h"
#include "serve/core/server.h"
#include "serve/core/token.h"

#include <pthread.h>

enum instance_state {
	INSTANCE_STARTING,
	INSTANCE_RUNNING,
	INSTANCE_PAUSED,
	INSTANCE_RESUMING,
	INSTANCE_GONE,
};

struct instance {
	char id[ID_SIZE];
	char token[TOKEN_SIZE]; /* for commands and files */
	char traffic_token[TOKEN_SIZE]; /* for guest ports; empty if they are public */
	char *masked_host; /* the Host that guest ports are shown, or NULL */
	char *template_name;
	struct profile profile;
	struct strv metadata; /* keys and values by turns */
	bool pauses_at_end, pause_keeps_memory, resumes_on_request;

	enum instance_state state;
	int64_t started, end; /* in nanoseconds since the epoch */
	uint64_t timeout; /* the nanoseconds that it was last given */
	struct network network;
	struct oci_pid stand_in;

	pthread_mutex_t turn; /* held through each change of its state, which may take long */
	unsigned references, requests; /* atomic */
	bool is_being_settled; /* atomic; the housekeeper's */
	struct usage *usage; /* see usage.h */
	struct list link;
};

/* With one reference, and in no table; or NULL. */
struct instance *instance_new(void);
struct instance *instance_hold(struct instance *instance);
void instance_put(struct instance *instance);
DEFINE_AUTO(struct instance *, instance_put)

/* Both return a new reference, or NULL. `matches` runs under the table's lock. */
struct instance *instance_get(const char *id);
struct instance *instance_find(bool (*matches)(const struct instance *instance, void *context),
			       void *context);

void instances_lock(void);
void instances_unlock(void);

/* With the lock. The table holds a reference to each. */
void instances_add(struct instance *instance);
void instances_remove(struct instance *instance);
size_t instances_count(enum instance_state state);

/* References to all that were in the table at one moment. */
struct instance_list {
	struct instance **items;
	size_t count;
};

int instances_list(struct instance_list *list);
void instance_list_fini_auto(struct instance_list *list);
