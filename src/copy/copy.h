/* Copying a tree between the host and a running container: `picket cp`.
 *
 * It streams, keeps modes and modification times, and follows no link on the host but in the
 * folders that lead to the path that it is given. Copies belong to the caller on the host, and to
 * the servant's user in the container. A file that cannot be copied is named and counted, and the
 * rest go on: a result of 0 is a whole one only if `omissions` is 0 too. */
#pragma once

#include "sandbox/files.h"

/* A path in a container if `files` is set, else a path of the host; or, with no path, a tar stream.
 */
struct copy_place {
	struct sandbox_files *files;
	const char *path;
	int stream;
};

struct copy {
	struct copy_place source, target;

	/* Hears of each omission, as a line that is safe to show. */
	void (*note)(void *context, const char *text);
	void *context;
	size_t omissions;
};

/* As `cp -r` does: into the target if that is a folder, and otherwise under its name. A source that
 * ends in "/." stands for the folder's contents, as a tar stream does. */
int copy_run(struct copy *copy, struct error *error);
