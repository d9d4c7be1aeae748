/* Each directory is compared with its base: whatever the lower tree has at the same path. Where
 * that is the directory's own lower one, only its entries can differ. A directory that is new or
 * was moved is compared name by name. */
#include "fs/overlay/survey.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "fs/tmpfs/inode.h"
#include "kernel/charge.h"
#include "vfs/directory.h"

struct survey {
	struct mount *mount;
	struct list *findings;
	struct list pending; /* a stack of struct pair */
	bool thorough; /* a changed file has names in lower directories that are yet to be found */
};

struct pair {
	struct list link;
	struct dentry *dentry;
	struct dentry *base; /* a directory, or NULL */
	struct timespec since; /* when the guest took its name over */
	char path[]; /* empty, or ending in a slash */
};

static int add_finding(struct survey *survey, enum change_kind kind, const char *path,
		       struct dentry *dentry, struct change_base record)
{
	struct finding *finding = charged_alloc(sizeof(*finding) + strlen(path) + 1);
	if (!finding)
		return -ENOMEM;
	finding->kind = kind;
	finding->base = record;
	finding->dentry = dentry ? dentry_get(dentry) : NULL;
	memcpy(finding->path, path, strlen(path) + 1);
	list_append(survey->findings, &finding->link);
	return 0;
}

void findings_free(struct list *findings)
{
	list_for_each_safe(struct finding, finding, findings, link) {
		dentry_put(finding->dentry);
		charged_free(finding);
	}
	list_init(findings);
}

static int add_pair(struct survey *survey, const char *path, struct dentry *dentry,
		    struct dentry *base, struct timespec since)
{
	struct pair *pair = charged_alloc(sizeof(*pair) + strlen(path) + sizeof("/"));
	if (!pair)
		return -ENOMEM;
	pair->dentry = dentry_get(dentry);
	pair->since = since;
	pair->base = base && inode_is_dir(base->inode) ? dentry_get(base) : NULL;
	stpcpy(stpcpy(pair->path, path), path[0] ? "/" : "");
	list_append(&survey->pending, &pair->link);
	return 0;
}

static bool stands_on(struct inode *inode, const struct dentry *base)
{
	const struct dentry *lower = tmp_merged_with(tmp_inode_of(inode));

	return base && lower && lower->inode == base->inode;
}

/* Whether a copy, which was made to move its directory, is back over the host's own file. */
static bool is_back_in_place(const struct tmp_inode *inode, struct dentry *base)
{
	const struct inode_attr *attr = &inode->inode.attr;

	return base && inode->lower && inode->lower->inode == base->inode && !S_ISDIR(attr->mode) &&
	       attr->nlink == 1 && dentry_refresh(base) == 0 &&
	       attr->size == base->inode->attr.size &&
	       ns_from_timespec(attr->mtime) == ns_from_timespec(base->inode->attr.mtime);
}

/* `base` is NULL or exists. */
static int compare(struct survey *survey, const char *path, struct dentry *dentry,
		   struct dentry *base, struct change_base record)
{
	const struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	bool differs = inode->changed ||
		       (inode->copied ? !is_back_in_place(inode, base)
				      : !inode->raised && !stands_on(dentry->inode, base));
	int result = 0;

	if (differs && path[0])
		result = add_finding(survey, base ? CHANGE_MODIFIED : CHANGE_ADDED, path, dentry,
				     record);
	if (result == 0 && inode_is_dir(dentry->inode) && (differs || survey->thorough))
		result = add_pair(survey, path, dentry, base, record.since);
	return result;
}

/* Leaves *found NULL for a name that is absent, or that the host does not let the sentry see. */
static int find_existing(struct dentry *directory, const char *name, struct dentry **found)
{
	int result = directory ? dentry_lookup(directory, name, strlen(name), NULL, found) : 0;

	if (*found && !(*found)->inode)
		dentry_put(TAKE(*found));
	return result == -EACCES ? 0 : result;
}

/* An entry knows what the host had only in a directory that has stayed in its place. */
static struct change_base record_of(const struct pair *pair, const char *name,
				    const struct dentry *child, const struct dentry *base)
{
	const struct tmp_entry *entry = tmp_entry_find(tmp_inode_of(pair->dentry->inode), name);
	bool is_in_place = stands_on(pair->dentry->inode, pair->base);

	if (is_in_place && entry)
		return entry->base;
	return (struct change_base){ .mode = base ? base->inode->attr.mode : 0,
				     .since = is_in_place && child ? child->inode->attr.ctime
								   : pair->since };
}

static int compare_name(struct survey *survey, const struct pair *pair, const char *name,
			bool only_deletions)
{
	AUTO(dentry_put) struct dentry *child = NULL;
	AUTO(dentry_put) struct dentry *base = NULL;
	AUTO(buffer_fini) struct buffer path = { .limit = CHANGE_PATH_MAX - 1 };

	buffer_printf(&path, "%s%s", pair->path, name);
	int result = path.failed ? -ENAMETOOLONG : find_existing(pair->dentry, name, &child);
	if (result == 0)
		result = find_existing(pair->base, name, &base);
	if (result < 0)
		return result;

	struct change_base record = record_of(pair, name, child, base);
	if (!child)
		return base ? add_finding(survey, CHANGE_DELETED, path.data, NULL, record) : 0;
	if (only_deletions || mount_covering(&(struct path){ survey->mount, child }))
		return 0;
	return compare(survey, path.data, child, base, record);
}

static int compare_listing(struct survey *survey, const struct pair *pair, struct dentry *directory)
{
	AUTO(buffer_fini) struct buffer listing = { 0 };
	struct listing_entry entry;

	int result = directory ? directory_list(directory, NULL, &listing) : 0;
	if (result == -EACCES || result == -ENOENT)
		return 0;
	for (size_t at = 0; result == 0 && listing_next(&listing, &at, &entry);)
		result = compare_name(survey, pair, entry.name, directory == pair->base);
	return result;
}

static int compare_directory(struct survey *survey, const struct pair *pair)
{
	int result = 0;

	if (survey->thorough || !stands_on(pair->dentry->inode, pair->base)) {
		result = compare_listing(survey, pair, pair->base);
		return result < 0 ? result : compare_listing(survey, pair, pair->dentry);
	}
	list_for_each(struct tmp_entry, entry, &tmp_inode_of(pair->dentry->inode)->entries, link) {
		if (result == 0)
			result = compare_name(survey, pair, entry->name, false);
	}
	return result;
}

static int survey_mount(struct mount *mount, struct list *findings, bool thorough)
{
	struct tmp_inode *top = tmp_inode_of(mount->root->inode);
	struct survey survey = { .mount = mount, .findings = findings, .thorough = thorough };
	struct path root = mount_table_root(mount->table);
	char path[PATH_MAX];
	struct pair *pair;

	list_init(&survey.pending);

	int result =
		path_format_name(&(struct path){ mount, mount->root }, &root, path, sizeof(path));
	if (result >= 0)
		result = compare(&survey, path + 1, mount->root, top->lower,
				 (struct change_base){ .mode = top->inode.attr.mode });
	while ((pair = list_last(&survey.pending, struct pair, link))) {
		list_remove(&pair->link);
		if (result == 0)
			result = compare_directory(&survey, pair);
		dentry_put(pair->dentry);
		dentry_put(pair->base);
		charged_free(pair);
	}
	return result;
}

/* A layer can only link to a file that it holds, so it takes all the names of a file or none. Marks
 * the lower files with several names that were touched or moved, and returns whether there are any.
 */
static bool mark_twins(const struct tmp_superblock *fs, const struct list *findings)
{
	bool found = false;

	list_for_each(struct tmp_inode, inode, &fs->inodes, link)
		found |= inode->pinned;
	list_for_each(struct finding, finding, findings, link) {
		struct inode *inode = finding->dentry ? finding->dentry->inode : NULL;

		if (inode && !inode_is_dir(inode) && inode->attr.nlink > 1 &&
		    !tmp_inode_of(inode)->raised)
			found = tmp_inode_of(inode)->changed = true;
	}
	return found;
}

int overlay_survey(struct mount *mount, struct list *findings)
{
	struct list quick = LIST_INIT(quick);

	if (mount->root->sb->catch_up)
		mount->root->sb->catch_up();

	int result = survey_mount(mount, &quick, false);
	if (result == 0 && mark_twins(tmp_superblock_of(tmp_inode_of(mount->root->inode)), &quick))
		result = survey_mount(mount, findings, true);
	else
		list_splice(findings, &quick);
	findings_free(&quick);
	return result;
}
