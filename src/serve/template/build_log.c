#include "serve/template/build_log.h"

#include "base/clock.h"
#include "serve/http/forms.h"

#include <time.h>

#define LOG_SIZE_MAX MIB
#define PAGE_ENTRIES 1000

static struct reader entries_of(const struct build_log *log)
{
	return reader_of(log->entries.data, log->entries.size);
}

static void forget_half(struct build_log *log)
{
	struct reader rest = entries_of(log);

	for (; rest.left > LOG_SIZE_MAX / 2 && !rest.failed; log->first++) {
		reader_u64(&rest);
		reader_string(&rest);
	}
	buffer_consume(&log->entries, log->entries.size - rest.left);
}

void build_log_add(struct build_log *log, const char *line)
{
	if (log->entries.size > LOG_SIZE_MAX)
		forget_half(log);
	buffer_pack_u64(&log->entries, time(NULL));
	buffer_pack_string(&log->entries, line);
}

static void write_entry(struct json_writer *writer, time_t time, const char *line)
{
	json_begin_object(writer, NULL);
	timestamp_put(writer, "timestamp", time * NS_PER_SECOND);
	json_put_string(writer, "level", "info");
	json_put_text(writer, "message", line, strlen(line));
	json_end_object(writer);
}

/* The client counts entries to know its place, so one that is forgotten is still sent, as a word.
 */
void build_log_write(const struct build_log *log, uint64_t offset, struct json_writer *writer,
		     const char *key)
{
	struct reader rest = entries_of(log);
	size_t room = PAGE_ENTRIES;

	json_begin_array(writer, key);
	for (uint64_t number = offset; number < log->first && room; number++, room--)
		write_entry(writer, time(NULL), "[dropped]");
	for (uint64_t number = log->first; rest.left && !rest.failed && room; number++) {
		time_t time = (time_t)reader_u64(&rest);
		const char *line = reader_string(&rest);

		if (number >= offset) {
			write_entry(writer, time, line);
			room--;
		}
	}
	json_end_array(writer);
}

void build_log_fini(struct build_log *log)
{
	buffer_fini(&log->entries);
}
