/* picket audit verify */
#include <inttypes.h>

#include "audit/stream.h"
#include "audit/verbs.h"
#include "audit/verifier.h"

struct verify_options {
	char *key_path;
};

static const struct option_spec specs[] = {
	{ "key", 'k', &option_string, offsetof(struct verify_options, key_path), "FILE.pub",
	  "require every seal to be signed with this key" },
	{ 0 },
};

static const struct audit_usage usage = {
	.operand = "LOG",
	.about = "Exits 0 if the log is whole and unaltered. If not, names the first bad record.",
	.options = specs,
	.examples = "  picket audit verify --key audit.key.pub job.jsonl\n",
};

static int verify_stream(struct verifier *verifier, struct stream *log, struct error *error)
{
	const char *line;
	size_t size;
	int result;

	while ((result = stream_next(log, &line, &size, error)) > 0) {
		if (log->line_number == 1)
			verifier->file_start = verifier->count;
		result = verifier_add(verifier, line, size, error);
		if (result < 0)
			return error_wrap(error, result, "%s", log->name);
	}
	if (result < 0)
		return result;
	result = verifier_finish(verifier, stream_is_cut(log), error);
	return result < 0 ? error_wrap(error, result, "%s", log->name) : 0;
}

static int verify_file(const char *path, const char *key_path, struct error *error)
{
	AUTO(stream_close) struct stream log = { 0 };
	struct verifier verifier;
	EVP_PKEY *key = NULL;

	int result = stream_open(&log, path, error);
	if (result == 0 && key_path)
		result = key_load_public(key_path, &key, error);
	if (result < 0)
		return result;

	verifier_init(&verifier, key);
	result = verify_stream(&verifier, &log, error);
	if (result == 0) {
		const char *unchecked =
			verifier.key ? "signed, but by whom only --key can tell" : "not signed";
		printf("%s: whole: %" PRIu64 " records", log.path ?: log.name, verifier.count);
		if (log.part)
			printf(" in %u files", log.part + 1);
		printf(", %" PRIu64 " of them seals; %s\n", verifier.seals,
		       key ? "signed with the given key" : unchecked);
	}
	verifier_fini(&verifier);
	return result;
}

int audit_verb_verify(int argc, char **argv, struct error *error)
{
	struct verify_options options = { 0 };
	const char *path;

	int result = audit_usage_parse(&usage, &options, argc, argv, &path, error);
	if (path)
		result = verify_file(path, options.key_path, error);
	options_release(specs, &options);
	return result;
}
