#include "net/socket/option.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "kernel/snapshot.h"

static const struct option_row *find_row(struct option_table table, int level, int name)
{
	for (size_t i = 0; i < table.count; i++)
		if (table.rows[i].level == level && table.rows[i].name == name)
			return &table.rows[i];
	return NULL;
}

int option_read_int(struct reader value, int *number)
{
	return reader_copy(&value, number, sizeof(*number)) ? 0 : -EINVAL;
}

int option_table_set(struct option_table table, void *base, int level, int name,
		     struct reader value)
{
	const struct option_row *row = find_row(table, level, name);
	int number;

	if (!row)
		return -ENOPROTOOPT;
	if (level == SOL_IP && value.left < sizeof(number))
		number = reader_u8(&value);
	else if (option_read_int(value, &number) < 0)
		return -EINVAL;

	if (row->least == 0 && row->most == 0)
		number = number != 0;
	else if (number < row->least || number > row->most)
		return -EINVAL;
	else if (number == -1 && row->least == -1)
		number = row->usual;
	memcpy((char *)base + row->offset, &number, sizeof(number));
	return 0;
}

int option_table_get(struct option_table table, const void *base, int level, int name,
		     struct buffer *value)
{
	const struct option_row *row = find_row(table, level, name);

	return row ? option_answer(value, (const char *)base + row->offset, sizeof(int))
		   : -ENOPROTOOPT;
}

void option_table_snapshot(struct snapshot *snapshot, struct option_table table, void *base)
{
	for (const struct option_row *row = table.rows; row < table.rows + table.count; row++) {
		int *number = (int *)((char *)base + row->offset);

		SNAPSHOT_FIELD(snapshot, "option.number", *number);
		snapshot_check(snapshot, *number >= row->least && *number <= (row->most ?: 1),
			       "socket option");
	}
}

int option_answer(struct buffer *value, const void *bytes, size_t size)
{
	buffer_add(value, bytes, size);
	return 0;
}

int option_answer_int(struct buffer *value, int number)
{
	return option_answer(value, &number, sizeof(number));
}
