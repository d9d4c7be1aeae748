#include "mm/source.h"

#include "vfs/file.h"
#include "vfs/inode.h"

#define SLOT_KEPT_MAX ((off_t)(16 * MIB))

int map_source_open(struct map_source *source, struct task *task, struct file *file, int64_t offset,
		    size_t length, int prot, bool shared)
{
	struct file_mapping mapping = {
		.task = task,
		.offset = offset,
		.length = length,
		.prot = prot,
		.shared = shared,
	};
	int result = file_mmap(file, &mapping);

	if (result < 0)
		return result;
	*source = (struct map_source){
		.file = file, .loan.fd = -1, .shared = shared, .anonymous = mapping.anonymous
	};
	source->loan.fd = mapping.host_fd;
	source->owns_fd = mapping.close_after;
	source->of_lower = mapping.of_lower;
	if (mapping.anonymous)
		return 0;
	if (fstat(mapping.host_fd, &source->host) < 0)
		return -errno;

	/* A slot that stays filled outlives the mapping, and a change of user. That is harmless
	 * only for a file that anyone may read, and whose space nobody would miss. */
	if (!shared && !mapping.in_memory && source->host.st_size <= SLOT_KEPT_MAX && file->inode &&
	    file->inode->attr.nlink && (file->inode->attr.mode & S_IROTH))
		source->loan.name =
			hash_bytes(&source->host.st_ino, sizeof(ino_t), source->host.st_dev) | 1;
	source->loan.common = source->loan.name && library_is_common(file->dentry);
	return 0;
}

void map_source_close(struct map_source *source)
{
	if (source->owns_fd)
		fd_close(&source->loan.fd);
}
