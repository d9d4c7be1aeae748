/* A sandbox's record: the file sandboxes/ID/record.json. docs/serve.md describes it. */
#pragma once

#include "serve/core/instance.h"

/* Saves the instance as having this state. Where a reboot would not end the sandbox, it returns
 * once the record would outlast a power cut. */
int instance_save(const struct server *server, const struct instance *instance,
		  enum instance_state state, struct error *error);

/* Fills a new instance. Gives -ENOENT if there is no record, or only what a power cut leaves. */
int instance_load(const struct server *server, const char *id, struct instance *instance,
		  struct error *error);

/* Keys and values by turns, as a JSON object of strings. */
void pairs_read(struct strv *pairs, const struct json *object);
void pairs_write(const struct strv *pairs, struct json_writer *writer, const char *key);

/* Refuses a stored document that is not of format 1. */
void stored_format_check(const struct json *root);
void stored_format_write(struct json_writer *writer);
