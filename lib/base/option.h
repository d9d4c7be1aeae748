/*
 * Options as tables. One row gives an option's spelling, its type, the field that
 * receives it and its line in --help:
 *
 *	static const struct option_spec rows[] = {
 *		{ "bundle", 'b', &option_string, offsetof(struct args, bundle), "DIR", "..." },
 *		{ "detach", 'd', &option_flag, offsetof(struct args, detach), NULL, "..." },
 *		{ 0 },
 *	};
 *
 * The spellings are those of runc: --name VALUE, --name=VALUE, -name, -n, and
 * --flag=false. Names are never abbreviated. A mistake gets the nearest right spelling.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/strv.h"

struct option_spec;

struct option_type {
	/* Stores `text` in `field`. The caller adds the option's name to an error. */
	int (*parse)(const struct option_spec *spec, const char *text, void *field,
		     struct error *error);
	/* Frees what parse stored; NULL if there is nothing to free. */
	void (*release)(void *field);
};

struct option_spec {
	const char *name; /* NULL ends a table */
	char letter; /* or 0 */
	const struct option_type *type;
	size_t offset; /* of the field, in the group's target */
	const char *argument; /* the value's name in --help; NULL if it takes none */
	const char *help; /* NULL hides the option */
};

extern const struct option_type option_flag; /* bool */
extern const struct option_type option_string; /* char *, owned */
extern const struct option_type option_list; /* struct strv; repeatable */
extern const struct option_type option_count; /* uint64_t */
extern const struct option_type option_size; /* uint64_t bytes: 512, 10K, 1.5G, 64MiB */
extern const struct option_type option_rate; /* uint64_t bytes a second: 10M, 10MB/s, 80Mbit */
extern const struct option_type option_duration; /* uint64_t nanoseconds: 30, 250ms, 1m30s */
extern const struct option_type option_choice; /* an enum: the index within `argument`, "a|b|c" */
extern const struct option_type option_ignored; /* no field */

/* A table, and the struct that it fills. A list of groups ends with { 0 }. */
struct option_group {
	const struct option_spec *specs;
	void *target;
};

enum option_order {
	OPTIONS_FIRST, /* the first operand ends the options: what follows may be a command */
	OPTIONS_ANYWHERE, /* operands are moved behind the options */
};

/* What options_parse returns on meeting -h or --help; no operand has this index. */
#define OPTIONS_HELP 0

/* Parses argv[1...]. Returns the index of the first operand, OPTIONS_HELP or a negative errno. */
int options_parse(const struct option_group *groups, int argc, char **argv, enum option_order order,
		  struct error *error);

/* Frees the strings and lists that a table's fields hold. */
void options_release(const struct option_spec *specs, void *target);

/* Prints a table's lines for --help. */
void options_print(const struct option_spec *specs, FILE *out);

/* The parsers behind the types above, for values that come from elsewhere. */
int count_parse(const char *text, uint64_t *count, struct error *error);
int id_parse(const char *text, uint32_t *id, struct error *error); /* of a user or a group */
int size_parse(const char *text, uint64_t *bytes, struct error *error);
int rate_parse(const char *text, uint64_t *bytes_a_second, struct error *error);
int duration_parse(const char *text, uint64_t *nanoseconds, struct error *error);
