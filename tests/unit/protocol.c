#include "base/auto.h"
#include "protocol/message.h"
#include "protocol/spec.h"
#include "unit.h"

#include <string.h>
#include <sys/socket.h>

static void pass(const struct message *sent, struct message *received)
{
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	ck_assert_int_eq(message_send(ends[0], sent, MSG_DONTWAIT), 0);
	ck_assert_int_eq(message_receive(ends[1], received, 0), 0);
	close(ends[0]);
	ck_assert_int_eq(message_receive(ends[1], &(struct message){ 0 }, 0), -ECONNRESET);
	close(ends[1]);
}

UNIT_TEST(bodies_of_any_size_arrive_with_their_descriptors)
{
	static const size_t sizes[] = { 0, 1, 16 * KIB, 16 * KIB + 1, 3 * MIB };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		AUTO(message_release)
		struct message sent = { .header = { MESSAGE_EXEC, 7, 8, -9 } };
		AUTO(message_release) struct message received = { 0 };

		for (size_t byte = 0; byte < sizes[i]; byte++)
			buffer_add(&sent.body, &byte, 1);
		ck_assert_int_eq(message_add_fd(&sent, dup(STDERR_FILENO)), 0);
		pass(&sent, &received);
		ck_assert_mem_eq(&received.header, &sent.header, sizeof(sent.header));
		ck_assert_uint_eq(received.passed.count, 1);
		ck_assert_uint_eq(received.body.size, sizes[i]);
		ck_assert(!sizes[i] || memcmp(received.body.data, sent.body.data, sizes[i]) == 0);
	}
}

UNIT_TEST(a_failure_carries_no_terminal_escape)
{
	AUTO(message_release) struct message reply = { 0 };
	struct error error = { .text = "no\033[2J\nway" };

	message_set_reply(&reply, &(struct message){ 0 }, -EPERM, &error);
	ck_assert_int_eq(message_result(&reply, &error), -EPERM);
	ck_assert_str_eq(error.text, "no?[2J?way");
}

UNIT_TEST(a_spec_unpacks_whole_or_not_at_all)
{
	AUTO(buffer_fini) struct buffer packed = { 0 };
	char *words[] = { "sh", "", "-c", NULL };
	struct process_spec sent = { .args = { words, 3 }, .cwd = "/work", .numbers.uid = 7 };

	process_spec_code(&(struct codec){ .out = &packed }, &sent);
	for (size_t size = 0; size <= packed.size; size++) {
		struct reader reader = reader_of(packed.data, size);
		AUTO(codec_fini) struct codec codec = { .in = &reader };
		struct process_spec received = { 0 };

		process_spec_code(&codec, &received);
		ck_assert(reader.failed == (size < packed.size));
		if (reader.failed)
			continue;
		ck_assert_str_eq(received.args.items[2], "-c");
		ck_assert_ptr_null(received.args.items[3]);
		ck_assert_str_eq(received.cwd, "/work");
		ck_assert_uint_eq(received.numbers.uid, 7);
	}
}
