/* The budget for whatever guests make the sentry hold. */
#pragma once

#include "base/macro.h"

struct account;

void charge_set_limit(size_t bytes);
size_t charge_total(void);

/* False if the budget would be passed; a limit record then says so. */
bool charge_take(size_t bytes);
void charge_release(size_t bytes);

/* calloc(), realloc() and free() within the budget, and charged to account_current() too. Memory
 * from one goes back through these. */
void *charged_alloc(size_t size);
void *charged_realloc(void *memory, size_t size);
void charged_free(void *memory);

/* Borrows the account that pays for such memory. */
struct account *charged_payer(const void *memory);

/* Has another account pay for it. False if that has no room. A cache belongs on none (NULL), since
 * no container can be asked to give it back. */
bool charged_hand_over(void *memory, struct account *account);

static inline void charged_free_auto(void *scoped)
{
	charged_free(*(void **)scoped);
}
