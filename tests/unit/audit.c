#include "unit.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "audit/journal.h"
#include "audit/line.h"
#include "audit/verifier.h"
#include "base/clock.h"
#include "base/crc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/visible.h"
#include "protocol/audit_ring.h"
#include "syscall/decode_names.h"
#include "syscall/table.h"

static struct audit_record record;
static struct journal journal;
static struct buffer text;
static struct error error;

static void teardown(void)
{
	journal_fini(&journal);
	buffer_fini(&text);
}

static void add(enum audit_type type, uint64_t ticket, const char *name)
{
	audit_record_init(&record, type);
	record.header.ticket = ticket;
	audit_record_string(&record, "syscall", name);
	ck_assert_int_eq(journal_add(&journal, &record, record.header.size, true), 0);
}

static void begin(EVP_PKEY *key)
{
	journal_init(&journal, memfd_create("log", 0), key);
	add(AUDIT_TYPE_START, 0, NULL);
}

static const char *contents(void)
{
	buffer_clear(&text);
	lseek(journal.fd, 0, SEEK_SET);
	ck_assert_int_eq(io_read_all(journal.fd, &text), 0);
	return text.data;
}

static int occurrences(const char *part)
{
	int count = 0;

	for (const char *next = contents(); (next = strstr(next, part)); next++)
		count++;
	return count;
}

/* Takes a reference of its own to `key`. */
static int verify(const char *log, size_t size, EVP_PKEY *key)
{
	struct verifier verifier;
	const char *end;
	int result = 0;

	if (key)
		EVP_PKEY_up_ref(key);
	verifier_init(&verifier, key);
	error = (struct error){ 0 };
	for (; result == 0 && (end = memchr(log, '\n', size)); size -= end + 1 - log, log = end + 1)
		result = verifier_add(&verifier, log, end - log, &error);
	if (result == 0)
		result = verifier_finish(&verifier, size > 0, &error);
	verifier_fini(&verifier);
	return result;
}

static void write_whole_log(EVP_PKEY *key)
{
	begin(key);
	add(AUDIT_TYPE_SYSCALL, 0, "first");
	journal_flush(&journal, clock_now() + NS_PER_SECOND);
	add(AUDIT_TYPE_SYSCALL, 0, "later");
	add(AUDIT_TYPE_END, 0, NULL);
	journal_close(&journal);
	contents();
}

UNIT_TEST(both_checksums_give_the_standards_value)
{
	ck_assert_uint_eq(crc32c("123456789", 9), 0xe3069283);
	ck_assert_uint_eq(crc32c_portable("123456789", 9), 0xe3069283);
	ck_assert_uint_eq(crc32c_portable("\xff\x80", 2), crc32c("\xff\x80", 2));
}

UNIT_TEST(a_ticket_holds_one_wait)
{
	begin(NULL);
	for (int i = 0; i < 3; i++)
		add(AUDIT_TYPE_BLOCKED, 7, "pause");
	ck_assert_uint_eq(journal.waits.count, 1);
	journal_close(&journal);
	ck_assert_int_eq(occurrences("pause"), 3);
	teardown();
}

UNIT_TEST(any_changed_byte_and_any_cut_is_found_and_placed)
{
	char expected[sizeof("record 2147483647 ")];
	int line = 0;

	write_whole_log(NULL);
	ck_assert_int_eq(verify(text.data, text.size, NULL), 0);
	for (size_t i = 0; i < text.size; line += text.data[i++] == '\n') {
		ck_assert_int_lt(verify(text.data, i, NULL), 0);
		ck_assert_ptr_nonnull(strstr(error.text, "unfinished"));

		text.data[i] ^= 1;
		ck_assert_int_lt(verify(text.data, text.size, NULL), 0);
		snprintf(expected, sizeof(expected), "record %d ", line);
		ck_assert_msg(strstr(error.text, expected), "byte %zu: %s", i, error.text);
		text.data[i] ^= 1;
	}
	teardown();
}

/* Changes the first byte of `part`, and mends that line's checksum as a forger would. */
static void forge(const char *part)
{
	AUTO(buffer_fini) struct buffer line = { 0 };
	char *place = strstr(text.data, part);
	char *start = (char *)memrchr(text.data, '\n', place - text.data) + 1;

	*place ^= 1;
	buffer_add(&line, start, strstr(start, ",\"crc\"") - start);
	line_close(&line, 0);
	memcpy(start, line.data, line.size);
}

UNIT_TEST(a_mended_checksum_does_not_pass_the_seal)
{
	write_whole_log(NULL);
	forge("later");
	ck_assert_int_lt(verify(text.data, text.size, NULL), 0);
	ck_assert_str_eq(error.text, "record 5 (line 6): this seal does not match: a record from 3 "
				     "to here was altered");
	teardown();
}

UNIT_TEST(only_the_signing_key_verifies)
{
	AUTO(EVP_PKEY_free) EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	AUTO(EVP_PKEY_free) EVP_PKEY *other = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");

	write_whole_log(key);
	ck_assert_int_eq(verify(text.data, text.size, key), 0);
	ck_assert_int_lt(verify(text.data, text.size, other), 0);
	teardown();

	/* A forger names the right key, and can only sign with another. */
	begin(key);
	journal.key = other;
	add(AUDIT_TYPE_END, 0, NULL);
	journal_close(&journal);
	contents();
	ck_assert_int_lt(verify(text.data, text.size, key), 0);
	ck_assert_ptr_nonnull(strstr(error.text, "signature is wrong"));
	teardown();

	write_whole_log(NULL);
	ck_assert_int_lt(verify(text.data, text.size, key), 0);
	ck_assert_ptr_nonnull(strstr(error.text, "not signed"));
	teardown();
}

UNIT_TEST(a_call_has_one_syscall_record_however_long_it_waits)
{
	begin(NULL);
	add(AUDIT_TYPE_BLOCKED, 1, "brief");
	add(AUDIT_TYPE_BLOCKED, 2, "slow");
	add(AUDIT_TYPE_BLOCKED, 3, "endless");
	add(AUDIT_TYPE_SYSCALL, 1, "brief");
	journal_flush(&journal, clock_now() + 2 * NS_PER_SECOND);
	ck_assert_int_eq(occurrences("\"type\":\"blocked\""), 2);
	add(AUDIT_TYPE_SYSCALL, 2, "slow");
	journal_close(&journal);

	ck_assert_int_eq(occurrences("\"type\":\"syscall\""), 3);
	ck_assert_int_eq(occurrences("brief"), 1);
	ck_assert_int_eq(occurrences("\"unfinished\""), 1);
	ck_assert_int_eq(occurrences("\"endless\",\"unfinished\":true"), 1);
	teardown();
}

UNIT_TEST(a_sealed_log_needs_no_wake_up)
{
	begin(NULL);
	int64_t due = journal_flush(&journal, clock_now());
	ck_assert_int_lt(due, clock_now() + NS_PER_SECOND);
	ck_assert_int_eq(journal_flush(&journal, due), NO_DEADLINE);
	ck_assert_int_eq(occurrences("\"seal\""), 1);
	teardown();
}

UNIT_TEST(the_sentry_cannot_speak_for_the_writer)
{
	static const char *const keys[] = { "seq", "type", "time", "crc", "a\"b", "" };

	begin(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		audit_record_init(&record, AUDIT_TYPE_SYSCALL);
		audit_record_string(&record, keys[i], "seal");
		ck_assert_int_eq(journal_add(&journal, &record, record.header.size, false),
				 -EBADMSG);
	}
	audit_record_init(&record, AUDIT_TYPE_END);
	ck_assert_int_eq(journal_add(&journal, &record, record.header.size, false), -EBADMSG);
	audit_record_init(&record, AUDIT_TYPE_LIMIT);
	audit_record_json(&record, "limit", "0}\n{");
	ck_assert_int_eq(journal_add(&journal, &record, record.header.size, false), -EBADMSG);
	journal_close(&journal);
	ck_assert_int_eq(occurrences("\n"), 2);
	teardown();
}

UNIT_TEST(a_long_list_leaves_room_for_the_verdict)
{
	begin(NULL);
	audit_record_init(&record, AUDIT_TYPE_SYSCALL);
	audit_record_array(&record, "argv");
	for (int i = 0; i < AUDIT_RECORD_MAX; i++)
		audit_record_string(&record, NULL, "word");
	audit_record_close(&record);
	audit_record_string(&record, "verdict", "deny");
	ck_assert_int_eq(journal_add(&journal, &record, record.header.size, false), 0);
	journal_close(&journal);
	ck_assert_int_eq(occurrences("],\"verdict\":\"deny\",\"truncated\":true"), 1);
	teardown();
}

UNIT_TEST(integers_stay_exact)
{
	line_add_integer(&text, UINT64_C(1) << 53, true);
	line_add_integer(&text, (UINT64_C(1) << 53) + 1, false);
	line_add_integer(&text, UINT64_C(1) << 63, true);
	ck_assert_str_eq(text.data, "-9007199254740992\"0x20000000000001\"\"-0x8000000000000000\"");
	buffer_fini(&text);
}

static size_t recover(const struct json *string, uint8_t *bytes)
{
	size_t size = 0;

	for (size_t i = 0; i < string->length; i++) {
		if (string->text[i] == '\\' && string->text[i + 1] == 'x') {
			ck_assert(hex_parse(&string->text[i + 2], &bytes[size++], 1));
			i += strlen("xNN");
		} else {
			bytes[size++] = string->text[i];
		}
	}
	return size;
}

UNIT_TEST(any_bytes_can_be_recovered)
{
	static const uint8_t alphabet[] =
		"\\x4f\"\n\x1b\x7f\xc2\x9b\xe2\x80\xa8\xed\xa0\xf0\x9f\xf4\x90\xc0\xff";
	unsigned seed = 1;

	for (int round = 0; round < 5000; round++) {
		uint8_t bytes[8], recovered[4 * sizeof(bytes)];

		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = alphabet[rand_r(&seed) % (sizeof(alphabet) - 1)];
		buffer_clear(&text);
		line_add_string(&text, bytes, sizeof(bytes));

		struct json *string = json_parse("string", text.data, text.size, &error);
		ck_assert_msg(string, "%s: %s", text.data, error.text);
		ck_assert(recover(string, recovered) == sizeof(bytes) &&
			  memcmp(recovered, bytes, sizeof(bytes)) == 0);
		json_free(string);
	}
	buffer_fini(&text);
}

UNIT_TEST(a_byte_is_escaped_alike_wherever_it_stands)
{
	for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
		struct buffer alone = { 0 };

		line_add_string(&alone, &(uint8_t){ byte }, 1);
		for (size_t place = 0; place < 20; place++) {
			char bytes[] = "....................";

			bytes[place] = (char)byte;
			buffer_clear(&text);
			line_add_string(&text, bytes, sizeof(bytes) - 1);
			ck_assert(text.size == alone.size + sizeof(bytes) - 2 &&
				  memcmp(text.data + 1 + place, alone.data + 1, alone.size - 2) ==
					  0);
		}
		buffer_fini(&alone);
	}
	buffer_fini(&text);
}

UNIT_TEST(what_a_terminal_would_act_on_is_spelled_out)
{
	visible_add_text(&text, "a\x1b[2J\r\n\xc2\x9b\xff\xe2\x80\xae\xc3\xa9");
	ck_assert_str_eq(text.data, "a\\x1b[2J\\x0d\\n\\u{9b}\\xff\\u{202e}\xc3\xa9");
	buffer_fini(&text);
}

enum {
	RING_RECORDS = 20000,
	RING_WORDS_MAX = 100
};

static void produce(struct audit_ring *ring)
{
	uint32_t words[RING_WORDS_MAX + 2] = { 0 };

	for (uint32_t i = 0; i < RING_RECORDS; i++) {
		words[0] = (2 + i % RING_WORDS_MAX) * sizeof(*words);
		words[1 + i % RING_WORDS_MAX] = i;
		if (audit_ring_put(ring, words, words[0]) < 0)
			_exit(1);
	}
	_exit(0);
}

UNIT_TEST(a_full_ring_makes_the_producer_wait_and_loses_nothing)
{
	struct audit_ring ours, theirs;
	uint32_t words[RING_WORDS_MAX + 2];
	int memory = audit_ring_create();
	int bells[2], status;

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, bells), 0);
	ck_assert_int_eq(audit_ring_init(&ours, memory, bells[0]), 0);
	ck_assert_int_eq(audit_ring_init(&theirs, memory, bells[1]), 0);
	if (fork() == 0)
		produce(&theirs);

	while (!atomic_load(&ours.memory->producer_asleep))
		usleep(1000);
	for (uint32_t i = 0; i < RING_RECORDS; i++) {
		while (audit_ring_take(&ours, words, sizeof(words)) == 0) {
			audit_ring_release(&ours);
			usleep(100);
		}
		if (words[1 + i % RING_WORDS_MAX] != i)
			ck_abort_msg("record %u is wrong", i);
	}
	wait(&status);
	ck_assert_int_eq(status, 0);

	atomic_store(&ours.memory->produced, UINT64_MAX);
	ck_assert_int_eq(audit_ring_take(&ours, words, sizeof(words)), -EBADMSG);
}

UNIT_TEST(every_set_that_the_table_names_exists)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		const struct syscall *row = syscall_by_number(number);

		for (size_t i = 0; row && row->arguments[i].kind != ARGUMENT_NONE; i++)
			if (row->arguments[i].kind == ARGUMENT_FLAGS ||
			    row->arguments[i].kind == ARGUMENT_CHOICE)
				ck_assert_msg(name_set_find(row->arguments[i].names),
					      "%s: no set %s", row->name, row->arguments[i].names);
	}
}
