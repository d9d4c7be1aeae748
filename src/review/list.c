/* The list of changes, for people and as JSON. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/visible.h"
#include "review/selection.h"

struct list_printer {
	struct review *review;
	FILE *out;
	size_t count;
};

static int print_line(void *context, const struct change *change, UNUSED struct change_data *data,
		      struct error *error)
{
	struct list_printer *printer = context;

	if (change->kind != CHANGE_OMITTED)
		return review_print_line(printer->out, change->kind, change->path, error);
	review_omit(printer->review, change->path, change->target);
	return 0;
}

int review_list(struct review *review, FILE *out, struct error *error)
{
	return selection_walk(review, false, print_line, &(struct list_printer){ review, out, 0 },
			      error);
}

static const char *type_name(mode_t mode)
{
	switch (mode & S_IFMT) {
	case S_IFREG:
		return "file";
	case S_IFDIR:
		return "directory";
	case S_IFLNK:
		return "symlink";
	case S_IFIFO:
		return "fifo";
	case S_IFSOCK:
		return "socket";
	default:
		return "device";
	}
}

static void add_member(struct buffer *out, const char *key, const char *prefix, const char *text)
{
	buffer_printf(out, ",\"%s\":\"%s", key, prefix);
	visible_add_json(out, text);
	buffer_add_text(out, "\"");
}

static void add_attributes(struct buffer *out, const struct change *change)
{
	add_member(out, "type", "", type_name(change->mode));
	buffer_printf(out, ",\"mode\":\"%04o\",\"uid\":%u,\"gid\":%u", change->mode & ALLPERMS,
		      change->uid, change->gid);
	if (change->same_as[0])
		add_member(out, "same_as", "/", change->same_as);
	else if (S_ISREG(change->mode))
		buffer_printf(out, ",\"size\":%" PRIu64, change->size);
	if (S_ISLNK(change->mode))
		add_member(out, "target", "", change->target);
}

static int print_object(void *context, const struct change *change, UNUSED struct change_data *data,
			struct error *error)
{
	static const char *const kinds[] = { [CHANGE_ADDED] = "added",
					     [CHANGE_MODIFIED] = "changed",
					     [CHANGE_DELETED] = "deleted",
					     [CHANGE_OMITTED] = "omitted" };
	AUTO(buffer_fini) struct buffer text = { 0 };
	struct list_printer *printer = context;

	buffer_printf(&text, "%s\n{\"change\":\"%s\"", printer->count++ ? "," : "[",
		      kinds[change->kind]);
	add_member(&text, "path", "/", change->path);
	if (change->kind == CHANGE_OMITTED) {
		add_member(&text, "reason", "", change->target);
		review_omit(printer->review, change->path, change->target);
	} else if (change->kind != CHANGE_DELETED) {
		add_attributes(&text, change);
	}
	if (text.failed)
		return -ENOMEM;
	return fprintf(printer->out, "%s}", text.data) < 0 ? error_errno(error, "standard output")
							   : 0;
}

int review_list_json(struct review *review, FILE *out, struct error *error)
{
	struct list_printer printer = { review, out, 0 };
	int result = selection_walk(review, true, print_object, &printer, error);

	if (result == 0 && fputs(printer.count ? "\n]\n" : "[]\n", out) < 0)
		return error_errno(error, "standard output");
	return result;
}
