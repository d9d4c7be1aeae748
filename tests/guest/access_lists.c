#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "harness.h"

#define ACCESS "system.posix_acl_access"
#define DEFAULT "system.posix_acl_default"
#define ENTRIES_MAX 10

struct list {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[ENTRIES_MAX];
};

/* By the number of each tag's bit. */
static const char letters[] = "uuggmo";

/* A list is spelled as "u=6 u1001=4 g=0 g2000=6 m=6 o=0". */
static int set_list(const char *path, const char *name, const char *text)
{
	struct list list = { { POSIX_ACL_XATTR_VERSION }, { { 0 } } };
	struct posix_acl_xattr_entry *entry = list.entries;

	for (char *end; *text; text = end + 2 + (end[2] == ' '), entry++) {
		entry->e_tag = 1 << (strchr(letters, text[0]) - letters + (text[1] != '='));
		entry->e_id = strtol(text + 1, &end, 10);
		entry->e_perm = end[1] - '0';
	}

	int result = setxattr(path, name, &list, (char *)entry - (char *)&list, 0);
	if (result < 0 && errno == EOPNOTSUPP && !in_sandbox())
		test_skip("this file system has no access control lists");
	return result;
}

static const char *list_of(const char *path, const char *name)
{
	static char text[256];
	struct list list;
	ssize_t size = getxattr(path, name, &list, sizeof(list));
	char *end = text;

	if (size < 0)
		return errno == ENODATA ? "none" : strerror(errno);
	for (size_t i = 0; i < size / sizeof(list.entries[0]); i++) {
		const struct posix_acl_xattr_entry *entry = &list.entries[i];

		end += sprintf(end, " %c", letters[__builtin_ctz(entry->e_tag)]);
		if (entry->e_id != (uint32_t)ACL_UNDEFINED_ID)
			end += sprintf(end, "%u", entry->e_id);
		end += sprintf(end, "=%d", entry->e_perm);
	}
	return text + 1;
}

static mode_t mode_of(const char *path)
{
	struct stat status;

	CHECK_OK(lstat(path, &status));
	return status.st_mode & ALLPERMS;
}

static void become(uid_t uid, gid_t gid, gid_t other_gid)
{
	CHECK_OK(chmod(".", 0755));
	CHECK_OK(setgroups(1, &other_gid));
	CHECK_OK(setgid(gid));
	CHECK_OK(setuid(uid));
}

/* Which of R_OK, W_OK and X_OK the user has, each by itself. */
static int rights_of(const char *path, uid_t uid, gid_t gid, gid_t other_gid)
{
	pid_t child = CHECK_OK(fork());
	int rights = 0;

	if (child)
		return child_status(child);
	become(uid, gid, other_gid);
	for (int right = X_OK; right <= R_OK; right <<= 1)
		rights |= access(path, right) == 0 ? right : 0;
	_exit(rights);
}

/* A mount may forbid running files, so the rights are shown on a FIFO. */
TEST(the_first_class_that_matches_decides)
{
	CHECK_OK(mkfifo("file", 0));
	CHECK_OK(chown("file", 1000, 2000));
	CHECK_OK(set_list("file", ACCESS,
			  "u=4 u1000=7 u1001=7 u1002=0 g=0 g2001=4 g2002=2 m=6 o=5"));
	CHECK_EQ(mode_of("file"), 0465);
	CHECK_EQ(rights_of("file", 1000, 9, 9), 4);
	CHECK_EQ(rights_of("file", 1001, 9, 9), 6);
	CHECK_EQ(rights_of("file", 1002, 2001, 9), 0);
	CHECK_EQ(rights_of("file", 1003, 2000, 9), 0);
	CHECK_EQ(rights_of("file", 1003, 2000, 2001), 4);
	CHECK_EQ(rights_of("file", 1003, 2001, 2002), 6);
	CHECK_EQ(rights_of("file", 1003, 9, 9), 5);
	CHECK_OK(access("file", R_OK | W_OK));

	/* Two groups' entries do not add up. */
	become(1003, 2001, 2002);
	CHECK_ERRNO(open("file", O_RDWR), EACCES);
}

TEST(a_folders_list_guards_its_names)
{
	CHECK_OK(mkdir("barred", 0777));
	CHECK_OK(mkdir("granted", 0700));
	write_file("barred/file", "");
	CHECK_OK(set_list("barred", ACCESS, "u=7 u1001=0 g=7 m=7 o=7"));
	CHECK_OK(set_list("granted", ACCESS, "u=7 u1001=7 g=0 m=7 o=0"));
	become(1001, 1001, 1001);
	CHECK_ERRNO(open("barred/file", O_RDONLY), EACCES);
	CHECK_ERRNO(chdir("barred"), EACCES);
	CHECK_STR(list_of("barred", ACCESS), "u=7 u1001=0 g=7 m=7 o=7");
	write_file("granted/file", "");
	CHECK_OK(rename("granted/file", "granted/other"));
	CHECK_OK(unlink("granted/other"));
	CHECK_ERRNO(set_list("granted", ACCESS, "u=7 u1001=7 g=7 m=7 o=7"), EPERM);
}

TEST(a_list_lets_a_user_run_a_program)
{
	int program = CHECK_OK(open(helper_path(), O_RDONLY));
	int copy = CHECK_OK(creat("program", 0700));

	while (CHECK_OK(sendfile(copy, program, NULL, 1 << 20)) > 0)
		continue;
	close(copy);
	if (access("program", X_OK) < 0)
		test_skip("no file can be run here");
	CHECK_OK(set_list("program", ACCESS, "u=7 u1001=5 g=0 m=5 o=0"));
	become(1001, 1001, 1001);
	CHECK_OK(execl("./program", "program", "--helper", "let_in", NULL));
}

HELPER(let_in)
{
	return argc != 1 || !argv[0];
}

TEST(the_mode_and_the_mask_follow_each_other)
{
	char names[256];

	write_file("file", "");
	CHECK_OK(set_list("file", ACCESS, "u=6 u1001=7 g=4 m=7 o=0"));
	CHECK_EQ(mode_of("file"), 0670);
	CHECK(memmem(names, CHECK_OK(listxattr("file", names, sizeof(names))), ACCESS,
		     sizeof(ACCESS)));
	CHECK_OK(chmod("file", 0741));
	CHECK_STR(list_of("file", ACCESS), "u=7 u1001=7 g=4 m=4 o=1");
	CHECK_EQ(rights_of("file", 1001, 9, 9), 4);

	/* With an empty mask, the named count among the others. */
	CHECK_OK(chmod("file", 0702));
	CHECK_EQ(rights_of("file", 1001, 9, 9), 2);

	CHECK_OK(chmod("file", 0660));
	CHECK_OK(removexattr("file", ACCESS));
	CHECK_EQ(mode_of("file"), 0660);
	CHECK_EQ(rights_of("file", 1001, 9, 9), 0);

	CHECK_OK(set_list("file", ACCESS, "u=6 g=4 m=7 o=0"));
	CHECK_STR(list_of("file", ACCESS), "u=6 g=4 m=7 o=0");
	CHECK_OK(set_list("file", ACCESS, "u=6 g=4 o=0"));
	CHECK_STR(list_of("file", ACCESS), "none");
	CHECK_EQ(mode_of("file"), 0640);
}

TEST(one_outside_the_group_loses_its_bit)
{
	CHECK_OK(mkdir("folder", 0700));
	CHECK_OK(chown("folder", 1001, 2000));
	CHECK_OK(chmod("folder", 02700));
	CHECK_OK(set_list("folder", ACCESS, "u=7 u7=5 g=0 m=5 o=0"));
	CHECK_EQ(mode_of("folder"), 02750);
	become(1001, 1001, 1001);
	CHECK_OK(set_list("folder", ACCESS, "u=7 u7=7 g=0 m=7 o=0"));
	CHECK_EQ(mode_of("folder"), 0770);
}

TEST(a_default_list_takes_the_place_of_the_umask)
{
	static const char defaults[] = "u=7 u1001=7 g=5 m=7 o=4";
	struct sockaddr_un address = { AF_UNIX, "socket" };

	umask(077);
	CHECK_OK(chmod(".", 02755));
	CHECK_OK(set_list(".", DEFAULT, defaults));
	CHECK_EQ(mode_of("."), 02755);
	CHECK_OK(creat("file", 0666));
	CHECK_EQ(mode_of("file"), 0664);
	CHECK_STR(list_of("file", ACCESS), "u=6 u1001=7 g=5 m=6 o=4");
	CHECK_STR(list_of("file", DEFAULT), "none");
	CHECK_OK(mkdir("folder", 0751));
	CHECK_EQ(mode_of("folder"), 02750);
	CHECK_STR(list_of("folder", ACCESS), "u=7 u1001=7 g=5 m=5 o=0");
	CHECK_STR(list_of("folder", DEFAULT), defaults);
	CHECK_OK(mkfifo("folder/fifo", 0660));
	CHECK_STR(list_of("folder/fifo", ACCESS), "u=6 u1001=7 g=5 m=6 o=0");
	CHECK_OK(bind(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address,
		      sizeof(address)));
	CHECK_EQ(mode_of("socket"), 0700);
	CHECK_OK(symlink("file", "link"));
	CHECK_EQ(mode_of("link"), 0777);
	CHECK_ERRNO(lgetxattr("link", ACCESS, NULL, 0), EOPNOTSUPP);
	CHECK_EQ(fgetxattr(CHECK_OK(open(".", O_TMPFILE | O_RDWR, 0666)), ACCESS, NULL, 0),
		 getxattr("file", ACCESS, NULL, 0));

	CHECK_OK(set_list(".", DEFAULT, "u=7 g=7 o=0"));
	CHECK_OK(creat("plain", 0666));
	CHECK_EQ(mode_of("plain"), 0660);
	CHECK_STR(list_of("plain", ACCESS), "none");
	CHECK_OK(set_list(".", DEFAULT, ""));
	CHECK_OK(creat("masked", 0666));
	CHECK_EQ(mode_of("masked"), 0600);
}

TEST(a_malformed_list_is_refused)
{
	static const char *const lists[] = {
		"u=6 u7=6 g=4 o=0",	 "u=6 g=4 u7=6 m=6 o=0", "u=6 u=6 g=4 o=0",
		"u=6 m=6 o=0",		 "u=6 g=4 m=6",		 "u=6 g=4 m=6 m=6 o=0",
		"u=6 u-1=6 g=4 m=6 o=0", "u=6 g=4 o=0 m=6",	 "u=6 u7=8 g=4 m=6 o=0",
	};

	write_file("file", "");
	CHECK_OK(set_list("file", ACCESS, "u=6 u7=4 u9=6 g=4 m=6 o=0"));
	for (size_t i = 0; i < sizeof(lists) / sizeof(lists[0]); i++)
		CHECK_ERRNO(set_list("file", ACCESS, lists[i]), EINVAL);
	CHECK_STR(list_of("file", ACCESS), "u=6 u7=4 u9=6 g=4 m=6 o=0");
	CHECK_ERRNO(getxattr("file", ACCESS, &(int){ 0 }, sizeof(int)), ERANGE);
}
