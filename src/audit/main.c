/* picket-audit: the writer of audit logs, and the verbs behind `picket audit`. It is a program of
 * its own so that nothing else has to load OpenSSL, or ever holds the signing key. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "audit/verbs.h"
#include "base/auto.h"
#include "base/spelling.h"
#include "base/visible.h"

static const struct verb {
	const char *name;
	int (*run)(int argc, char **argv, struct error *error);
	const char *about;
} verbs[] = {
	{ "show", audit_verb_show, "print a log's records, or a summary of them" },
	{ "report", audit_verb_report, "write a log's story as one HTML page" },
	{ "verify", audit_verb_verify, "check that a log is whole and unaltered" },
	{ "keygen", audit_verb_keygen, "make a key that signs logs" },
};

static void print_help(void)
{
	printf("Usage: picket audit VERB [OPTIONS] FILE\n\nVerbs:\n");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		printf("  %-8s%s\n", verbs[i].name, verbs[i].about);
	printf("\nExamples:\n"
	       "  oci-run --audit job.jsonl -- sh -c 'ls /usr >/tmp/list'\n"
	       "  picket audit show --summary job.jsonl\n"
	       "  picket audit report job.jsonl >job.html\n"
	       "\nEach verb has a --help. The format is in picket-audit(5).\n");
}

static int dispatch(int argc, char **argv, struct error *error)
{
	if (argc < 1)
		return error_set(error, -EINVAL, "expected show, report, verify or keygen");
	if (strcmp(argv[0], "write") == 0)
		audit_serve(argc, argv);
	if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0) {
		print_help();
		return 0;
	}

	struct spelling guess = { .typed = argv[0] };
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
		if (strcmp(argv[0], verbs[i].name) == 0)
			return verbs[i].run(argc, argv, error);
		spelling_consider(&guess, verbs[i].name);
	}
	return error_set(error, -EINVAL, "unknown verb \"%s\"%s", argv[0], spelling_hint(&guess));
}

int main(int argc, char **argv)
{
	AUTO(buffer_fini) struct buffer message = { 0 };
	struct error error = { 0 };

	int result = dispatch(argc - 1, argv + 1, &error);
	if ((fflush(stdout) != 0 || ferror(stdout)) && result >= 0)
		result = error_set(&error, -EIO, "standard output: %s", strerror(errno));
	if (result >= 0)
		return result;

	/* A parser's complaint may quote the log. */
	visible_add_text(&message, error.text);
	fprintf(stderr, "picket: audit: %s\n", message.data ? message.data : strerror(-result));
	return EXIT_FAILURE;
}
