#include "policy/address.h"

bool ip_address_parse(const char *text, size_t length, struct ip_address *out)
{
	char copy[INET6_ADDRSTRLEN];
	struct ip_address parsed;

	if (length > 2 && text[0] == '[' && text[length - 1] == ']' && memchr(text, ':', length)) {
		text++;
		length -= 2;
	}
	if (!length || length >= sizeof(copy) || memchr(text, '\0', length))
		return false;
	memcpy(copy, text, length);
	copy[length] = '\0';
	if (ip_parse(copy, &parsed) < 0)
		return false;
	*out = parsed;
	return true;
}

bool ip_port_parse(const char *text, size_t length, uint16_t *out)
{
	unsigned int port = 0;

	for (size_t i = 0; i < length; i++) {
		if (text[i] < '0' || text[i] > '9')
			return false;
		port = port * 10 + (unsigned int)(text[i] - '0');
		if (port > UINT16_MAX)
			return false;
	}
	if (!port)
		return false;
	*out = (uint16_t)port;
	return true;
}

bool ip_endpoint_parse(const char *text, size_t length, uint16_t default_port,
		       struct ip_endpoint *out)
{
	struct ip_endpoint parsed = { .port = default_port };

	if (!ip_address_parse(text, length, &parsed.address)) {
		const char *colon = memrchr(text, ':', length);
		if (!colon)
			return false;

		size_t host = (size_t)(colon - text);
		if (text[0] != '[' && memchr(text, ':', host))
			return false;
		if (!ip_address_parse(text, host, &parsed.address) ||
		    !ip_port_parse(colon + 1, length - host - 1, &parsed.port))
			return false;
	}
	*out = parsed;
	return true;
}
