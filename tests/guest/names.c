/* Making, removing, renaming and listing names. */
#include <dirent.h>

#include "harness.h"

static struct stat status_of(const char *path)
{
	struct stat status;

	CHECK_OK(lstat(path, &status));
	return status;
}

static int count_entries(DIR *folder)
{
	int count = 0;

	while (readdir(folder))
		count++;
	return count;
}

TEST(removal_has_an_error_for_each_mistake)
{
	CHECK_OK(mkdir("folder", 0755));
	write_file("folder/file", "");
	CHECK_OK(symlink("folder", "link"));
	CHECK_ERRNO(unlink("folder"), EISDIR);
	CHECK_ERRNO(unlink("folder/file/"), ENOTDIR);
	CHECK_ERRNO(rmdir("folder"), ENOTEMPTY);
	CHECK_ERRNO(rmdir("folder/file"), ENOTDIR);
	CHECK_ERRNO(rmdir("link/"), ENOTDIR);
	CHECK_ERRNO(rmdir("folder/."), EINVAL);
	CHECK_ERRNO(rmdir("folder/.."), ENOTEMPTY);
	CHECK_ERRNO(rmdir("absent"), ENOENT);
	CHECK_ERRNO(mkdir("link", 0755), EEXIST);
	CHECK_ERRNO(mkdir(".", 0755), EEXIST);
	CHECK_ERRNO(symlink("", "empty"), ENOENT);
	CHECK_ERRNO(mkfifo("fifo/", 0600), ENOENT);
}

TEST(rename_has_an_error_for_each_mistake)
{
	CHECK_OK(mkdir("a", 0755));
	CHECK_OK(mkdir("a/b", 0755));
	CHECK_OK(mkdir("empty", 0755));
	write_file("file", "");
	CHECK_ERRNO(rename("a", "a/b/c"), EINVAL);
	CHECK_ERRNO(rename("a/b", "a"), ENOTEMPTY);
	CHECK_ERRNO(rename("empty", "a"), ENOTEMPTY);
	CHECK_ERRNO(rename("file", "empty"), EISDIR);
	CHECK_ERRNO(rename("empty", "file"), ENOTDIR);
	CHECK_ERRNO(rename("file", "new/"), ENOTDIR);
	CHECK_ERRNO(rename(".", "new"), EBUSY);
	CHECK_ERRNO(rename("file", "/proc/file"), EXDEV);
	CHECK_ERRNO(renameat2(AT_FDCWD, "a", AT_FDCWD, "empty", RENAME_NOREPLACE), EEXIST);
	CHECK_ERRNO(renameat2(AT_FDCWD, "a", AT_FDCWD, "absent", RENAME_EXCHANGE), ENOENT);
	CHECK_OK(rename("a", "empty"));
	CHECK_OK(access("empty/b", F_OK));
}

TEST(exchange_swaps_a_file_and_a_folder)
{
	CHECK_OK(mkdir("left", 0755));
	CHECK_OK(mkdir("right", 0755));
	CHECK_OK(mkdir("left/x", 0755));
	write_file("left/x/inner", "inner");
	write_file("right/y", "plain");
	CHECK_OK(renameat2(AT_FDCWD, "left/x", AT_FDCWD, "right/y", RENAME_EXCHANGE));
	CHECK_STR(read_file("left/x"), "plain");
	CHECK_STR(read_file("right/y/inner"), "inner");
	CHECK_EQ(status_of("right/y/..").st_ino, status_of("right").st_ino);
}

TEST(links_are_counted)
{
	struct stat status;
	int fd = CHECK_OK(creat("one", 0600));

	CHECK_OK(link("one", "two"));
	CHECK_EQ(write(fd, "shared", 6), 6);
	CHECK_EQ(status_of("two").st_size, 6);
	CHECK_OK(rename("one", "two"));
	CHECK_EQ(status_of("one").st_nlink, 2);
	CHECK_OK(unlink("one"));
	CHECK_EQ(status_of("two").st_nlink, 1);
	write_file("other", "");
	CHECK_OK(rename("other", "two"));
	CHECK_OK(fstat(fd, &status));
	CHECK_EQ(status.st_nlink, 0);
	CHECK_ERRNO(link(".", "folder"), EPERM);
}

TEST(a_sticky_folder_keeps_others_files)
{
	CHECK_OK(chmod(".", 01777));
	write_file("theirs", "");
	CHECK_OK(setuid(1000));
	write_file("mine", "");
	CHECK_ERRNO(unlink("theirs"), EPERM);
	CHECK_ERRNO(rename("mine", "theirs"), EPERM);
	CHECK_OK(unlink("mine"));
}

TEST(new_files_take_the_umask_and_a_set_group_id_folders_group)
{
	CHECK_OK(chown(".", 0, 77));
	CHECK_OK(chmod(".", 02777));
	CHECK_OK(setgid(5));
	CHECK_OK(setuid(1000));
	umask(027);
	CHECK_OK(mkdir("folder", 0777));
	CHECK_OK(creat("file", 02777));
	CHECK_EQ(status_of("folder").st_mode, S_IFDIR | 02750);
	CHECK_EQ(status_of("file").st_mode, S_IFREG | 0750);
	CHECK_EQ(status_of("file").st_uid, 1000);
	CHECK_EQ(status_of("file").st_gid, 77);
}

TEST(deleting_while_listing_misses_nothing)
{
	enum {
		FILES = 3000
	};
	char name[32];
	int deleted = 0;

	for (int i = 0; i < FILES; i++) {
		snprintf(name, sizeof(name), "file-%d", i);
		CHECK_OK(mknod(name, S_IFREG | 0600, 0));
	}

	DIR *folder = opendir(".");
	for (struct dirent *entry; (entry = readdir(folder));) {
		if (entry->d_type == DT_REG)
			deleted += CHECK_OK(unlink(entry->d_name)) == 0;
	}
	CHECK_EQ(deleted, FILES);
	rewinddir(folder);
	CHECK_EQ(count_entries(folder), 2);
}

TEST(a_listing_resumes_where_it_was)
{
	char name[256];

	write_file("a", "");
	write_file("b", "");
	write_file("c", "");

	DIR *folder = opendir(".");
	for (int i = 0; i < 3; i++)
		CHECK(readdir(folder));
	long place = telldir(folder);
	strcpy(name, readdir(folder)->d_name);
	CHECK_EQ(count_entries(folder), 1);
	seekdir(folder, place);
	CHECK_STR(readdir(folder)->d_name, name);
}

TEST(getdents_refuses_what_it_cannot_fill)
{
	char records[256];

	CHECK_OK(mkdir("gone", 0755));
	int gone = CHECK_OK(open("gone", O_RDONLY));
	CHECK_ERRNO(syscall(SYS_getdents64, gone, records, 1), EINVAL);
	CHECK_ERRNO(syscall(SYS_getdents64, gone, bad_pointer, sizeof(records)), EFAULT);
	CHECK_ERRNO(read(gone, records, 1), EISDIR);
	CHECK_OK(rmdir("gone"));
	CHECK_ERRNO(syscall(SYS_getdents64, gone, records, sizeof(records)), ENOENT);
	CHECK_ERRNO(syscall(SYS_getdents64, creat("file", 0600), records, sizeof(records)),
		    ENOTDIR);
}
