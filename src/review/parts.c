#include "review/parts.h"

#include <sys/socket.h>

#include "base/auto.h"
#include "base/visible.h"

void review_note(const struct review *review, const char *path, const char *words)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	buffer_add_text(&text, "/");
	visible_add_text(&text, path);
	buffer_add_text(&text, ": ");
	visible_add_text(&text, words);
	if (review->note)
		review->note(review->context, text.failed ? "out of memory" : text.data);
}

void review_omit(struct review *review, const char *path, const char *reason)
{
	AUTO(buffer_fini) struct buffer words = { 0 };

	buffer_printf(&words, "left out: %s", *reason ? reason : "it cannot be read");
	review_note(review, path, words.data ?: "left out");
	review->omissions++;
}

int review_print_line(FILE *out, enum change_kind kind, const char *path, struct error *error)
{
	static const char letters[] = {
		[CHANGE_ADDED] = 'A', [CHANGE_MODIFIED] = 'C', [CHANGE_DELETED] = 'D'
	};
	AUTO(buffer_fini) struct buffer line = { 0 };

	buffer_printf(&line, "%c /", letters[kind]);
	visible_add_text(&line, path);
	if (line.failed)
		return -ENOMEM;
	return fprintf(out, "%s\n", line.data) < 0 ? error_errno(error, "standard output") : 0;
}

int review_send(int socket, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);

		if (count < 0 && errno != EINTR)
			return -errno;
		done += MAX(count, 0);
	}
	return 0;
}

void path_add_plain(struct buffer *out, const char *spelled)
{
	buffer_add(out, "", 0);
	for (size_t length; *spelled && !out->failed;
	     spelled += length + (spelled[length] == '/')) {
		length = strcspn(spelled, "/");
		if (length > 2 || strspn(spelled, ".") < length) {
			buffer_add(out, "/", out->size > 0);
			buffer_add(out, spelled, length);
		} else if (length == 2) {
			out->size = (strrchr(out->data, '/') ?: out->data) - out->data;
			out->data[out->size] = '\0';
		}
	}
}

const char *path_below(const char *path, const char *folder)
{
	size_t length = strlen(folder);

	if (strncmp(path, folder, length) != 0)
		return NULL;
	if (length == 0 || !path[length])
		return path + length;
	return path[length] == '/' ? path + length + 1 : NULL;
}

const char *path_last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
