#pragma once

/* Returns `path` if it is absolute and otherwise BASE/PATH, for the caller to free. */
char *oci_path_join(const char *base, const char *path);
