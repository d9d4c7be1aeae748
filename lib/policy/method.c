#include "policy/method.h"

#include <string.h>
#include <strings.h>

#include "base/macro.h"

/* HTTP's own, WebDAV's with what Subversion adds, and those of caches and secret stores. */
static const char *const names[] = {
	"GET",	 "HEAD",   "POST",     "PUT",	    "PATCH", "DELETE",	 "OPTIONS",
	"TRACE", "QUERY",  "PROPFIND", "PROPPATCH", "MKCOL", "COPY",	 "MOVE",
	"LOCK",	 "UNLOCK", "REPORT",   "SEARCH",    "MERGE", "CHECKOUT", "MKACTIVITY",
	"LINK",	 "UNLINK", "PURGE",    "LIST",
};

uint32_t method_parse(const char *text, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strlen(names[i]) == length && strncasecmp(names[i], text, length) == 0)
			return UINT32_C(1) << i;
	return METHOD_OTHER;
}

char *methods_format(uint32_t methods, char text[METHODS_TEXT_SIZE])
{
	char *at = text;

	stpcpy(text, methods ? "*" : "");
	for (size_t i = 0; i < ARRAY_SIZE(names) && !(methods & METHOD_OTHER); i++)
		if (methods >> i & 1)
			at = stpcpy(stpcpy(at, at == text ? "" : ","), names[i]);
	return text;
}
