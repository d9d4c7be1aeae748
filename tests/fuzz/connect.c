/* A request of the Connect protocol, with its frame, its gzip and its Base64. */
#include "base/auto.h"
#include "serve/daemon/base64.h"
#include "serve/daemon/frame.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_request(struct reader body, bool is_framed, const char *coding)
{
	AUTO(json_free) struct json *root = NULL;
	struct error error = { 0 };
	int result = frame_read_request(body, is_framed, coding, &root, &error);

	if (result == 0 ? root->type != JSON_OBJECT : error.kind != ERROR_INVALID || !error.text[0])
		abort();
}

static void check_base64(const uint8_t *data, size_t size)
{
	AUTO(free) char *stranger = strndup((const char *)data, size);
	AUTO(buffer_fini) struct buffer text = { 0 };
	AUTO(buffer_fini) struct buffer bytes = { 0 };

	if (base64_read(&bytes, stranger) == 0 && bytes.size > size)
		abort();
	buffer_clear(&bytes);
	base64_add(&text, data, size);
	if (base64_read(&bytes, text.data) < 0 || bytes.size != size ||
	    memcmp(bytes.data, data, size) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (int is_framed = 0; is_framed < 2; is_framed++) {
		check_request(reader_of(data, size), is_framed, NULL);
		check_request(reader_of(data, size), is_framed, "gzip");
	}
	check_base64(data, size);
	return 0;
}
