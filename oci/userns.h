/* User namespaces that hold no process, and serve only to give a mount its id mapping. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct buffer;
struct oci_id_map;

/* Appends the map as /proc shows it, and returns the text; NULL if there is none. */
const char *oci_id_map_print(const struct oci_id_map *map, struct buffer *text);

/* Returns a descriptor of a new namespace with these maps, which are as /proc takes them. */
int userns_open(const char *uid_map, const char *gid_map, struct error *error);

/* Maps the owners in the detached mount `tree` through the namespace `userns`. */
int userns_map_tree(int userns, int tree, bool recursive, struct error *error);
