#include "launch/request.h"

#include "policy/settings.h"
#include "protocol/spec.h"
#include "snapshot/image.h"

enum restoration extras_restoration(const struct sandbox_extras *extras)
{
	if (!extras->snapshot || !extras->snapshot->part_count)
		return RESTORE_NOTHING;
	if (!extras->files_only)
		return RESTORE_ALL;
	return extras->no_program ? RESTORE_FILES_TO_READ : RESTORE_FILES;
}

uint32_t request_features(const struct sandbox_request *request)
{
	const struct settings *settings = request->settings;

	return (settings->audit ? FEATURE_AUDIT : 0) | (settings->proxy ? FEATURE_PROXY : 0) |
	       (settings->ask ? FEATURE_ASK : 0) | (settings->socket.count ? FEATURE_SOCKETS : 0);
}
