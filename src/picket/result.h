/* --result FILE, for the verbs that take it. */
#pragma once

#include "sandbox/calls.h"

/* Makes or empties the file, and stores a descriptor; or -1 for a `path` that is NULL. */
int result_open(const char *path, int *file, struct error *error);

/* Waits for the call, writes its result to `file` unless that is -1, and returns its status. */
int result_collect(struct call_watch *watch, int file, struct error *error);
