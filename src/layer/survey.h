/* Comparing a store's overlays with the host's folders. */
#pragma once

#include "layer/base.h"
#include "layer/source.h"

/* Writes the stream of protocol/changes.h to `fd`. Damage is reported there, and is no failure. */
int survey_write(struct source *source, const struct bases *bases, int fd, bool contents,
		 struct error *error);
