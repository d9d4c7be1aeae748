#include "vfs/picture.h"

#include "kernel/charge.h"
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
