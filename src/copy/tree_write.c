/* A folder as a sink. Each name is made from its folder's descriptor. A file is written under a
 * draft name and then renamed, so a copy that fails leaves the old one, and writes through no link.
 */
#include "copy/parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/auto.h"

#define DRAFT_FORMAT ".picket-cp-%016llx"

/* The folders from the target down to the latest entry. Their own modes and times are set last. */
struct tree_sink {
	struct sink sink;
	struct copy *copy;
	const struct copy_place *place;
	char draft[sizeof(DRAFT_FORMAT) + 2 * sizeof(uint64_t)];
	struct level {
		char *name;
		long fd;
		bool is_new; /* then it takes the source's mode and time */
		mode_t mode;
		struct timespec times[2];
	} levels[COPY_DEPTH_MAX + 2];
	size_t depth; /* the index of the last */
	char chunk[COPY_CHUNK_SIZE];
};

static void note_attributes(const struct tree_sink *tree, const struct change *change,
			    struct level *level)
{
	/* A guest's file must not run on the host as whoever copied it. */
	level->mode = change->mode & (tree->place->files ? ALLPERMS : ACCESSPERMS | S_ISVTX);
	level->times[0] = (struct timespec){ .tv_nsec = UTIME_OMIT };
	level->times[1] = (struct timespec){ change->mtime, change->mtime_ns };
}

static long set_attributes(const struct tree_sink *tree, const struct level *level)
{
	return CALL(tree->place, fchmod, NUMBER(level->fd), NUMBER(level->mode))
		       ?: CALL(tree->place, utimensat, NUMBER(level->fd), NUMBER(0),
			       BYTES(level->times, sizeof(level->times)));
}

static void leave_to(struct tree_sink *tree, size_t depth)
{
	for (; tree->depth > depth; tree->depth--) {
		struct level *level = &tree->levels[tree->depth];
		long result = level->is_new ? set_attributes(tree, level) : 0;

		if (result < 0)
			copy_fail(tree->copy, level->name, result, &(struct error){ 0 });
		place_close(tree->place, level->fd);
		free(level->name);
	}
}

/* `change` describes the folder, or is NULL for one that only lies on the way. In a container,
 * links such as /bin are followed: they can lead nowhere else. */
static long enter(struct tree_sink *tree, const char *name, const struct change *change)
{
	int above = (int)tree->levels[tree->depth].fd;

	if (tree->depth + 1 == ARRAY_SIZE(tree->levels))
		return -ENAMETOOLONG;

	long made = CALL(tree->place, mkdirat, NUMBER(above), TEXT(name),
			 NUMBER(change ? S_IRWXU : ACCESSPERMS));
	long fd = place_open(tree->place, above, name,
			     O_RDONLY | O_DIRECTORY | (tree->place->files ? 0 : O_NOFOLLOW), 0);
	if (fd < 0)
		return made < 0 && made != -EEXIST ? made : fd;

	struct level *level = &tree->levels[++tree->depth];
	*level = (struct level){ .name = strdup(name), .fd = fd, .is_new = change && made == 0 };
	if (change)
		note_attributes(tree, change, level);
	return level->name ? 0 : -ENOMEM;
}

/* Returns the folder of `path`, and moves that on to its last name. */
static long reach_parent(struct tree_sink *tree, char **path)
{
	size_t depth = 0;

	for (; strchr(*path, '/'); depth++) {
		const char *name = strsep(path, "/");

		if (depth < tree->depth && strcmp(tree->levels[depth + 1].name, name) == 0)
			continue;
		leave_to(tree, depth);

		long result = enter(tree, name, NULL);
		if (result < 0)
			return result;
	}
	leave_to(tree, depth);
	return tree->levels[depth].fd;
}

static long write_all(struct tree_sink *tree, long fd, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		long count = CALL(tree->place, pwrite64, NUMBER(fd),
				  BYTES(tree->chunk + done, size - done), NUMBER(size - done),
				  NUMBER(offset + done));

		if (count <= 0)
			return count ?: -EIO;
		done += count;
	}
	return 0;
}

static long fill(struct tree_sink *tree, struct entry *entry, long fd)
{
	uint64_t offset, end = 0;
	long result = 0;

	for (ssize_t count; result == 0 && (count = entry->read(entry, tree->chunk,
								sizeof(tree->chunk), &offset));) {
		result = count < 0 ? count : write_all(tree, fd, count, offset);
		end = offset + count;
	}
	if (result < 0 || !entry->ends_in_hole || end >= entry->change.size)
		return result;
	return CALL(tree->place, ftruncate, NUMBER(fd), NUMBER(entry->change.size));
}

static long draft_file(struct tree_sink *tree, int folder, struct entry *entry)
{
	struct level file = { .fd = place_open(tree->place, folder, tree->draft,
					       O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR) };

	note_attributes(tree, &entry->change, &file);

	long result = file.fd < 0 ? file.fd : fill(tree, entry, file.fd) ?: set_attributes(tree, &file);
	long closed = file.fd < 0 ? 0 : CALL(tree->place, close, NUMBER(file.fd));
	return result ?: closed;
}

/* Only a tar stream has hard links, and it goes only into a container. */
static long draft(struct tree_sink *tree, int folder, struct entry *entry)
{
	const struct change *change = &entry->change;

	if (*change->same_as && tree->place->files)
		return CALL(tree->place, linkat, NUMBER(tree->levels[0].fd), TEXT(change->same_as),
			    NUMBER(folder), TEXT(tree->draft));
	if (S_ISLNK(change->mode))
		return CALL(tree->place, symlinkat, TEXT(change->target), NUMBER(folder),
			    TEXT(tree->draft));
	return S_ISREG(change->mode) && !*change->same_as ? draft_file(tree, folder, entry)
							  : -EOPNOTSUPP;
}

static long make(struct tree_sink *tree, char *name, struct entry *entry)
{
	long folder = reach_parent(tree, &name);

	if (folder < 0 || S_ISDIR(entry->change.mode))
		return folder < 0 ? folder : enter(tree, name, &entry->change);

	long result = draft(tree, (int)folder, entry)
			      ?: CALL(tree->place, renameat, NUMBER(folder), TEXT(tree->draft),
				      NUMBER(folder), TEXT(name));
	/* A rename between two names of one file leaves both. */
	if (result < 0 || *entry->change.same_as)
		CALL(tree->place, unlinkat, NUMBER(folder), TEXT(tree->draft));
	return result;
}

static int tree_take(struct sink *sink, struct entry *entry, struct error *error)
{
	struct tree_sink *tree = container_of(sink, struct tree_sink, sink);
	AUTO(free) char *path = strdup(entry->change.path);
	long result = path ? make(tree, path, entry) : -ENOMEM;

	return result < 0 ? copy_fail(tree->copy, entry->change.path, result, error) : 0;
}

static int tree_close(struct sink *sink, int result, UNUSED struct error *error)
{
	struct tree_sink *tree = container_of(sink, struct tree_sink, sink);

	leave_to(tree, 0);
	place_close(tree->place, tree->levels[0].fd);
	free(tree);
	return result;
}

int tree_sink_open(struct copy *copy, int folder, struct sink **sink, struct error *error)
{
	struct tree_sink *tree = calloc(1, sizeof(*tree));
	unsigned long long unique;

	if (!tree || getrandom(&unique, sizeof(unique), 0) < 0) {
		free(tree);
		place_close(&copy->target, folder);
		return error_errno(error, "cannot begin the copy");
	}
	tree->sink = (struct sink){ tree_take, tree_close };
	tree->copy = copy;
	tree->place = &copy->target;
	tree->levels[0].fd = folder;
	snprintf(tree->draft, sizeof(tree->draft), DRAFT_FORMAT, unique);
	*sink = &tree->sink;
	return 0;
}
