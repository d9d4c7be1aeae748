#include "vfs/dnotify.h"

#include <signal.h>
#include <sys/inotify.h>

#include "base/hash.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "vfs/async.h"
#include "vfs/file.h"
#include "vfs/inode.h"

struct interest {
	struct hash_link link;
	struct file_dependent dependent;
	struct file *file;
	int fd;
	unsigned events; /* DN_* */
	uint32_t last_move; /* the cookie of the last name to leave */
};

static struct hash interests; /* by inode */

bool dnotify_is_used(void)
{
	return interests.count > 0;
}

static void interest_free(struct file_dependent *dependent)
{
	struct interest *interest = container_of(dependent, struct interest, dependent);

	hash_remove(&interests, &interest->link);
	list_remove(&dependent->link);
	charged_free(interest);
}

static struct interest *interest_new(struct file *file)
{
	struct interest *interest = charged_alloc(sizeof(*interest));

	if (!interest)
		return NULL;
	interest->file = file;
	interest->dependent.closed = interest_free;
	list_append(&file->dependents, &interest->dependent.link);
	hash_add(&interests, &interest->link, hash_number((uintptr_t)file->inode));
	return interest;
}

static struct interest *interest_of(const struct file *file)
{
	list_for_each(struct file_dependent, dependent, &file->dependents, link)
		if (dependent->closed == interest_free)
			return container_of(dependent, struct interest, dependent);
	return NULL;
}

int dnotify_set(struct task *task, struct file *file, int fd, unsigned events)
{
	struct interest *interest = interest_of(file);

	if (!(events & ~DN_MULTISHOT)) {
		if (interest)
			interest_free(&interest->dependent);
		return 0;
	}
	if (file_type(file) != S_IFDIR)
		return -ENOTDIR;
	if (!interest && (file_claim_owner(task, file) < 0 || !(interest = interest_new(file))))
		return -ENOMEM;
	interest->fd = fd;
	interest->events |= events;
	return 0;
}

static unsigned translate(struct interest *interest, uint32_t mask, uint32_t cookie)
{
	if (mask & IN_MOVED_FROM)
		interest->last_move = cookie;
	return (mask & IN_ACCESS ? DN_ACCESS : 0) | (mask & IN_MODIFY ? DN_MODIFY : 0) |
	       (mask & (IN_CREATE | IN_MOVED_TO) ? DN_CREATE : 0) |
	       (mask & (IN_DELETE | IN_MOVED_FROM) ? DN_DELETE : 0) |
	       (mask & IN_ATTRIB ? DN_ATTRIB : 0) |
	       ((mask & IN_MOVED_TO) && cookie == interest->last_move ? DN_RENAME : 0);
}

void dnotify_event(const struct inode *inode, uint32_t mask, uint32_t cookie)
{
	if (interests.count == 0)
		return;
	hash_for_each_match(struct interest, interest, &interests, link,
			    hash_number((uintptr_t)inode)) {
		if (interest->file->inode != inode ||
		    !(translate(interest, mask, cookie) & interest->events))
			continue;
		file_async_notify(interest->file, interest->fd, POLL_MSG);
		if (!(interest->events & DN_MULTISHOT))
			interest->events = 0;
	}
}

void dnotify_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct interest *interest = interest_of(file);

	if (!snapshot_count(snapshot, interest != NULL, file->inode != NULL) ||
	    !snapshot_check_memory(snapshot, interest = interest ?: interest_new(file)))
		return;
	SNAPSHOT_FIELD(snapshot, "dnotify.fd", interest->fd);
	SNAPSHOT_FIELD(snapshot, "dnotify.events", interest->events);
}
