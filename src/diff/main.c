/* picket-diff: see review/hunks.h. It gives up all files before it reads a byte. */
#include <git2.h>
#include <stdio.h>

#include "base/auto.h"
#include "base/io.h"
#include "layer/confine.h"
#include "review/hunks.h"

static bool is_binary(const struct buffer *data)
{
	return memchr(data->data, '\0', data->size);
}

static bool name_blob(const struct buffer *data, char name[HUNKS_ID_SIZE])
{
	git_oid id;

	return git_odb_hash(&id, data->data, data->size, GIT_OBJECT_BLOB) == 0 &&
	       git_oid_tostr(name, HUNKS_ID_SIZE, &id);
}

static bool make_patch(const struct buffer *old, const struct buffer *new, bool binary,
		       git_buf *out)
{
	git_diff_options options;
	git_patch *patch = NULL;

	git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
	options.flags = binary ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY : GIT_DIFF_FORCE_TEXT;

	bool works = git_patch_from_buffers(&patch, old->data, old->size, "file", new->data,
					    new->size, "file", &options) == 0 &&
		     git_patch_to_buf(out, patch) == 0;
	git_patch_free(patch);
	return works;
}

/* The caller writes the header, since only it knows the name and the modes. */
static int answer(const struct buffer *old, const struct buffer *new)
{
	struct hunks_reply reply;
	git_buf patch = { 0 };

	memset(&reply, 0, sizeof(reply));
	reply.is_binary = is_binary(old) || is_binary(new);
	reply.has_failed = !name_blob(old, reply.old_id) || !name_blob(new, reply.new_id) ||
			   !make_patch(old, new, reply.is_binary, &patch);

	const char *body = strstr(patch.ptr ?: "", reply.is_binary ? "\nGIT binary patch" : "\n@@");
	if (body)
		reply.size = patch.size - (++body - patch.ptr);

	int result = io_write_all(STDIN_FILENO, &reply, sizeof(reply))
			     ?: io_write_all(STDIN_FILENO, body, reply.size);
	git_buf_dispose(&patch);
	return result;
}

int main(void)
{
	static struct buffer old, new;
	struct hunks_request request;
	struct error error = { 0 };

	if (isatty(STDIN_FILENO)) {
		fputs("picket-diff: this program is a part of Picket; see picket diff\n", stderr);
		return EXIT_FAILURE;
	}

	int result = git_libgit2_init() < 0
			     ? -ENOMEM
			     : layer_confine(-1, -1, &(struct bases){ 0 }, false, &error);
	while (result == 0 && hunks_receive(STDIN_FILENO, &request, sizeof(request)) == 0) {
		result = hunks_receive_text(STDIN_FILENO, &old, request.old_size);
		result = result ?: hunks_receive_text(STDIN_FILENO, &new, request.new_size);
		result = result ?: answer(&old, &new);
	}
	/* An exit handler would meet the filter. */
	_exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
