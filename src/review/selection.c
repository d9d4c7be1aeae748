#include "review/selection.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/hash.h"
#include "base/io.h"

/* Not /tmp, which is often memory. */
#define TEMPORARY_FOLDER "/var/tmp"
#define SPOOL_FAILURE "cannot keep the changes in $TMPDIR or " TEMPORARY_FOLDER

int selection_top(const struct review *review, struct buffer *top, struct error *error)
{
	if (review->path && review->path[0] != '/')
		return error_raise(error, ERROR_INVALID,
				   "\"%s\" is not an absolute path in the sandbox", review->path);
	path_add_plain(top, review->path ?: "");
	return top->failed ? -ENOMEM : 0;
}

struct filter {
	const char *top;
	change_visitor *inside, *outside; /* the second may be NULL */
	void *context;
};

static int filter_change(void *context, const struct change *change, struct change_data *data,
			 struct error *error)
{
	const struct filter *filter = context;
	bool is_above = path_below(filter->top, change->path);

	if (path_below(change->path, filter->top) || (is_above && change->kind == CHANGE_OMITTED))
		return filter->inside(filter->context, change, data, error);
	if (is_above &&
	    (change->kind == CHANGE_DELETED ||
	     (change->kind == CHANGE_MODIFIED && change->mode && !S_ISDIR(change->mode)))) {
		struct change gone = { CHANGE_DELETED, filter->top, "", "",
				       .base.since = change->base.since };
		struct change_data none = change_data_of(-1, &gone);

		return filter->inside(filter->context, &gone, &none, error);
	}
	return filter->outside ? filter->outside(filter->context, change, data, error) : 0;
}

static int filter_walk(const struct review *review, bool contents, struct filter filter,
		       struct error *error)
{
	AUTO(buffer_fini) struct buffer top = { 0 };
	struct changes_request request = { review->id, review->snapshot, contents };
	int result = selection_top(review, &top, error);

	filter.top = top.data;
	return result ?: sandbox_changes(review->host, &request, filter_change, &filter, error);
}

int selection_walk(const struct review *review, bool contents, change_visitor *visit, void *context,
		   struct error *error)
{
	return filter_walk(review, contents, (struct filter){ .inside = visit, .context = context },
			   error);
}

struct sink {
	int fd;
	int (*write)(int fd, const void *bytes, size_t size);
	const char *failure;
};

static int sink_write(const struct sink *sink, const void *bytes, size_t size, struct error *error)
{
	int result = sink->write(sink->fd, bytes, size);

	return result < 0 ? error_wrap(error, result, "%s", sink->failure) : 0;
}

static int sink_add(void *sink, const struct change *change, struct change_data *data,
		    struct error *error)
{
	AUTO(buffer_fini) struct buffer record = { 0 };
	char chunk[REVIEW_CHUNK_SIZE];
	uint64_t offset;

	change_pack(&record, change);

	int result = record.failed ? -ENOMEM : sink_write(sink, record.data, record.size, error);
	while (result == 0 && data) {
		ssize_t count = change_data_read(data, chunk, sizeof(chunk), &offset, error);

		if (count <= 0)
			return (int)count;
		result = sink_write(sink, chunk, count, error);
	}
	return result;
}

static int sink_end(struct sink *sink, struct error *error)
{
	return sink_add(sink, &(struct change){ .kind = CHANGE_END }, NULL, error);
}

int selection_send(const struct review *review, int socket, struct error *error)
{
	struct sink sink = { socket, review_send, "cannot pass the changes on" };

	return selection_walk(review, true, sink_add, &sink, error) ?: sink_end(&sink, error);
}

/* A file outside the selection that has a name inside it too. A stream has the data only under the
 * first name, and does not say there that more will follow. So a first walk finds such files, and a
 * second keeps them aside until their other names come. */
struct outsider {
	struct hash_link link;
	off_t kept_at; /* or -1 */
	char *name_inside; /* the first that has been written, or NULL */
	char path[];
};

struct spooling {
	struct buffer top;
	struct sink spool, aside;
	struct hash outsiders;
};

static void spooling_fini_auto(struct spooling *spooling)
{
	hash_for_each(struct outsider, outsider, &spooling->outsiders, link) {
		free(outsider->name_inside);
		free(outsider);
	}
	hash_fini(&spooling->outsiders);
	buffer_fini(&spooling->top);
	fd_close(&spooling->spool.fd);
	fd_close(&spooling->aside.fd);
}

static struct outsider *outsider_find(const struct spooling *spooling, const char *path)
{
	hash_for_each_match(struct outsider, outsider, &spooling->outsiders, link,
			    hash_bytes(path, strlen(path), 0))
		if (strcmp(outsider->path, path) == 0)
			return outsider;
	return NULL;
}

static struct outsider *outsider_add(struct spooling *spooling, const char *path)
{
	size_t length = strlen(path);
	struct outsider *outsider = calloc(1, sizeof(*outsider) + length + 1);

	if (outsider) {
		outsider->kept_at = -1;
		memcpy(outsider->path, path, length + 1);
		hash_add(&spooling->outsiders, &outsider->link, hash_bytes(path, length, 0));
	}
	return outsider;
}

static int keep_aside(void *context, const struct change *change, struct change_data *data,
		      struct error *error)
{
	struct spooling *spooling = context;
	struct outsider *outsider = outsider_find(spooling, change->path);

	if (!outsider)
		return 0;
	outsider->kept_at = change->mode ? lseek(spooling->aside.fd, 0, SEEK_END) : -1;
	return change->mode ? sink_add(&spooling->aside, change, data, error) : 0;
}

static int bring_inside(struct spooling *spooling, struct outsider *outsider, struct change name,
			struct error *error)
{
	AUTO(buffer_fini) struct buffer storage = { 0 };
	struct change kept;

	lseek(spooling->aside.fd, outsider->kept_at, SEEK_SET);

	int result = change_read(spooling->aside.fd, &storage, &kept, error);
	if (result < 0)
		return result;

	struct change_data data = change_data_of(spooling->aside.fd, &kept);
	kept.kind = name.kind;
	kept.path = name.path;
	kept.base = name.base;
	outsider->name_inside = strdup(name.path);
	return sink_add(&spooling->spool, &kept, &data, error);
}

static int spool_change(void *context, const struct change *change, struct change_data *data,
			struct error *error)
{
	struct spooling *spooling = context;
	struct change name = *change;

	if (!name.same_as[0] || path_below(name.same_as, spooling->top.data))
		return sink_add(&spooling->spool, change, data, error);

	struct outsider *outsider =
		outsider_find(spooling, name.same_as) ?: outsider_add(spooling, name.same_as);
	if (!outsider)
		return -ENOMEM;
	if (outsider->kept_at < 0)
		name = (struct change){ CHANGE_OMITTED, name.path,
					.target =
						"it is a hard link to a file that cannot be had" };
	else if (outsider->name_inside)
		name.same_as = outsider->name_inside;
	else
		return bring_inside(spooling, outsider, name, error);
	return sink_add(&spooling->spool, &name, NULL, error);
}

static int sink_open_temporary(struct sink *sink, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/picket-XXXXXX", getenv("TMPDIR") ?: TEMPORARY_FOLDER);
	fd_close(&sink->fd);
	*sink = (struct sink){ mkostemp(path, O_CLOEXEC), io_write_all, SPOOL_FAILURE };
	return sink->fd < 0 || unlink(path) < 0 ? error_errno(error, SPOOL_FAILURE) : 0;
}

static int spool_once(const struct review *review, struct spooling *spooling, struct error *error)
{
	struct filter filter = { .inside = spool_change,
				 .outside = keep_aside,
				 .context = spooling };
	int result = sink_open_temporary(&spooling->spool, error);

	result = result ?: filter_walk(review, true, filter, error);
	return result ?: sink_end(&spooling->spool, error);
}

int selection_spool(const struct review *review, struct error *error)
{
	AUTO(spooling_fini) struct spooling spooling = { .spool.fd = -1, .aside.fd = -1 };
	int result = selection_top(review, &spooling.top, error);

	result = result ?: spool_once(review, &spooling, error);
	if (result == 0 && spooling.outsiders.count > 0)
		result = sink_open_temporary(&spooling.aside, error)
				 ?: spool_once(review, &spooling, error);
	if (result < 0)
		return result;
	lseek(spooling.spool.fd, 0, SEEK_SET);
	return fd_take(&spooling.spool.fd);
}
