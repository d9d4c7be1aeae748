#include "vfs/picture.h"

#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "vfs/file.h"
#include "vfs/inode.h"

int picture_keep(struct picture *picture, struct buffer *bytes)
{
	picture_fini(picture);
	if (bytes->failed || !charge_take(bytes->capacity))
		return -ENOMEM;
	*picture = (struct picture){ *bytes, true };
	*bytes = (struct buffer){ 0 };
	return 0;
}

void picture_fini(struct picture *picture)
{
	charge_release(picture->bytes.capacity);
	buffer_fini(&picture->bytes);
	*picture = (struct picture){ 0 };
}

int64_t picture_seek(struct file *file, int64_t offset, int whence)
{
	if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END)
		return -EINVAL;
	return file_seek_within(file, offset, whence, file->inode->attr.size);
}

void picture_snapshot(struct snapshot *snapshot, struct picture *picture)
{
	AUTO(buffer_fini) struct buffer bytes = { 0 };
	bool taken = picture->taken;

	snapshot_bool(snapshot, &taken);
	if (!taken)
		return;

	size_t size = snapshot_count(snapshot, picture->bytes.size, SIZE_MAX);
	char *room =
		snapshot_is_loading(snapshot) ? buffer_reserve(&bytes, size) : picture->bytes.data;
	if (size > 0 && snapshot_check_memory(snapshot, room))
		snapshot_bytes(snapshot, room, size);
	if (!snapshot_is_loading(snapshot) || snapshot_has_failed(snapshot))
		return;
	buffer_commit(&bytes, size);
	if (picture_keep(picture, &bytes) < 0)
		snapshot_check_memory(snapshot, NULL);
}
