/* Which of the host's names exist in oci-run's default root. */
#pragma once

#include <stddef.h>

/* A list of them ends with a NULL `patterns`, and the first that matches decides. */
struct shown_name {
	const char *patterns; /* for fnmatch(), parted by spaces */
	const struct shown_name *within; /* the names that such a folder shows, or NULL for all */
};

extern const struct shown_name shown_of_host_root[];

/* Returns NULL for a name that is hidden. A NULL `list` shows all. */
const struct shown_name *shown_find(const struct shown_name *list, const char *name);
