/* How picket-unpack is run, and what it answers.
 *
 *	picket-unpack fetch COMMAND...		becomes COMMAND, which then dies with its caller
 *	picket-unpack FORM LIMIT TAG		unpacks the image; an empty TAG takes the only one
 *
 * LIMIT is the most that it may write, in bytes. It says on standard error why it has failed. */
#pragma once

#include <stdint.h>

#define UNPACK_PROGRAM "picket-unpack"
#define UNPACK_FETCH "fetch"

/* The exit status once the limit is passed. */
#define UNPACK_TOO_LARGE 99

/* The forms. The source of each may be a folder, or a tar archive of one. */
#define UNPACK_OCI "oci" /* an OCI layout */
#define UNPACK_DOCKER "docker" /* what `docker save` writes */
#define UNPACK_FETCHED "fetched" /* what skopeo writes to a dir: */

#define DIGEST_PREFIX "sha256:"
#define DIGEST_DIGITS 64
#define DIGEST_SIZE (sizeof(DIGEST_PREFIX) + DIGEST_DIGITS)

enum {
	UNPACK_FD_SOURCE = 3,
	UNPACK_FD_ROOT, /* the empty folder to fill */
	UNPACK_FD_CONFIG, /* the empty file that gets the image's configuration */
	UNPACK_FD_SPOOL, /* an empty file, for an archive that must be expanded first */
	UNPACK_FD_COUNT
};

/* Plain data, on its standard output. The last one has the id. */
struct unpack_report {
	uint64_t done, total; /* bytes of the layers, as the source has them */
	uint64_t size; /* of the tree so far */
	char id[DIGEST_SIZE];
};
