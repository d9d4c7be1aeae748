#include "vfs/glob.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char any_depth[] = "**";

static glob_state position(unsigned index)
{
	return (glob_state)1 << index;
}

static void add_part(struct glob *glob, const char *part)
{
	if (strcmp(part, "..") == 0) {
		if (glob->count > 0 && glob->parts[glob->count - 1] != any_depth)
			glob->count--;
	} else if (strcmp(part, ".") != 0) {
		glob->parts[glob->count++] = strcmp(part, any_depth) == 0 ? any_depth : part;
	}
}

int glob_init(struct glob *glob, const char *pattern)
{
	char *rest = NULL;

	if (!pattern[0])
		return -EINVAL;
	*glob = (struct glob){ .storage = strdup(pattern) };
	if (!glob->storage)
		return -ENOMEM;
	if (pattern[0] != '/')
		glob->parts[glob->count++] = any_depth;

	for (char *part = strtok_r(glob->storage, "/", &rest); part;
	     part = strtok_r(NULL, "/", &rest)) {
		if (glob->count == GLOB_PARTS_MAX) {
			glob_fini(glob);
			return -EINVAL;
		}
		add_part(glob, part);
	}
	return 0;
}

void glob_fini(struct glob *glob)
{
	free(glob->storage);
	glob->storage = NULL;
}

/* "**" may match nothing at all. */
static glob_state settle(const struct glob *glob, glob_state state)
{
	for (unsigned i = 0; i < glob->count; i++) {
		if ((state & position(i)) && glob->parts[i] == any_depth)
			state |= position(i + 1);
	}
	return state;
}

glob_state glob_start(const struct glob *glob)
{
	return settle(glob, position(0));
}

glob_state glob_advance(const struct glob *glob, glob_state state, const char *name)
{
	glob_state next = 0;

	for (unsigned i = 0; i < glob->count; i++) {
		if ((state & position(i)) && glob->parts[i] != any_depth &&
		    fnmatch(glob->parts[i], name, 0) == 0)
			next |= position(i + 1);
	}
	return settle(glob, next);
}

glob_state glob_step(const struct glob *glob, glob_state state, const char *name)
{
	glob_state staying = state & position(glob->count);

	for (unsigned i = 0; i < glob->count; i++) {
		if (glob->parts[i] == any_depth)
			staying |= state & position(i);
	}
	return settle(glob, staying) | glob_advance(glob, state, name);
}

glob_state glob_run(const struct glob *glob, const char *path)
{
	glob_state state = glob_start(glob);
	char name[NAME_MAX + 1];

	for (path += strspn(path, "/"); *path && state; path += strspn(path, "/")) {
		size_t length = strcspn(path, "/");

		*stpncpy(name, path, length < NAME_MAX ? length : NAME_MAX) = '\0';
		state = glob_step(glob, state, name);
		path += length;
	}
	return state;
}

bool glob_matched(const struct glob *glob, glob_state state)
{
	return state & position(glob->count);
}

bool glob_is_deep(const struct glob *glob, glob_state state)
{
	for (unsigned i = 0; i < glob->count; i++) {
		if ((state & position(i)) && glob->parts[i] == any_depth)
			return true;
	}
	return false;
}

const char *glob_only_name(const struct glob *glob, glob_state state)
{
	if (__builtin_popcountll(state) != 1 || glob_matched(glob, state))
		return NULL;

	const char *part = glob->parts[__builtin_ctzll(state)];
	return strpbrk(part, "*?[\\") ? NULL : part;
}
