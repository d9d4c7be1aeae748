#include "mcp/visit.h"

#include "base/clock.h"
#include "base/visible.h"
#include "mcp/session.h"
#include "sandbox/calls.h"

#define END_PATIENCE (5 * NS_PER_SECOND)

static void note_refusals(const struct visit *visit)
{
	AUTO(call_watch_fini) struct call_watch watch = CALL_WATCH_INIT;
	const struct session *session = visit->use->session;
	struct error ignored = { 0 };

	if (sandbox_call_watch(&session->host, session->id, visit->name, &watch, &ignored) == 0 &&
	    sandbox_call_await(&watch, clock_now() + END_PATIENCE, &ignored) == 0)
		tool_note_refusals(visit->use, &watch.result);
}

int visit_files(struct tool_use *use, visit_function *work, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(buffer_fini) struct buffer path = { 0 };
	struct visit visit = { use, .place = { &visit.files, tool_string(use, "path") ?: "." } };
	struct exec_request request = { use->session->id, &state.process, .call = visit.name };

	if (strlen(visit.place.path) >= PATH_MAX)
		return error_raise(error, ERROR_INVALID, "the path is too long");
	session_name_call(use->session, visit.name);

	int result =
		session_check(use->session, &state, error)
			?: sandbox_files_open(&visit.files, &use->session->host, &request, error);

	if (result < 0)
		return result;
	visit.uid = state.process.uid;
	result = work(&visit, error);
	sandbox_files_close(&visit.files);
	if (result == 0)
		return 0;
	buffer_clear(&use->text);
	note_refusals(&visit);
	visible_add_text(&path, visit.place.path);
	return error_wrap(error, result, "%s", path.data ?: "");
}
