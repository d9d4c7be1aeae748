/* Socket options that are one integer in a struct, as tables. */
#pragma once

#include "base/buffer.h"

struct snapshot;

struct option_row {
	int level, name;
	size_t offset;

	/* The range of values. Both 0: a switch, on for any value but 0. */
	int least, most;

	/* What -1 stands for, where `least` allows it. */
	int usual;
};

struct option_table {
	const struct option_row *rows;
	size_t count;
};

/* Both give -ENOPROTOOPT for an option that has no row. */
int option_table_set(struct option_table table, void *base, int level, int name,
		     struct reader value);
int option_table_get(struct option_table table, const void *base, int level, int name,
		     struct buffer *value);

/* Saves or loads every option of a table. */
void option_table_snapshot(struct snapshot *snapshot, struct option_table table, void *base);

/* Returns 0, or -EINVAL if the value is too short. */
int option_read_int(struct reader value, int *number);

/* Both return 0. */
int option_answer(struct buffer *value, const void *bytes, size_t size);
int option_answer_int(struct buffer *value, int number);
