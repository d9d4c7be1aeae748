#include "broker/fields.h"

#include <strings.h>

#include "base/spelling.h"

/* A secret cannot be masked in a compressed response, so none is asked for. */
#define COMPRESSION_OFFERS "Accept-Encoding|Sec-WebSocket-Extensions|grpc-accept-encoding"
/* Servers put these in Content-Encoding by mistake, and clients pass over them. */
#define NO_CODINGS \
	"identity|none|binary|7bit|8bit|text|utf-8|utf8|us-ascii|ascii|iso-8859-1|latin1|windows-1252"

static bool is_among(struct http_text text, const char *words)
{
	return spelling_index(words, '|', text.start, text.size) >= 0;
}

static bool is_imposed(struct http_text name, const struct buffer *imposed)
{
	struct http_text fields = { imposed ? imposed->data : "", imposed ? imposed->size : 0 };
	struct http_field field;

	while (http_field_next(&fields, &field))
		if (field.name.size == name.size &&
		    strncasecmp(field.name.start, name.start, name.size) == 0)
			return true;
	return false;
}

bool fields_list(struct http_text fields, const char *name, const char *word)
{
	struct http_field field;

	while (http_field_next(&fields, &field))
		while (field.value.size && http_text_is(field.name, name))
			if (http_text_is(http_text_trim(http_text_cut(&field.value, ",")), word))
				return true;
	return false;
}

/* Returns false for a second Content-Length. All are equal by now, and one number is enough. */
static bool length_simplify(struct http_field *field, bool *has_length)
{
	if (!http_text_is(field->name, "Content-Length"))
		return true;
	if (*has_length)
		return false;
	*has_length = true;
	field->value = http_text_trim(
		http_text_cut(&(struct http_text){ field->value.start, field->value.size }, ","));
	return true;
}

static void field_add(const struct exchange *exchange, const struct vault *secrets,
		      const struct http_field *field, struct buffer *out)
{
	buffer_printf(out, "%.*s: ", (int)field->name.size, field->name.start);
	if (secrets)
		vault_swap(secrets, exchange->target.host, exchange->target.port,
			   field->value.start, field->value.size, out);
	else
		buffer_add(out, field->value.start, field->value.size);
	buffer_add_text(out, "\r\n");
}

static void host_add(const struct broker_target *target, struct buffer *out)
{
	buffer_printf(out, strchr(target->host, ':') ? "Host: [%s]" : "Host: %s", target->host);
	if (target->port != (target->is_plain ? PORT_HTTP : PORT_HTTPS))
		buffer_printf(out, ":%u", target->port);
	buffer_add_text(out, "\r\n");
}

static bool could_escape_judgement(const struct http_field *field)
{
	return is_among(field->name, "Connection|HTTP2-Settings") ||
	       (http_text_is(field->name, "Upgrade") && !http_text_is(field->value, "websocket"));
}

void fields_of_request(const struct exchange *exchange, struct http_text fields, bool is_strict,
		       struct buffer *out)
{
	const struct broker_target *target = &exchange->target;
	const struct vault *secrets = exchange_vault(exchange);
	const struct buffer *imposed =
		secrets ? vault_fields(secrets, target->host, target->port) : NULL;
	bool has_host = is_imposed((struct http_text){ "Host", strlen("Host") }, imposed);
	bool has_length = false;
	struct http_field field;

	while (http_field_next(&fields, &field)) {
		bool is_host = http_text_is(field.name, "Host");

		if ((is_host && has_host) || !length_simplify(&field, &has_length) ||
		    (secrets && is_among(field.name, COMPRESSION_OFFERS)) ||
		    is_imposed(field.name, imposed) ||
		    (is_strict && could_escape_judgement(&field)))
			continue;
		has_host |= is_host;
		field_add(exchange, secrets, &field, out);
	}
	if (!has_host)
		host_add(target, out);
	if (secrets)
		buffer_printf(out, "%sAccept-Encoding: identity\r\n", imposed ? imposed->data : "");
}

void fields_of_request_trailer(const struct exchange *exchange, struct http_text fields,
			       struct buffer *out)
{
	const struct broker_target *target = &exchange->target;
	const struct vault *secrets = exchange_vault(exchange);
	const struct buffer *imposed =
		secrets ? vault_fields(secrets, target->host, target->port) : NULL;
	struct http_field field;

	while (http_field_next(&fields, &field))
		if (!inquiry_field_steers(field.name) && !is_imposed(field.name, imposed))
			field_add(exchange, secrets, &field, out);
}

void fields_of_response(const struct exchange *exchange, struct http_text fields,
			struct buffer *out)
{
	const struct vault *secrets = exchange_vault(exchange);
	bool has_length = false;
	struct http_field field;

	while (http_field_next(&fields, &field))
		if (length_simplify(&field, &has_length))
			field_add(exchange, NULL, &field, out);
	if (secrets)
		vault_mask(secrets, out->data, out->size);
}

const char *fields_obstacle(const struct exchange *exchange, struct http_text fields)
{
	struct http_field field;

	while (exchange_vault(exchange) && http_field_next(&fields, &field)) {
		while (field.value.size && http_text_is(field.name, "Content-Encoding")) {
			struct http_text coding = http_text_trim(http_text_cut(&field.value, ","));

			if (coding.size && !is_among(coding, NO_CODINGS))
				return "the response is compressed, so a secret in it could not be masked";
		}
	}
	return NULL;
}
