/* What in a tree makes git run a program: a repository's hooks and configuration, and whatever
 * would point git at others. Names are matched as a file system that ignores case would. */
#pragma once

#include "review/marks.h"

/* Where a path lies. */
enum git_zone {
	GIT_OUTSIDE,
	GIT_FOLDER, /* a repository's own folder, such as .git */
	GIT_NEW_FOLDER, /* one of another name, that the guest's changes would make a repository */
	GIT_NESTED, /* below `modules` or `worktrees`, where any folder may be a repository's */
	GIT_DATA, /* objects, references and the like */
	GIT_GUARDED,
};

/* The zone of a name in a folder that is in `zone`. `mode` is what the name is to have. */
enum git_zone git_zone_of(enum git_zone zone, const char *name, mode_t mode);

/* The length of `path` to the end of its first ".git"; 0 if it has none. */
size_t git_folder_length(const char *path);

/* git knows a repository's folder by a few names in it. These give a bit for each. */
unsigned git_sign_of(const char *name);
unsigned git_signs_in(int folder);
bool git_signs_suffice(unsigned signs);

/* Adds what the links in the `.git` of a host folder lead to, as hooks or as configuration. */
int git_mark_linked(int folder, struct hash *marks);
