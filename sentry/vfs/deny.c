/* A rule denies a file in two ways: its real path matches the rule's pattern, or it or a directory
 * above it bears the rule's mark. The pattern catches files that come later. Marks make the denial
 * follow a file to other names, and are laid at three moments:
 *
 *  - when the rule takes effect, on what the pattern names outright, and on what it reaches through
 *    a symbolic link. A pattern that may match at any depth takes a search of the tree for those;
 *  - before any task renames or links something that matches or holds a match;
 *  - when a file with several links is first used, on every such file that matches. This
 *    search is the longest, which is why it waits until it matters.
 *
 * Where a search cannot finish, the operation that needed it is refused. */
#include "vfs/deny.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "kernel/audit.h"
#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/tally.h"
#include "kernel/task.h"
#include "vfs/context.h"
#include "vfs/directory.h"
#include "vfs/glob.h"
#include "vfs/mount.h"
#include "vfs/snapshot.h"
#include "vfs/symlinks.h"
#include "vfs/walk.h"

#define RULE_MARKS_MAX 100000
#define SEARCH_STEPS_MAX 2000000

struct mark {
	struct hash_link link;
	struct inode *inode;
	struct dentry *moved; /* set if the pattern alone might not find the file again */
};

/* A mark from a snapshot, which waits for its rule. */
struct heirloom {
	struct list link;
	struct dentry *dentry;
	bool exec;
	char text[];
};

struct rule {
	struct list link;
	char *text; /* as the operator wrote it */
	struct glob glob;
	bool exec;
	bool links_marked;
	uint64_t tag; /* the same in any sandbox */
	struct hash marks;
};

/* One scope's rules, applied to one container's tree. */
struct ruleset {
	struct ruleset *next; /* of the same scope */
	struct path root;
	struct list rules;
	struct list link;
};

static struct list rulesets = LIST_INIT(rulesets);
static struct list heirlooms = LIST_INIT(heirlooms);

static struct mark *find_mark(const struct rule *rule, const struct inode *inode)
{
	if (!inode || inode->deny_marks == 0)
		return NULL;
	hash_for_each_match(struct mark, mark, &rule->marks, link, hash_number((uintptr_t)inode)) {
		if (mark->inode == inode)
			return mark;
	}
	return NULL;
}

/* Returns NULL if there is no room for it. */
static struct mark *mark_inode(struct rule *rule, struct inode *inode)
{
	struct mark *mark = find_mark(rule, inode);

	if (mark || rule->marks.count >= RULE_MARKS_MAX || !(mark = calloc(1, sizeof(*mark))))
		return mark;
	mark->inode = inode_get(inode);
	inode->deny_marks++;
	hash_add(&rule->marks, &mark->link, hash_number((uintptr_t)inode));
	return mark;
}

static int mark_file(struct rule *rule, struct dentry *dentry, bool moves)
{
	struct inode *inode = dentry->inode;
	struct mark *mark = mark_inode(rule, inode);

	if (!mark || (inode->origin && !mark_inode(rule, inode->origin)))
		return -ENOMEM;
	if (moves && (!mark->moved || dentry_is_removed(mark->moved))) {
		dentry_put(mark->moved);
		mark->moved = dentry_get(dentry);
	}
	return moves && inode->sb->ops->tag ? inode->sb->ops->tag(inode, rule->tag) : 0;
}

static bool has_other_names(const struct inode *inode)
{
	return inode && !inode_is_dir(inode) && inode->attr.nlink > 1;
}

enum reach {
	SEARCH_SHALLOW, /* stops where "**" begins */
	SEARCH_DEEP, /* before a move */
	SEARCH_LINKS, /* goes into denied directories too, for files with other names */
};

/* A search of the tree for what a rule matches. */
struct search {
	struct rule *rule;
	const struct path *root;
	enum reach reach;
	struct buffer pending; /* a stack of struct visit */
	size_t steps;
};

struct visit {
	struct path path;
	glob_state state;
};

static int search_consider(struct search *search, const struct path *path, glob_state state)
{
	const struct glob *glob = &search->rule->glob;
	struct inode *inode = path_inode(path);

	if (search->reach == SEARCH_LINKS && find_mark(search->rule, inode))
		state = ~(glob_state)0;
	if (glob_matched(glob, state) && (search->reach != SEARCH_LINKS || has_other_names(inode)))
		return mark_file(search->rule, path->dentry, search->reach == SEARCH_DEEP);
	if (!state || !inode_is_dir(inode) || inode->sb->synthetic ||
	    (search->reach == SEARCH_SHALLOW && glob_is_deep(glob, state)))
		return 0;

	struct visit *visit = buffer_reserve(&search->pending, sizeof(*visit));
	if (!visit)
		return -ENOMEM;
	*visit = (struct visit){ path_get(path), state };
	buffer_commit(&search->pending, sizeof(*visit));
	return 0;
}

static int search_name(struct search *search, const struct visit *visit, const char *name)
{
	const struct glob *glob = &search->rule->glob;
	glob_state state = glob_step(glob, visit->state, name);
	AUTO(walk_end) struct walk walk = { 0 };
	AUTO(path_put) struct path child = { 0 };

	if (++search->steps > SEARCH_STEPS_MAX)
		return -ELOOP;
	if (!state)
		return 0;

	/* Links are followed only where the pattern itself bounds the depth. */
	bool follow = !glob_matched(glob, visit->state) && !glob_is_deep(glob, visit->state);
	walk_begin_at(&walk, search->root, &visit->path, name, follow ? LOOKUP_FOLLOW : 0);
	int result = walk_finish(&walk, &child);
	if (result < 0)
		return result == -ENOMEM || result == -ENFILE ? result : 0;
	return search_consider(search, &child, state);
}

static int search_directory(struct search *search, const struct visit *visit)
{
	const char *only = glob_only_name(&search->rule->glob, visit->state);
	AUTO(buffer_fini) struct buffer listing = { 0 };
	struct listing_entry entry;

	if (only)
		return search_name(search, visit, only);

	int result = directory_list(visit->path.dentry, NULL, &listing);
	if (result == -EACCES || result == -ENOENT)
		return 0;
	for (size_t at = 0; result == 0 && listing_next(&listing, &at, &entry);)
		result = search_name(search, visit, entry.name);
	return result;
}

static int search_from(const struct ruleset *set, struct rule *rule, enum reach reach,
		       const struct path *start, glob_state state)
{
	struct search search = { .rule = rule, .root = &set->root, .reach = reach };
	int result = search_consider(&search, start, state);

	while (search.pending.size > 0) {
		struct visit visit;

		search.pending.size -= sizeof(visit);
		memcpy(&visit, search.pending.data + search.pending.size, sizeof(visit));
		if (result == 0)
			result = search_directory(&search, &visit);
		path_put(&visit.path);
	}
	buffer_fini(&search.pending);
	return result;
}

static void rule_free(struct rule *rule)
{
	hash_for_each(struct mark, mark, &rule->marks, link) {
		mark->inode->deny_marks--;
		dentry_put(mark->moved);
		inode_put(mark->inode);
		free(mark);
	}
	hash_fini(&rule->marks);
	glob_fini(&rule->glob);
	free(rule->text);
	free(rule);
}

static int rule_add(struct ruleset *set, const char *text, const char *pattern, bool exec)
{
	struct rule *rule = calloc(1, sizeof(*rule));
	if (!rule)
		return -ENOMEM;
	list_append(&set->rules, &rule->link);
	rule->exec = exec;
	rule->text = strdup(text);
	rule->tag = hash_stable_bytes(text, strlen(text), exec);

	int result = rule->text ? glob_init(&rule->glob, pattern) : -ENOMEM;
	list_for_each(struct heirloom, heirloom, &heirlooms, link) {
		if (result == 0 && heirloom->exec == exec && strcmp(heirloom->text, text) == 0)
			result = mark_file(rule, heirloom->dentry, true);
	}
	if (result < 0)
		return result;
	return search_from(set, rule, SEARCH_SHALLOW, &set->root, glob_start(&rule->glob));
}

/* Files are matched by their real paths, so a pattern that leads through a symbolic link, as
 * /lib/x does on most systems, gets a twin that is spelled without it. */
static int rule_add_twin(struct ruleset *set, const char *text, bool exec)
{
	char prefix[PATH_MAX];
	char real[PATH_MAX];

	if (text[0] != '/' || strlen(text) >= sizeof(prefix))
		return 0;
	*stpncpy(prefix, text, strcspn(text, "*?[\\")) = '\0';

	for (char *slash; (slash = strrchr(prefix, '/')) > prefix;) {
		AUTO(path_put) struct path found = { 0 };
		AUTO(free) char *twin = NULL;

		*slash = '\0';
		if (mount_lookup(set->root.mount->table, prefix, &found) < 0)
			continue;
		if (path_format_name(&found, &set->root, real, sizeof(real)) < 0 ||
		    strcmp(real, prefix) == 0)
			return 0;
		if (asprintf(&twin, "%s%s", real, text + strlen(prefix)) < 0)
			return -ENOMEM;
		return rule_add(set, text, twin, exec);
	}
	return 0;
}

static int rules_add(struct ruleset *set, char *const *texts, bool exec)
{
	int result = 0;

	for (; result == 0 && texts && *texts; texts++) {
		result = rule_add(set, *texts, *texts, exec);
		if (result == 0)
			result = rule_add_twin(set, *texts, exec);
	}
	return result;
}

/* Goes on from the target of a link whose name the pattern has matched. */
static int rule_follow_link(struct ruleset *set, struct rule *rule, const struct path *directory,
			    const char *name, glob_state state)
{
	AUTO(walk_end) struct walk walk = { 0 };
	AUTO(path_put) struct path target = { 0 };

	walk_begin_at(&walk, &set->root, directory, name, LOOKUP_FOLLOW);

	int result = walk_finish(&walk, &target);
	if (result < 0)
		return result == -ENOMEM || result == -ENFILE ? result : 0;
	/* A link to /dev/null blanks a file, and hides nothing. */
	if (S_ISCHR(path_inode(&target)->attr.mode))
		return 0;
	return search_from(set, rule, SEARCH_SHALLOW, &target, state);
}

static int ruleset_see_link(void *context, const struct path *directory, const char *folder,
			    const char *name)
{
	struct ruleset *set = context;
	int result = 0;

	list_for_each(struct rule, rule, &set->rules, link) {
		const struct glob *glob = &rule->glob;
		glob_state state = glob_run(glob, folder);

		if (result < 0 || glob_matched(glob, state) || !glob_is_deep(glob, state))
			continue;
		state = glob_advance(glob, state, name);
		result = state ? rule_follow_link(set, rule, directory, name, state) : 0;
	}
	return result;
}

/* One search serves all the rules. */
static int ruleset_follow_links(struct ruleset *set)
{
	list_for_each(struct rule, rule, &set->rules, link)
		if (glob_is_deep(&rule->glob, ~(glob_state)0))
			return symlinks_visit(&set->root, ruleset_see_link, set);
	return 0;
}

static void rulesets_free(void *first)
{
	for (struct ruleset *set = first, *next; set; set = next) {
		next = set->next;
		list_for_each_safe(struct rule, rule, &set->rules, link)
			rule_free(rule);
		list_remove(&set->link);
		path_put(&set->root);
		free(set);
	}
}

static int ruleset_new(const struct scope *scope, const struct path *root, struct ruleset **made)
{
	struct ruleset *set = calloc(1, sizeof(*set));
	if (!set)
		return -ENOMEM;
	set->root = path_get(root);
	list_init(&set->rules);
	list_append(&rulesets, &set->link);

	int result = rules_add(set, scope->deny_paths, false);
	if (result == 0)
		result = rules_add(set, scope->deny_execs, true);
	if (result == 0)
		result = ruleset_follow_links(set);
	if (result < 0)
		rulesets_free(set);
	else
		*made = set;
	return result;
}

static int ruleset_find(struct scope *scope, const struct task *task, struct ruleset **found)
{
	struct path root = mount_table_root(task->fs->mounts);

	for (*found = scope->paths.data; *found; *found = (*found)->next) {
		if (path_equal(&(*found)->root, &root))
			return 0;
	}

	int result = ruleset_new(scope, &root, found);
	if (result < 0)
		return result;
	(*found)->next = scope->paths.data;
	scope->paths.data = *found;
	scope->paths.release = rulesets_free;
	return 0;
}

static bool is_marked(const struct rule *rule, const struct inode *inode)
{
	return find_mark(rule, inode) || find_mark(rule, inode->origin) ||
	       (inode->sb->ops->has_tag && inode->sb->ops->has_tag(inode, rule->tag));
}

static bool is_under_mark(const struct rule *rule, const struct path *path)
{
	struct path up = *path;

	do {
		const struct inode *inode = path_inode(&up);

		if (inode && is_marked(rule, inode))
			return true;
	} while (path_step_up(&up));
	return false;
}

static bool rule_denies(struct ruleset *set, struct rule *rule, const struct path *path)
{
	char name[PATH_MAX];

	if (!rule->exec && !rule->links_marked && has_other_names(path_inode(path))) {
		if (search_from(set, rule, SEARCH_LINKS, &set->root, glob_start(&rule->glob)) < 0)
			return true;
		rule->links_marked = true;
	}
	if (is_under_mark(rule, path))
		return true;
	if (!path->mount->table)
		return false;
	return path_format_name(path, &set->root, name, sizeof(name)) < 0 ||
	       glob_matched(&rule->glob, glob_run(&rule->glob, name));
}

/* `rule` is NULL for --read-only. */
static void tally_refusal(struct task *task, const struct path *path, const struct rule *rule)
{
	struct tally *tally = task->process->scope->tally;
	struct path root = mount_table_root(task_container(task)->mounts);
	char name[PATH_MAX];

	if (!tally_is_open(tally))
		return;
	if (path_format_name(path, &root, name, sizeof(name)) < 0)
		strcpy(name, "(too long a path)");
	if (rule)
		tally_refuse(tally, rule->exec ? REFUSAL_EXEC : REFUSAL_PATH, name, true,
			     "remove --deny-%s %s", rule->exec ? "exec" : "path", rule->text);
	else
		tally_refuse(tally, REFUSAL_READ_ONLY, name, true, "remove --read-only");
}

/* With `program`, the name by which it was asked for, applies the rules for exec. */
static int apply_rules(struct task *task, const struct path *path, const char *program)
{
	for (struct scope *scope = task->process->scope; scope; scope = scope->parent) {
		struct ruleset *set;

		if (!scope->deny_paths && !scope->deny_execs)
			continue;

		int result = ruleset_find(scope, task, &set);
		if (result < 0)
			return result;
		list_for_each(struct rule, rule, &set->rules, link) {
			if (rule->exec != (program != NULL))
				continue;
			if ((program &&
			     glob_matched(&rule->glob, glob_run(&rule->glob, program))) ||
			    rule_denies(set, rule, path)) {
				audit_deny(task, "deny-%s %s", program ? "exec" : "path",
					   rule->text);
				tally_refusal(task, path, rule);
				return -EACCES;
			}
		}
	}
	return 0;
}

int deny_check(struct task *task, const struct path *path, bool changes)
{
	/* Neither /proc nor a memfd keeps anything after its processes have gone. */
	bool lasting = changes && path->mount->table && !path->dentry->sb->synthetic;

	int result = apply_rules(task, path, NULL);
	if (result < 0 || !lasting || !task->process->scope->read_only)
		return result;
	audit_deny(task, "read-only");
	tally_refusal(task, path, NULL);
	return -EROFS;
}

int deny_check_exec(struct task *task, const struct path *path, const char *name)
{
	return apply_rules(task, path, name);
}

static int rule_before_move(struct ruleset *set, struct rule *rule, const struct path *path)
{
	const struct glob *glob = &rule->glob;
	char name[PATH_MAX];

	if (is_under_mark(rule, path))
		return mark_file(rule, path->dentry, true);
	if (path->mount->table != set->root.mount->table)
		return 0;

	int result = path_format_name(path, &set->root, name, sizeof(name));
	if (result < 0)
		return result;

	/* What matches wherever it lies needs no mark. */
	glob_state state = glob_run(glob, name);
	if (state == glob_start(glob) && glob_is_deep(glob, state))
		return 0;
	return search_from(set, rule, SEARCH_DEEP, path, state);
}

int deny_before_move(const struct path *path)
{
	list_for_each(struct ruleset, set, &rulesets, link) {
		list_for_each(struct rule, rule, &set->rules, link) {
			int result = rule_before_move(set, rule, path);
			if (result < 0)
				return result;
		}
	}
	return 0;
}

/* A NULL dentry ends the list. */
static void visit_mark(struct snapshot *snapshot, struct dentry **dentry, char text[PATH_MAX],
		       bool *exec)
{
	snapshot_dentry(snapshot, dentry);
	if (!*dentry)
		return;
	snapshot_text(snapshot, text, PATH_MAX);
	snapshot_bool(snapshot, exec);
}

static void save_marks(struct snapshot *snapshot, struct rule *rule)
{
	char text[PATH_MAX];

	*stpncpy(text, rule->text, sizeof(text) - 1) = '\0';
	hash_for_each(struct mark, mark, &rule->marks, link) {
		/* A host file that has lost this name would be saved with its contents. */
		if (mark->moved && (!dentry_is_removed(mark->moved) ||
				    (mark->inode->sb->snapshot && mark->inode->attr.nlink > 0)))
			visit_mark(snapshot, &mark->moved, text, &rule->exec);
	}
}

static bool load_mark(struct snapshot *snapshot)
{
	struct dentry *dentry = NULL;
	char text[PATH_MAX] = "";
	bool exec = false;

	visit_mark(snapshot, &dentry, text, &exec);

	struct heirloom *heirloom = dentry ? malloc(sizeof(*heirloom) + strlen(text) + 1) : NULL;
	if (!dentry || !snapshot_check_memory(snapshot, heirloom)) {
		free(heirloom);
		return false;
	}
	*heirloom = (struct heirloom){ .dentry = dentry, .exec = exec };
	memcpy(heirloom->text, text, strlen(text) + 1);
	list_append(&heirlooms, &heirloom->link);
	return true;
}

void deny_snapshot(struct snapshot *snapshot, struct mount_table *table)
{
	struct dentry *end = NULL;

	if (snapshot_is_loading(snapshot)) {
		while (load_mark(snapshot))
			continue;
		return;
	}
	list_for_each(struct ruleset, set, &rulesets, link) {
		if (set->root.mount->table != table)
			continue;
		list_for_each(struct rule, rule, &set->rules, link)
			save_marks(snapshot, rule);
	}
	snapshot_dentry(snapshot, &end);
}
