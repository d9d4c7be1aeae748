/* No log may crash its readers, or get a control character through to the terminal. */
#include <stdlib.h>
#include <string.h>

#include "audit/describe.h"
#include "audit/digest.h"
#include "audit/line.h"
#include "audit/verifier.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_visible(const char *text)
{
	for (; text && *text; text++)
		if ((unsigned char)*text < ' ')
			abort();
}

static int visit(const struct entry *entry, void *digest, struct error *error)
{
	AUTO(buffer_fini) struct buffer line = { 0 };

	describe_entry(&line, entry);
	require_visible(line.data);
	return digest_add(entry, digest, error);
}

static void walk(struct digest *digest)
{
	const struct lineage_node *node = NULL;
	size_t depth, count = 0;

	digest_finish(digest);
	for (; (node = lineage_next(&digest->lineage, node, &depth)); count++)
		require_visible(node->command);
	if (count != digest->lineage.count)
		abort();
	for (size_t topic = 0; topic < DIGEST_TOPIC_COUNT; topic++) {
		list_for_each(struct tally_row, row, &digest->topics[topic].rows, link) {
			require_visible(row->text);
			require_visible(row->note);
		}
	}
}

/* The checksum is mended first, or no changed line would get past it. */
static void verify(struct verifier *verifier, const char *line, size_t size)
{
	AUTO(buffer_fini) struct buffer mended = { 0 };
	const char *checksum = memmem(line, size, ",\"crc\"", strlen(",\"crc\""));
	struct error error = { 0 };

	buffer_add(&mended, line, checksum ? (size_t)(checksum - line) : size);
	line_close(&mended, 0);
	verifier_add(verifier, mended.data, mended.size - 1, &error);
	verifier_finish(verifier, false, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *line = (const char *)data;
	struct verifier verifier;
	struct digest digest;

	verifier_init(&verifier, NULL);
	digest_init(&digest);
	for (const char *end; (end = memchr(line, '\n', size));
	     size -= end + 1 - line, line = end + 1) {
		struct error error = { 0 };

		entry_parse(line, end - line, visit, &digest, &error);
		verify(&verifier, line, end - line);
	}
	walk(&digest);
	digest_fini(&digest);
	verifier_fini(&verifier);
	return 0;
}
