/* Seccomp filters of the guest's own, and the one that config.json asks for. They run in the
 * sentry's interpreter: no guest program ever reaches the host's.
 *
 * Filters form a tree. Each points to the one installed before it, and never changes.
 */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct seccomp_filter;
struct snapshot;

/* Checks and copies a program, and stacks it on *top, which may be NULL.
 * Returns 0, -EINVAL or -ENOMEM. */
int seccomp_push(struct seccomp_filter **top, const struct sock_filter *code, size_t length);

/* Stacks the rules of SECCOMP_MODE_STRICT. */
int seccomp_push_strict(struct seccomp_filter **top);

/* Both accept NULL. */
struct seccomp_filter *seccomp_get(struct seccomp_filter *filter);
void seccomp_put(struct seccomp_filter *filter);

/* Runs the whole stack and returns the SECCOMP_RET_ value that takes precedence. */
uint32_t seccomp_run(struct seccomp_filter *top, const struct seccomp_data *call);

/* Whether the stack allows this call whatever its arguments. When it does not, the call must not
 * be left in the direct lane. */
bool seccomp_always_allows(struct seccomp_filter *top, int number);

/* A SECCOMP_MODE_ value, and the height of the stack. Both accept NULL. */
int seccomp_mode(const struct seccomp_filter *top);
unsigned seccomp_depth(const struct seccomp_filter *top);

/* Whether any of the stack, which may be NULL, looks at where a call was made. */
bool seccomp_reads_address(const struct seccomp_filter *top);

/* Whether `filter`, which may be NULL, is `top` or lies under it. */
bool seccomp_contains(const struct seccomp_filter *top, const struct seccomp_filter *filter);

/* Saves or loads a reference to a stack, or NULL. */
void snapshot_seccomp(struct snapshot *snapshot, struct seccomp_filter **top);
