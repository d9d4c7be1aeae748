/*
 * Decides whether a container joins the sandbox of another.
 *
 * It does when its config joins that container's namespaces by path, as every engine asks for a
 * pod. An annotation only says where to look first: it can come from an image, so it never
 * suffices.
 */
#pragma once

#include "oci/state.h"

/* Sets `sandbox` to the id of the sandbox to join, for the caller to free, or to NULL. */
int pod_find(const char *root, const struct oci_config *config, char **sandbox,
	     struct error *error);
