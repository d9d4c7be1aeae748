/* picket audit show */
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "audit/describe.h"
#include "audit/digest.h"
#include "audit/summary.h"
#include "audit/verbs.h"
#include "base/auto.h"
#include "protocol/syscalls.h"

/* Each list is one filter, which any of its entries satisfies. */
struct show_options {
	bool follow, summary, json;
	struct strv pids, comms, execs, containers, syscalls, paths, verdicts, types;
};

static int parse_words(UNUSED const struct option_spec *spec, const char *text, void *field,
		       UNUSED struct error *error)
{
	return strv_add_split(field, text, ',');
}

/* The spec's argument lists the words, "a|b|c". */
static int parse_choices(const struct option_spec *spec, const char *text, void *field,
			 struct error *error)
{
	struct strv *words = field;
	int result = parse_words(spec, text, field, error);
	int index;

	for (size_t i = 0; i < words->count && result == 0; i++) {
		result = option_choice.parse(spec, words->items[i], &index, error);
		for (char *letter = words->items[i]; *letter; letter++)
			*letter = (char)tolower((unsigned char)*letter);
	}
	return result;
}

/* The log of a later Picket may name calls that this one lacks, so a stranger gets only a warning.
 */
static int parse_syscalls(const struct option_spec *spec, const char *text, void *field,
			  struct error *error)
{
	struct strv *words = field;
	size_t known = words->count;
	int result = parse_words(spec, text, field, error);
	struct error doubt;

	for (size_t i = known; i < words->count; i++)
		if (strcmp(words->items[i], "unknown") != 0 &&
		    syscall_parse(words->items[i], &doubt) < 0)
			fprintf(stderr, "picket: audit: warning: --syscall: %s\n", doubt.text);
	return result;
}

/* A folder may be given with its slash. */
static int parse_glob(const struct option_spec *spec, const char *text, void *field,
		      struct error *error)
{
	AUTO(free) char *glob = strdup(text);

	if (!glob)
		return -ENOMEM;
	for (size_t length = strlen(glob); length > 0 && glob[length - 1] == '/';)
		glob[--length] = '\0';
	return option_list.parse(spec, *glob || !*text ? glob : "/*", field, error);
}

static int parse_numbers(const struct option_spec *spec, const char *text, void *field,
			 struct error *error)
{
	struct strv *words = field;
	int result = parse_words(spec, text, field, error);
	uint64_t number;

	for (size_t i = 0; i < words->count && result == 0; i++)
		result = count_parse(words->items[i], &number, error);
	return result;
}

static void release_words(void *field)
{
	strv_fini(field);
}

static const struct option_type words = { parse_words, release_words };
static const struct option_type choices = { parse_choices, release_words };
static const struct option_type numbers = { parse_numbers, release_words };
static const struct option_type call_names = { parse_syscalls, release_words };
static const struct option_type path_globs = { parse_glob, release_words };

#define FIELD(name) offsetof(struct show_options, name)

static const struct option_spec specs[] = {
	{ "follow", 'f', &option_flag, FIELD(follow), NULL, "go on until the sandbox ends" },
	{ "summary", 's', &option_flag, FIELD(summary), NULL,
	  "list the refusals, commands run, files changed and hosts contacted" },
	{ "json", 0, &option_flag, FIELD(json), NULL,
	  "print the chosen records as they are stored, or the summary as JSON" },
	{ "pid", 'p', &numbers, FIELD(pids), "PID,...", "only these processes or threads" },
	{ "comm", 0, &option_list, FIELD(comms), "NAME", "only processes of this name" },
	{ "exec", 0, &words, FIELD(execs), "CALL,...",
	  "only what these `picket exec` calls did, by name or number" },
	{ "container", 0, &words, FIELD(containers), "ID,...", "only these containers of a pod" },
	{ "syscall", 'e', &call_names, FIELD(syscalls), "NAME,...", "only these calls" },
	{ "path", 0, &path_globs, FIELD(paths), "GLOB",
	  "only calls on these files, or below them" },
	{ "verdict", 0, &choices, FIELD(verdicts), "allow|deny|unsupported",
	  "only these verdicts" },
	{ "type", 0, &choices, FIELD(types),
	  "start|syscall|blocked|dns|flow|http|limit|update|ask|seal|end|resume|rotate|continue",
	  "only these types; seals are shown only when named" },
	{ 0 },
};

static const struct audit_usage usage = {
	.operand = "LOG",
	.about = "Prints a log up to its last whole record. Filters can be repeated and combined.",
	.options = specs,
	.examples = "  picket audit show --summary job.jsonl\n"
		    "  picket audit show --follow --verdict deny job.jsonl\n"
		    "  picket audit show --syscall openat,execve --path /etc job.jsonl\n",
};

struct view {
	const struct show_options *options;
	struct digest digest;
	struct buffer line;
	struct stream *log;
	bool on_terminal;
};

static bool admits(const struct strv *filter, const char *value)
{
	return filter->count == 0 || strv_contains(filter, value);
}

static bool glob_matches(const struct strv *globs, const char *path)
{
	for (size_t i = 0; path && i < globs->count; i++)
		if (fnmatch(globs->items[i], path, FNM_LEADING_DIR) == 0)
			return true;
	return false;
}

/* Looks at each path both as the guest spelled it and as it was made absolute. */
static bool admits_path(const struct strv *globs, const struct entry *entry)
{
	for (const struct json *path = entry->paths ? entry->paths->first : NULL; path;
	     path = path->next)
		if (glob_matches(globs, path->text))
			return true;
	for (const struct json *arg = entry->args ? entry->args->first : NULL; arg; arg = arg->next)
		if (arg->key && strstr(arg->key, "path") && glob_matches(globs, arg->text))
			return true;
	return false;
}

static bool is_chosen(const struct show_options *options, const struct entry *entry)
{
	return (admits(&options->pids, entry_text(entry->json, "pid")) ||
		admits(&options->pids, entry_text(entry->json, "tid"))) &&
	       admits(&options->comms, entry->comm) &&
	       (admits(&options->execs, entry->exec) || admits(&options->execs, entry->call)) &&
	       admits(&options->containers, entry->container) &&
	       admits(&options->syscalls, entry->syscall) &&
	       admits(&options->verdicts, entry->verdict) && admits(&options->types, entry->type) &&
	       (options->paths.count == 0 || admits_path(&options->paths, entry));
}

static int summarise_entry(const struct entry *entry, void *context, struct error *error)
{
	struct view *view = context;
	bool is_bound = strcmp(entry->type, "start") == 0 || strcmp(entry->type, "end") == 0;

	return is_bound || is_chosen(view->options, entry) ? digest_add(entry, &view->digest, error)
							   : 0;
}

static int print_entry(const struct entry *entry, void *context, struct error *error)
{
	struct view *view = context;

	if (!is_chosen(view->options, entry) ||
	    (view->options->types.count == 0 && strcmp(entry->type, "seal") == 0))
		return 0;

	buffer_clear(&view->line);
	if (view->options->json)
		buffer_add(&view->line, entry->line, entry->line_size);
	else
		describe_entry(&view->line, entry);
	buffer_add_text(&view->line, "\n");
	if (view->line.failed)
		return -ENOMEM;
	if (view->on_terminal)
		stream_erase_progress(view->log);
	if (fwrite(view->line.data, view->line.size, 1, stdout) != 1)
		return error_errno(error, "standard output");
	return 0;
}

static int show_file(const char *path, const struct show_options *options, struct error *error)
{
	AUTO(stream_close) struct stream log = { 0 };
	struct view view = { .options = options,
			     .log = &log,
			     .on_terminal = isatty(STDOUT_FILENO) };

	int result = stream_open(&log, path, error);
	if (result < 0)
		return result;
	log.follow = options->follow;

	digest_init(&view.digest);
	result = entries_read(&log, options->summary ? summarise_entry : print_entry, &view, error);
	if (result == 0 && options->summary)
		result = summary_print(&view.digest, options->json, error);
	digest_fini(&view.digest);
	buffer_fini(&view.line);
	return result;
}

int audit_verb_show(int argc, char **argv, struct error *error)
{
	struct show_options options = { 0 };
	const char *path;

	int result = audit_usage_parse(&usage, &options, argc, argv, &path, error);
	if (path)
		result = show_file(path, &options, error);
	options_release(specs, &options);
	return result;
}
