/* The tool `list_files`. */
#include "mcp/visit.h"

#include "base/visible.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define LISTING_SIZE (32 * KIB)
#define NAMES_MAX 20000
#define SHOWN_MAX 1000

/* Stops somewhat past NAMES_MAX. */
static int read_names(const struct copy_place *place, long folder, struct strv *names)
{
	char listing[LISTING_SIZE];
	long size = 0;

	while (names->count <= NAMES_MAX && (size = CALL(place, getdents64, NUMBER(folder),
							 ROOM(listing, sizeof(listing)))) > 0) {
		for (size_t at = 0; at < (size_t)size;) {
			const char *name = listing_next_name(listing, size, &at);

			if (!name)
				return -EPROTO;
			if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
			    strv_add(names, name) < 0)
				return -ENOMEM;
		}
	}
	return (int)MIN(size, 0);
}

static void show_entry(const struct copy_place *place, long folder, const char *name,
		       struct buffer *text)
{
	struct stat status = { 0 };
	char target[PATH_MAX];

	CALL(place, newfstatat, NUMBER(folder), TEXT(name), RECORD(&status),
	     NUMBER(AT_SYMLINK_NOFOLLOW));
	visible_add_text(text, name);
	if (S_ISDIR(status.st_mode))
		buffer_add_text(text, "/");
	if (S_ISREG(status.st_mode))
		buffer_printf(text, "\t%" PRIu64, (uint64_t)status.st_size);
	if (S_ISLNK(status.st_mode)) {
		long length = CALL(place, readlinkat, NUMBER(folder), TEXT(name),
				   ROOM(target, sizeof(target)));

		buffer_add_text(text, "\t-> ");
		visible_add(text, target, MAX(length, 0));
	}
	buffer_add_text(text, "\n");
}

static int compare_names(const void *one, const void *other)
{
	return strcmp(*(char *const *)one, *(char *const *)other);
}

static int list(struct visit *visit, UNUSED struct error *error)
{
	const struct copy_place *place = &visit->place;
	struct tool_use *use = visit->use;
	struct strv names = { 0 };
	size_t shown = 0;
	long folder = place_open(place, AT_FDCWD, place->path, O_RDONLY | O_DIRECTORY, 0);
	int result = folder < 0 ? (int)folder : read_names(place, folder, &names);

	if (names.count)
		qsort(names.items, names.count, sizeof(*names.items), compare_names);
	while (result == 0 && shown < MIN(names.count, SHOWN_MAX) && use->text.size < TOOL_TEXT_MAX)
		show_entry(place, folder, names.items[shown++], &use->text);
	if (shown < names.count)
		tool_note(use,
			  "truncated: these are %zu of %s%zu entries; run ls or find for the rest",
			  shown, names.count > NAMES_MAX ? "at least " : "", names.count);
	if (names.count == 0)
		tool_note(use, "the folder is empty");
	strv_fini(&names);
	return result;
}

int tool_list_files(struct tool_use *use, struct error *error)
{
	return visit_files(use, list, error);
}
