/* A snapshot's manifest, in the host's byte order:
 *
 *	"picket-snapshot 2", a newline, and the checksum of all the rest
 *	its number, its clocks, the stamp and checksum of the state and of its own memory file, and
 *	  the origin's seal
 *	the container's id, how much of that memory file is used, a blob with a struct part_record
 *	  for each shared one, and a blob with the list of files.h, or an empty one; none in format
 *1 the origin */
#pragma once

#include "snapshot/image.h"

#define MANIFEST "manifest"

/* Replaces the one in the image's folder, and sets the image's hash. */
int manifest_write(struct image *image, struct error *error);

/* Fills all of the image but its descriptors. Returns the number of its parts. */
int manifest_read(struct image *image, int fd, struct error *error);
