#include "policy/proxy.h"

#include <stdlib.h>

#include "base/macro.h"
#include "unit.h"

UNIT_TEST(a_proxy_is_read_as_people_write_it)
{
	static const struct {
		const char *text, *host;
		int port;
		const char *login, *shown;
	} cases[] = {
		{ "http://Proxy.Corp:3128/", "proxy.corp", 3128, "", "http://Proxy.Corp:3128/" },
		{ " proxy:8080\r\n", "proxy", 8080, "", " proxy:8080\r\n" },
		{ "HTTP://[fd00::1]", "fd00::1", 80, "", "HTTP://[fd00::1]" },
		{ "http://a%5Cb:p%40ss@10.0.0.1:1", "10.0.0.1", 1, "a\\b:p@ss",
		  "http://***@10.0.0.1:1" },
		{ "me:p@ss/://100%@proxy:1", "proxy", 1, "me:p@ss/://100%", "***@proxy:1" },
		{ "http://token@proxy", "proxy", 80, "token:", "http://***@proxy" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *shown = proxy_without_login(cases[i].text);
		struct error error = { 0 };
		struct proxy proxy;

		ck_assert_msg(proxy_parse(cases[i].text, &proxy, &error) == 0, "%s", error.text);
		ck_assert_str_eq(proxy.host, cases[i].host);
		ck_assert_int_eq(proxy.port, cases[i].port);
		ck_assert_str_eq(proxy.login, cases[i].login);
		ck_assert_str_eq(shown, cases[i].shown);
		free(shown);
	}
}

UNIT_TEST(a_login_of_any_length_is_in_base64)
{
	static const char *const pairs[][2] = { { "a:b", "YTpi" },
						{ "a:bc", "YTpiYw==" },
						{ "a:\xff\xfe~", "YTr//n4=" } };

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct buffer field = { 0 }, wanted = { 0 };
		struct proxy proxy = { 0 };

		memcpy(proxy.login, pairs[i][0], strlen(pairs[i][0]));
		proxy_add_authorization(&proxy, &field);
		buffer_printf(&wanted, "Proxy-Authorization: Basic %s\r\n", pairs[i][1]);
		ck_assert_str_eq(field.data, wanted.data);
		buffer_fini(&field);
		buffer_fini(&wanted);
	}
}

static bool covers(const char *list, const char *host, uint16_t port)
{
	const struct strv lists = { .items = (char *[]){ (char *)list, NULL }, .count = 1 };
	struct ip_address address;
	bool is_address = ip_parse(host, &address) == 0;

	ck_assert_int_eq(proxy_exceptions_check(list, &(struct error){ 0 }), 0);
	return proxy_exceptions_cover(&lists, is_address ? NULL : host,
				      is_address ? &address : NULL, port);
}

UNIT_TEST(exceptions_are_read_as_in_no_proxy)
{
	ck_assert(covers("localhost, .corp.example,", "corp.example", 443));
	ck_assert(covers("*.Corp.example", "a.b.corp.example", 443));
	ck_assert(!covers("corp.example", "notcorp.example", 443));
	ck_assert(covers("db:5432", "db", 5432));
	ck_assert(!covers("db:5432", "db", 443));
	ck_assert(covers("::1,10.0.0.0/8", "10.1.2.3", 443));
	ck_assert(covers("fd00::/8", "fd00::5", 443));
	ck_assert(!covers("10.0.0.0/8,::/0", "192.0.2.1", 443));
	ck_assert(covers("*", "192.0.2.1", 443));
}
