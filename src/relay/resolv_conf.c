#include "relay/resolv_conf.h"

#include <errno.h>
#include <stdlib.h>

#include "base/macro.h"

#define BLANKS " \t\r"

/* The C library's bounds. */
enum {
	TIMEOUT_MAX = 30,
	ATTEMPTS_MAX = 5,
	NDOTS_MAX = 15,
};

static void take_server(struct resolv_conf *conf, const char *word)
{
	if (word && conf->server_count < NAMESERVERS_MAX &&
	    nameserver_parse(word, &conf->servers[conf->server_count]))
		conf->server_count++;
}

/* Only the last list counts. */
static int take_search(struct resolv_conf *conf, char **words)
{
	char domain[HOSTNAME_SIZE];

	strv_fini(&conf->search);
	for (const char *word; (word = strtok_r(NULL, BLANKS, words));)
		if (conf->search.count < SEARCH_DOMAINS_MAX &&
		    hostname_parse(word, strlen(word), domain, NULL) &&
		    strv_add(&conf->search, domain) < 0)
			return -ENOMEM;
	return 0;
}

static void take_number(const char *word, const char *prefix, unsigned most, unsigned *number)
{
	if (strncmp(word, prefix, strlen(prefix)) != 0)
		return;

	unsigned long given = strtoul(word + strlen(prefix), NULL, 10);
	*number = (unsigned)MAX(MIN(given, most), 1);
}

static void take_options(struct resolv_conf *conf, char **words)
{
	for (const char *word; (word = strtok_r(NULL, BLANKS, words));) {
		take_number(word, "timeout:", TIMEOUT_MAX, &conf->timeout);
		take_number(word, "attempts:", ATTEMPTS_MAX, &conf->attempts);
		take_number(word, "ndots:", NDOTS_MAX, &conf->ndots);
		conf->over_stream |= strcmp(word, "use-vc") == 0;
	}
}

static int take_line(struct resolv_conf *conf, char *line)
{
	char *words;

	line[strcspn(line, "#;")] = '\0';

	const char *key = strtok_r(line, BLANKS, &words) ?: "";
	if (strcmp(key, "nameserver") == 0)
		take_server(conf, strtok_r(NULL, BLANKS, &words));
	else if (strcmp(key, "options") == 0)
		take_options(conf, &words);
	else if (strcmp(key, "search") == 0 || strcmp(key, "domain") == 0)
		return take_search(conf, &words);
	return 0;
}

int resolv_conf_parse(struct resolv_conf *conf, char *text)
{
	int result = 0;

	while (text && result == 0)
		result = take_line(conf, strsep(&text, "\n"));
	return result;
}
