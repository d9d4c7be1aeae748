/* The second wall. The sentry raises it around itself in two stages, before any guest exists, and
 * the zygote is forked between them. A stage that fails must end the sentry. */
#pragma once

#include "base/error.h"

/* Reads what the host demands of a tracer, while its settings are still in view. */
int confine_survey(struct error *error);

/* Leaves the host's file tree for the working directory, which the warden has prepared; takes on
 * the labels, which may be empty; and applies Landlock where the host has it. `stub` is the one
 * file that can then be run. */
int confine_files(const char *apparmor_profile, const char *selinux_label, int stub,
		  struct error *error);

/* Keeps only the capabilities that act on files, and one that Yama may demand; ties the sentry's
 * life to the warden's; and loads the seccomp filter. */
int confine_calls(struct error *error);
