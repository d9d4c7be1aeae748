/* What an image's configuration says of the process to run. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

struct image_command {
	struct strv entrypoint, cmd, env;
	char *user, *workdir; /* NULL if not set */
};

/* Fills a zeroed command from an image's folder, for the caller to free even after a failure. */
int image_command_load(struct image_command *command, const char *folder, struct error *error);

void image_command_fini(struct image_command *command);

static inline void image_command_fini_auto(struct image_command *command)
{
	image_command_fini(command);
}

/* Whether all that it runs is a shell or an interpreter that would read its standard input. */
bool image_command_is_prompt(const struct image_command *command);
