/* The operations on images, under the rules of sandbox.h. Images are kept in the host's data root,
 * and docs/images.md says how a reference is spelled.
 *
 * To start a sandbox from one: sandbox_image_get(), sandbox_image_configure() on a default config,
 * a command and a user from `command`, and sandbox_create(). That pins the image. */
#pragma once

#include "images/command.h"
#include "images/pull.h"
#include "sandbox/sandbox.h"

/* Finds the image, and first pulls it if need be. The thread must live until that is done. */
int sandbox_image_get(const struct sandbox_host *host, const char *reference,
		      const struct pull_options *options, struct stored_image *image,
		      struct error *error);

/* Gives the config the image's root, and its process the image's ENV and WORKDIR. Fills the zeroed
 * `command`, for the caller to free even after a failure. */
int sandbox_image_configure(const struct stored_image *image, struct oci_config *config,
			    struct image_command *command, struct error *error);

/* For a config that was recorded earlier or elsewhere. If its root is an image's, makes it that of
 * the same image in this host's store; ERROR_NOT_FOUND if that is not stored. */
int sandbox_image_rebind(const struct sandbox_host *host, struct oci_config *config,
			 struct error *error);

struct image_listing {
	struct listed_image {
		struct stored_image image;
		struct strv names;
	} * items; /* in the order of their ids */
	size_t count;
};

/* A damaged image is warned of, and does not hide the others. */
int sandbox_image_list(const struct sandbox_host *host, struct image_listing *listing,
		       struct error *error);
void image_listing_fini(struct image_listing *listing);

/* Removes a name, and with its last name the image; or, given an id, the image and all its names.
 * ERROR_NOT_FOUND if there is none, and ERROR_WRONG_STATUS while a sandbox or a snapshot needs it.
 */
int sandbox_image_remove(const struct sandbox_host *host, const char *reference,
			 struct error *error);
