#include "doctor/toml.h"

#include "base/auto.h"
#include "base/buffer.h"

#define DEPTH_MAX 16

struct parser {
	const char *next;
	struct buffer name; /* of the table, and then of the key within it */
	struct strv *settings;
	int result;
};

static void skip_blanks(struct parser *parser)
{
	for (;;) {
		parser->next += strspn(parser->next, " \t\r\n,");
		if (*parser->next != '#')
			return;
		parser->next += strcspn(parser->next, "\n");
	}
}

static void take_string(struct parser *parser, struct buffer *out)
{
	const char *quote = parser->next;
	size_t width = quote[1] == quote[0] && quote[2] == quote[0] ? 3 : 1;
	const char *at = quote + width;

	for (; *at && strncmp(at, quote, width) != 0; at++) {
		if (*quote == '"' && *at == '\\' && at[1])
			at++;
		buffer_add(out, at, 1);
	}
	parser->next = *at ? at + width : at;
}

/* Appends what comes before any of `ends`, without its spaces and quotes. */
static void take_word(struct parser *parser, const char *ends, struct buffer *out)
{
	while (!strchr(ends, *parser->next)) {
		if (strchr("\"'", *parser->next))
			take_string(parser, out);
		else if (!strchr(" \t\r", *parser->next++))
			buffer_add(out, parser->next - 1, 1);
	}
}

static void skip_one(struct parser *parser)
{
	parser->next += *parser->next != '\0';
}

static void parse_setting(struct parser *parser, int depth);

static void parse_value(struct parser *parser, int depth)
{
	AUTO(buffer_fini) struct buffer line = { 0 };

	parser->next += strspn(parser->next, " \t");
	if (depth < DEPTH_MAX && (*parser->next == '[' || *parser->next == '{')) {
		bool is_table = *parser->next++ == '{';

		for (skip_blanks(parser); !strchr("]}", *parser->next); skip_blanks(parser))
			(is_table ? parse_setting : parse_value)(parser, depth + 1);
		skip_one(parser);
		return;
	}
	buffer_printf(&line, "%.*s=", (int)parser->name.size, parser->name.data ?: "");
	take_word(parser, ",]}#\n", &line);
	if (line.failed || parser->name.failed || strv_add(parser->settings, line.data) < 0)
		parser->result = -ENOMEM;
}

static void parse_setting(struct parser *parser, int depth)
{
	size_t table_size = parser->name.size;

	if (table_size)
		buffer_add_text(&parser->name, ".");
	take_word(parser, "=\n", &parser->name);
	skip_one(parser);
	parse_value(parser, depth);
	parser->name.size = table_size;
}

int toml_flatten(const char *text, struct strv *settings)
{
	struct parser parser = { .next = text, .settings = settings };

	for (skip_blanks(&parser); *parser.next; skip_blanks(&parser)) {
		if (*parser.next != '[') {
			parse_setting(&parser, 0);
			continue;
		}
		buffer_clear(&parser.name);
		parser.next += strspn(parser.next, "[");
		take_word(&parser, "]\n", &parser.name);
		parser.next += strspn(parser.next, "]");
	}
	buffer_fini(&parser.name);
	return parser.result;
}
