#include "serve/http/forms.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/macro.h"
#include "policy/address.h"

#include <ctype.h>
#include <microhttpd.h>
#include <stdio.h>

#define DIGITS "0123456789"
#define TIMESTAMP_SIZE 64
#define SECONDS_MAX (INT64_MAX / NS_PER_SECOND - 1)

void timestamp_put(struct json_writer *writer, const char *key, int64_t time)
{
	struct timespec parts = ns_to_timespec(time);
	char text[TIMESTAMP_SIZE];
	struct tm calendar;
	size_t size = strftime(text, sizeof(text), "%FT%T", gmtime_r(&parts.tv_sec, &calendar));

	snprintf(text + size, sizeof(text) - size, ".%03dZ", (int)(parts.tv_nsec / NS_PER_MS));
	json_put_string(writer, key, text);
}

/* A time too far away to be counted is as good as the farthest that can. */
bool timestamp_parse(const char *text, int64_t *time)
{
	struct tm calendar = { 0 }, zone = { 0 };
	int64_t fraction = 0;

	text = strptime(text, "%Y-%m-%dT%H:%M:%S", &calendar);
	if (text && *text == '.')
		for (int64_t unit = NS_PER_SECOND; isdigit((unsigned char)*++text);)
			fraction += (*text - '0') * (unit /= DECIMAL);
	text = text ? strptime(text, "%z", &zone) : NULL;
	if (!text || *text)
		return false;

	int64_t seconds = timegm(&calendar) - zone.tm_gmtoff;

	*time = MIN(MAX(seconds, 0), SECONDS_MAX) * NS_PER_SECOND + fraction;
	return true;
}

bool number_parse(const char *text, uint64_t maximum, uint64_t *number)
{
	if (!*text || text[strspn(text, DIGITS)])
		return false;
	errno = 0;

	uint64_t value = strtoull(text, NULL, DECIMAL);

	if (errno || value > maximum)
		return false;
	*number = value;
	return true;
}

static bool unescape(char *text)
{
	size_t size = MHD_http_unescape(text);

	return size == strlen(text);
}

static int pair_add(struct strv *pairs, char *text)
{
	for (char *plus = text; (plus = strchr(plus, '+'));)
		*plus = ' ';
	if (!unescape(text))
		return -EINVAL;
	return unescape(text) ? strv_add(pairs, text) : -EINVAL;
}

int pairs_parse(const char *text, struct strv *pairs)
{
	AUTO(free) char *copy = strdup(text);
	int result = copy ? 0 : -ENOMEM;

	for (char *rest = copy; result == 0 && rest && *rest;) {
		char *value = strsep(&rest, "&");
		char *key = strsep(&value, "=");

		result = value ? pair_add(pairs, key) ?: pair_add(pairs, value) : -EINVAL;
	}
	return result;
}

bool port_host_parse(const char *host, uint16_t *port, char *id, size_t size)
{
	size_t digits = strspn(host, DIGITS);

	if (host[digits] != '-' || !ip_port_parse(host, digits, port))
		return false;
	host += digits + 1;
	for (size_t i = 0; i + 1 < size; i++) {
		if (!isalnum((unsigned char)host[i]))
			return false;
		id[i] = (char)tolower(host[i]);
	}
	id[size - 1] = '\0';
	return host[size - 1] == '.';
}
