/* The changes as a patch, which holds what git would track: contents, symbolic links and the
 * executable bit. The old side is the host's file as it is now, since no other copy is kept. */
#include <ctype.h>
#include <fcntl.h>

#include "base/auto.h"
#include "base/io.h"
#include "base/visible.h"
#include "review/beneath.h"
#include "review/changeset.h"
#include "review/git.h"
#include "review/hunks.h"
#include "review/originals.h"
#include "store/note.h"

#define GIT_MODE_FILE 0100644
#define GIT_MODE_PROGRAM 0100755

struct patch {
	struct review *review;
	const struct changeset *set;
	const struct originals *originals;
	struct hunks_maker *maker;
	FILE *out;
	bool to_show;
	struct buffer last_git_folder; /* that has been noted */
	struct error *error;
};

struct version {
	mode_t mode; /* 0 for none */
	struct buffer data;
};

static void version_fini_auto(struct version *version)
{
	buffer_fini(&version->data);
}

static mode_t git_mode(mode_t mode)
{
	if (S_ISLNK(mode))
		return S_IFLNK;
	return mode & S_IXUSR ? GIT_MODE_PROGRAM : GIT_MODE_FILE;
}

static int print_text(const struct patch *patch, const struct buffer *text)
{
	AUTO(buffer_fini) struct buffer shown = { 0 };

	for (size_t start = 0, end; patch->to_show && start < text->size; start = end + 1) {
		for (end = start;
		     end < text->size && text->data[end] != '\n' && text->data[end] != '\t';)
			end++;
		visible_add(&shown, text->data + start, end - start);
		buffer_add(&shown, text->data + end, end < text->size);
	}
	if (text->failed || shown.failed)
		return -ENOMEM;
	text = patch->to_show ? &shown : text;
	if (text->size > 0 && fwrite(text->data, text->size, 1, patch->out) != 1)
		return error_errno(patch->error, "standard output");
	return 0;
}

static bool is_plain(char c)
{
	return isascii(c) && isgraph(c) && c != '"' && c != '\\';
}

/* Quoted as in C, unless it is all plain. */
static void add_name(struct buffer *out, const char *side, const char *name)
{
	const char *quote = "";

	for (const char *c = name; *c; c++)
		quote = is_plain(*c) ? quote : "\"";
	buffer_printf(out, " %s%s/", quote, side);
	for (; *name; name++) {
		if (is_plain(*name) || *name == ' ')
			buffer_add(out, name, 1);
		else
			buffer_printf(out, "\\%03o", (unsigned char)*name);
	}
	buffer_add_text(out, quote);
}

static void add_modes(struct buffer *out, mode_t old, mode_t new)
{
	if (!old)
		buffer_printf(out, "new file mode %o\n", git_mode(new));
	else if (!new)
		buffer_printf(out, "deleted file mode %o\n", git_mode(old));
	else if (git_mode(old) != git_mode(new))
		buffer_printf(out, "old mode %o\nnew mode %o\n", git_mode(old), git_mode(new));
}

static void add_ids(struct buffer *out, mode_t old, mode_t new, struct hunks_reply *reply)
{
	if (!old || !new)
		memset(old ? reply->new_id : reply->old_id, '0', HUNKS_ID_SIZE - 1);
	buffer_printf(out, "index %s..%s", reply->old_id, reply->new_id);
	if (old && new &&git_mode(old) == git_mode(new))
		buffer_printf(out, " %o", git_mode(old));
	buffer_add_text(out, "\n");
}

static void add_side(struct buffer *out, const char *sign, const char *side, const char *name)
{
	buffer_add_text(out, sign);
	if (name)
		add_name(out, side, name);
	buffer_add_text(out, name ? "\n" : " /dev/null\n");
}

/* Both are of one type, unless one is absent. */
static int print_pair(struct patch *patch, const char *path, const struct version *old,
		      const struct version *new)
{
	AUTO(buffer_fini) struct buffer header = { 0 };
	AUTO(buffer_fini) struct buffer body = { 0 };
	const char *name = path_below(path, patch->set->top.data);
	struct hunks_reply reply;
	int result = hunks_make(patch->maker, &old->data, &new->data, &reply, &body, patch->error);

	if (result < 0)
		return result;
	if (reply.has_failed) {
		review_omit(patch->review, path, "its differences cannot be worked out");
		return 0;
	}
	name = *name ? name : path_last_name(path);
	buffer_add_text(&header, "diff --git");
	add_name(&header, "a", name);
	add_name(&header, "b", name);
	buffer_add_text(&header, "\n");
	add_modes(&header, old->mode, new->mode);
	if (body.size > 0 || !old->mode || !new->mode)
		add_ids(&header, old->mode, new->mode, &reply);
	if (body.size > 0 && !reply.is_binary) {
		add_side(&header, "---", "a", old->mode ? name : NULL);
		add_side(&header, "+++", "b", new->mode ? name : NULL);
	}
	return print_text(patch, &header) ?: print_text(patch, &body);
}

static int load_old(const struct original *original, struct version *old)
{
	char target[PATH_MAX] = "";

	old->mode = S_ISDIR(original->status.st_mode) ? 0 : original->status.st_mode;
	old->data.limit = HUNKS_FILE_MAX;
	if (S_ISREG(old->mode)) {
		AUTO(close) int fd = beneath_open(original->root, original->path, O_RDONLY);

		return fd < 0 ? fd : io_read_all(fd, &old->data);
	}
	if (!S_ISLNK(old->mode))
		return old->mode ? -ENOTSUP : 0;

	int result = beneath_read_link(original->root, original->path, target);
	buffer_add_text(&old->data, target);
	return old->data.failed ? -ENOMEM : result;
}

static int load_new(const struct patch *patch, const struct held_change *held, struct version *new)
{
	char chunk[REVIEW_CHUNK_SIZE];
	uint64_t size = held->source->change.size, offset;
	ssize_t count;

	new->mode = S_ISDIR(held->change.mode) ? 0 : held->change.mode;
	if (S_ISLNK(new->mode))
		buffer_add_text(&new->data, held->source->change.target);
	if (!S_ISREG(new->mode))
		return new->mode && !S_ISLNK(new->mode) ? -ENOTSUP : new->data.failed ? -ENOMEM : 0;
	if (size > HUNKS_FILE_MAX)
		return -EFBIG;

	struct change_data data = changeset_data(patch->set, held);
	char *room = buffer_reserve(&new->data, size);
	if (!room)
		return -ENOMEM;
	memset(room, 0, size);
	buffer_commit(&new->data, size);
	while ((count = change_data_read(&data, chunk, sizeof(chunk), &offset,
					 &(struct error){ 0 })) > 0)
		memcpy(room + offset, chunk, count);
	return (int)count;
}

static int leave_out(struct patch *patch, const char *path, const char *reason)
{
	review_omit(patch->review, path, reason);
	return 0;
}

static const char *explain(int failure)
{
	if (failure == -ENOTSUP)
		return "a patch cannot hold a file of its type";
	return failure == -EFBIG ? "it is too large for a patch" : strerror(-failure);
}

/* git refuses a whole patch for one such name, and `patch` would write a hook. */
static bool leave_out_git(struct patch *patch, const char *path)
{
	size_t length = git_folder_length(path);
	struct buffer *last = &patch->last_git_folder;

	if (length > 0 && (last->size != length || memcmp(last->data, path, length) != 0)) {
		buffer_clear(last);
		buffer_add(last, path, length);
		leave_out(patch, last->data ?: path, "a patch cannot change git's own files");
	}
	return length > 0;
}

static bool have_same_data(const struct version *old, const struct version *new)
{
	return (old->mode & S_IFMT) == (new->mode &S_IFMT) && old->data.size == new->data.size &&
	       (old->data.size == 0 || memcmp(old->data.data, new->data.data, old->data.size) == 0);
}

/* A guest can move a folder with files in it that are denied or masked. So the host's file is shown
 * only if the guest has taken over that very file, which it cannot do to those. */
static bool is_hidden(const struct review *review, const char *path,
		      const struct original *original, const struct held_change *held,
		      const struct change_base *base)
{
	const struct stat *old = &original->status;

	if (!review->guest_can_open)
		return false;
	if (held && S_ISREG(held->change.mode) && !review->guest_can_open(review->context, path))
		return true;
	if (!S_ISREG(old->st_mode))
		return false;
	if (!(old->st_mode & S_IROTH) && review->guest_uid && review->guest_uid != old->st_uid)
		return true;
	return original->is_in_image ? !base->is_recorded || base->size != (uint64_t)old->st_size
				     : !base_describes(base, old);
}

/* A folder counts as absent, on either side. `held` is NULL below a deleted one. */
static int print_file(struct patch *patch, const char *path, const struct original *original,
		      const struct held_change *held, const struct change_base *base)
{
	AUTO(version_fini) struct version old = { 0 };
	AUTO(version_fini) struct version new = { 0 };

	if (is_hidden(patch->review, path, original, held, base))
		return leave_out(patch, path, "it may hold what the sandbox cannot read");

	int result = load_old(original, &old) ?: held ? load_new(patch, held, &new) : 0;

	if (result < 0)
		return leave_out(patch, path, explain(result));

	bool is_same = have_same_data(&old, &new);
	if (is_same && old.mode == new.mode)
		return 0;
	if (old.mode && base->since.tv_sec && !original->is_in_image &&
	    !originals_is_untouched(patch->originals, &original->status, base))
		return leave_out(patch, path,
				 "the host has changed it too, and a patch would undo that");
	if (is_same && git_mode(old.mode) == git_mode(new.mode))
		return leave_out(patch, path, "a patch cannot hold this change of mode");
	if (!old.mode || !new.mode || S_ISLNK(old.mode) == S_ISLNK(new.mode))
		return print_pair(patch, path, &old, &new);
	return print_pair(patch, path, &old, &(struct version){ 0 })
		       ?: print_pair(patch, path, &(struct version){ 0 }, &new);
}

static int print_deleted(struct patch *patch, const char *path, struct timespec since)
{
	struct original original;

	if (leave_out_git(patch, path))
		return 0;

	int result = originals_find(patch->originals, path, &original);
	if (result < 0)
		return leave_out(patch, path, explain(result));
	if (original.root >= 0 && !original.status.st_mode && note_is_name(path_last_name(path)))
		return 0;
	return print_file(patch, path, &original, NULL, &(struct change_base){ .since = since });
}

static int print_deleted_tree(struct patch *patch, const struct change *change,
			      const struct original *top)
{
	AUTO(buffer_fini) struct buffer path = { 0 };
	struct strv paths = { 0 };
	int result = beneath_list(top->root, top->path, &paths);

	if (result < 0)
		result = leave_out(patch, change->path, explain(result));
	for (size_t i = 0; result == 0 && i < paths.count; i++) {
		buffer_clear(&path);
		buffer_printf(&path, "%s/%s", change->path, path_below(paths.items[i], top->path));
		result =
			path.failed ? -ENOMEM : print_deleted(patch, path.data, change->base.since);
	}
	strv_fini(&paths);
	return result;
}

static int print_change(struct patch *patch, const struct held_change *held)
{
	const struct change *change = &held->change;
	bool is_folder = S_ISDIR(change->mode);
	bool takes_away = held->follows_deletion || (change->kind != CHANGE_ADDED && !is_folder);
	struct original original;

	if (leave_out_git(patch, change->path))
		return 0;

	int result = originals_find(patch->originals, change->path, &original);
	if (result < 0)
		return leave_out(patch, change->path, explain(result));
	if (original.root < 0 && takes_away)
		return leave_out(patch, change->path, "the host's version of it is not at hand");

	bool was_folder = S_ISDIR(original.status.st_mode);
	if (is_folder && !was_folder && !held->has_children && !S_ISDIR(change->base.mode))
		leave_out(patch, change->path, "a patch cannot hold an empty folder");
	if (was_folder && (!is_folder || held->follows_deletion))
		result = print_deleted_tree(patch, change, &original);
	return result ?: print_file(patch, change->path, &original, held, &change->base);
}

int review_patch(struct review *review, FILE *out, bool to_show, struct error *error)
{
	AUTO(changeset_fini) struct changeset set = CHANGESET_INIT(set);
	AUTO(originals_fini) struct originals originals = { 0 };
	AUTO(hunks_maker_fini) struct hunks_maker maker = HUNKS_MAKER_INIT;
	struct patch patch = { review, &set, &originals, &maker, out, to_show, .error = error };
	int result =
		changeset_load(&set, review, error) ?: originals_open(&originals, review, error);

	list_for_each(struct held_change, held, &set.changes, link)
		result = result ?: print_change(&patch, held);
	buffer_fini(&patch.last_git_folder);
	return result;
}
