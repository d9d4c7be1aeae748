#include "relay/resolv_conf.h"

#include "base/macro.h"
#include "unit.h"

UNIT_TEST(a_resolv_conf_is_read_as_the_c_library_reads_it)
{
	struct resolv_conf conf = RESOLV_CONF_DEFAULTS;
	char text[] = "# nameserver 192.0.2.9\n"
		      "domain old.test\n"
		      "nameserver nonsense\n"
		      "nameserver\n"
		      "nameserver\t192.0.2.1 ; the first\r\n"
		      "nameserver fe80::53%eth0\n"
		      "search A.test. b..test c.test\n"
		      "options ndots:5 timeout:99 attempts:0 use-vc\n"
		      "nameserver 192.0.2.3\n"
		      "nameserver 192.0.2.4";

	ck_assert_int_eq(resolv_conf_parse(&conf, text), 0);
	ck_assert_uint_eq(conf.server_count, 3);
	ck_assert(ip_equal(&conf.servers[0].endpoint.address,
			   &(struct ip_address)IPV4_ADDRESS(192, 0, 2, 1)));
	ck_assert_str_eq(conf.servers[1].zone, "eth0");
	ck_assert_uint_eq(conf.search.count, 2);
	ck_assert_str_eq(conf.search.items[0], "a.test");
	ck_assert_uint_eq(conf.timeout, 30);
	ck_assert_uint_eq(conf.attempts, 1);
	ck_assert(conf.over_stream);
	strv_fini(&conf.search);
}

UNIT_TEST(only_an_ipv6_name_server_has_a_zone)
{
	static const char *const wrong[] = { "192.0.2.1%eth0", "fe80::1%", "%eth0",
					     "fe80::1%sixteen-letters-", "fe80::1%eth0]" };
	struct nameserver server;

	ck_assert(nameserver_parse("[fe80::1%fifteen-letters]:5353", &server));
	ck_assert_str_eq(server.zone, "fifteen-letters");
	ck_assert_uint_eq(server.endpoint.port, 5353);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		ck_assert_msg(!nameserver_parse(wrong[i], &server), "%s", wrong[i]);
}
