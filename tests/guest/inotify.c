#include <sys/inotify.h>

#include "harness.h"

static int watching(const char *path, uint32_t mask)
{
	int fd = (int)CHECK_OK(inotify_init1(IN_NONBLOCK));

	CHECK_OK(inotify_add_watch(fd, path, mask));
	return fd;
}

/* Returns the event's cookie. */
static uint32_t expect(int fd, uint32_t mask, const char *name)
{
	struct {
		struct inotify_event header;
		char name[sizeof(struct inotify_event)];
	} event = { 0 };

	CHECK_OK(read(fd, &event, name[0] ? sizeof(event) : sizeof(event.header)));
	CHECK_EQ(event.header.mask, mask);
	CHECK_STR(event.name, name);
	return event.header.cookie;
}

static void expect_nothing(int fd)
{
	char bytes[256];

	CHECK_ERRNO(read(fd, bytes, sizeof(bytes)), EAGAIN);
}

TEST(a_folder_hears_of_each_change_once)
{
	int fd = watching(".", IN_ALL_EVENTS);
	int file = CHECK_OK(open("a", O_CREAT | O_WRONLY, 0600));

	CHECK_EQ(write(file, "x", 1), 1);
	CHECK_EQ(write(file, "y", 1), 1);
	close(file);
	CHECK_OK(chmod("a", 0644));
	CHECK_OK(rename("a", "b"));
	CHECK_OK(unlink("b"));
	CHECK_OK(mkdir("c", 0755));

	expect(fd, IN_CREATE, "a");
	expect(fd, IN_OPEN, "a");
	expect(fd, IN_MODIFY, "a");
	expect(fd, IN_CLOSE_WRITE, "a");
	expect(fd, IN_ATTRIB, "a");
	uint32_t cookie = expect(fd, IN_MOVED_FROM, "a");
	CHECK_EQ(expect(fd, IN_MOVED_TO, "b"), cookie);
	expect(fd, IN_DELETE, "b");
	expect(fd, IN_CREATE | IN_ISDIR, "c");
	expect_nothing(fd);
}

TEST(a_watch_follows_its_file_to_the_end)
{
	write_file("a", "");
	int fd = watching("a", IN_MOVE_SELF | IN_DELETE_SELF | IN_ATTRIB);

	CHECK_OK(rename("a", "b"));
	CHECK_OK(unlink("b"));
	expect(fd, IN_MOVE_SELF, "");
	expect(fd, IN_ATTRIB, "");
	expect(fd, IN_DELETE_SELF, "");
	expect(fd, IN_IGNORED, "");
	expect_nothing(fd);
}

TEST(a_deleted_file_is_watched_until_it_is_closed)
{
	int file = CHECK_OK(creat("a", 0600));
	int fd = watching("a", IN_MODIFY | IN_DELETE_SELF);

	CHECK_OK(unlink("a"));
	CHECK_EQ(write(file, "x", 1), 1);
	close(file);
	expect(fd, IN_MODIFY, "");
	expect(fd, IN_DELETE_SELF, "");
	expect(fd, IN_IGNORED, "");
}

TEST(watches_can_be_changed_and_removed)
{
	int fd = watching(".", IN_CREATE | IN_ONESHOT);
	char small;

	CHECK_ERRNO(inotify_add_watch(fd, ".", IN_DELETE | IN_MASK_CREATE), EEXIST);
	CHECK_EQ(inotify_add_watch(fd, ".", IN_DELETE | IN_MASK_ADD), 1);
	write_file("a", "");
	write_file("b", "");
	CHECK_ERRNO(read(fd, &small, 1), EINVAL);
	expect(fd, IN_CREATE, "a");
	expect(fd, IN_IGNORED, "");
	CHECK_ERRNO(inotify_rm_watch(fd, 1), EINVAL);
	CHECK_ERRNO(inotify_add_watch(fd, "a", IN_MODIFY | IN_ONLYDIR), ENOTDIR);
	CHECK_OK(inotify_rm_watch(fd, CHECK_OK(inotify_add_watch(fd, "a", IN_MODIFY))));
	expect(fd, IN_IGNORED, "");
}

TEST(a_chown_to_nobody_new_is_no_event)
{
	int events = CHECK_OK(inotify_init1(IN_NONBLOCK));
	char record[sizeof(struct inotify_event)];

	CHECK_OK(inotify_add_watch(events, ".", IN_ATTRIB));
	CHECK_OK(chown(".", -1, -1));
	CHECK_ERRNO(read(events, record, sizeof(record)), EAGAIN);
}
