/* The requests for one context take turns, in the order in which they came. */
#pragma once

#include "base/list.h"
#include "serve/http/request.h"

/* All zeroes is one that has not been asked for. */
struct turn {
	struct list link;
	const struct instance *instance;
	const char *subject;
	int bell; /* an eventfd */
};

/* Waits for it, unless the client leaves. `subject` is borrowed. Give the turn up even after a
 * failure. */
int turn_take(struct turn *turn, struct request *request, const char *subject, struct error *error);
void turn_give_up_auto(struct turn *turn);
