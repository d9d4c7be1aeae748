/* The tools that read, write and edit one file. Descriptors end with the visit. */
#include "mcp/visit.h"

#include "base/utf8.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/syscall.h>

struct guest_file {
	const struct copy_place *place;
	long fd;
	uint64_t size;
};

static int open_regular(struct visit *visit, int flags, struct guest_file *file,
			struct error *error)
{
	struct stat status = { 0 };

	file->place = &visit->place;
	file->fd = place_open(file->place, AT_FDCWD, file->place->path, flags, DEFFILEMODE);

	long result = file->fd < 0 ? file->fd
				   : CALL(file->place, newfstatat, NUMBER(file->fd), TEXT(""),
					  RECORD(&status), NUMBER(AT_EMPTY_PATH));

	if (result < 0)
		return (int)result;
	file->size = status.st_size;
	if (S_ISDIR(status.st_mode))
		return error_raise(error, ERROR_INVALID, "it is a folder; use list_files");
	return S_ISREG(status.st_mode)
		       ? 0
		       : error_raise(error, ERROR_INVALID, "it is not a regular file");
}

/* Appends the next piece, and returns its size. */
static long read_piece(const struct guest_file *file, uint64_t offset, struct buffer *out)
{
	char *room = buffer_reserve(out, COPY_CHUNK_SIZE);
	long count = room ? CALL(file->place, pread64, NUMBER(file->fd),
				 ROOM(room, COPY_CHUNK_SIZE), NUMBER(offset))
			  : -ENOMEM;

	if (count >= 0)
		buffer_commit(out, count);
	return count;
}

/* The lines of a file that are asked for. */
struct window {
	uint64_t line; /* that the next byte is in, from 1 */
	uint64_t first, end;
	struct buffer text;
	size_t whole; /* how much of that is whole lines */
	bool has_more;
};

static void window_feed(struct window *window, const char *bytes, size_t size)
{
	for (size_t at = 0, length; at < size && !window->has_more; at += length) {
		const char *newline = memchr(bytes + at, '\n', size - at);

		length = newline ? (size_t)(newline + 1 - bytes) - at : size - at;

		size_t room = window->line < window->end ? TOOL_TEXT_MAX - window->text.size : 0;

		if (window->line >= window->first) {
			buffer_add(&window->text, bytes + at, MIN(length, room));
			window->has_more = length > room;
		}
		if (newline && !window->has_more) {
			window->whole = window->text.size;
			window->line++;
		}
	}
}

static void window_show(const struct window *window, uint64_t size, struct tool_use *use)
{
	bool cuts_line = window->has_more && !window->whole;
	size_t shown = window->has_more && window->whole ? window->whole : window->text.size;

	use->text.failed |= window->text.failed;
	if (!utf8_repair(&use->text, window->text.data, shown) && !cuts_line)
		tool_note(use, "bytes that are not UTF-8 are shown as U+FFFD");
	if (cuts_line)
		tool_note(use,
			  "truncated within line %" PRIu64
			  ", which is over 64 KiB long; run cut or tail -c for the rest of it",
			  window->line);
	else if (window->has_more)
		tool_note(use,
			  "truncated: the file has %" PRIu64 " bytes; go on with offset %" PRIu64,
			  size, window->line);
	else if (!shown && window->first > 1)
		tool_note(use, "the file ends before line %" PRIu64, window->first);
}

static int read_lines(struct visit *visit, struct error *error)
{
	const struct json *arguments = visit->use->arguments;
	AUTO(buffer_fini) struct buffer piece = { 0 };
	struct window window = { 1, json_unsigned(json_get(arguments, "offset"), INT32_MAX) ?: 1,
				 .end = 0 };
	struct guest_file file;
	long result = open_regular(visit, O_RDONLY, &file, error);

	window.end = window.first +
		     (json_unsigned(json_get(arguments, "limit"), INT32_MAX) ?: INT32_MAX);
	for (uint64_t offset = 0; result >= 0 && !window.has_more; offset += piece.size) {
		buffer_clear(&piece);
		result = tool_is_cancelled(visit->use) ? -ECANCELED
						       : read_piece(&file, offset, &piece);
		if (result <= 0)
			break;
		if (memchr(piece.data, '\0', piece.size))
			result = error_raise(error, ERROR_INVALID,
					     "it is a binary file, of %" PRIu64
					     " bytes; run od, strings or base64 on it",
					     file.size);
		window_feed(&window, piece.data, piece.size);
	}
	if (result >= 0)
		window_show(&window, file.size, visit->use);
	buffer_fini(&window.text);
	return (int)MIN(result, 0);
}

int tool_read_file(struct tool_use *use, struct error *error)
{
	return visit_files(use, read_lines, error);
}

static int write_range(const struct guest_file *file, const char *bytes, size_t start, size_t end)
{
	while (start < end) {
		size_t size = MIN(end - start, COPY_CHUNK_SIZE);
		long count = CALL(file->place, pwrite64, NUMBER(file->fd),
				  BYTES(bytes + start, size), NUMBER(size), NUMBER(start));

		if (count <= 0)
			return (int)count ?: -EIO;
		start += count;
	}
	return 0;
}

/* It writes in place, so that the file keeps its owner, mode and links. What needs new room goes
 * first, so that a full disk leaves the old contents whole. */
static int replace_contents(const struct guest_file *file, const char *bytes, size_t size)
{
	int result = write_range(file, bytes, file->size, size)
			     ?: write_range(file, bytes, 0, MIN(size, file->size));
	uint64_t final = result < 0 ? file->size : size;
	long cut = final < MAX(size, file->size)
			   ? CALL(file->place, ftruncate, NUMBER(file->fd), NUMBER(final))
			   : 0;

	return result ?: (int)MIN(cut, 0);
}

static int make_parents(const struct copy_place *place)
{
	AUTO(free) char *path = strdup(place->path);
	long result = path ? 0 : -ENOMEM;

	for (char *slash = path; result == 0 && (slash = strchr(slash + 1, '/')) && slash[1];) {
		*slash = '\0';
		result = CALL(place, mkdirat, NUMBER(AT_FDCWD), TEXT(path), NUMBER(ACCESSPERMS));
		result = result == -EEXIST ? 0 : MIN(result, 0);
		*slash = '/';
	}
	return (int)result;
}

static int write_whole(struct visit *visit, struct error *error)
{
	const struct json *content = json_get(visit->use->arguments, "content");
	struct guest_file file;
	int result = open_regular(visit, O_WRONLY | O_CREAT, &file, error);

	if (result == -ENOENT)
		result = make_parents(&visit->place)
				 ?: open_regular(visit, O_WRONLY | O_CREAT, &file, error);
	buffer_printf(&visit->use->text, "Wrote %zu bytes.", content->length);
	return result ?: replace_contents(&file, content->text, content->length);
}

int tool_write_file(struct tool_use *use, struct error *error)
{
	return visit_files(use, write_whole, error);
}

static int read_whole(const struct guest_file *file, struct buffer *contents, struct error *error)
{
	long count;

	while ((count = read_piece(file, contents->size, contents)) > 0)
		if (contents->size > TOOL_CONTENT_MAX)
			return error_raise(error, ERROR_INVALID,
					   "it is over 4 MiB long; run sed on it");
	return (int)count;
}

/* Returns how many it has replaced. */
static size_t substitute(const struct buffer *contents, const struct json *old,
			 const struct json *new, struct buffer *out)
{
	const char *rest = contents->data, *end = rest + contents->size;
	size_t count = 0;

	for (const char *found; (found = memmem(rest, end - rest, old->text, old->length));
	     count++) {
		buffer_add(out, rest, found - rest);
		buffer_add(out, new->text, new->length);
		rest = found + old->length;
	}
	buffer_add(out, rest, end - rest);
	return count;
}

static int edit(struct visit *visit, struct error *error)
{
	const struct json *arguments = visit->use->arguments;
	AUTO(buffer_fini) struct buffer before = { 0 };
	AUTO(buffer_fini) struct buffer after = { .limit = 2 * TOOL_CONTENT_MAX };
	struct guest_file file;
	int result = open_regular(visit, O_RDWR, &file, error) ?: read_whole(&file, &before, error);

	if (result < 0)
		return result;

	size_t count = substitute(&before, json_get(arguments, "old_string"),
				  json_get(arguments, "new_string"), &after);

	if (count == 0)
		return error_raise(
			error, ERROR_INVALID,
			"old_string was not found; it must match exactly, white space included");
	if (count > 1 && !json_boolean(json_get(arguments, "replace_all")))
		return error_raise(
			error, ERROR_INVALID,
			"old_string occurs %zu times; add the text around it, or set replace_all",
			count);
	buffer_printf(&visit->use->text, "Replaced %zu %s.", count,
		      count == 1 ? "occurrence" : "occurrences");
	return after.failed ? -EFBIG : replace_contents(&file, after.data, after.size);
}

int tool_edit_file(struct tool_use *use, struct error *error)
{
	if (json_get(use->arguments, "old_string")->length == 0)
		return error_raise(error, ERROR_INVALID,
				   "old_string is empty; to make a file, use write_file");
	return visit_files(use, edit, error);
}
