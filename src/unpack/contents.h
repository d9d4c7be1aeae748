/* An image's contents: from an index or a manifest down to its configuration and its layers. */
#pragma once

#include "base/buffer.h"
#include "unpack/source.h"

#define LAYERS_MAX 500

struct contents {
	struct buffer config; /* verified */
	char id[DIGEST_SIZE]; /* its digest */
	struct image_layer {
		struct blob_range blob;
		char digest[DIGEST_SIZE]; /* of the blob; empty in a docker archive */
		char diff_id[DIGEST_SIZE]; /* of the tar archive within it */
	} layers[LAYERS_MAX];
	size_t layer_count;
};

/* Fills zeroed contents with those of the image for this machine. It reads no layer. */
int contents_read(struct contents *contents, const struct image_source *source, const char *form,
		  const char *tag, struct error *error);
