/* Pulling an image for a user, who may be watching. */
#pragma once

#include "sandbox/images.h"

/* sandbox_image_get(), with a line of progress while standard error is a terminal. */
int progress_get_image(const struct sandbox_host *host, const char *reference,
		       struct pull_options options, struct stored_image *image,
		       struct error *error);
