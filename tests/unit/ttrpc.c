#include "unit.h"

#include <string.h>

#include "shim/service.h"
#include "shim/ttrpc.h"

UNIT_TEST(a_frame_is_taken_only_when_it_is_whole)
{
	static const uint8_t bytes[] = { 0, 0, 0, 2, 0, 0, 1, 3, TTRPC_REQUEST, 0, 'h', 'i', 0 };
	struct ttrpc_frame frame;

	for (size_t size = 0; size < sizeof(bytes) - 1; size++) {
		struct reader part = reader_of(bytes, size);

		ck_assert_int_eq(ttrpc_frame_parse(&part, &frame), 0);
		ck_assert_uint_eq(part.left, size);
	}

	struct reader all = reader_of(bytes, sizeof(bytes));
	ck_assert_int_eq(ttrpc_frame_parse(&all, &frame), 1);
	ck_assert_uint_eq(frame.stream, 259);
	ck_assert_mem_eq(frame.payload.data, "hi", frame.payload.len);
	ck_assert_uint_eq(all.left, 1);
}

UNIT_TEST(an_oversized_frame_is_refused_by_its_length_alone)
{
	struct reader bytes = reader_of("\x00\x40\x00\x01", 4);
	struct ttrpc_frame frame;

	ck_assert_int_eq(ttrpc_frame_parse(&bytes, &frame), -EMSGSIZE);
}

static int dispatch(char *service, char *method, const char *payload)
{
	Wire__Request request = WIRE__REQUEST__INIT;
	struct service_call call = { .namespace = "test" };

	request.service = service;
	request.method = method;
	request.payload = (ProtobufCBinaryData){ strlen(payload), (uint8_t *)payload };
	int result = service_dispatch(&call, &request);
	buffer_fini(&call.reply);
	return result;
}

UNIT_TEST(bad_requests_get_the_errors_that_containerd_knows)
{
	ck_assert_int_eq(dispatch("containerd.task.v3.Task", "State", ""), -ENOSYS);
	ck_assert_int_eq(dispatch("containerd.task.v2.Task", "Dance", ""), -ENOSYS);
	ck_assert_int_eq(dispatch("containerd.task.v2.Task", "Kill", "\x0a\x7f"), -EINVAL);
	ck_assert_int_eq(dispatch("containerd.task.v2.Task", "Kill", "\x0a\x01x"), -ENOENT);
	ck_assert_int_eq(dispatch("containerd.task.v2.Task", "Connect", "\x0a\x01x"), 0);
}
