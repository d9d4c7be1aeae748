#include "serve/code/turn.h"

#include "base/clock.h"

#include <pthread.h>
#include <sys/eventfd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list turns = LIST_INIT(turns);

/* With the lock. The first of those that are like this one has the turn. */
static void ring_first(const struct turn *like)
{
	list_for_each(struct turn, turn, &turns, link) {
		if (turn->instance == like->instance && strcmp(turn->subject, like->subject) == 0) {
			eventfd_write(turn->bell, 1);
			return;
		}
	}
}

int turn_take(struct turn *turn, struct request *request, const char *subject, struct error *error)
{
	struct pollfd bell = { eventfd(0, EFD_CLOEXEC), POLLIN, 0 };
	int result = 0;

	if (bell.fd < 0)
		return error_errno(error, "eventfd");
	*turn = (struct turn){ .instance = request->instance, .subject = subject, .bell = bell.fd };
	pthread_mutex_lock(&lock);
	list_append(&turns, &turn->link);
	ring_first(turn);
	pthread_mutex_unlock(&lock);
	while (result == 0)
		result = request_await(request, &bell, 1, NO_DEADLINE);
	return MIN(result, 0);
}

void turn_give_up_auto(struct turn *turn)
{
	if (!turn->subject)
		return;
	pthread_mutex_lock(&lock);
	list_remove(&turn->link);
	ring_first(turn);
	pthread_mutex_unlock(&lock);
	close(turn->bell);
}
