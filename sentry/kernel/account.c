#include "kernel/account.h"

#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/container_usage.h"
#include "kernel/task.h"

/* Fractions of a container's memory limit: one part in so many. */
#define STEP_SHARE 64
#define HEAVY_SHARE 32
#define RESERVE_SHARE 16
#define RESERVE_SHARE_MAX 4

/* For the sentry's own code and stacks, the host's page tables, and a new command. */
#define RESERVE_BASE (4 * MIB)

struct account {
	size_t references;
	struct account *parent; /* NULL in a container's */
	/* A process's count of files is what it has written less what it has freed. */
	uint64_t held[ACCOUNT_KINDS];

	struct container *container; /* in a container's, until that is freed */
	uint64_t granted; /* it may hold this much before its processes are measured again */
	bool is_full; /* the last measurement led to a refusal */
};

void (*account_observer)(struct container *container);

static struct account *proxy;

static struct account *account_new(struct account *parent, struct container *container)
{
	struct account *account = malloc(sizeof(*account));

	if (account)
		*account = (struct account){ .references = 1,
					     .parent = account_get(parent),
					     .container = container };
	return account;
}

struct account *account_open(struct container *container)
{
	return account_new(NULL, container);
}

void account_close(struct account *account)
{
	if (account)
		account->container = NULL;
	account_put(account);
}

struct account *account_get(struct account *account)
{
	if (account)
		account->references++;
	return account;
}

void account_put(struct account *account)
{
	while (account && --account->references == 0) {
		struct account *parent = account->parent;

		free(account);
		account = parent;
	}
}

struct account *account_act_for(struct account *account)
{
	struct account *before = proxy;

	proxy = account;
	return before;
}

/* The container in whose cgroup the sentry is, if it serves only one. */
static struct container *sole_container(void)
{
	return containers.next == containers.prev ? list_first(&containers, struct container, link)
						  : NULL;
}

struct account *account_current(void)
{
	struct task *task = task_current();
	struct process *process = task ? task->process : NULL;

	if (proxy)
		return proxy;
	if (process && process->container) {
		if (!process->account)
			process->account = account_new(process->container->account, NULL);
		return process->account ?: process->container->account;
	}
	return sole_container() ? sole_container()->account : NULL;
}

uint64_t account_limit(const struct account *account)
{
	const struct container *container =
		account ? (account->parent ?: account)->container : NULL;

	return container ? container->limits.memory : 0;
}

uint64_t account_held(const struct account *account)
{
	return account ? account->held[ACCOUNT_KERNEL] + account->held[ACCOUNT_FILES] : 0;
}

uint64_t account_step(const struct container *container)
{
	return container->limits.memory / STEP_SHARE;
}

bool account_is_heavy(const struct account *account, enum account_kind kind, uint64_t more)
{
	uint64_t share = account_limit(account) / HEAVY_SHARE;

	return share && account->parent && (more > share || account->held[kind] + more > share);
}

/* The pages of a file that a process has touched are in its `shared` too. */
static uint64_t used_by(const struct account *whole, struct memory_usage guests)
{
	uint64_t kernel = sole_container() ? charge_total() : whole->held[ACCOUNT_KERNEL];

	return guests.anonymous + kernel +
	       MAX(guests.shared, whole->held[ACCOUNT_FILES] + whole->held[ACCOUNT_MAPPED]);
}

static uint64_t room_below(uint64_t limit, uint64_t used)
{
	return limit - MIN(used, limit);
}

/* The exact figure is dear, so it is used only near the limit. A first refusal always rests on a
 * fresh one; those that follow may not, so that retrying in a loop cannot hold the sentry up. */
static uint64_t measure_room(struct account *whole, uint64_t limit, uint64_t wanted)
{
	struct container *container = whole->container;
	uint64_t room;

	if (!whole->is_full) {
		room = room_below(limit, used_by(whole, container_memory_at_most(container)));
		if (room >= wanted)
			return room;
		container_memory_expire(container);
	}
	room = room_below(limit, used_by(whole, container_memory(container)));
	whole->is_full = room < wanted;
	return room;
}

static uint64_t reserve_of(uint64_t limit)
{
	return MIN(RESERVE_BASE + limit / RESERVE_SHARE, limit / RESERVE_SHARE_MAX);
}

int64_t account_balance(const struct account *account)
{
	uint64_t limit = account_limit(account);

	if (!limit)
		return INT64_MAX;
	return (int64_t)(limit - reserve_of(limit) -
			 used_by(account->parent ?: account, (struct memory_usage){ 0 }));
}

uint64_t account_room(struct account *account, enum account_kind kind, uint64_t wanted)
{
	uint64_t limit = account_limit(account);

	if (!limit)
		return wanted;

	struct account *whole = account->parent ?: account;
	uint64_t reserve = reserve_of(limit);
	uint64_t held = account_held(whole);

	if (!account_is_heavy(account, kind, wanted))
		return MIN(wanted, room_below(limit - reserve / 2, held));
	if (wanted <= room_below(whole->granted, held))
		return wanted;

	uint64_t kept = account_reserve_kept(reserve, wanted);
	uint64_t room = measure_room(whole, limit - kept, wanted);

	whole->granted = held + MIN(room_below(room, reserve - kept),
				    MIN(wanted, limit) + account_step(whole->container));
	return MIN(wanted, room);
}

void account_add(struct account *account, enum account_kind kind, int64_t bytes)
{
	if (!account)
		return;
	account->held[kind] += bytes;
	if (account->parent) {
		account = account->parent;
		account->held[kind] += bytes;
	}
	if (!account->container)
		return;
	if (bytes < 0)
		account->granted = MIN(account->granted,
				       account_held(account) + account_step(account->container));
	if (account_observer)
		account_observer(account->container);
}

/* Short of memory for another share, the last in the list pays. */
static struct bill *share_of(struct bill *bill, struct account *whole)
{
	while (bill->account && bill->account != whole) {
		if (!bill->next && !(bill->next = calloc(1, sizeof(*bill))))
			return bill;
		bill = bill->next;
	}
	if (!bill->account)
		bill->account = account_get(whole);
	return bill;
}

void bill_add(struct bill *bill, struct account *payer, enum account_kind kind, uint64_t bytes)
{
	if (!payer || !bytes)
		return;
	if (payer->parent)
		payer->held[kind] += bytes;
	bill = share_of(bill, payer->parent ?: payer);
	bill->bytes += bytes;
	account_add(bill->account, kind, (int64_t)bytes);
}

uint64_t bill_refund(struct bill *bill, enum account_kind kind, uint64_t bytes)
{
	struct account *freer = bytes && bill->account ? account_current() : NULL;

	while (bytes && bill->account) {
		uint64_t part = MIN(bytes, bill->bytes);
		struct bill *next = bill->next;

		bytes -= part;
		bill->bytes -= part;
		account_add(bill->account, kind, -(int64_t)part);
		if (freer && freer->parent)
			freer->held[kind] -= MIN(part, freer->held[kind]);
		if (bill->bytes)
			break;
		account_put(bill->account);
		*bill = next ? *next : (struct bill){ 0 };
		free(next);
	}
	return bytes;
}
