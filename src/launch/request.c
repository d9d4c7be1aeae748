#include "launch/request.h"

#include "snapshot/image.h"

enum restoration extras_restoration(const struct sandbox_extras *extras)
{
	if (!extras->snapshot || !extras->snapshot->part_count)
		return RESTORE_NOTHING;
	if (!extras->files_only)
		return RESTORE_ALL;
	return extras->no_program ? RESTORE_FILES_TO_READ : RESTORE_FILES;
}
