/* What a result says in Picket's own voice. A guest's text within a note is quoted. */
#include "mcp/tools.h"

#include "base/visible.h"
#include "protocol/call.h"
#include "protocol/limit.h"

#include <inttypes.h>
#include <stdarg.h>

void tool_note(struct tool_use *use, const char *format, ...)
{
	struct buffer *text = &use->text;
	char *note;
	va_list arguments;

	va_start(arguments, format);
	int length = vasprintf(&note, format, arguments);
	va_end(arguments);
	if (length < 0) {
		text->failed = true;
		return;
	}
	buffer_printf(text, "%s[%s]\n",
		      text->size && text->data[text->size - 1] != '\n' ? "\n" : "", note);
	free(note);
}

static void note_refusal(struct tool_use *use, const struct call_refusal *refusal)
{
	static const char *const deeds[REFUSAL_KIND_COUNT] = {
		[REFUSAL_NETWORK] = "network access to", [REFUSAL_PATH] = "access to the path",
		[REFUSAL_EXEC] = "running the program",	 [REFUSAL_SYSCALL] = "the system call",
		[REFUSAL_READ_ONLY] = "a change to",
	};
	AUTO(buffer_fini) struct buffer words = { 0 };

	visible_add_quoted(&words, refusal->target, strlen(refusal->target));
	if (refusal->count > 1)
		buffer_printf(&words, " (%" PRIu64 " times)", refusal->count);
	buffer_add_text(&words,
			refusal->has_fix ? "; only the user can change that, with: " : "; cause: ");
	visible_add_text(&words, refusal->advice);
	tool_note(use, "the sandbox refused %s %s", deeds[refusal->kind], words.data ?: "");
}

void tool_note_refusals(struct tool_use *use, const struct call_result *result)
{
	const struct call_facts *facts = &result->facts;

	for (size_t i = 0; i < facts->refusal_count; i++)
		note_refusal(use, &result->refusals[i]);
	if (facts->flags & CALL_HAS_MORE_REFUSALS)
		tool_note(use, "the sandbox refused more than is listed here");
	if ((facts->limits & CALL_MET_MEMORY) && (facts->flags & CALL_LOST_PROCESS))
		tool_note(use, "limit: a process was killed for lack of memory: raise --memory");
	for (size_t i = 0; i < ARRAY_SIZE(sentry_limits); i++)
		if (facts->limits & (1U << i))
			tool_note(use, "limit: %s", sentry_limits[i].words);
}
