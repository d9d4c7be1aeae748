/* The tool `diff`. */
#include "mcp/visit.h"

#include "mcp/session.h"
#include "oci/path.h"
#include "review/review.h"

#include <fcntl.h>

#define OMISSIONS_SHOWN 10

struct report {
	struct visit *visit;
	struct review review;
	size_t limit; /* on the size of the result's text */
	bool is_cut;
	struct strv omissions;
};

/* Past the limit it fails, which ends the review. */
static ssize_t report_write(void *context, const char *bytes, size_t size)
{
	struct report *report = context;
	struct buffer *text = &report->visit->use->text;
	size_t room = report->limit - MIN(text->size, report->limit);

	buffer_add(text, bytes, MIN(size, room));
	report->is_cut |= size > room;
	return report->is_cut ? 0 : (ssize_t)size;
}

static void report_omit(void *context, const char *text)
{
	struct report *report = context;

	if (report->omissions.count < OMISSIONS_SHOWN)
		strv_add(&report->omissions, text);
}

static bool guest_can_open(void *context, const char *path)
{
	const struct report *report = context;
	const struct copy_place *place = &report->visit->place;
	AUTO(free) char *absolute = oci_path_join("/", path);
	long fd = absolute ? place_open(place, AT_FDCWD, absolute, O_RDONLY | O_NOFOLLOW, 0)
			   : -ENOMEM;

	place_close(place, fd);
	return fd >= 0;
}

static int report_part(struct report *report, bool is_patch, size_t limit, struct error *error)
{
	FILE *out = fopencookie(report, "w", (cookie_io_functions_t){ .write = report_write });

	if (!out)
		return -ENOMEM;
	setbuf(out, NULL);
	report->limit = limit;
	report->is_cut = false;

	int result = is_patch ? review_patch(&report->review, out, false, error)
			      : review_list(&report->review, out, error);

	fclose(out);
	if (!report->is_cut)
		return result;
	*error = (struct error){ 0 };
	tool_note(report->visit->use, "the %s is truncated; give a path to see less",
		  is_patch ? "patch" : "list");
	return 0;
}

static int show_changes(struct visit *visit, struct error *error)
{
	struct tool_use *use = visit->use;
	const struct session *session = use->session;
	const char *path = tool_string(use, "path");
	AUTO(free) char *top = oci_path_join(session->recipe.config.process.cwd, path ?: "/");
	struct report report = {
		visit, .review = { &session->host, session->id, .path = path ? top : NULL,
				   .note = report_omit, .context = &report,
				   .guest_can_open = guest_can_open, .guest_uid = visit->uid }
	};
	bool has_patch = !json_boolean(json_get(use->arguments, "names_only"));
	int result = top ? report_part(&report, false, TOOL_TEXT_MAX / (has_patch ? 4 : 1), error)
			 : -ENOMEM;

	if (result == 0 && use->text.size == 0) {
		tool_note(use, "no changes");
	} else if (result == 0 && has_patch) {
		buffer_add_text(&use->text, "\n");
		result = report_part(&report, true, TOOL_TEXT_MAX, error);
	}
	for (size_t i = 0; i < report.omissions.count; i++)
		tool_note(use, "%.400s", report.omissions.items[i]);
	if (report.review.omissions > report.omissions.count)
		tool_note(use, "%zu more are left out",
			  report.review.omissions - report.omissions.count);
	strv_fini(&report.omissions);
	return result;
}

int tool_diff(struct tool_use *use, struct error *error)
{
	return visit_files(use, show_changes, error);
}
