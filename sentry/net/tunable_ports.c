/* net.ipv4.ip_local_reserved_ports: a list such as 8000,9000-9010. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "net/tunable.h"
#include "net/tunable_parts.h"

#define PORTS (UINT16_MAX + 1)

static uint8_t reserved[PORTS / CHAR_BIT];

bool tunable_port_is_reserved(uint16_t port)
{
	return isset(reserved, port);
}

static int show(const struct synth_node *node UNUSED, struct task *task UNUSED, struct buffer *text)
{
	const char *separator = "";

	for (unsigned first = 0; first < PORTS; first++) {
		unsigned last = first;

		if (!isset(reserved, first))
			continue;
		while (last + 1 < PORTS && isset(reserved, last + 1))
			last++;
		buffer_printf(text, "%s%u", separator, first);
		if (last > first)
			buffer_printf(text, "-%u", last);
		separator = ",";
		first = last;
	}
	buffer_add_text(text, "\n");
	return 0;
}

/* Returns PORTS or more unless a port comes next. */
static unsigned long port_read(const char **text)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return PORTS;

	unsigned long port = strtoul(*text, &end, 0);
	*text = end;
	return port;
}

static int store(const struct synth_node *node UNUSED, struct task *task UNUSED, const char *text,
		 size_t length UNUSED)
{
	uint8_t parsed[sizeof(reserved)] = { 0 };

	while (*text && *text != '\n') {
		unsigned long first = port_read(&text);
		unsigned long last = first;

		if (*text == '-') {
			text++;
			last = port_read(&text);
		}
		if (first > last || last >= PORTS || !strchr(",\n", *text))
			return -EINVAL;
		for (; first <= last; first++)
			setbit(parsed, first);
		text += *text == ',';
	}
	memcpy(reserved, parsed, sizeof(reserved));
	return 0;
}

const struct synth_entry reserved_ports_entries[] = {
	{ "ip_local_reserved_ports", S_IFREG | 0644, .show = show, .store = store },
	{ 0 },
};
