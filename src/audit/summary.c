#include "audit/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/json_writer.h"

#define SUMMARY_FORMAT 1

static void topic_print(const struct digest *digest, enum digest_topic topic)
{
	const struct tally *tally = &digest->topics[topic];

	printf("\n%s: %zu\n", digest_title(topic), tally->by_text.count);
	list_for_each(struct tally_row, row, &tally->rows, link) {
		printf("%7" PRIu64 "  %s", row->count, row->text);
		if (row->note)
			printf("  (%s)", row->note);
		putchar('\n');
	}
	if (tally->left_out)
		printf("%7" PRIu64 "  more, which a filter such as --path or --pid will show\n",
		       tally->left_out);
}

static void text_print(const struct digest *digest)
{
	AUTO(buffer_fini) struct buffer headline = { 0 };

	if (digest->container.size)
		buffer_printf(&headline, "%s: ", digest->container.data);
	digest_headline(digest, &headline);
	puts(headline.data ?: "");
	for (enum digest_topic topic = 0; topic < DIGEST_TOPIC_COUNT; topic++)
		if (digest_shows(digest, topic))
			topic_print(digest, topic);
}

static void topic_write(struct json_writer *writer, const struct digest *digest,
			enum digest_topic topic)
{
	json_begin_array(writer, digest_key(topic));
	list_for_each(struct tally_row, row, &digest->topics[topic].rows, link) {
		json_begin_object(writer, NULL);
		json_put_string(writer, "target", row->text);
		json_put_unsigned(writer, "count", row->count);
		json_put_string(writer, "note", row->note);
		if (row->flows) {
			json_put_unsigned(writer, "sent", row->sent);
			json_put_unsigned(writer, "received", row->received);
		}
		json_end_object(writer);
	}
	json_end_array(writer);
}

static char *json_of(const struct digest *digest)
{
	AUTO(buffer_fini) struct buffer began = { 0 };
	struct json_writer writer;

	if (digest->began.size)
		buffer_printf(&began, "%sZ", digest->began.data);
	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_unsigned(&writer, "format", SUMMARY_FORMAT);
	json_put_string(&writer, "container", digest->container.data);
	json_put_string(&writer, "began", began.data);
	json_put_signed(&writer, "milliseconds",
			(digest->last_time - digest->first_time) / NS_PER_MS);
	json_put_unsigned(&writer, "calls", digest->calls);
	json_put_boolean(&writer, "finished", digest->has_ended);
	if (digest->has_ended) {
		json_put_signed(&writer, "status", digest->status);
		json_put_string(&writer, "reason", digest->reason.data);
	}
	for (enum digest_topic topic = 0; topic < DIGEST_TOPIC_COUNT; topic++)
		topic_write(&writer, digest, topic);
	json_begin_object(&writer, "left_out");
	for (enum digest_topic topic = 0; topic < DIGEST_TOPIC_COUNT; topic++)
		if (digest->topics[topic].left_out)
			json_put_unsigned(&writer, digest_key(topic),
					  digest->topics[topic].left_out);
	json_end_object(&writer);
	json_end_object(&writer);
	return json_writer_finish(&writer);
}

int summary_print(struct digest *digest, bool as_json, struct error *error)
{
	digest_finish(digest);
	if (!as_json) {
		text_print(digest);
		return 0;
	}

	AUTO(free) char *text = json_of(digest);
	if (!text)
		return error_wrap(error, -ENOMEM, "the summary");
	puts(text);
	return 0;
}
