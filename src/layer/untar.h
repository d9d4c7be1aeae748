/* Turns a tar stream into a stream of changes, for `picket cp -`. */
#pragma once

#include "base/error.h"

/* An entry whose name leads outside becomes CHANGE_OMITTED. */
int untar_write(int tar, int stream, struct error *error);
