/* The second wall. The sentry raises it around itself in two stages, before any guest exists, and
 * the zygote is forked between them. A stage that fails must end the sentry. */
#pragma once

#include "base/error.h"

/* Leaves the host's file tree for the working directory, which the warden has prepared; takes on
 * the labels, which may be empty; and applies Landlock where the host has it. */
int confine_files(const char *apparmor_profile, const char *selinux_label, struct error *error);

/* Keeps only the capabilities that act on files, ties the sentry's life to the warden's, and
 * loads the seccomp filter. */
int confine_calls(struct error *error);
