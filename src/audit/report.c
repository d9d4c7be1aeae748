/* picket audit report: the digest as one page.
 *
 * The page has no script, and its content security policy forbids any, and any request. So even
 * a slip in escaping could not let a guest's text act. */
#include <inttypes.h>

#include "audit/describe.h"
#include "audit/digest.h"
#include "audit/verbs.h"
#include "base/auto.h"
#include "base/visible.h"

enum {
	AXIS_STEPS = 4,
	INDENT_MAX = 16
};

#define PERCENT 100.0

static const struct audit_usage usage = {
	.operand = "LOG",
	.about =
		"Writes one self-contained HTML page: processes on a timeline, files, network and\n"
		"refusals. It does not verify the log.",
	.options = (const struct option_spec[]){ { 0 } },
	.examples = "  picket audit report job.jsonl >job.html\n",
};

static const char page_head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	"style-src 'unsafe-inline'\">\n"
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	"<style>\n"
	":root{color-scheme:light dark;--ink:#1c2128;--dim:#5c6672;--page:#fff;--panel:#f4f6f8;"
	"--rule:#dde2e7;--bar:#2f6fce;--bad:#c4302b}\n"
	"@media(prefers-color-scheme:dark){:root{--ink:#e4e8ec;--dim:#97a1ad;--page:#14181d;"
	"--panel:#1e242b;--rule:#323a44;--bar:#5b9bf5;--bad:#f2746e}}\n"
	"body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--page);"
	"max-width:76rem;margin:2rem auto;padding:0 1.5rem}\n"
	"h1{font-size:1.5rem;margin:0;overflow-wrap:anywhere}\n"
	"h2{font-size:1.05rem;margin:2rem 0 .4rem}\n"
	"p,.note,.count,.pid,th{color:var(--dim)}p{margin:.3rem 0}\n"
	"nav{display:flex;flex-wrap:wrap;gap:.7rem;margin:1.2rem 0}\n"
	"nav a{flex:1 1 8rem;padding:.6rem .9rem;border-radius:6px;background:var(--panel);"
	"color:var(--dim);text-decoration:none;white-space:nowrap}\n"
	"nav b{display:block;font-size:1.6rem;color:var(--ink)}\n"
	".bad b,.bad .text{color:var(--bad)}\n"
	".scroll{max-height:34rem;overflow-y:auto;border-top:1px solid var(--rule)}\n"
	"table{width:100%;border-collapse:collapse;table-layout:fixed;font-size:13px}\n"
	"td,th{padding:.2rem .5rem;border-bottom:1px solid var(--rule);text-align:left;"
	"font-weight:400;vertical-align:top;overflow-wrap:anywhere}\n"
	"th{position:sticky;top:0;z-index:1;background:var(--page)}\n"
	".text{font-family:ui-monospace,monospace;unicode-bidi:isolate}\n"
	".count,.pid{width:4.5rem;text-align:right}.note{width:36%}.lane{width:36%}\n"
	"#processes .text{white-space:nowrap;overflow:hidden;text-overflow:ellipsis}\n"
	".fork .text{color:var(--dim)}\n"
	".lane div{display:flex;justify-content:space-between}\n"
	".lane i{display:block;height:.7rem;margin-top:.25rem;min-width:2px;border-radius:2px;"
	"background:var(--bar)}\n"
	".bad .lane i{background:var(--bad)}\n"
	"</style>\n";

static void print_text(struct buffer *text)
{
	visible_print_html(stdout, tally_shorten(text));
	buffer_clear(text);
}

static void print_duration(int64_t nanoseconds)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	describe_duration(&text, nanoseconds);
	print_text(&text);
}

static bool is_alarming(enum digest_topic topic)
{
	return topic == DIGEST_REFUSALS || topic == DIGEST_LIMITS;
}

static void print_header(const struct digest *digest)
{
	AUTO(buffer_fini) struct buffer headline = { 0 };
	const char *name = digest->container.size ? digest->container.data : "sandbox";

	fputs(page_head, stdout);
	fputs("<title>", stdout);
	visible_print_html(stdout, name);
	fputs(": Picket audit report</title>\n<h1>", stdout);
	visible_print_html(stdout, name);
	fputs("</h1>\n<p>", stdout);
	digest_headline(digest, &headline);
	print_text(&headline);

	printf("</p>\n<nav>\n<a href=\"#processes\"><b>%zu%s</b>Processes</a>\n",
	       digest->lineage.count, digest->lineage.overflowed ? "+" : "");
	for (enum digest_topic topic = 0; topic < DIGEST_TOPIC_COUNT; topic++) {
		const struct tally *tally = &digest->topics[topic];

		if (!digest_shows(digest, topic))
			continue;
		printf("<a href=\"#topic%d\"%s><b>%zu%s</b>%s</a>\n", topic,
		       is_alarming(topic) && tally->by_text.count ? " class=\"bad\"" : "",
		       tally->by_text.count, tally->left_out ? "+" : "", digest_title(topic));
	}
	fputs("</nav>\n", stdout);
}

static void print_topic(const struct digest *digest, enum digest_topic topic)
{
	const struct tally *tally = &digest->topics[topic];

	printf("<h2 id=\"topic%d\">%s</h2>\n", topic, digest_title(topic));
	if (tally->by_text.count == 0) {
		fputs("<p>None.</p>\n", stdout);
		return;
	}
	printf("<div class=\"scroll%s\"><table>\n", is_alarming(topic) ? " bad" : "");
	list_for_each(struct tally_row, row, &tally->rows, link) {
		printf("<tr><td class=\"count\">%" PRIu64 " ×<td class=\"text\">", row->count);
		visible_print_html(stdout, row->text);
		if (topic != DIGEST_COMMANDS)
			fputs("<td class=\"note\">", stdout);
		visible_print_html(stdout, row->note ? row->note : "");
		putchar('\n');
	}
	fputs("</table></div>\n", stdout);
	if (tally->left_out)
		printf("<p>%" PRIu64
		       " more are not listed. <code>picket audit show</code> has all.</p>\n",
		       tally->left_out);
}

static void print_process(const struct digest *digest, const struct lineage_node *node,
			  size_t depth)
{
	double span = (double)MAX(digest->last_time - digest->first_time, 1);
	const char *command = node->command ? node->command : "";

	printf("<tr class=\"%s%s\"><td class=\"pid\">%" PRId64
	       "<td class=\"text\" style=\"padding-left:%zu.5em\" title=\"",
	       node->ran_program ? "" : "fork", node->refusals ? " bad" : "", node->pid,
	       MIN(depth, (size_t)INDENT_MAX));
	visible_print_html(stdout, command);
	fputs("\">", stdout);
	visible_print_html(stdout, command);

	fputs("<td class=\"count\">", stdout);
	if (node->exited)
		printf("%" PRId64, node->status);
	fputs("<td class=\"count\">", stdout);
	print_duration(node->last_time - node->first_time);
	printf("<td class=\"lane\"><i style=\"margin-left:%.2f%%;width:%.2f%%\"></i>\n",
	       PERCENT * (double)(node->first_time - digest->first_time) / span,
	       PERCENT * (double)(node->last_time - node->first_time) / span);
}

static void print_processes(const struct digest *digest)
{
	const struct lineage_node *node = NULL;
	size_t depth = 0;

	fputs("<h2>Processes</h2>\n<div class=\"scroll\" id=\"processes\"><table>\n"
	      "<tr><th class=\"pid\">pid<th>command<th class=\"count\">status"
	      "<th class=\"count\">time<th class=\"lane\"><div><span>0</span>",
	      stdout);
	for (int step = 1; step <= AXIS_STEPS; step++) {
		fputs("<span>", stdout);
		print_duration((digest->last_time - digest->first_time) / AXIS_STEPS * step);
		fputs("</span>", stdout);
	}
	fputs("</div>\n", stdout);
	while ((node = lineage_next(&digest->lineage, node, &depth)))
		print_process(digest, node, depth);
	fputs("</table></div>\n<p>Red: the policy refused it something. Grey: a fork that ran no "
	      "program of its own.</p>\n",
	      stdout);
	if (digest->lineage.overflowed)
		printf("<p>Only the first %d processes are shown.</p>\n", LINEAGE_MAX);
}

static void print_page(struct digest *digest)
{
	digest_finish(digest);
	print_header(digest);
	print_topic(digest, DIGEST_REFUSALS);
	print_processes(digest);
	for (enum digest_topic topic = 0; topic < DIGEST_TOPIC_COUNT; topic++)
		if (topic != DIGEST_REFUSALS && digest_shows(digest, topic))
			print_topic(digest, topic);
	fputs("</html>\n", stdout);
}

int audit_verb_report(int argc, char **argv, struct error *error)
{
	AUTO(stream_close) struct stream log = { 0 };
	struct digest digest;
	const char *path;

	int result = audit_usage_parse(&usage, NULL, argc, argv, &path, error);
	if (!path || (result = stream_open(&log, path, error)) < 0)
		return result;

	digest_init(&digest);
	result = entries_read(&log, digest_add, &digest, error);
	if (result == 0)
		print_page(&digest);
	digest_fini(&digest);
	return result;
}
