/* What the files of the control plane share. */
#pragma once

#include "serve/control/control.h"
#include "serve/core/life.h"

request_handler handle_create, handle_fork;
request_handler handle_info, handle_connect, handle_kill, handle_timeout, handle_pause,
	handle_network;
request_handler handle_list, handle_list_running;
request_handler handle_snapshot, handle_snapshot_list, handle_template_remove;
request_handler handle_metrics, handle_prometheus;

/* Stores a reference to the sandbox that the path names, or gives ERROR_NOT_FOUND. */
int request_find_instance(struct request *request, struct instance **instance, struct error *error);

/* The same, and reads the body. */
int request_open(struct request *request, struct instance **instance, struct json **body,
		 struct error *error);

/* Seconds, as nanoseconds. An absent one is the default. A failure is recorded in the document. */
uint64_t timeout_read(const struct server *server, const struct json *node);

/* Refuses with 501 a member that asks for anything. */
int refuse_member(const struct json *object, const char *key, const char *words,
		  struct error *error);
int refuse_network_extras(const struct json *network, struct error *error);

/* The API's Sandbox, which has the tokens. */
void instance_write(const struct server *server, const struct instance *instance,
		    struct json_writer *writer, const char *key);

/* The members of its Detail. It takes the table's lock. */
void instance_write_detail(const struct server *server, const struct instance *instance,
			   struct json_writer *writer);

/* A list is sorted by these, and a page ends at one. */
struct page_key {
	int64_t time;
	const char *id;
};

struct page {
	uint64_t limit, count;
	bool ascends, has_start;
	struct page_key start, last;
};

/* Reads limit, order and nextToken. */
int page_open(struct page *page, struct request *request, struct error *error);
int page_compare(const struct page *page, struct page_key one, struct page_key other);

/* Offer it each match, in order, until it returns a negative number. It returns 1 for those to
 * list, and sets the header that leads to the next page. */
int page_offer(struct page *page, struct request *request, struct page_key key);
