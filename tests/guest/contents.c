/* The bytes of regular files: growth, holes, mappings and seals. */
#include <sys/mman.h>

#include "harness.h"

enum {
	PAGE = 4096,
	MEBIBYTE = 1 << 20
};

static unsigned char model[MEBIBYTE];
static unsigned char actual[MEBIBYTE];

/* Does one random thing to both the file and the model, and returns the new size. */
static size_t change_both(int fd, size_t size, size_t reach)
{
	size_t start = random() % reach;
	size_t length = 1 + random() % (reach - start);

	switch (random() % 4) {
	case 0:
		CHECK_OK(ftruncate(fd, start));
		memset(model + start, 0, sizeof(model) - start);
		return start;
	case 1:
		if (reach < MEBIBYTE / 2)
			return size;
		CHECK_OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, length));
		memset(model + start, 0, length);
		return size;
	default:
		memset(model + start, (int)random(), length);
		CHECK_EQ(pwrite(fd, model + start, length, start), length);
		return start + length > size ? start + length : size;
	}
}

TEST(random_changes_agree_with_a_model)
{
	srandom(1);
	for (size_t reach = 64; reach <= MEBIBYTE; reach *= 2) {
		int fd = CHECK_OK(open(".", O_TMPFILE | O_RDWR, 0600));
		size_t size = 0;

		memset(model, 0, sizeof(model));
		for (int step = 0; step < 20; step++) {
			size = change_both(fd, size, reach);
			CHECK_EQ(lseek(fd, 0, SEEK_END), size);
			CHECK_EQ(pread(fd, actual, sizeof(actual), 0), size);
			CHECK(memcmp(actual, model, size) == 0);
		}
		close(fd);
	}
}

TEST(holes_take_no_room_and_can_be_found)
{
	struct stat status;
	int fd = CHECK_OK(open("file", O_CREAT | O_RDWR, 0600));

	CHECK_EQ(pwrite(fd, "x", 1, 64L * MEBIBYTE), 1);
	CHECK_OK(fstat(fd, &status));
	CHECK(status.st_blocks * 512 < 4L * MEBIBYTE);
	CHECK_EQ(lseek(fd, 0, SEEK_HOLE), 0);
	CHECK_EQ(lseek(fd, 0, SEEK_DATA), 64L * MEBIBYTE);
	CHECK_ERRNO(lseek(fd, 65L * MEBIBYTE, SEEK_DATA), ENXIO);
}

TEST(a_mapping_agrees_with_reads_and_writes)
{
	write_file("file", "before");
	int reading = CHECK_OK(open("file", O_RDONLY));
	int writing = CHECK_OK(open("file", O_RDWR));
	char *seen = (char *)CHECK_OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, reading, 0));
	char *changed = (char *)CHECK_OK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, writing, 0));

	CHECK_EQ(pwrite(writing, "B", 1, 0), 1);
	changed[1] = 'E';
	CHECK_STR(seen, "BEfore");
	CHECK_STR(read_file("file"), "BEfore");
	CHECK_ERRNO(mprotect(seen, PAGE, PROT_READ | PROT_WRITE), EACCES);
}

TEST(appends_go_to_the_end)
{
	int first = CHECK_OK(open("file", O_CREAT | O_WRONLY | O_APPEND, 0600));
	int second = CHECK_OK(open("file", O_WRONLY | O_APPEND | O_SYNC));

	CHECK_EQ(write(first, "a", 1), 1);
	CHECK_EQ(write(second, "b", 1), 1);
	CHECK_EQ(write(first, "c", 1), 1);
	CHECK_EQ(lseek(first, 0, SEEK_CUR), 3);
	CHECK_OK(fsync(first));
	CHECK_OK(fsync(open(".", O_RDONLY)));
	CHECK_STR(read_file("file"), "abc");
}

TEST(seals_hold)
{
	int fd = CHECK_OK(memfd_create("test", MFD_ALLOW_SEALING));

	CHECK_EQ(write(fd, "data", 4), 4);
	void *mapping = (void *)CHECK_OK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0));
	CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
	CHECK_OK(munmap(mapping, PAGE));
	CHECK_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_SEAL));
	CHECK_EQ(fcntl(fd, F_GET_SEALS), F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_SEAL);
	CHECK_ERRNO(pwrite(fd, "x", 1, 0), EPERM);
	CHECK_ERRNO(ftruncate(fd, 1), EPERM);
	CHECK_ERRNO(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0), EPERM);
	CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), EPERM);
	CHECK_ERRNO(fcntl(memfd_create("plain", 0), F_ADD_SEALS, F_SEAL_GROW), EPERM);
}
