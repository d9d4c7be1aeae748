/* Modes, owners, times and extended attributes. */
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <time.h>

#include "harness.h"

static struct stat status_of(const char *path)
{
	struct stat status;

	CHECK_OK(stat(path, &status));
	return status;
}

TEST(only_the_owner_changes_mode_and_times)
{
	const struct timespec times[] = { { 1, 0 }, { 2, 0 } };

	CHECK_OK(chmod(".", 0777));
	write_file("theirs", "");
	CHECK_OK(chmod("theirs", 0666));
	CHECK_OK(setuid(1000));
	write_file("mine", "");
	CHECK_ERRNO(chmod("theirs", 0600), EPERM);
	CHECK_ERRNO(utimensat(AT_FDCWD, "theirs", times, 0), EPERM);
	CHECK_OK(utimensat(AT_FDCWD, "theirs", NULL, 0));
	CHECK_ERRNO(chown("mine", 0, -1), EPERM);
	CHECK_ERRNO(chown("mine", -1, 4242), EPERM);
	CHECK_OK(chown("mine", 1000, -1));
}

TEST(set_id_bits_do_not_survive_a_new_owner_or_new_contents)
{
	CHECK_OK(chmod(".", 0755));
	write_file("file", "");
	CHECK_OK(chmod("file", 06777));
	CHECK_OK(chown("file", 1, 1));
	CHECK_EQ(status_of("file").st_mode, S_IFREG | 0777);
	CHECK_OK(chmod("file", 06777));
	CHECK_OK(setuid(1000));
	CHECK_EQ(write(open("file", O_WRONLY), "x", 1), 1);
	CHECK_EQ(status_of("file").st_mode, S_IFREG | 0777);
}

TEST(times_are_kept_to_the_nanosecond)
{
	struct timespec times[] = { { 100, 1 }, { 200, 2 } };

	write_file("file", "");
	CHECK_OK(utimensat(AT_FDCWD, "file", times, 0));
	times[0].tv_nsec = UTIME_OMIT;
	times[1].tv_sec = 300;
	CHECK_OK(futimens(open("file", O_RDONLY), times));
	CHECK_EQ(status_of("file").st_atim.tv_nsec, 1);
	CHECK_EQ(status_of("file").st_mtim.tv_sec, 300);
	times[1].tv_nsec = -1;
	CHECK_ERRNO(utimensat(AT_FDCWD, "file", times, 0), EINVAL);

	time_t before = time(NULL);
	write_file("file", "x");
	CHECK(status_of("file").st_mtim.tv_sec >= before);
}

TEST(the_size_limit_cuts_a_write_and_then_signals)
{
	int fd = CHECK_OK(creat("file", 0600));

	signal(SIGXFSZ, SIG_IGN);
	CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, RLIM_INFINITY }));
	long first = write(fd, "123456", 6);
	long second = write(fd, "7", 1) < 0 ? errno : 0;
	long third = ftruncate(fd, 5) < 0 ? errno : 0;
	CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }));
	CHECK_EQ(first, 4);
	CHECK_EQ(second, EFBIG);
	CHECK_EQ(third, EFBIG);
}

TEST(extended_attributes)
{
	char text[64] = "";

	write_file("file", "");
	if (setxattr("file", "user.a", "one", 3, 0) < 0 && errno == EOPNOTSUPP)
		test_skip("this file system has no user attributes");
	CHECK_ERRNO(setxattr("file", "user.a", "two", 3, XATTR_CREATE), EEXIST);
	CHECK_ERRNO(setxattr("file", "user.b", "two", 3, XATTR_REPLACE), ENODATA);
	CHECK_ERRNO(setxattr("file", "unknown.a", "", 0, 0), EOPNOTSUPP);
	CHECK_ERRNO(setxattr("file", "", "", 0, 0), ERANGE);
	CHECK_EQ(getxattr("file", "user.a", NULL, 0), 3);
	CHECK_ERRNO(getxattr("file", "user.a", text, 2), ERANGE);
	CHECK_EQ(getxattr("file", "user.a", text, sizeof(text)), 3);
	CHECK_STR(text, "one");
	CHECK(memmem(text, CHECK_OK(listxattr("file", text, sizeof(text))), "user.a",
		     sizeof("user.a")));
	CHECK_OK(removexattr("file", "user.a"));
	CHECK_ERRNO(getxattr("file", "user.a", text, sizeof(text)), ENODATA);
	CHECK_OK(symlink("file", "link"));
	CHECK_ERRNO(lsetxattr("link", "user.a", "one", 3, 0), EPERM);
}

TEST(an_access_list_of_three_entries_is_a_mode)
{
	static const char access_list[] = "system.posix_acl_access";
	static const char default_list[] = "system.posix_acl_default";
	struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[3];
	} list = { { POSIX_ACL_XATTR_VERSION },
		   { { ACL_USER_OBJ, 7 }, { ACL_GROUP_OBJ, 5 }, { ACL_OTHER, 1 } } };

	write_file("file", "");
	CHECK_OK(chmod("file", 04600));
	if (setxattr("file", access_list, &list, sizeof(list), 0) < 0 && !in_sandbox())
		test_skip("this file system has no access control lists");
	CHECK_EQ(status_of("file").st_mode, S_IFREG | 04751);
	CHECK_OK(removexattr("file", access_list));
	CHECK_OK(removexattr(".", default_list));
	CHECK_ERRNO(setxattr("file", default_list, &list, sizeof(list), 0), EACCES);
	CHECK_ERRNO(setxattr("file", access_list, &list, 3, 0), EINVAL);
	CHECK_ERRNO(setxattr("file", access_list, &list, sizeof(list) - 1, 0), EINVAL);
	list.entries[2].e_perm = 8;
	CHECK_ERRNO(setxattr("file", access_list, &list, sizeof(list), 0), EINVAL);
	list.entries[2].e_perm = 7;
	CHECK_OK(chmod(".", 0755));
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(setxattr("file", access_list, &list, sizeof(list), 0), EPERM);
	CHECK_ERRNO(removexattr("file", access_list), EPERM);
	CHECK_EQ(status_of("file").st_mode, S_IFREG | 04751);
}

/* Node gives them to programs as doubles. */
TEST(inode_numbers_fit_a_double)
{
	static const char *const paths[] = {
		"/", "/usr", "/bin/sh", "/dev/null", "/proc/self", "."
	};

	for (size_t i = 0; i < sizeof(paths) / sizeof(paths[0]); i++)
		CHECK_EQ(status_of(paths[i]).st_ino >> 53, 0);
}
