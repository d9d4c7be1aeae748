#include "serve/core/network.h"

#include "policy/http.h"
#include "policy/rule.h"
#include "serve/http/forms.h"

#include <ctype.h>
#include <stdio.h>

#define HEADER_TEXT_MAX (8 * KIB)

/* With one of these, the broker and the server could read a request differently. */
static const char *const framing_headers[] = {
	"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Accept-Encoding",
};

static void entries_read(struct strv *entries, const struct json *array, bool only_addresses)
{
	struct rule_problem problem;
	struct rule rule;

	json_for_each(entry, array, JSON_ARRAY)
	{
		const char *text = json_string(entry) ?: "";

		if (entries->count == NETWORK_ENTRIES_MAX)
			json_fail(array, "more than %d entries", NETWORK_ENTRIES_MAX);
		else if (only_addresses && !range_parse(text, &rule.range))
			json_fail(entry, "expected an address or a range");
		else if (!only_addresses && rule_parse(text, &rule, &problem) < 0)
			json_fail(entry, "%s", problem.text);
		else
			json_allocated(entry, strv_add(entries, text) == 0);
	}
}

bool range_parse(const char *text, struct ip_range *range)
{
	const char *slash = strchrnul(text, '/');
	uint64_t bits = 0;

	if (!ip_address_parse(text, slash - text, &range->base))
		return false;

	unsigned skipped = ip_is_v4(&range->base) ? IPV4_MAPPED_BITS : 0;

	if (*slash && !number_parse(slash + 1, IP_ADDRESS_BITS - skipped, &bits))
		return false;
	range->prefix = *slash ? skipped + bits : IP_ADDRESS_BITS;
	range->base = ip_mask(&range->base, range->prefix);
	return true;
}

static const char *header_fault(const char *name, const char *value)
{
	if (!*name || strlen(name) + strlen(value) > HEADER_TEXT_MAX)
		return "a header needs a name, and has at most 8 KiB";
	for (size_t i = 0; i < ARRAY_SIZE(framing_headers); i++)
		if (strcasecmp(name, framing_headers[i]) == 0)
			return "this header cannot be set";
	for (; *name; name++)
		if (!http_is_token_byte(*name))
			return "this is no header's name";
	for (; *value; value++)
		if (iscntrl((unsigned char)*value))
			return "a header cannot hold a control character";
	return NULL;
}

static void headers_read(struct strv *headers, const char *host, const struct json *object)
{
	json_for_each(header, object, JSON_OBJECT)
	{
		const char *value = json_string(header) ?: "";
		const char *fault = header_fault(header->key, value);

		if (fault)
			json_fail(header, "%s", fault);
		else if (headers->count >= (size_t)NETWORK_HEADERS_MAX * HEADER_PARTS)
			json_fail(object, "more than %d headers in all", NETWORK_HEADERS_MAX);
		else
			json_allocated(header, (strv_add(headers, host) ?: strv_add(headers, header->key)
						?: strv_add(headers, value)) == 0);
	}
}

/* Spells HOST[:PORT] in one way, without the port of HTTPS. */
static bool host_normalize(const char *text, char host[static RULE_TEXT_SIZE])
{
	const char *colon = strchrnul(text, ':');
	uint16_t port = PORT_HTTPS;

	if (!hostname_parse(text, colon - text, host, NULL) ||
	    (*colon && !ip_port_parse(colon + 1, strlen(colon + 1), &port)))
		return false;
	if (port != PORT_HTTPS)
		sprintf(host + strlen(host), ":%u", port);
	return true;
}

static bool has_host(const struct strv *headers, const char *host)
{
	for (size_t i = 0; i + HEADER_PARTS <= headers->count; i += HEADER_PARTS)
		if (strcmp(headers->items[i + HEADER_HOST], host) == 0)
			return true;
	return false;
}

static void rules_read(struct strv *headers, const struct json *rules)
{
	char host[RULE_TEXT_SIZE];

	json_for_each(list, rules, JSON_OBJECT)
	{
		if (!host_normalize(list->key, host) || has_host(headers, host)) {
			json_fail(list, "expected each host once, by its whole name");
			return;
		}
		json_for_each(rule, list, JSON_ARRAY) headers_read(
			headers, host, json_get(json_get(rule, "transform"), "headers"));
	}
}

void network_read(struct network *network, const struct json *object, const struct json *internet)
{
	entries_read(&network->allow_out, json_get(object, "allowOut"), false);
	entries_read(&network->deny_out, json_get(object, "denyOut"), true);
	rules_read(&network->headers, json_get(object, "rules"));
	if (internet)
		network->internet = json_boolean(internet) ? INTERNET_WANTED : INTERNET_UNWANTED;
}

/* Writes those of the first one's host, and returns the next. */
static char **host_write(char **header, struct json_writer *writer)
{
	const char *host = header[HEADER_HOST];

	json_begin_array(writer, host);
	json_begin_object(writer, NULL);
	json_begin_object(writer, "transform");
	json_begin_object(writer, "headers");
	for (; *header && strcmp(header[HEADER_HOST], host) == 0; header += HEADER_PARTS)
		json_put_string(writer, header[HEADER_NAME], header[HEADER_VALUE]);
	json_end_object(writer);
	json_end_object(writer);
	json_end_object(writer);
	json_end_array(writer);
	return header;
}

void network_write(const struct network *network, struct json_writer *writer)
{
	if (network->allow_out.count)
		json_put_strings(writer, "allowOut", &network->allow_out);
	if (network->deny_out.count)
		json_put_strings(writer, "denyOut", &network->deny_out);
	if (!network->headers.count)
		return;
	json_begin_object(writer, "rules");
	for (char **header = network->headers.items; *header;)
		header = host_write(header, writer);
	json_end_object(writer);
}

void network_write_internet(const struct network *network, struct json_writer *writer,
			    const char *key)
{
	if (network->internet != INTERNET_UNSAID)
		json_put_boolean(writer, key, network->internet == INTERNET_WANTED);
}

int network_copy(struct network *copy, const struct network *network)
{
	copy->internet = network->internet;
	return strv_extend(&copy->allow_out, &network->allow_out) ?: strv_extend(&copy->deny_out, &network->deny_out)
		?: strv_extend(&copy->headers, &network->headers);
}

void network_fini(struct network *network)
{
	strv_fini(&network->allow_out);
	strv_fini(&network->deny_out);
	strv_fini(&network->headers);
}
