/* picket syscalls: the sentry's table, for people, for programs and for the manual. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_writer.h"
#include "picket/verb.h"
#include "protocol/syscalls.h"

enum listing_format {
	LISTING_TABLE,
	LISTING_JSON,
	LISTING_MAN
};

struct listing {
	enum listing_format format;
	int numbers[SYSCALL_LIMIT];
	size_t count;
};

static const struct verb_syntax syntax = {
	.usage = "syscalls [OPTIONS] [NAME...]",
	.about =
		"Lists the system calls that the sentry knows: full, partial (with what is missing) or\n"
		"refused (with the reason). Any other gets ENOSYS.\n\n"
		"  picket syscalls | grep -v full\n"
		"  picket syscalls clone3 io_uring_setup",
	.options =
		(const struct option_spec[]){
			{ "format", 'f', &option_choice, offsetof(struct listing, format),
			  "table|json|man", "man gives the page picket-syscalls(7)" },
			{ 0 },
		},
	.max_operands = SYSCALL_LIMIT,
};

static const char *const support_names[] = {
	[SYSCALL_FULL] = "full",
	[SYSCALL_PARTIAL] = "partial",
	[SYSCALL_REFUSED] = "refused",
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(syscall_summarise(*(const int *)a).name,
		      syscall_summarise(*(const int *)b).name);
}

static void choose_all(struct listing *listing)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (syscall_summarise(number).name)
			listing->numbers[listing->count++] = number;
	qsort(listing->numbers, listing->count, sizeof(*listing->numbers), compare_names);
}

static void print_table(const struct listing *listing)
{
	printf("%-24s %6s  %-8s %s\n", "NAME", "NUMBER", "SUPPORT", "NOTE");
	for (size_t i = 0; i < listing->count; i++) {
		struct syscall_summary row = syscall_summarise(listing->numbers[i]);

		printf("%-24s %6d  ", row.name, listing->numbers[i]);
		if (row.note)
			printf("%-8s %s\n", support_names[row.support], row.note);
		else
			puts(support_names[row.support]);
	}
}

static int print_json(const struct listing *listing, struct error *error)
{
	struct json_writer writer;

	json_writer_init(&writer, true);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; i < listing->count; i++) {
		struct syscall_summary row = syscall_summarise(listing->numbers[i]);

		json_begin_object(&writer, NULL);
		json_put_string(&writer, "name", row.name);
		json_put_signed(&writer, "number", listing->numbers[i]);
		json_put_string(&writer, "support", support_names[row.support]);
		json_put_string(&writer, "note", row.note);
		json_end_object(&writer);
	}
	json_end_array(&writer);
	return verb_print(json_writer_finish(&writer), error);
}

static void print_section(const struct listing *listing, enum syscall_support support,
			  const char *heading)
{
	printf(".SH %s\n", heading);
	for (size_t i = 0; i < listing->count; i++) {
		struct syscall_summary row = syscall_summarise(listing->numbers[i]);

		if (row.support == support && row.note)
			printf(".TP\n.B %s\n\\&%s\n", row.name, row.note);
		else if (row.support == support)
			printf("%s\n", row.name);
	}
}

static void print_manual(const struct listing *listing)
{
	printf(".TH PICKET-SYSCALLS 7 \"\" \"Picket " PACKAGE_VERSION "\"\n.nh\n.ad l\n"
	       ".SH NAME\npicket-syscalls \\- the system calls of a Picket sandbox\n"
	       ".SH DESCRIPTION\n"
	       "The sentry serves the x86-64 calls listed here, from the table that also drives its\n"
	       "dispatch and its audit log. A partial call is listed with what it lacks, and a refused\n"
	       "one with the reason. A refused call, a call that is not listed, and any call through\n"
	       "the i386 or x32 entry fails, and leaves an audit record whose verdict is\n"
	       ".BR unsupported .\n");
	print_section(listing, SYSCALL_FULL, "FULL");
	print_section(listing, SYSCALL_PARTIAL, "PARTIAL");
	print_section(listing, SYSCALL_REFUSED, "REFUSED");
	printf(".SH SEE ALSO\n.BR picket (1),\n.BR picket-audit (5),\n.BR syscalls (2)\n");
}

int verb_syscalls(UNUSED struct globals *globals, int argc, char **argv, struct error *error)
{
	struct listing listing = { 0 };

	int first = verb_parse(&syntax, &listing, argc, argv, error);
	if (first <= 0)
		return first;
	if (first == argc)
		choose_all(&listing);
	for (int i = first; i < argc; i++) {
		int number = syscall_parse(argv[i], error);

		if (number < 0)
			return number;
		listing.numbers[listing.count++] = number;
	}

	if (listing.format == LISTING_JSON)
		return print_json(&listing, error);
	if (listing.format == LISTING_MAN)
		print_manual(&listing);
	else
		print_table(&listing);
	return 0;
}
