#include "sandbox/parts.h"

#include "base/auto.h"
#include "base/part.h"
#include "sandbox/creation.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int sandbox_host_pin(struct sandbox_host *host, struct error *error)
{
	char path[PATH_MAX];
	int result = part_path(CREATOR_PROGRAM, path, error);

	if (result < 0)
		return result;

	AUTO(close) int program = open(path, O_PATH | O_CLOEXEC);
	int kept = program < 0 ? -1 : fcntl(program, F_DUPFD_CLOEXEC, STDIO_COUNT);

	if (kept < 0)
		return error_errno(error, "%s", path);
	host->creator = kept;
	return 0;
}

void sandbox_host_fini(struct sandbox_host *host)
{
	if (host->creator)
		close(host->creator);
	host->creator = 0;
}

void sandbox_warn(const struct sandbox_host *host, const char *format, ...)
{
	char text[sizeof(((struct error *)NULL)->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (host->warn)
		host->warn(host->context, text);
}

int sandbox_state(const struct sandbox_host *host, const char *id, struct oci_state *state,
		  struct error *error)
{
	sandbox_revive(host, id);
	return oci_state_open(state, host->root, id, false, error);
}

int sandbox_lock(const struct sandbox_host *host, const char *id, struct oci_state *state,
		 struct error *error)
{
	sandbox_revive(host, id);
	return oci_state_open(state, host->root, id, true, error);
}

struct sandbox_ref sandbox_ref_of(const struct sandbox_host *host, const struct oci_state *state)
{
	return (struct sandbox_ref){
		.folder = state->warden.pid ? state->folder : state->sandbox_folder,
		.id = state->id,
		.joins = state->sandbox && strcmp(state->sandbox, state->id) != 0,
		.patience = host->patience,
	};
}

int sandbox_list(const struct sandbox_host *host, struct sandbox_listing *listing,
		 struct error *error)
{
	struct strv ids = { 0 };

	sandbox_revive_all(host);

	int result = oci_state_list(host->root, &ids, error);
	*listing = (struct sandbox_listing){ calloc(ids.count + 1, sizeof(*listing->states)), 0 };
	for (size_t i = 0; i < ids.count && listing->states; i++) {
		struct oci_state state = OCI_STATE_INIT;
		struct error problem = { 0 };

		if (sandbox_state(host, ids.items[i], &state, &problem) == 0) {
			listing->states[listing->count++] = state;
			continue;
		}
		oci_state_fini(&state);
		if (problem.kind != ERROR_NOT_FOUND)
			sandbox_warn(host, "%s", problem.text);
	}
	strv_fini(&ids);
	return listing->states ? result : error_set(error, -ENOMEM, "out of memory");
}

void sandbox_listing_fini(struct sandbox_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		oci_state_fini(&listing->states[i]);
	free(listing->states);
	*listing = (struct sandbox_listing){ 0 };
}
