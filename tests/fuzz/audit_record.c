/* Whatever the sentry sends, the writer either refuses it or makes one line of valid JSON. */
#include <stdlib.h>
#include <string.h>

#include "audit/line.h"
#include "audit/render.h"
#include "base/auto.h"
#include "base/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buffer_fini) struct buffer line = { 0 };
	struct audit_record_header header = { .type = AUDIT_TYPE_SYSCALL };
	AUTO(free) char *record = malloc(sizeof(header) + size);
	struct error error = { 0 };

	if (!record || size > JSON_VALUES_MAX)
		return 0;
	memcpy(record, &header, sizeof(header));
	memcpy(record + sizeof(header), data, size);
	line_open(&line, 0, "syscall", 0);
	if (render_fields(&line, (void *)record, sizeof(header) + size) < 0)
		return 0;
	line_close(&line, 0);

	struct json *parsed = json_parse("line", line.data, line.size, &error);
	if (!parsed || strchr(line.data, '\n') != line.data + line.size - 1 ||
	    strcmp(json_string(json_get(parsed, "type")), "syscall") != 0)
		abort();
	json_free(parsed);
	return 0;
}
