#include "serve/daemon/entry.h"

#include "base/clock.h"
#include "serve/daemon/metadata.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

/* What an entry takes without its names and its metadata, at most. */
#define ENTRY_FRAME_SIZE 256
/* A protobuf Timestamp has the years 1 to 9999. */
#define TIME_MIN (-62135596800LL)
#define TIME_MAX 253402300799LL
#define TM_YEAR_BASE 1900

static const char *type_name(mode_t mode)
{
	if (S_ISDIR(mode))
		return "FILE_TYPE_DIRECTORY";
	return S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE";
}

/* As Go spells a mode, which clients have come to expect: letters for the type and the special
 * bits, or a dash, and then the nine. */
static void put_permissions(struct json_writer *writer, mode_t mode)
{
	static const char rights[] = "rwxrwxrwx";
	const struct {
		char letter;
		bool applies;
	} marks[] = { { 'd', S_ISDIR(mode) },
		      { 'L', S_ISLNK(mode) },
		      { 'D', S_ISBLK(mode) || S_ISCHR(mode) },
		      { 'p', S_ISFIFO(mode) },
		      { 'S', S_ISSOCK(mode) },
		      { 'u', mode & S_ISUID },
		      { 'g', mode & S_ISGID },
		      { 'c', S_ISCHR(mode) },
		      { 't', mode & S_ISVTX } };
	char text[ARRAY_SIZE(marks) + sizeof(rights)] = "-";
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (marks[i].applies)
			text[length++] = marks[i].letter;
	length = length ?: 1;
	for (size_t i = 0; rights[i]; i++)
		text[length++] = (char)(mode & (S_IRUSR >> i) ? rights[i] : '-');
	json_put_string(writer, "permissions", text);
}

static void put_time(struct json_writer *writer, struct timespec time)
{
	time_t seconds = MIN(MAX(time.tv_sec, TIME_MIN), TIME_MAX);
	char text[NAME_MAX];
	struct tm parts;

	gmtime_r(&seconds, &parts);
	snprintf(text, sizeof(text), "%04d-%02d-%02dT%02d:%02d:%02d.%09lluZ",
		 parts.tm_year + TM_YEAR_BASE, parts.tm_mon + 1, parts.tm_mday, parts.tm_hour,
		 parts.tm_min, parts.tm_sec, (unsigned long long)time.tv_nsec % NS_PER_SECOND);
	json_put_string(writer, "modifiedTime", text);
}

static size_t put_name(struct json_writer *writer, const char *key, const char *name)
{
	json_put_string(writer, key, name);
	return name ? strlen(name) : 0;
}

static size_t put_metadata(struct visit *visit, const char *path, struct json_writer *writer)
{
	struct strv metadata = { 0 };

	metadata_load(&visit->files, path, &metadata);
	metadata_put(writer, &metadata);

	size_t size = 0;

	for (size_t i = 0; i < metadata.count; i++)
		size += strlen(metadata.items[i]) + sizeof("\"\"");
	strv_fini(&metadata);
	return size;
}

/* A link takes the type, the mode and the metadata of what it leads to, if that exists. */
long entry_put(struct visit *visit, const char *path, struct json_writer *writer, const char *key,
	       bool *is_folder)
{
	char target[PATH_MAX] = "", digits[sizeof("-9223372036854775808")];
	struct stat own = { 0 }, far;
	int result = servant_stat(&visit->files, path, AT_SYMLINK_NOFOLLOW, &own);
	size_t size = ENTRY_FRAME_SIZE;

	if (result < 0)
		return result;

	bool leads_on = S_ISLNK(own.st_mode) && servant_resolve(&visit->files, path, target) == 0 &&
			servant_stat(&visit->files, path, 0, &far) == 0;
	mode_t mode = leads_on ? far.st_mode : own.st_mode;

	snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)own.st_size);
	json_begin_object(writer, key);
	size += put_name(writer, "name", path[1] ? strrchr(path, '/') + 1 : path);
	size += put_name(writer, "path", path);
	json_put_string(writer, "type", type_name(mode));
	json_put_string(writer, "size", digits);
	json_put_unsigned(writer, "mode", mode & ACCESSPERMS);
	put_permissions(writer, own.st_mode);
	size += put_name(writer, "owner", visit_name_user(visit, own.st_uid));
	size += put_name(writer, "group", visit_name_group(visit, own.st_gid));
	put_time(writer, own.st_mtim);
	size += put_name(writer, "symlinkTarget", *target ? target : NULL);
	size += put_metadata(visit, leads_on ? target : path, writer);
	json_end_object(writer);
	if (is_folder)
		*is_folder = S_ISDIR(own.st_mode);
	return (long)size;
}
