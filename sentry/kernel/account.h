/* On whose behalf the sentry holds memory: kernel objects and buffers, and files in memory.
 *
 * Each process has an account, which is part of its container's. An account lasts for as long as
 * anything is charged to it, so it may outlive both.
 *
 * At a memory limit the host kills the process with the most memory of its own, and knows nothing
 * of what the sentry holds for each. So a process for which the sentry holds much is refused more
 * while there is still room, and the rest of that room is left to the others. Nothing here
 * suspends. */
#pragma once

#include "base/macro.h"

struct account;
struct container;

enum account_kind {
	ACCOUNT_KERNEL,
	ACCOUNT_FILES, /* pages that the sentry has written */
	ACCOUNT_MAPPED, /* pages of files that guests have filled, and the host has charged them for
			 */
	ACCOUNT_KINDS
};

/* A container's; NULL when memory is short. account_close() puts it, and unties it from the
 * container. */
struct account *account_open(struct container *container);
void account_close(struct account *account);

/* All that follow take NULL, which stands for the sandbox as a whole. */
struct account *account_get(struct account *account);
void account_put(struct account *account);

/* Borrows the account that pays for what is being done now. */
struct account *account_current(void);

/* Has `account` pay for what is done until the next call, which must come before any suspension.
 * With NULL, the running task pays again. Returns what it was given last. */
struct account *account_act_for(struct account *account);

/* Its container's memory limit, or 0. */
uint64_t account_limit(const struct account *account);

/* Whether it would have a large share of its container's limit, with `more` bytes. */
bool account_is_heavy(const struct account *account, enum account_kind kind, uint64_t more);

/* How much of a `reserve` must be left when a heavy account has had `wanted` more bytes. A little
 * may be had from it, so that a process that was refused can still say so. */
static inline uint64_t account_reserve_kept(uint64_t reserve, uint64_t wanted)
{
	return wanted > 2 * PAGE_SIZE ? reserve : reserve - reserve / 4;
}

/* How many of `wanted` more bytes it may have. */
uint64_t account_room(struct account *account, enum account_kind kind, uint64_t wanted);

/* How much more its container could hold if its processes had no memory of their own. Negative past
 * the limit. */
int64_t account_balance(const struct account *account);

/* Counts bytes in or, if negative, out. */
void account_add(struct account *account, enum account_kind kind, int64_t bytes);

/* What the host has charged to the sentry, of all that is in the account. */
uint64_t account_held(const struct account *account);

/* The least change in what a container holds that matters beside its limit; 0 if it has none. */
uint64_t account_step(const struct container *container);

/* If set, hears of every change to a container's account. */
extern void (*account_observer)(struct container *container);

/* Who has paid for the pages of a file. It outlives the processes that write it, so the shares are
 * those of containers. All zeroes is an empty bill. */
struct bill {
	struct account *account;
	uint64_t bytes;
	struct bill *next;
};

/* A bill is of one kind throughout. */
void bill_add(struct bill *bill, struct account *payer, enum account_kind kind, uint64_t bytes);

/* Gives back up to `bytes`, and returns how many of them were not on the bill. */
uint64_t bill_refund(struct bill *bill, enum account_kind kind, uint64_t bytes);
