/* The API key, which is the one line of a file. */
#pragma once

#include "base/error.h"

/* Reads it, for the caller to free. If there is no such file, first makes one. */
int key_obtain(const char *path, char **key, struct error *error);
