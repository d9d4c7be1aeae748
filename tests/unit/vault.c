#include "broker/vault.h"

#include <openssl/evp.h>

#include "base/auto.h"
#include "unit.h"

#define VALUE "s3cr3t-t0ken-value"
#define PLACEHOLDER "picket-secret-TOKEN-placeholder"

static struct vault vault;

static void vault_fill(void)
{
	static const struct secret secret = { .name = "TOKEN", .host = "api.test", .port = 443 };

	ck_assert_int_eq(vault_add(&vault, &secret, VALUE, strlen(VALUE)), 0);
}

static void expect_swap(const char *host, uint16_t port, const char *value, const char *wanted)
{
	AUTO(buffer_fini) struct buffer out = { 0 };

	vault_swap(&vault, host, port, value, strlen(value), &out);
	ck_assert_str_eq(out.data, wanted);
}

static char *basic(const char *credentials, char *text)
{
	EVP_EncodeBlock((unsigned char *)stpcpy(text, "Basic "), (const void *)credentials,
			(int)strlen(credentials));
	return text;
}

UNIT_TEST(a_placeholder_is_swapped_only_for_its_own_host)
{
	char sent[128], wanted[128];

	vault_fill();
	expect_swap("api.test", 443, "Bearer " PLACEHOLDER, "Bearer " VALUE);
	expect_swap("api.test", 443, PLACEHOLDER PLACEHOLDER ";", VALUE VALUE ";");
	expect_swap("api.test", 443, "Basic " PLACEHOLDER, "Basic " VALUE);
	expect_swap("api.test", 443, basic("me:" PLACEHOLDER, sent), basic("me:" VALUE, wanted));
	expect_swap("api.test", 443, basic("me:other", sent), sent);
	expect_swap("api.test", 8443, PLACEHOLDER, PLACEHOLDER);
	expect_swap("other.test", 443, PLACEHOLDER, PLACEHOLDER);
}

UNIT_TEST(an_echo_is_masked_wherever_the_stream_is_cut)
{
	static const char echo[] = "s3 s3cr" VALUE "!";

	vault_fill();
	for (size_t cut = 0; cut < sizeof(echo); cut++) {
		char bytes[sizeof(echo)];

		memcpy(bytes, echo, sizeof(echo));

		size_t sent = cut - vault_mask(&vault, bytes, cut);
		ck_assert_uint_eq(vault_mask(&vault, bytes + sent, sizeof(echo) - 1 - sent), 0);
		ck_assert_str_eq(bytes, "s3 s3cr******************!");
	}
}

UNIT_TEST(echoed_basic_credentials_are_masked_at_every_alignment)
{
	static const char *const credentials[] = { "a:" VALUE, "ab:" VALUE, "abc:" VALUE };
	char text[128];

	vault_fill();
	for (size_t i = 0; i < ARRAY_SIZE(credentials); i++) {
		basic(credentials[i], text);
		vault_mask(&vault, text, strlen(text));
		ck_assert_ptr_nonnull(strstr(text, "***********************"));
	}
}

UNIT_TEST(an_escaped_echo_is_masked)
{
	char text[] = "?t=a%2Bb%22c {\"t\":\"a+b\\\"c\"}";

	ck_assert_int_eq(vault_add(&vault, &(struct secret){ .name = "T" }, "a+b\"c", 5), 0);
	vault_mask(&vault, text, strlen(text));
	ck_assert_str_eq(text, "?t=********* {\"t\":\"******\"}");
}

UNIT_TEST(a_replaced_secret_is_masked_and_never_sent)
{
	static const struct secret secret = { .name = "TOKEN", .host = "api.test", .port = 443 };
	char text[] = "value-98 value-99";
	char value[sizeof("value-99")];

	for (int i = 0; i < 100; i++) {
		struct vault staged = { 0 };

		snprintf(value, sizeof(value), "value-%02d", i);
		ck_assert_int_eq(vault_add(&staged, &secret, value, strlen(value)), 0);
		ck_assert_int_eq(vault_merge(&vault, &staged), 0);
	}
	expect_swap("api.test", 443, "picket-secret-TOKEN-placeholder", "value-99");
	vault_mask(&vault, text, strlen(text));
	ck_assert_str_eq(text, "******** ********");
	ck_assert_int_eq(vault.count, 33);
}
