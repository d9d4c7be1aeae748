#include "layer/base.h"

#include <fcntl.h>

#include "base/auto.h"
#include "images/catalog.h"

int bases_open(struct bases *bases, struct reader list)
{
	while (list.left > 0) {
		const char *place = reader_string(&list);
		const char *within = reader_string(&list);
		const char *path = reader_string(&list);

		if (list.failed)
			return 0;

		struct base *items = reallocarray(bases->items, bases->count + 1, sizeof(*items));
		if (!items)
			return -ENOMEM;
		bases->items = items;

		/* Where the host's /bin is a link, so is the guest's. */
		int fd =
			open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (*within ? O_NOFOLLOW : 0));
		if (fd >= 0)
			items[bases->count++] =
				(struct base){ place, within, fd, catalog_is_root(path, NULL) };
	}
	return 0;
}

void bases_close_auto(struct bases *bases)
{
	for (size_t i = 0; i < bases->count; i++)
		close(bases->items[i].fd);
	free(bases->items);
}

int bases_find(const struct bases *bases, const char *place, const char *within)
{
	for (size_t i = 0; i < bases->count; i++) {
		const struct base *base = &bases->items[i];

		if (strcmp(base->within, within) == 0 && strcmp(base->place, place) == 0)
			return base->fd;
	}
	return -1;
}

bool bases_is_image(const struct bases *bases, const char *place)
{
	for (size_t i = 0; i < bases->count; i++)
		if (strcmp(bases->items[i].place, place) == 0)
			return bases->items[i].is_image;
	return false;
}
