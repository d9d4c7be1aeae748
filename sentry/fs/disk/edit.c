/* Edits: the one way by which the store changes. */
#include "fs/disk/node.h"

/* Numbers are taken from the journal this many at a time. */
#define IDS_AT_ONCE 4096

/* Past this many times its limit, the journal's memory grows only by deletions. */
#define RECENT_OVERDRAFT 4

int disk_errno(int result)
{
	return result == -EBADMSG ? -EIO : result;
}

void edit_fini_auto(struct edit *edit)
{
	buffer_fini(&edit->batch);
}

struct draft *edit_draft(struct edit *edit, struct disk_inode *inode)
{
	struct draft *draft = edit->drafts;

	while (draft < edit->drafts + edit->draft_count && draft->inode != inode)
		draft++;
	if (draft->inode != inode) {
		edit->draft_count++;
		if (inode->written)
			disk_data_settle(inode);
		*draft = (struct draft){ .inode = inode,
					 .attr = inode->inode.attr,
					 .state = inode->state };
	}
	return draft;
}

void edit_put(struct edit *edit, struct bytes key, struct bytes value)
{
	struct item old = { .key = key };

	if (store_get(&disk.store, key, &old.value) == 0)
		edit->cost -= (int64_t)record_cost(old);
	edit->cost += (int64_t)record_cost((struct item){ key, value });
	batch_put(&edit->batch, key, value);
}

static struct stored_inode stored_inode_of(const struct draft *draft)
{
	const struct inode_attr *attr = &draft->attr;

	return (struct stored_inode){
		.ino = attr->ino,
		.mode = attr->mode,
		.uid = attr->uid,
		.gid = attr->gid,
		.nlink = attr->nlink,
		.names = draft->state.names,
		.flags = draft->state.flags,
		.rdev = attr->rdev,
		.size = attr->size,
		.usage = draft->inode->usage,
		.atime = stored_time_of(attr->atime),
		.mtime = stored_time_of(attr->mtime),
		.ctime = stored_time_of(attr->ctime),
		.btime = stored_time_of(attr->btime),
		.data = draft->state.data,
	};
}

static bool is_orphan(const struct disk_state *state)
{
	return state->names == 0 && !(state->flags & STORED_LINKED);
}

static void put_draft(struct edit *edit, const struct draft *draft)
{
	AUTO(buffer_fini) struct buffer value = { 0 };
	struct disk_inode *inode = draft->inode;
	struct inode_record record = { 0 };
	struct key key;

	int found = record_get_inode(&disk.store, inode->id, &record);
	if (found < 0 && found != -ENOENT)
		edit->failure = found;
	if (draft->target)
		record.target = (struct bytes){ draft->target, strlen(draft->target) };
	if (draft->xattrs)
		record.xattrs = (struct bytes){ draft->xattrs->data, draft->xattrs->size };
	record.fixed = stored_inode_of(draft);
	record_pack_inode(&value, &record);
	if (value.failed) {
		edit->failure = -ENOMEM;
		return;
	}
	edit_put(edit, key_numbered(&key, KEY_INODE, inode->id),
		 (struct bytes){ value.data, value.size });

	bool was_orphan = found == 0 && is_orphan(&inode->state);
	if (is_orphan(&draft->state) != was_orphan)
		batch_put(&edit->batch, key_numbered(&key, KEY_ORPHAN, inode->id),
			  (struct bytes){ "", !was_orphan });
}

static int check_room(const struct edit *edit)
{
	if (edit->frees)
		return 0;
	if (!edit->beyond_quota && edit->cost > 0 && (uint64_t)edit->cost > disk_room())
		return disk_full();
	if (disk.store.recent.bytes > RECENT_OVERDRAFT * disk.recent_limit)
		return disk_host_failed(-ENOSPC);
	return 0;
}

int edit_commit(struct edit *edit)
{
	for (size_t i = 0; i < edit->draft_count; i++)
		put_draft(edit, &edit->drafts[i]);
	disk_tend();

	int result = edit->failure ?: check_room(edit);
	result = result ?: disk_host_failed(store_commit(&disk.store, &edit->batch, edit->frees));
	if (result < 0)
		return disk_errno(result);

	disk.used += MAX(edit->cost, -(int64_t)disk.used);
	for (const struct draft *draft = edit->drafts; draft < edit->drafts + edit->draft_count;
	     draft++) {
		draft->inode->inode.attr = draft->attr;
		draft->inode->state = draft->state;
		draft->inode->recorded_usage = draft->inode->usage;
	}
	return 0;
}

int64_t disk_take_id(void)
{
	if (disk.next_id >= disk.ids_end) {
		AUTO(edit_fini) struct edit edit = { .frees = true };
		uint64_t end = disk.next_id + IDS_AT_ONCE;
		struct key key;

		edit_put(&edit, key_plain(&key, KEY_NEXT_ID), (struct bytes){ &end, sizeof(end) });

		int result = edit_commit(&edit);
		if (result < 0)
			return result;
		disk.ids_end = end;
	}
	return (int64_t)disk.next_id++;
}
