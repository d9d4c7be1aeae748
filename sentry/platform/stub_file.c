#include "platform/stub_file.h"

#include "base/auto.h"
#include "base/io.h"
#include "platform/platform.h"
#include "platform/route.h"
#include "platform/stub.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#ifndef MFD_EXEC /* Linux 6.3 */
#define MFD_EXEC 0x10U
#endif

#define NAME "picket-stub"

static int write_image(int fd)
{
	unsigned char image[STUB_CODE_SIZE];
	size_t size = stub_address(stub_image_end) - STUB_BASE;

	memcpy(image, stub_image, size);
	route_fill_stub(image + (stub_address(stub_tables) - STUB_BASE));
	return io_write_all(fd, image, size);
}

static int make_sealed_memfd(void)
{
	AUTO(close) int fd = memfd_create(NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);

	if (fd < 0 && errno == EINVAL)
		fd = memfd_create(NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	int result = fd < 0 ? -errno : write_image(fd);
	if (result < 0)
		return result;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
		return -errno;

	/* A file that is open for writing cannot be run. */
	char name[32];
	snprintf(name, sizeof(name), "fd/%d", fd);
	return platform_open_proc(getpid(), name, O_RDONLY);
}

static int write_into(int folder)
{
	AUTO(close)
	int fd = openat(folder, NAME, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IXUSR);

	return fd < 0 ? -errno : write_image(fd);
}

/* The file system is attached nowhere, and lives as long as the file is open. */
static int make_on_read_only_tmpfs(void)
{
	AUTO(close) int context = fsopen("tmpfs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;

	AUTO(close)
	int folder = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID);
	int result = folder < 0 ? -errno : write_into(folder);
	if (result < 0)
		return result;
	if (fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0 ||
	    fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
		return -errno;

	int fd = openat(folder, NAME, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* A memfd is much the quicker to make and to end. */
int stub_file_make(struct error *error)
{
	int fd = make_sealed_memfd();

	if (fd != -EACCES)
		return fd < 0 ? error_wrap(error, fd, "making the guests' stub") : fd;
	fd = make_on_read_only_tmpfs();
	return fd < 0 ? error_wrap(
				error, fd,
				"vm.memfd_noexec is 2, and no tmpfs can hold the guests' stub; set it to 1")
		      : fd;
}
