#include "broker/vault.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <openssl/evp.h>
#include <strings.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "policy/http.h"
#include "protocol/broker.h"

#define BASIC "Basic "
/* To mask every header's value would spoil answers that hold a version or a media type. */
#define CREDENTIAL_FIELDS "*@(auth|cookie|credential|key|passw|secret|token)*"

enum {
	/* Each costs a search of every response. */
	RETIRED_MAX = 32,
	/* Anything shorter would match by chance, and spoil the response. */
	ENCODED_FORM_MIN = 8,
	BASE64_GROUP = 3,
	BASE64_BITS = 6,
};

static void base64_encode(const char *bytes, size_t size, struct buffer *out)
{
	unsigned char *room = buffer_reserve(out, EVP_ENCODE_LENGTH(size));

	if (room)
		buffer_commit(out, (size_t)EVP_EncodeBlock(room, (const void *)bytes, (int)size));
}

static bool base64_decode(const char *text, size_t size, struct buffer *out)
{
	unsigned char *room = buffer_reserve(out, size);
	int decoded = room ? EVP_DecodeBlock(room, (const void *)text, (int)size) : -1;

	while (decoded > 0 && size && text[--size] == '=')
		decoded--;
	if (decoded > 0)
		buffer_commit(out, (size_t)decoded);
	return decoded > 0;
}

/* The characters of Base64 text that depend on the value alone, when `shift` bytes precede it. */
static void form_encode(const struct buffer *value, size_t shift, struct buffer *form)
{
	AUTO(buffer_fini) struct buffer shifted = { 0 };
	AUTO(buffer_fini) struct buffer text = { 0 };
	size_t first = (shift * CHAR_BIT + BASE64_BITS - 1) / BASE64_BITS;
	size_t end = (shift + value->size) * CHAR_BIT / BASE64_BITS;

	buffer_add(&shifted, "\0\0", shift);
	buffer_add(&shifted, value->data, value->size);
	base64_encode(shifted.data, shifted.size, &text);
	form->failed = shifted.failed || text.failed;
	if (!form->failed && end >= first + ENCODED_FORM_MIN)
		buffer_add(form, text.data + first, end - first);
}

static void forms_escape(const char *value, size_t size, struct buffer *url, struct buffer *json)
{
	for (size_t i = 0; i < size; i++) {
		unsigned char c = (unsigned char)value[i];

		buffer_printf(url, isalnum(c) || strchr("-._~", c) ? "%c" : "%%%02X", c);
		buffer_printf(json, c == '"' || c == '\\' ? "\\%c" : "%c", c);
	}
	if (url->size == size)
		buffer_fini(url);
	if (json->size == size)
		buffer_fini(json);
}

int vault_add(struct vault *vault, const struct secret *secret, const char *value, size_t size)
{
	struct vault_entry *entry = reallocarray(vault->entries, vault->count + 1, sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	vault->entries = entry;
	entry += vault->count++;
	*entry = (struct vault_entry){ .secret = *secret };
	if (!size)
		return 0;
	buffer_printf(&entry->placeholder, BROKER_PLACEHOLDER_FORMAT, secret->name);
	buffer_add(&entry->forms[VAULT_PLAIN], value, size);
	forms_escape(value, size, &entry->forms[VAULT_IN_URL], &entry->forms[VAULT_IN_JSON]);
	for (size_t shift = 0; shift < BASE64_GROUP; shift++)
		form_encode(&entry->forms[VAULT_PLAIN], shift,
			    &entry->forms[VAULT_IN_BASE64 + shift]);

	for (size_t form = 0; form < VAULT_FORMS; form++)
		if (entry->forms[form].failed)
			return -ENOMEM;
	return entry->placeholder.failed ? -ENOMEM : 0;
}

/* A pipe can be read only once, however many hosts its secret is for. */
static int value_read(const struct vault *vault, const char *path, int fd, struct buffer *value)
{
	int result;

	for (size_t i = 0; i < vault->count; i++) {
		const struct vault_entry *entry = &vault->entries[i];

		if (strcmp(entry->secret.path, path) == 0) {
			const struct buffer *known = entry->placeholder.size
							     ? &entry->forms[VAULT_PLAIN]
							     : &entry->fields;

			buffer_add(value, known->data, known->size);
			return value->failed ? -ENOMEM : 0;
		}
	}
	if (fd < 0)
		return io_read_file(AT_FDCWD, path, value);
	while ((result = io_read_all(fd, value)) == -EAGAIN)
		io_await_input(fd, NO_DEADLINE);
	return result;
}

/* Of "Bearer TOKEN", the last word is the secret. */
static int field_mask(struct vault *vault, const struct secret *secret, const char *name,
		      const char *value)
{
	const char *word = strrchr(value, ' ') ? strrchr(value, ' ') + 1 : value;

	word = strlen(word) < ENCODED_FORM_MIN ? value + strspn(value, " ") : word;
	if (strlen(word) < ENCODED_FORM_MIN ||
	    fnmatch(CREDENTIAL_FIELDS, name, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
		return 0;

	int result = vault_add(vault, secret, word, strlen(word));

	if (result == 0)
		vault->entries[vault->count - 1].is_only_masked = true;
	return result;
}

static bool field_is_sound(const char *name, const char *value)
{
	if (!value || !*name)
		return false;
	while (http_is_token_byte(*name))
		name++;
	while (*value && !iscntrl((unsigned char)*value))
		value++;
	return !*name && !*value;
}

static int fields_add(struct vault *vault, const struct secret *secret, char *text,
		      struct error *error)
{
	size_t place = vault->count;
	int result = vault_add(vault, secret, "", 0);

	while (result == 0 && text) {
		char *value = strsep(&text, "\r\n");
		const char *name = strsep(&value, ":");
		struct buffer *fields = &vault->entries[place].fields;

		if (!*name && !value)
			continue;
		if (!field_is_sound(name, value))
			return error_set(error, -EINVAL, "%s: each line must be NAME: VALUE",
					 secret->path);
		buffer_printf(fields, "%s:%s\r\n", name, value);
		result = fields->failed ? -ENOMEM : field_mask(vault, secret, name, value);
	}
	return result;
}

bool vault_applies(const struct vault *vault, const char *host, uint16_t port)
{
	for (size_t i = 0; i < vault->count; i++)
		if (secret_fit(&vault->entries[i].secret, host, port))
			return true;
	return false;
}

/* Of the secrets in use that have this name, finds the one whose host fits best. */
static const struct vault_entry *entry_best(const struct vault *vault, const char *host,
					    uint16_t port, const char *name)
{
	const struct vault_entry *best = NULL;
	size_t best_fit = 0;

	for (size_t i = 0; i < vault->count; i++) {
		const struct vault_entry *entry = &vault->entries[i];
		size_t fit = secret_fit(&entry->secret, host, port);

		if (fit > best_fit && !entry->is_retired && !entry->is_only_masked &&
		    strcmp(entry->secret.name, name) == 0) {
			best = entry;
			best_fit = fit;
		}
	}
	return best;
}

const struct buffer *vault_fields(const struct vault *vault, const char *host, uint16_t port)
{
	const struct vault_entry *entry = entry_best(vault, host, port, SECRET_OF_HEADERS);

	return entry && entry->fields.size ? &entry->fields : NULL;
}

int vault_read(struct vault *vault, const struct secret *secret, int fd, struct error *error)
{
	AUTO(buffer_fini) struct buffer value = { .limit = BROKER_SECRET_MAX };
	int result = value_read(vault, secret->path, fd, &value);

	if (result < 0)
		return error_wrap(error, result, "secret %s: %s", secret->name, secret->path);

	if (value.size && strncmp(value.data, UTF8_BOM, strlen(UTF8_BOM)) == 0)
		buffer_consume(&value, strlen(UTF8_BOM));

	if (strcmp(secret->name, SECRET_OF_HEADERS) == 0)
		return fields_add(vault, secret, value.data, error);

	size_t size = value.size;
	while (size && (value.data[size - 1] == '\n' || value.data[size - 1] == '\r'))
		size--;
	if (!size)
		return error_set(error, -EINVAL,
				 "secret %s: %s: must hold one line of text, and is empty",
				 secret->name, secret->path);
	if (strcspn(value.data, "\r\n") < size)
		return error_set(error, -EINVAL, "secret %s: %s: must hold one line of text",
				 secret->name, secret->path);
	result = vault_add(vault, secret, value.data, size);
	return result < 0 ? error_wrap(error, result, "secret %s", secret->name) : 0;
}

int vault_load(struct vault *vault, const char *text, int fd, struct error *error)
{
	struct rule_problem problem;
	struct secret secret;

	if (secret_parse(text, &secret, &problem) < 0)
		return error_set(error, -EINVAL, "secret: %s", problem.text);
	return vault_read(vault, &secret, fd, error);
}

static void entry_fini(struct vault_entry *entry)
{
	buffer_fini(&entry->placeholder);
	if (entry->fields.size)
		explicit_bzero(entry->fields.data, entry->fields.size);
	buffer_fini(&entry->fields);
	for (struct buffer *form = entry->forms; form < entry->forms + VAULT_FORMS; form++) {
		if (form->size)
			explicit_bzero(form->data, form->size);
		buffer_fini(form);
	}
}

void vault_fini(struct vault *vault)
{
	for (size_t i = 0; i < vault->count; i++)
		entry_fini(&vault->entries[i]);
	free(vault->entries);
	*vault = (struct vault){ 0 };
}

static bool buffers_equal(const struct buffer *one, const struct buffer *other)
{
	return one->size == other->size &&
	       (!one->size || memcmp(one->data, other->data, one->size) == 0);
}

/* A file may be read again and again unchanged. That must not push real old values out. */
static bool is_superseded(const struct vault *vault, size_t index)
{
	const struct vault_entry *old = &vault->entries[index];

	for (size_t i = index + 1; i < vault->count; i++)
		if (secret_same_use(&old->secret, &vault->entries[i].secret) &&
		    buffers_equal(&old->forms[VAULT_PLAIN], &vault->entries[i].forms[VAULT_PLAIN]))
			return true;
	return false;
}

/* Forgets those that have come again, and then the oldest. */
static void retired_prune(struct vault *vault)
{
	size_t retired = 0, kept = 0;

	for (size_t i = 0; i < vault->count; i++)
		retired += vault->entries[i].is_retired && !is_superseded(vault, i);
	for (size_t i = 0; i < vault->count; i++) {
		struct vault_entry *entry = &vault->entries[i];

		if (entry->is_retired && (is_superseded(vault, i) || retired-- > RETIRED_MAX))
			entry_fini(entry);
		else
			memmove(&vault->entries[kept++], entry, sizeof(*entry));
	}
	vault->count = kept;
}

int vault_merge(struct vault *vault, struct vault *staged)
{
	struct vault_entry *entries =
		reallocarray(vault->entries, vault->count + staged->count + 1, sizeof(*entries));

	if (!entries)
		return -ENOMEM;
	vault->entries = entries;
	for (size_t i = 0; i < staged->count; i++) {
		for (size_t old = 0; !staged->entries[i].is_only_masked && old < vault->count;
		     old++)
			entries[old].is_retired |=
				secret_same_use(&entries[old].secret, &staged->entries[i].secret);
		entries[vault->count++] = staged->entries[i];
	}
	staged->count = 0;
	vault_fini(staged);
	retired_prune(vault);
	return 0;
}

static const struct vault_entry *placeholder_at(const struct vault *vault, const char *host,
						uint16_t port, const char *text, size_t size)
{
	for (size_t i = 0; i < vault->count; i++) {
		const struct vault_entry *entry = &vault->entries[i];

		if (entry->placeholder.size && size >= entry->placeholder.size &&
		    memcmp(text, entry->placeholder.data, entry->placeholder.size) == 0)
			return entry_best(vault, host, port, entry->secret.name);
	}
	return NULL;
}

/* Returns whether it replaced anything. */
static bool swap_plain(const struct vault *vault, const char *host, uint16_t port, const char *text,
		       size_t size, struct buffer *out)
{
	size_t copied = 0;

	for (size_t at = 0; at < size;) {
		const struct vault_entry *entry =
			placeholder_at(vault, host, port, text + at, size - at);

		if (!entry) {
			at++;
			continue;
		}
		buffer_add(out, text + copied, at - copied);
		buffer_add(out, entry->forms[VAULT_PLAIN].data, entry->forms[VAULT_PLAIN].size);
		at += entry->placeholder.size;
		copied = at;
	}
	buffer_add(out, text + copied, size - copied);
	return copied;
}

void vault_swap(const struct vault *vault, const char *host, uint16_t port, const char *value,
		size_t size, struct buffer *out)
{
	AUTO(buffer_fini) struct buffer credentials = { 0 };
	AUTO(buffer_fini) struct buffer swapped = { .limit = out->limit };
	const size_t scheme = strlen(BASIC);

	if (size > scheme && strncasecmp(value, BASIC, scheme) == 0 &&
	    base64_decode(value + scheme, size - scheme, &credentials) &&
	    swap_plain(vault, host, port, credentials.data, credentials.size, &swapped)) {
		buffer_add(out, value, scheme);
		base64_encode(swapped.data, swapped.size, out);
		out->failed |= swapped.failed;
	} else {
		swap_plain(vault, host, port, value, size, out);
	}
}

static void form_mask(const struct buffer *form, char *bytes, size_t size)
{
	const char *end = bytes + size;

	while ((bytes = memmem(bytes, (size_t)(end - bytes), form->data, form->size))) {
		memset(bytes, '*', form->size);
		bytes += form->size;
	}
}

static size_t form_begun(const struct buffer *form, const char *bytes, size_t size)
{
	size_t tail = MIN(size, form->size - 1);

	while (tail && memcmp(bytes + size - tail, form->data, tail) != 0)
		tail--;
	return tail;
}

size_t vault_mask(const struct vault *vault, char *bytes, size_t size)
{
	size_t tail = 0;

	for (size_t i = 0; size && i < vault->count * VAULT_FORMS; i++) {
		const struct buffer *form = &vault->entries[i / VAULT_FORMS].forms[i % VAULT_FORMS];

		if (form->size) {
			form_mask(form, bytes, size);
			tail = MAX(tail, form_begun(form, bytes, size));
		}
	}
	return tail;
}
