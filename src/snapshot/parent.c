#include "snapshot/parent.h"

#include "base/auto.h"
#include "base/hostfile.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* It holds the snapshot's hash, and then its path. */
#define RECORD_FORMAT "%s/parent-snapshot"
#define HASH_SIZE sizeof(struct checksum)

void parent_remember(const char *state_folder, const struct image *image)
{
	char record[PATH_MAX];
	char text[HASH_SIZE + PATH_MAX];

	snprintf(record, sizeof(record), RECORD_FORMAT, state_folder);
	snprintf(text, sizeof(text), "%s%s", image->hash, image->path);
	if (image->hash[0])
		hostfile_replace(record, text, S_IRUSR | S_IWUSR);
}

/* Another container's snapshot may be there now, whose memory this one's sentry must not see. */
void parent_open(struct image *parent, const char *state_folder)
{
	AUTO(free) char *text = NULL;
	char record[PATH_MAX];
	size_t size = 0;

	snprintf(record, sizeof(record), RECORD_FORMAT, state_folder);
	if (hostfile_read(record, HASH_SIZE + PATH_MAX, &text, &size) < 0 || size <= HASH_SIZE)
		return;
	if (image_open_memory(parent, text + HASH_SIZE, &(struct error){ 0 }) < 0 ||
	    memcmp(parent->hash, text, HASH_SIZE) != 0) {
		image_fini(parent);
		*parent = (struct image)IMAGE_INIT;
	}
}

/* A file that is mostly out of date is let go, and the rest of it is written anew. One from Picket
 * 0.1, which has no index, counts as unused. */
static bool is_worth_sharing(const struct part_record *record)
{
	return record->used && record->used >= record->stamp.size / 2;
}

/* It leaves room for the new snapshot's own file. */
static const struct image_part *least_used_if_full(const struct image *parent)
{
	const struct image_part *least = &parent->parts[IMAGE_MEMORY];

	if (parent->part_count < IMAGE_PARTS_MAX)
		return NULL;
	for (const struct image_part *part = least; part < parent->parts + IMAGE_PARTS_MAX; part++)
		if (part->record.used < least->record.used)
			least = part;
	return least;
}

static void share(struct image *image, const struct image_part *shared)
{
	struct image_part *part = &image->parts[image->part_count];
	char source[sizeof("/proc/self/fd/2147483647")];
	char name[PART_NAME_SIZE];

	*part = (struct image_part){ fcntl(shared->fd, F_DUPFD_CLOEXEC, 0), shared->record };
	part->record.suffix = image->part_count - IMAGE_MEMORY;
	snprintf(source, sizeof(source), "/proc/self/fd/%d", shared->fd);
	if (part->fd >= 0 && linkat(AT_FDCWD, source, image->folder,
				    image_part_name(image, part, name), AT_SYMLINK_FOLLOW) == 0)
		image->part_count++;
	else
		fd_close(&part->fd);
}

void parent_offer(const struct image *parent, struct image *image)
{
	const struct image_part *spared = least_used_if_full(parent);

	for (size_t i = IMAGE_MEMORY; i < parent->part_count; i++)
		if (&parent->parts[i] != spared && is_worth_sharing(&parent->parts[i].record))
			share(image, &parent->parts[i]);
}

int parent_settle(struct image *image, const struct memory_use uses[MEMORY_FILES_MAX])
{
	struct image_part *files = &image->parts[IMAGE_MEMORY];
	size_t count = image->part_count - IMAGE_MEMORY;
	size_t kept = 1;

	files[0].record.used = uses[0].used;
	for (; kept < MEMORY_FILES_MAX && uses[kept].used; kept++) {
		size_t found = kept;

		while (found < count && files[found].record.suffix != uses[kept].offered)
			found++;
		if (found >= count)
			return -EBADMSG;

		struct image_part used = files[found];

		used.record.used = uses[kept].used;
		files[found] = files[kept];
		files[kept] = used;
	}
	image_drop_parts(image, IMAGE_MEMORY + kept);
	return 0;
}
