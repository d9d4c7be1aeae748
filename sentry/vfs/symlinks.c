/* Each mount is searched by itself. A listing gives the types of its entries, so only directories
 * are looked up. */
#include "vfs/symlinks.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>

#include "base/buffer.h"
#include "vfs/directory.h"
#include "vfs/mount.h"
#include "vfs/walk.h"

#define DIRECTORIES_MAX 2000000

/* These hold most of a system's directories, and none of its user's files. */
#define SYSTEM_FOLDERS "?(/usr?(/local))/@(lib?(32|64|x32|exec)|include|share)"

struct survey {
	const struct path *root;
	symlink_visitor *visit;
	void *context;
	struct buffer pending; /* a stack of struct path */
	size_t directories;
};

static int survey_push(struct survey *survey, const struct path *directory)
{
	struct path *slot = buffer_reserve(&survey->pending, sizeof(*slot));

	if (!slot)
		return -ENOMEM;
	*slot = path_get(directory);
	buffer_commit(&survey->pending, sizeof(*slot));
	return ++survey->directories > DIRECTORIES_MAX ? -ELOOP : 0;
}

static int survey_entry(struct survey *survey, const struct path *directory, const char *folder,
			const struct listing_entry *entry)
{
	AUTO(walk_end) struct walk walk = { 0 };
	AUTO(path_put) struct path child = { 0 };

	if (entry->type == DT_LNK)
		return survey->visit(survey->context, directory, folder, entry->name);
	if (entry->type != DT_DIR && entry->type != DT_UNKNOWN)
		return 0;
	walk_begin_at(&walk, survey->root, directory, entry->name, LOOKUP_NO_XDEV);

	int result = walk_finish(&walk, &child);
	if (result < 0)
		return result == -ENOMEM || result == -ENFILE ? result : 0;
	if (S_ISLNK(path_inode(&child)->attr.mode))
		return survey->visit(survey->context, directory, folder, entry->name);
	return inode_is_dir(path_inode(&child)) ? survey_push(survey, &child) : 0;
}

static int survey_directory(struct survey *survey, const struct path *directory)
{
	AUTO(buffer_fini) struct buffer listing = { 0 };
	struct listing_entry entry;
	char folder[PATH_MAX];

	if (path_format_name(directory, survey->root, folder, sizeof(folder)) < 0 ||
	    (directory->mount == survey->root->mount &&
	     fnmatch(SYSTEM_FOLDERS, folder, FNM_EXTMATCH) == 0))
		return 0;

	int result = directory_list(directory->dentry, NULL, &listing);
	if (result < 0)
		return result == -ENOMEM || result == -ENFILE ? result : 0;
	for (size_t at = 0; result == 0 && listing_next(&listing, &at, &entry);)
		result = survey_entry(survey, directory, folder, &entry);
	return result;
}

int symlinks_visit(const struct path *root, symlink_visitor *visit, void *context)
{
	struct survey survey = { .root = root, .visit = visit, .context = context };
	int result = 0;

	list_for_each(struct mount, mount, &root->mount->table->mounts, link)
		if (result == 0 && inode_is_dir(mount->root->inode) && !mount->root->sb->synthetic)
			result = survey_push(&survey, &(struct path){ mount, mount->root });
	while (survey.pending.size > 0) {
		struct path directory;

		survey.pending.size -= sizeof(directory);
		memcpy(&directory, survey.pending.data + survey.pending.size, sizeof(directory));
		result = result ?: survey_directory(&survey, &directory);
		path_put(&directory);
	}
	buffer_fini(&survey.pending);
	return result;
}
