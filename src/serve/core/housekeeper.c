#include "serve/core/housekeeper.h"

#include "base/clock.h"
#include "picket/report.h"
#include "serve/core/life.h"

#include <malloc.h>

#define CHORES_MAX 16
#define ROUNDS_A_CENSUS 25 /* to ask after every container costs more than to read a clock */
#define RETRY_SECONDS 10

struct chore {
	const struct server *server;
	struct instance *instance;
};

static unsigned chore_count; /* atomic */

static void chore_end(struct chore *chore)
{
	__atomic_store_n(&chore->instance->is_being_settled, false, __ATOMIC_RELEASE);
	instance_put(chore->instance);
	free(chore);
	__atomic_sub_fetch(&chore_count, 1, __ATOMIC_RELAXED);
}

static void *chore_main(void *argument)
{
	struct chore *chore = argument;
	struct error error = { 0 };
	int result = instance_settle(chore->server, chore->instance, &error);

	if (result < 0 && error.kind != ERROR_NOT_FOUND) {
		report(REPORT_WARNING, "cannot end or pause %s: %s", chore->instance->id,
		       *error.text ? error.text : strerror(-result));
		sleep(RETRY_SECONDS);
	}
	chore_end(chore);
	return NULL;
}

static void chore_begin(const struct server *server, struct instance *instance)
{
	struct chore *chore = malloc(sizeof(*chore));
	pthread_t thread;

	if (!chore)
		return;
	*chore = (struct chore){ server, instance_hold(instance) };
	__atomic_store_n(&instance->is_being_settled, true, __ATOMIC_RELAXED);
	__atomic_add_fetch(&chore_count, 1, __ATOMIC_RELAXED);
	if (pthread_create(&thread, NULL, chore_main, chore) == 0)
		pthread_detach(thread);
	else
		chore_end(chore);
}

static bool is_over(const struct instance *instance, int64_t now)
{
	instances_lock();

	bool over = instance->end <= now;

	instances_unlock();
	return over;
}

void housekeeper_round(const struct server *server)
{
	static unsigned rounds;
	AUTO(instance_list_fini) struct instance_list all = { 0 };
	bool is_census = rounds++ % ROUNDS_A_CENSUS == 0;
	int64_t now = clock_read(CLOCK_REALTIME);

	instances_list(&all);
	for (size_t i = 0; i < all.count; i++) {
		struct instance *instance = all.items[i];

		if (__atomic_load_n(&chore_count, __ATOMIC_RELAXED) < CHORES_MAX &&
		    !__atomic_load_n(&instance->is_being_settled, __ATOMIC_ACQUIRE) &&
		    (is_census || is_over(instance, now)) && instance_is_due(instance))
			chore_begin(server, instance);
	}
	if (is_census)
		malloc_trim(0);
}
