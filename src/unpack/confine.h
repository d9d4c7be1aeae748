/* What picket-unpack gives up before it reads an archive or a layer. */
#pragma once

#include "base/error.h"

/* Makes the folder its root and its working directory, and leaves it no capability, a bounded heap,
 * and only the calls that fill a tree. The caller must hold no descriptor of another folder. */
int unpack_confine(int root, struct error *error);
