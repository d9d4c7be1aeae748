#include "review/marks.h"

#include <string.h>

#include "base/auto.h"

struct kept_mark {
	struct hash_link link;
	struct mark mark;
};

struct mark mark_of(const struct stat *status)
{
	if (S_ISDIR(status->st_mode))
		return (struct mark){ .ino = status->st_ino };
	return (struct mark){ status->st_ino, status->st_size, status->st_mtim.tv_sec,
			      status->st_mtim.tv_nsec };
}

struct mark mark_at(const struct stat *status, const char *path)
{
	struct mark mark = mark_of(status);

	mark.ino = hash_stable_bytes(path, strlen(path), mark.ino);
	return mark;
}

bool mark_equals(struct mark first, struct mark second)
{
	return memcmp(&first, &second, sizeof(first)) == 0;
}

int marks_add(struct hash *marks, struct mark mark)
{
	struct kept_mark *kept = calloc(1, sizeof(*kept));

	if (!kept)
		return -ENOMEM;
	kept->mark = mark;
	hash_add(marks, &kept->link, hash_number(mark.ino));
	return 0;
}

bool marks_have(const struct hash *marks, struct mark mark)
{
	hash_for_each_match(struct kept_mark, kept, marks, link, hash_number(mark.ino))
		if (mark_equals(kept->mark, mark))
			return true;
	return false;
}

void marks_fini(struct hash *marks)
{
	hash_for_each(struct kept_mark, kept, marks, link)
		free(kept);
	hash_fini(marks);
}
