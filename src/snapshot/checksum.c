#include "snapshot/checksum.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "host/child.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

/* Both places outlast a reboot, as a parked sandbox does. */
#define ROOT_KEY_PATH "/var/lib/picket-snapshot.key"
#define USER_KEY_FORMAT "/var/tmp/picket-snapshot-%u.key"
#define KEY_SIZE 32

int checksum_file(int fd, struct checksum *sum, struct error *error)
{
	AUTO(close) int output = memfd_create("checksum", MFD_CLOEXEC);

	if (output < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_errno(error, "cannot take a checksum");

	struct subprocess digest = { 0 };
	int result = child_start_part(&digest, (char *[]){ "picket-digest", NULL },
				      (int[]){ fd, output, -1 }, error);

	if (result < 0)
		return result;
	if (subprocess_wait(&digest, NO_DEADLINE) != 0 ||
	    pread(output, sum, sizeof(*sum), 0) != sizeof(*sum) || lseek(fd, 0, SEEK_SET) < 0)
		return error_set(error, -EIO, "cannot take a checksum");
	return 0;
}

static sha256_function *own_sha256;

void checksum_use(sha256_function *sha256)
{
	own_sha256 = sha256;
}

static int checksum_here(const void *bytes, size_t size, struct checksum *sum, struct error *error)
{
	unsigned char digest[sizeof(*sum) / 2];
	char text[sizeof(*sum) + 1];

	if (!own_sha256(bytes, size, digest))
		return error_set(error, -EIO, "cannot take a checksum");
	for (size_t i = 0; i < sizeof(digest); i++)
		snprintf(text + 2 * i, sizeof(text) - 2 * i, "%02x", digest[i]);
	memcpy(sum, text, sizeof(*sum));
	return 0;
}

int checksum_bytes(const void *bytes, size_t size, struct checksum *sum, struct error *error)
{
	if (own_sha256)
		return checksum_here(bytes, size, sum, error);

	AUTO(close) int input = memfd_create("checksum", MFD_CLOEXEC);

	if (input < 0 || io_write_all(input, bytes, size) < 0)
		return error_errno(error, "cannot take a checksum");
	return checksum_file(input, sum, error);
}

static void make_key(const char *path)
{
	AUTO(close) int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
	char key[KEY_SIZE];

	if (file >= 0 && (getrandom(key, sizeof(key), 0) != sizeof(key) ||
			  io_write_all(file, key, sizeof(key)) < 0 || fsync(file) < 0))
		unlink(path);
}

/* A key that someone else has put there, or can read, is no key. */
static bool read_key(const char *path, char key[KEY_SIZE])
{
	AUTO(close) int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	return file >= 0 && fstat(file, &status) == 0 && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IRWXG | S_IRWXO)) && read(file, key, KEY_SIZE) == KEY_SIZE;
}

struct checksum checksum_seal(const void *bytes, size_t size, bool create)
{
	AUTO(buffer_fini) struct buffer keyed = { 0 };
	struct checksum seal = { 0 };
	char path[NAME_MAX] = ROOT_KEY_PATH;
	char key[KEY_SIZE];

	if (geteuid() != 0)
		snprintf(path, sizeof(path), USER_KEY_FORMAT, geteuid());
	if (create)
		make_key(path);
	if (!read_key(path, key))
		return seal;
	/* The key on both sides, so that a seal cannot be extended to more bytes. */
	buffer_add(&keyed, key, sizeof(key));
	buffer_add(&keyed, bytes, size);
	buffer_add(&keyed, key, sizeof(key));
	if (keyed.failed || checksum_bytes(keyed.data, keyed.size, &seal, &(struct error){ 0 }) < 0)
		return (struct checksum){ 0 };
	return seal;
}

bool checksum_matches(const struct checksum *one, const struct checksum *other)
{
	return one->digits[0] && memcmp(one, other, sizeof(*one)) == 0;
}
