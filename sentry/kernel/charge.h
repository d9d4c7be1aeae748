/* The budget for whatever guests make the sentry hold. */
#pragma once

#include "base/macro.h"

void charge_set_limit(size_t bytes);
size_t charge_total(void);

/* False if the budget would be passed; a limit record then says so. */
bool charge_take(size_t bytes);
void charge_release(size_t bytes);

/* calloc(), realloc() and free() within the budget. Memory from one goes back through these. */
void *charged_alloc(size_t size);
void *charged_realloc(void *memory, size_t size);
void charged_free(void *memory);

static inline void charged_free_auto(void *scoped)
{
	charged_free(*(void **)scoped);
}
