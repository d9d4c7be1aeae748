/*
 * Decides whether a container joins the sandbox of another.
 *
 * It does when its config joins that container's namespaces by path, as every engine asks for a
 * pod. An annotation only says where to look first: it can come from an image, so it never
 * suffices.
 */
#pragma once

#include "launch/request.h"
#include "oci/state.h"

struct pod {
	/* A running container of the sandbox to join. Its id is NULL if there is none. */
	struct oci_state sponsor;
	char *ties[POD_TIE_COUNT]; /* as in struct sandbox_request */
};

#define POD_INIT                          \
	{                                 \
		.sponsor = OCI_STATE_INIT \
	}

int pod_find(struct pod *pod, const char *root, const struct oci_config *config,
	     struct error *error);

/* The id to give oci_state_create(). */
const char *pod_sponsor_id(const struct pod *pod);

/* Gives a new container what it needs to reach the sandbox, and to clear it away, when all the
 * others have been deleted. */
int pod_enter(const struct pod *pod, struct oci_state *state, struct error *error);

void pod_fini(struct pod *pod);

static inline void pod_fini_auto(struct pod *pod)
{
	pod_fini(pod);
}
