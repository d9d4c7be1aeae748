#include "process/saved_scope.h"

#include "kernel/scope_egress.h"
#include "kernel/snapshot_stream.h"
#include "policy/scope.h"

#include <limits.h>

enum {
	LIST_MAX = 4096
};

/* Saves a list that ends in NULL, or is NULL; or fills the empty `loaded`. */
static void visit_list(struct snapshot *snapshot, char *const *saved, struct strv *loaded)
{
	char text[PATH_MAX];
	size_t count = 0;

	while (saved && saved[count])
		count++;
	count = snapshot_count(snapshot, count, LIST_MAX);
	for (size_t i = 0; i < count && !snapshot_has_failed(snapshot); i++) {
		snapshot_text(snapshot, saved ? saved[i] : text, sizeof(text));
		if (loaded && strv_add(loaded, text) < 0)
			snapshot_check_memory(snapshot, NULL);
	}
}

static void visit_flags(struct snapshot *snapshot, struct scope *scope, bool *has_rules)
{
	SNAPSHOT_FIELD(snapshot, "scope.deny_syscalls", scope->deny_syscalls);
	snapshot_bool(snapshot, &scope->read_only);
	snapshot_bool(snapshot, &scope->no_network);
	snapshot_bool(snapshot, has_rules);
}

static void save_scope(struct snapshot *snapshot, void *object)
{
	struct scope own = *(struct scope *)object;
	const struct egress_scope *egress = own.egress.data;
	bool has_rules = egress;
	struct strv rules = { 0 };
	char text[RULE_TEXT_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(own.deny_syscalls); i++)
		own.deny_syscalls[i] &= ~own.parent->deny_syscalls[i];
	for (size_t i = 0; egress && i < egress->rules.count; i++)
		if (strv_add(&rules, rule_encode(&egress->rules.rules[i], text)) < 0)
			snapshot_check_memory(snapshot, NULL);
	visit_flags(snapshot, &own, &has_rules);
	visit_list(snapshot, own.deny_paths, NULL);
	visit_list(snapshot, own.deny_execs, NULL);
	visit_list(snapshot, rules.items, NULL);
	strv_fini(&rules);
}

static void load_egress(struct snapshot *snapshot, struct scope *scope, bool has_rules)
{
	struct strv rules = { 0 };

	visit_list(snapshot, NULL, &rules);
	if (has_rules)
		snapshot_check(snapshot, scope_set_egress(scope, &rules) == 0, "an egress rule");
	strv_fini(&rules);
}

static void *load_scope(struct snapshot *snapshot)
{
	struct scope *scope = scope_new(snapshot->scope);
	struct scope own = { 0 };
	struct strv paths = { 0 };
	struct strv execs = { 0 };
	bool has_rules = false;

	if (!scope)
		return NULL;
	visit_flags(snapshot, &own, &has_rules);
	for (size_t i = 0; i < ARRAY_SIZE(own.deny_syscalls); i++)
		scope->deny_syscalls[i] |= own.deny_syscalls[i];
	scope->read_only |= own.read_only;
	scope->no_network |= own.no_network;
	visit_list(snapshot, NULL, &paths);
	visit_list(snapshot, NULL, &execs);
	scope->deny_paths = paths.items;
	scope->deny_execs = execs.items;
	load_egress(snapshot, scope, has_rules);
	return scope;
}

static void put_scope(void *scope)
{
	scope_put(scope);
}

void snapshot_scope(struct snapshot *snapshot, struct scope **scope)
{
	static const struct snapshot_kind kind = {
		.name = "a scope", .save = save_scope, .load = load_scope, .put = put_scope
	};
	struct scope *narrowed = *scope && (*scope)->parent ? *scope : NULL;

	snapshot_link(snapshot, &kind, &narrowed);
	if (snapshot_is_loading(snapshot))
		*scope = narrowed;

	/* This is about the processes, so it is theirs even where the scope is the container's. */
	struct scope *own = *scope ?: snapshot->scope;
	bool predates_broker = own && own->predates_broker;

	if (snapshot_has(snapshot, "scope.predates_broker"))
		snapshot_bool(snapshot, &predates_broker);
	if (snapshot_is_loading(snapshot) && own)
		own->predates_broker |= predates_broker;
}
