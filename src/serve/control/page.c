/* Pages of a list. A token names the last entry of a page, so entries that come or go meanwhile
 * make no other one appear twice or not at all. */
#include "serve/control/handlers.h"
#include "serve/http/forms.h"

#include <inttypes.h>

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000

int page_open(struct page *page, struct request *request, struct error *error)
{
	const char *limit = request_query(request, "limit");
	const char *order = request_query(request, "order") ?: "desc";
	const char *token = request_query(request, "nextToken") ?: "";
	char *rest;

	*page = (struct page){ PAGE_DEFAULT, .ascends = strcmp(order, "asc") == 0 };
	if (limit && (!number_parse(limit, PAGE_MAX, &page->limit) || !page->limit))
		return error_raise(error, ERROR_INVALID, "limit: expected 1 to %d", PAGE_MAX);
	if (!page->ascends && strcmp(order, "desc") != 0)
		return error_raise(error, ERROR_INVALID, "order: expected asc or desc");
	if (!*token)
		return 0;
	page->start.time = strtoll(token, &rest, DECIMAL);
	if (*rest != '_')
		return error_raise(error, ERROR_INVALID,
				   "nextToken: this is none of this server's");
	page->start.id = rest + 1;
	page->has_start = true;
	return 0;
}

int page_compare(const struct page *page, struct page_key one, struct page_key other)
{
	int order = (one.time > other.time) - (one.time < other.time) ?: strcmp(one.id, other.id);

	return page->ascends ? order : -order;
}

int page_offer(struct page *page, struct request *request, struct page_key key)
{
	char token[sizeof("-9223372036854775808_") + NAME_MAX];

	if (page->has_start && page_compare(page, key, page->start) <= 0)
		return 0;
	if (page->count++ < page->limit) {
		page->last = key;
		return 1;
	}
	snprintf(token, sizeof(token), "%" PRId64 "_%s", page->last.time, page->last.id);
	answer_header(request, "X-Next-Token", token);
	return -1;
}
