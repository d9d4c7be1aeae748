/* Path resolution, and opening. */
#include <limits.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "harness.h"

static int open_resolved(int dirfd, const char *path, uint64_t resolve)
{
	return (int)syscall(SYS_openat2, dirfd, path, &(struct open_how){ .resolve = resolve },
			    sizeof(struct open_how));
}

static ino_t inode_of(const char *path)
{
	struct stat status;

	CHECK_OK(stat(path, &status));
	return status.st_ino;
}

static const char *descriptor_link(int fd)
{
	static char name[32];

	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	return name;
}

TEST(each_bad_name_has_its_error)
{
	char long_name[PATH_MAX + 1] = "";

	write_file("file", "");
	CHECK_OK(symlink("loop", "loop"));
	CHECK_ERRNO(open("", O_RDONLY), ENOENT);
	CHECK_ERRNO(open("absent/..", O_RDONLY), ENOENT);
	CHECK_ERRNO(open("file/", O_RDONLY), ENOTDIR);
	CHECK_ERRNO(open("file/.", O_RDONLY), ENOTDIR);
	CHECK_ERRNO(open("loop", O_RDONLY), ELOOP);
	CHECK_ERRNO(open(bad_pointer, O_RDONLY), EFAULT);
	CHECK_ERRNO(openat(999, "file", O_RDONLY), EBADF);
	CHECK_ERRNO(openat(open("file", O_RDONLY), "x", O_RDONLY), ENOTDIR);
	memset(long_name, 'x', NAME_MAX);
	CHECK_OK(creat(long_name, 0600));
	long_name[NAME_MAX] = 'x';
	CHECK_ERRNO(creat(long_name, 0600), ENAMETOOLONG);
	memset(long_name, '/', PATH_MAX);
	CHECK_ERRNO(open(long_name, O_RDONLY), ENAMETOOLONG);
}

TEST(forty_links_are_followed_and_no_more)
{
	char from[16];
	char to[16];

	write_file("0", "end");
	for (int i = 1; i <= 41; i++) {
		snprintf(from, sizeof(from), "%d", i);
		snprintf(to, sizeof(to), "%d", i - 1);
		CHECK_OK(symlink(to, from));
	}
	CHECK_STR(read_file("40"), "end");
	CHECK_ERRNO(open("41", O_RDONLY), ELOOP);
}

TEST(dot_dot_after_a_link_is_the_real_parent)
{
	CHECK_OK(mkdir("a", 0755));
	CHECK_OK(mkdir("a/b", 0755));
	CHECK_OK(symlink("a/b", "link"));
	CHECK_EQ(inode_of("link/.."), inode_of("a"));
	CHECK_EQ(inode_of("/../../."), inode_of("/"));
	CHECK_EQ(inode_of("/proc/.."), inode_of("/"));
}

TEST(creation_flags)
{
	CHECK_OK(mkdir("folder", 0755));
	CHECK_OK(symlink("target", "dangling"));
	CHECK_ERRNO(open("dangling", O_CREAT | O_EXCL | O_WRONLY, 0600), EEXIST);
	CHECK_ERRNO(open("dangling", O_CREAT | O_NOFOLLOW | O_WRONLY, 0600), ELOOP);
	CHECK_OK(open("dangling", O_CREAT | O_WRONLY, 0600));
	CHECK_OK(access("target", F_OK));
	CHECK_ERRNO(open("new/", O_CREAT | O_WRONLY, 0600), EISDIR);
	CHECK_ERRNO(open("folder", O_CREAT | O_RDONLY, 0600), EISDIR);
	CHECK_ERRNO(open("folder", O_WRONLY), EISDIR);
	CHECK_ERRNO(open("target", O_DIRECTORY), ENOTDIR);
}

TEST(a_maker_may_write_what_it_made_read_only)
{
	CHECK_OK(chmod(".", 0777));
	CHECK_OK(setuid(1000));
	CHECK_EQ(write(CHECK_OK(open("file", O_CREAT | O_WRONLY, 0400)), "x", 1), 1);
	CHECK_ERRNO(open("file", O_WRONLY), EACCES);
	CHECK_ERRNO(open("file", O_RDONLY | O_TRUNC), EACCES);
}

TEST(a_folder_that_cannot_be_searched_hides_its_files)
{
	CHECK_OK(chmod(".", 0755));
	CHECK_OK(mkdir("closed", 0744));
	write_file("closed/file", "");
	CHECK_OK(setresuid(1000, 0, 0));
	CHECK_ERRNO(access("closed/file", F_OK), EACCES);
	CHECK_OK(faccessat(AT_FDCWD, "closed/file", R_OK, AT_EACCESS));
	CHECK_OK(seteuid(1000));
	CHECK_ERRNO(open("closed/file", O_PATH), EACCES);
	CHECK_ERRNO(chdir("closed"), EACCES);
}

TEST(an_unnamed_file_can_be_given_a_name)
{
	int fd = CHECK_OK(open(".", O_TMPFILE | O_RDWR, 0600));
	int never = CHECK_OK(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600));

	CHECK_ERRNO(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
	CHECK_EQ(write(fd, "kept", 4), 4);
	CHECK_OK(linkat(AT_FDCWD, descriptor_link(fd), AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
	CHECK_STR(read_file("named"), "kept");
	CHECK_ERRNO(linkat(AT_FDCWD, descriptor_link(never), AT_FDCWD, "no", AT_SYMLINK_FOLLOW),
		    ENOENT);
}

TEST(a_deleted_file_can_be_opened_again_through_proc)
{
	char text[PATH_MAX] = "";

	write_file("file", "still here");
	int fd = CHECK_OK(open("file", O_PATH));
	CHECK_OK(unlink("file"));
	write_file("file", "another");
	CHECK_STR(read_file(descriptor_link(fd)), "still here");
	CHECK_OK(readlink(descriptor_link(fd), text, sizeof(text) - 1));
	CHECK_STR(strrchr(text, '/'), "/file (deleted)");
	CHECK_ERRNO(read(fd, text, 1), EBADF);
	CHECK_ERRNO(fchmod(fd, 0600), EBADF);
}

TEST(pipes_and_sockets_answer_through_proc)
{
	struct stat status;
	int ends[2];

	CHECK_OK(pipe(ends));
	CHECK_OK(stat(descriptor_link(ends[0]), &status));
	CHECK(S_ISFIFO(status.st_mode));
	CHECK_ERRNO(open(descriptor_link(socket(AF_UNIX, SOCK_STREAM, 0)), O_RDONLY), ENXIO);
}

TEST(openat2_keeps_to_its_bounds)
{
	CHECK_OK(mkdir("top", 0755));
	write_file("top/file", "");
	CHECK_OK(symlink("/file", "top/absolute"));
	CHECK_OK(symlink("../top/file", "top/outward"));

	int top = CHECK_OK(open("top", O_PATH));
	CHECK_ERRNO(open_resolved(top, "outward", RESOLVE_BENEATH), EXDEV);
	CHECK_ERRNO(open_resolved(top, "absolute", RESOLVE_BENEATH), EXDEV);
	CHECK_OK(open_resolved(top, "../../absolute", RESOLVE_IN_ROOT));
	CHECK_ERRNO(open_resolved(top, "outward", RESOLVE_NO_SYMLINKS), ELOOP);
	CHECK_ERRNO(open_resolved(top, "/proc/self", RESOLVE_NO_XDEV), EXDEV);
	CHECK_ERRNO(open_resolved(top, descriptor_link(top), RESOLVE_NO_MAGICLINKS), ELOOP);
	CHECK_ERRNO(open_resolved(top, "file", RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
}

TEST(the_working_directory_follows_renames)
{
	char path[PATH_MAX];

	CHECK_OK(mkdir("old", 0755));
	CHECK_OK(chdir("old"));
	CHECK_OK(rename("../old", "../new"));
	CHECK_STR(strrchr(getcwd(path, sizeof(path)), '/'), "/new");
	CHECK_ERRNO(syscall(SYS_getcwd, path, 2), ERANGE);
	CHECK_OK(rmdir("../new"));
	CHECK_ERRNO(syscall(SYS_getcwd, path, sizeof(path)), ENOENT);
	CHECK_ERRNO(creat("file", 0600), ENOENT);
	CHECK_OK(chdir(".."));
}

TEST(chroot_bounds_links_and_dot_dot)
{
	char path[PATH_MAX] = "";

	CHECK_OK(mkdir("jail", 0755));
	write_file("jail/file", "inside");
	write_file("file", "outside");
	CHECK_OK(symlink("/../../file", "jail/link"));
	CHECK_OK(chroot("jail"));
	CHECK_STR(read_file("/link"), "inside");
	CHECK_OK(syscall(SYS_getcwd, path, sizeof(path)));
	CHECK(strncmp(path, "(unreachable)/", strlen("(unreachable)/")) == 0);
}

TEST(a_running_program_cannot_be_written)
{
	struct statvfs facts;

	CHECK_OK(statvfs(".", &facts));
	CHECK_ERRNO(open(helper_path(), O_WRONLY), in_sandbox() ? EROFS : ETXTBSY);
	write_file("script", "#!/bin/sh\n");
	CHECK_OK(chmod("script", 0755));
	CHECK_OK(open("script", O_WRONLY));
	CHECK_ERRNO(execl("./script", "script", NULL), facts.f_flag & ST_NOEXEC ? EACCES : ETXTBSY);
}
