/* Patterns of paths, matched one component at a time.
 *
 * Components are fnmatch(3) patterns, and "**" stands for any number of them. A pattern that does
 * not begin with a slash may begin at any depth. One that matches a directory matches everything
 * below it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GLOB_PARTS_MAX 63

/* A set of positions in a pattern: bit N says that N parts have matched. 0: no match is possible.
 */
typedef uint64_t glob_state;

struct glob {
	char *storage;
	const char *parts[GLOB_PARTS_MAX];
	unsigned count;
};

/* Gives -EINVAL for an empty pattern, or one with too many components. ".." cancels the component
 * before it. */
int glob_init(struct glob *glob, const char *pattern);
void glob_fini(struct glob *glob);

/* The state at the root directory. */
glob_state glob_start(const struct glob *glob);

glob_state glob_step(const struct glob *glob, glob_state state, const char *name);

/* The part of that step in which `name` matches a component other than "**". */
glob_state glob_advance(const struct glob *glob, glob_state state, const char *name);

/* The state after every component of a path that has no "." or "..". */
glob_state glob_run(const struct glob *glob, const char *path);

bool glob_matched(const struct glob *glob, glob_state state);

/* Whether a "**" is in play, so that a match could lie at any depth. */
bool glob_is_deep(const struct glob *glob, glob_state state);

/* The only name that can follow, or NULL if there could be others. */
const char *glob_only_name(const struct glob *glob, glob_state state);
