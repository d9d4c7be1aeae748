/*
 * The egress rules that bind one process: its container's, and those of each `exec` that narrowed
 * it. Traffic must pass every level, so a scope can never be wider than its parent.
 *
 * Scopes are shared by reference count. Only a container's own ever changes. A NULL scope permits
 * nothing.
 */
#pragma once

#include "base/strv.h"
#include "policy/rule.h"

struct egress_scope {
	struct egress_scope *parent; /* NULL for a container's own */
	struct rule_list rules;
	bool only_denies; /* an exec gave denials alone, and keeps the rest */
	unsigned references;
};

/* `allow` holds encoded rules; with none, as for --no-network, nothing passes. Takes a reference
 * of its own to `parent`. Returns 0, -EINVAL or -ENOMEM. */
int egress_scope_new(struct egress_scope *parent, const struct strv *allow,
		     struct egress_scope **out);

/* Gives it other rules, which bind the scopes below it too. A failure leaves it as it was. */
int egress_scope_replace(struct egress_scope *scope, const struct strv *allow);

/* Both accept NULL. */
struct egress_scope *egress_scope_get(struct egress_scope *scope);
void egress_scope_put(struct egress_scope *scope);
