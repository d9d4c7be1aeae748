/* The forms of the path calls that the C library does not choose: by descriptor, relative to a
 * folder, without following a link, and the old ones. */
#include "tests/guest/harness.h"

#include <dirent.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#define FCHMODAT2 452 /* Linux 6.6 */

static int open_new_folder(const char *name)
{
	CHECK_OK(mkdir(name, 0755));
	return CHECK_OK(open(name, O_RDONLY | O_DIRECTORY));
}

/* Makes "file", and "link" to it. Returns the file. */
static int make_file_and_link(void)
{
	write_file("file", "hello");
	CHECK_OK(symlink("file", "link"));
	return CHECK_OK(open("file", O_RDWR));
}

static struct stat status_of(const char *path)
{
	struct stat status;

	CHECK_OK(syscall(SYS_lstat, path, &status));
	return status;
}

TEST(names_are_relative_to_the_folder_given)
{
	int from = open_new_folder("from");
	int to = open_new_folder("to");
	char text[8] = "";

	CHECK_OK(mkdirat(from, "folder", 0777));
	CHECK_EQ(status_of("from/folder").st_mode, S_IFDIR | 0755);
	CHECK_OK(symlinkat("target", from, "link"));
	CHECK_OK(syscall(SYS_renameat, from, "link", to, "moved"));
	CHECK_EQ(readlinkat(to, "moved", text, 3), 3);
	CHECK_STR(text, "tar");
	CHECK_ERRNO(readlinkat(from, "link", text, 3), ENOENT);
	CHECK_ERRNO(readlinkat(from, "folder", text, 3), EINVAL);
	CHECK_ERRNO(unlinkat(from, "folder", 0), EISDIR);
	CHECK_ERRNO(unlinkat(to, "moved", AT_REMOVEDIR), ENOTDIR);
	CHECK_ERRNO(unlinkat(to, "moved", AT_SYMLINK_FOLLOW), EINVAL);
	CHECK_OK(unlinkat(from, "folder", AT_REMOVEDIR));
	CHECK_OK(fchdir(to));
	CHECK_OK(unlinkat(AT_FDCWD, "moved", 0));
}

TEST(the_folder_given_must_be_one_unless_the_path_is_absolute)
{
	int file = make_file_and_link();

	CHECK_ERRNO(mkdirat(file, "folder", 0755), ENOTDIR);
	CHECK_ERRNO(symlinkat("target", 99, "name"), EBADF);
	CHECK_ERRNO(fchdir(file), ENOTDIR);
	CHECK_OK(syscall(SYS_faccessat, 99, "/", X_OK));
	CHECK_OK(syscall(SYS_faccessat, AT_FDCWD, "link", R_OK | W_OK));
	CHECK_ERRNO(syscall(SYS_faccessat, AT_FDCWD, "link", X_OK), EACCES);
	CHECK_ERRNO(syscall(SYS_faccessat, AT_FDCWD, "link", 8), EINVAL);
}

TEST(the_three_old_stats_agree)
{
	int fd = make_file_and_link();
	struct stat by_path, by_descriptor;
	struct statfs system, same;

	CHECK_OK(syscall(SYS_stat, "link", &by_path));
	CHECK_OK(syscall(SYS_fstat, fd, &by_descriptor));
	CHECK(by_path.st_ino == by_descriptor.st_ino && by_path.st_size == 5);
	CHECK(S_ISLNK(status_of("link").st_mode) && status_of("link").st_size == 4);
	CHECK_ERRNO(syscall(SYS_fstat, AT_FDCWD, &by_descriptor), EBADF);
	CHECK_ERRNO(syscall(SYS_fstat, fd, bad_pointer), EFAULT);
	CHECK_ERRNO(syscall(SYS_stat, "", &by_path), ENOENT);
	CHECK(fstatfs(fd, &system) == 0 && statfs(".", &same) == 0);
	CHECK(system.f_type == same.f_type && system.f_namelen == 255);
}

TEST(the_oldest_calls_make_and_open_files)
{
	struct statx status;
	int ends[2];

	CHECK_OK(syscall(SYS_mknod, "fifo", S_IFIFO | 0666, 0));
	CHECK_EQ(status_of("fifo").st_mode, S_IFIFO | 0644);
	CHECK_ERRNO(syscall(SYS_mknod, "folder", S_IFDIR | 0755, 0), EPERM);
	CHECK_ERRNO(syscall(SYS_open, "fifo", O_WRONLY | O_NONBLOCK), ENXIO);
	CHECK_OK(syscall(SYS_open, "file", O_WRONLY | O_CREAT, 0600));
	CHECK_EQ(status_of("file").st_mode, S_IFREG | 0600);
	CHECK_OK(syscall(SYS_pipe, ends));
	CHECK_OK(statx(ends[0], "", AT_EMPTY_PATH, STATX_TYPE, &status));
	CHECK((status.stx_mask & STATX_TYPE) && S_ISFIFO(status.stx_mode));
	CHECK_ERRNO(statx(AT_FDCWD, "file", 0, STATX__RESERVED, &status), EINVAL);
}

TEST(an_owner_is_given_to_the_link_or_to_its_file)
{
	int fd = make_file_and_link();

	CHECK_OK(lchown("link", 1, 2));
	CHECK(status_of("link").st_uid == 1 && status_of("file").st_uid == 0);
	CHECK_OK(fchownat(AT_FDCWD, "link", 3, -1, 0));
	CHECK_OK(fchownat(AT_FDCWD, "link", -1, 4, AT_SYMLINK_NOFOLLOW));
	CHECK(status_of("file").st_uid == 3 && status_of("link").st_gid == 4);
	CHECK_OK(fchown(fd, -1, 5));
	CHECK_OK(fchownat(fd, "", 6, -1, AT_EMPTY_PATH));
	CHECK(status_of("file").st_uid == 6 && status_of("file").st_gid == 5);
	CHECK_ERRNO(fchown(open("file", O_PATH), 0, 0), EBADF);
	CHECK_ERRNO(fchownat(fd, "", 0, 0, 0), ENOENT);
}

TEST(a_link_has_no_mode_to_change)
{
	int fd = make_file_and_link();

	CHECK_OK(syscall(SYS_fchmodat, AT_FDCWD, "link", 0600));
	CHECK_EQ(status_of("file").st_mode & 07777, 0600);
	if (syscall(FCHMODAT2, fd, "", 0640, AT_EMPTY_PATH) < 0 && errno == ENOSYS && !in_sandbox())
		test_skip("needs Linux 6.6");
	CHECK_EQ(status_of("file").st_mode & 07777, 0640);
	CHECK_ERRNO(syscall(FCHMODAT2, AT_FDCWD, "link", 0, AT_SYMLINK_NOFOLLOW), EOPNOTSUPP);
	CHECK_ERRNO(syscall(FCHMODAT2, AT_FDCWD, "file", 0, AT_REMOVEDIR), EINVAL);
}

TEST(the_old_calls_set_times)
{
	struct timeval times[2] = { { 100, 1 }, { 200, 2 } };
	int fd = make_file_and_link();

	CHECK_OK(syscall(SYS_utime, "link", &(struct utimbuf){ 10, 20 }));
	CHECK(status_of("file").st_atime == 10 && status_of("file").st_mtime == 20);
	CHECK_OK(syscall(SYS_utimes, "file", times));
	CHECK(status_of("file").st_atime == 100 && status_of("file").st_mtim.tv_nsec == 2000);
	times[1].tv_sec = 300;
	CHECK_OK(syscall(SYS_futimesat, fd, NULL, times));
	CHECK_EQ(status_of("file").st_mtime, 300);
	times[0].tv_usec = 1000000;
	CHECK_ERRNO(syscall(SYS_futimesat, AT_FDCWD, "file", times), EINVAL);
	CHECK_OK(syscall(SYS_utime, "file", NULL));
	CHECK(status_of("file").st_mtime > 300);
}

TEST(truncate_follows_a_link)
{
	make_file_and_link();
	CHECK_OK(truncate("link", 2));
	CHECK_STR(read_file("file"), "he");
	CHECK_OK(truncate("file", 10000));
	CHECK_EQ(status_of("file").st_size, 10000);
	CHECK_ERRNO(truncate("file", -1), EINVAL);
	CHECK_ERRNO(truncate(".", 0), EISDIR);
	CHECK_ERRNO(truncate("/dev/null", 0), EINVAL);
}

TEST(attributes_by_descriptor_and_without_following)
{
	int fd = make_file_and_link();
	char text[256] = "";

	CHECK_ERRNO(fgetxattr(99, "user.a", text, 3), EBADF);
	if (fsetxattr(fd, "user.a", "one", 3, 0) < 0 && errno == EOPNOTSUPP)
		test_skip("this file system has no user attributes");
	CHECK_EQ(fgetxattr(fd, "user.a", text, 3), 3);
	CHECK_STR(text, "one");
	CHECK_ERRNO(lgetxattr("file", "user.a", text, 2), ERANGE);
	CHECK_ERRNO(lgetxattr("link", "user.a", text, 3), ENODATA);
	CHECK(memmem(text, CHECK_OK(flistxattr(fd, text, sizeof(text))), "user.a", 7));
	CHECK(!memmem(text, CHECK_OK(llistxattr("link", text, sizeof(text))), "user.a", 7));
	CHECK_ERRNO(lremovexattr("link", "user.a"), EPERM);
	CHECK_OK(fremovexattr(fd, "user.a"));
	CHECK_ERRNO(lremovexattr("file", "user.a"), ENODATA);
}

TEST(old_getdents_keeps_the_type_in_the_last_byte)
{
	struct old_entry {
		unsigned long inode, offset;
		unsigned short size;
		char name[];
	} * entry;
	_Alignas(long) char entries[1024];
	int folder = CHECK_OK(open(".", O_RDONLY));
	int count = 0;

	make_file_and_link();
	CHECK_ERRNO(syscall(SYS_getdents, folder, entries, 8), EINVAL);
	for (long size, at;
	     (size = CHECK_OK(syscall(SYS_getdents, folder, entries, sizeof(entries))));) {
		for (at = 0; at < size; at += entry->size, count++) {
			entry = (struct old_entry *)(entries + at);
			CHECK_EQ(entries[at + entry->size - 1],
				 IFTODT(status_of(entry->name).st_mode));
		}
	}
	CHECK_EQ(count, 4);
}
