/* The secrets themselves. No other process of a sandbox ever holds them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "policy/network.h"

enum {
	/* The ways in which a server may echo a secret. */
	VAULT_PLAIN,
	VAULT_IN_URL,
	VAULT_IN_JSON,
	VAULT_IN_BASE64, /* and the next two, for the other alignments */
	VAULT_FORMS = VAULT_IN_BASE64 + 3,
};

struct vault_entry {
	struct secret secret;
	struct buffer placeholder;
	struct buffer forms[VAULT_FORMS]; /* all but the plain one may be empty */
	struct buffer fields; /* of SECRET_OF_HEADERS: lines that end with CRLF */
	bool is_only_masked; /* a value among the fields of the entry before */
	bool is_retired; /* replaced: no longer sent, but a server may still echo it */
};

/* Starts out zeroed. */
struct vault {
	struct vault_entry *entries;
	size_t count;
};

/* Takes NAME=FILE@HOST[:PORT], and reads FILE, or `fd` unless that is negative. A byte-order mark,
 * and line ends at its end, are not part of the secret. */
int vault_load(struct vault *vault, const char *text, int fd, struct error *error);

/* The same for a secret that is parsed already. */
int vault_read(struct vault *vault, const struct secret *secret, int fd, struct error *error);

/* Moves all of `staged` into the vault, where each retires those of the same name and host. A
 * failure changes neither. */
int vault_merge(struct vault *vault, struct vault *staged);

/* Wipes the secrets, and leaves it empty. */
void vault_fini(struct vault *vault);

/* As vault_load(), with the value given. */
int vault_add(struct vault *vault, const struct secret *secret, const char *value, size_t size);

/* Appends a request field's value, with the placeholders of the secrets that may go to `host` and
 * `port` replaced. Looks inside Basic credentials too. */
void vault_swap(const struct vault *vault, const char *host, uint16_t port, const char *value,
		size_t size, struct buffer *out);

/* Whether any secret, even a retired one, is for `host` and `port`. */
bool vault_applies(const struct vault *vault, const char *host, uint16_t port);

/* The header lines that a request to `host` and `port` must get; or NULL. */
const struct buffer *vault_fields(const struct vault *vault, const char *host, uint16_t port);

/* Overwrites each secret in `bytes` with as many asterisks. Returns the size of the tail that could
 * be the start of one: keep it back, and offer it again in front of what follows. */
size_t vault_mask(const struct vault *vault, char *bytes, size_t size);
