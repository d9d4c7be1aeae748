#include "audit/verifier.h"

#include <inttypes.h>
#include <string.h>

#include "audit/entry.h"
#include "audit/line.h"

enum {
	SEQ_DIGITS_MAX = 19
};

void verifier_init(struct verifier *verifier, EVP_PKEY *key)
{
	*verifier = (struct verifier){ .key = key };
	chain_init(&verifier->chain);
}

void verifier_fini(struct verifier *verifier)
{
	EVP_PKEY_free(TAKE(verifier->key));
}

static bool skip(struct reader *line, const char *text)
{
	size_t length = strlen(text);

	return line->left >= length && memcmp(line->next, text, length) == 0 &&
	       reader_take(line, length);
}

/* Most lines need no parsing beyond their fixed opening. This leaves `line` at the type. */
static bool read_opening(struct reader *line, uint64_t *seq)
{
	if (!skip(line, "{\"seq\":"))
		return false;
	*seq = 0;
	for (int i = 0;
	     i < SEQ_DIGITS_MAX && line->left && *line->next >= '0' && *line->next <= '9'; i++)
		*seq = *seq * DECIMAL + (reader_u8(line) - '0');
	return skip(line, ",\"type\":");
}

static bool read_hex(const struct entry *entry, const char *key, uint8_t *bytes, size_t size)
{
	const char *text = entry_text(entry->json, key);

	return strlen(text) == 2 * size && hex_parse(text, bytes, size);
}

static int check_start(const struct entry *entry, void *context, struct error *error)
{
	struct verifier *verifier = context;
	uint8_t named[KEY_PUBLIC_SIZE];
	uint8_t given[KEY_PUBLIC_SIZE];

	if (!entry_member(entry->json, "key"))
		return verifier->key ? error_set(error, -EBADMSG, "the log is not signed") : 0;
	if (!read_hex(entry, "key", named, sizeof(named)))
		return error_set(error, -EBADMSG, "its key is malformed");
	if (!verifier->key)
		verifier->key = key_import(named);
	if (!verifier->key || !key_export(verifier->key, given) ||
	    memcmp(named, given, sizeof(named)) != 0)
		return error_set(error, -EBADMSG, "the log is signed with another key");
	return 0;
}

static bool signature_holds(const struct entry *entry, EVP_PKEY *key)
{
	static const char marker[] = ",\"signature\":";
	const char *end = memmem(entry->line, entry->line_size, marker, strlen(marker));
	uint8_t signature[KEY_SIGNATURE_SIZE];
	AUTO(buffer_fini) struct buffer expected = { 0 };

	if (!end || !read_hex(entry, "signature", signature, sizeof(signature)))
		return false;

	/* No later seal covers the last, so nothing may hide behind its signature. */
	buffer_add(&expected, entry->line, end - entry->line + strlen(marker));
	line_add_hex(&expected, signature, sizeof(signature));
	line_close(&expected, 0);
	return !expected.failed && expected.size == entry->line_size + 1 &&
	       key_check(key, entry->line, end - entry->line, signature);
}

static int check_seal(const struct entry *entry, void *context, struct error *error)
{
	struct verifier *verifier = context;
	uint8_t stated[SHA256_DIGEST_LENGTH];
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (!chain_digest(&verifier->chain, digest))
		return error_set(error, -EIO, "OpenSSL could not compute SHA-256");
	if (!read_hex(entry, "sha256", stated, sizeof(stated)) ||
	    memcmp(stated, digest, sizeof(digest)) != 0)
		return error_set(error, -EBADMSG,
				 "this seal does not match: a record from %" PRIu64
				 " to here was altered",
				 verifier->sealed);
	if (verifier->key && !signature_holds(entry, verifier->key))
		return error_set(error, -EBADMSG,
				 "this seal's signature is wrong: nothing from record %" PRIu64
				 " on can be trusted",
				 verifier->sealed);
	verifier->sealed = verifier->count + 1;
	verifier->seals++;
	return 0;
}

static int check_line(struct verifier *verifier, const char *text, size_t size, struct error *error)
{
	struct reader line = reader_of(text, size);
	uint64_t seq;

	if (verifier->ended && verifier->sealed == verifier->count)
		return error_set(error, -EBADMSG, "added after the last seal");
	if (!read_opening(&line, &seq) || !line_is_intact(text, size))
		return error_set(error, -EBADMSG, "altered: it does not match its checksum");
	if (seq != 0 && verifier->count == 0 && skip(&line, "\"continue\""))
		return error_set(error, -EBADMSG, "a later file of a rotated log: name its first");
	if (seq != verifier->count)
		return error_set(error, -EBADMSG,
				 "removed or moved: record %" PRIu64 " is in its place", seq);

	if (skip(&line, "\"start\"") != (seq == 0))
		return error_set(error, -EBADMSG, "a log has one start record, which comes first");
	if (seq == 0)
		return entry_parse(text, size, check_start, verifier, error);
	if (skip(&line, "\"seal\""))
		return entry_parse(text, size, check_seal, verifier, error);
	if (verifier->ended)
		return error_set(error, -EBADMSG, "added after the end record");
	verifier->ended = skip(&line, "\"end\"");
	return 0;
}

int verifier_add(struct verifier *verifier, const char *line, size_t size, struct error *error)
{
	int result = check_line(verifier, line, size, error);
	if (result < 0)
		return error_wrap(error, result, "record %" PRIu64 " (line %" PRIu64 ")",
				  verifier->count, verifier->count - verifier->file_start + 1);

	chain_add(&verifier->chain, line, size);
	chain_add(&verifier->chain, "\n", 1);
	verifier->count++;
	return 0;
}

int verifier_finish(const struct verifier *verifier, bool cut, struct error *error)
{
	const char *lack = cut ? "is cut off" : "is missing";

	if (verifier->ended && verifier->sealed == verifier->count)
		return cut ? error_set(error, -EBADMSG,
				       "record %" PRIu64 ": added after the last seal",
				       verifier->count)
			   : 0;
	if (verifier->sealed == 0)
		return error_set(error, -EBADMSG,
				 "unfinished: record %" PRIu64
				 " %s, and there is no seal before it",
				 verifier->count, lack);
	return error_set(error, -EBADMSG,
			 "unfinished: record %" PRIu64
			 " %s; the log is verified up to its last seal, "
			 "record %" PRIu64,
			 verifier->count, lack, verifier->sealed - 1);
}
