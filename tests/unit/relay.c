/* The warden's relay, asked for things by a sentry that has been taken over. Each test plays that
 * sentry, in a network namespace of its own that has only a loopback. */
#include "relay/relay.h"

#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "oci/config.h"
#include "policy/dns.h"
#include "policy/settings.h"
#include "relay/relay_core.h"
#include "unit.h"

#define PATIENCE (3 * NS_PER_SECOND)
#define GOOD "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n"
#define EVIL "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"

static const struct ip_endpoint web = { IPV4_ADDRESS(10, 9, 0, 1), 8080 };
static const struct ip_endpoint upstream = { IPV4_ADDRESS(10, 9, 0, 1), 5353 };
static int sentry, server, resolver;

static int socket_at(const struct ip_endpoint *local, int type)
{
	int fd = socket(AF_INET, type | SOCK_NONBLOCK, 0);
	union ip_sockaddr address;

	ck_assert_int_eq(bind(fd, &address.any, ip_endpoint_to_sockaddr(local, AF_INET, &address)),
			 0);
	if (type == SOCK_STREAM)
		ck_assert_int_eq(listen(fd, SOMAXCONN), 0);
	return fd;
}

static void loopback_raise(void)
{
	AUTO(close) int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	union ip_sockaddr address;

	ck_assert_int_eq(ioctl(fd, SIOCSIFFLAGS, &request), 0);
	ip_endpoint_to_sockaddr(&web, AF_INET, &address);
	request = (struct ifreq){ .ifr_name = "lo:1", .ifr_addr = address.any };
	ck_assert_int_eq(ioctl(fd, SIOCSIFADDR, &request), 0);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

static void tell(struct relay_header header, const char *text)
{
	AUTO(buffer_fini) struct buffer message = { 0 };

	buffer_add(&message, &header, sizeof(header));
	buffer_pack_string(&message, text);
	ck_assert_int_eq(channel_send(sentry, message.data, message.size, NULL, 0, 0), 0);
}

/* Returns the next message's value, or its descriptor if it has one. */
static int hear(enum relay_kind kind)
{
	static char bytes[RELAY_BODY_MAX];
	struct channel_fds passed = { .count = 0 };
	struct relay_header header;

	ck_assert_int_eq(loop_wait_fd(sentry, EPOLLIN, clock_now() + PATIENCE), 0);
	ck_assert_int_gt(channel_receive(sentry, bytes, sizeof(bytes), &passed, 0), 0);
	memcpy(&header, bytes, sizeof(header));
	ck_assert_int_eq(header.kind, kind);
	return passed.count ? passed.fds[0] : header.value;
}

static void play_then_stop(void *play)
{
	hear(RELAY_SETUP);
	((void (*)(void))play)();
	loop_stop();
}

static void relay_face(void (*play)(void))
{
	struct settings settings = { .dns = (char[]){ "10.9.0.1:5353" } };
	struct error error = { 0 };

	if (unshare(CLONE_NEWNET) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0) {
		printf("skip relay: cannot make a network namespace: %m\n");
		return;
	}
	loopback_raise();
	server = socket_at(&(struct ip_endpoint){ ipv4_any, web.port }, SOCK_STREAM);
	resolver = socket_at(&upstream, SOCK_DGRAM);
	strv_add_split(&settings.allow, "good.test:8080@10.9.0.0/16,127.0.0.0/8", ',');
	ck_assert_int_eq(loop_init(), 0);
	sentry = relay_open(&settings, &(struct oci_config){ 0 },
			    (const int[RELAY_SECRETS_MAX]){ 0 }, &error);
	ck_assert_msg(sentry >= 0 && relay_connect(-1, &error) == 0, "%s", error.text);
	strv_fini(&settings.allow);
	fiber_start(play_then_stop, play);
	loop_run();
}

static void ask_for_what_is_not_allowed(void)
{
	const struct ip_address addresses[] = { web.address, ipv4_loopback, ipv4_any,
						zone_host_alias };

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		tell((struct relay_header){ .kind = RELAY_CONNECT,
					    .peer = { addresses[i], web.port } },
		     "");
		ck_assert_int_eq(hear(RELAY_RESET), -EACCES);
	}
	tell((struct relay_header){ .kind = RELAY_DATAGRAM,
				    .protocol = IPPROTO_UDP,
				    .peer = upstream },
	     "");
	ck_assert_int_eq(hear(RELAY_BOUNCE), -EACCES);
	tell((struct relay_header){ .kind = RELAY_LISTEN,
				    .protocol = IPPROTO_TCP,
				    .guest = { ipv4_any, 7 } },
	     "");
	tell((struct relay_header){ .kind = RELAY_LOOKUP, .value = DNS_A }, "evil.test");
	ck_assert_int_eq(hear(RELAY_ANSWER), DNS_NXDOMAIN);
	tell((struct relay_header){ .kind = RELAY_LOOKUP, .value = DNS_ANY }, "good.test");
	ck_assert_int_eq(hear(RELAY_ANSWER), DNS_NXDOMAIN);

	ck_assert(!is_readable(server) && !is_readable(resolver));
	close(socket_at(&(struct ip_endpoint){ ipv4_any, 7 }, SOCK_STREAM));
}

UNIT_TEST(the_warden_checks_each_request_again)
{
	relay_face(ask_for_what_is_not_allowed);
}

static void name_another_host(void)
{
	char bytes[sizeof(GOOD EVIL)];
	socklen_t size = sizeof(int);
	int family;

	ck_assert_int_eq(lease_add(&relay.view.leases, "good.test", &web.address), 0);
	tell((struct relay_header){ .kind = RELAY_CONNECT, .peer = web }, "");

	int stream = hear(RELAY_CONNECTED);
	int accepted = accept(server, NULL, NULL);
	ck_assert_int_eq(getsockopt(stream, SOL_SOCKET, SO_DOMAIN, &family, &size), 0);
	ck_assert_int_eq(family, AF_UNIX);

	ck_assert_int_eq(write(stream, GOOD, strlen(GOOD)), strlen(GOOD));
	ck_assert_int_eq(loop_wait_fd(accepted, EPOLLIN, clock_now() + PATIENCE), 0);
	ck_assert_int_eq(read(accepted, bytes, sizeof(bytes)), strlen(GOOD));
	ck_assert_int_eq(write(stream, EVIL, strlen(EVIL)), strlen(EVIL));
	ck_assert_int_eq(hear(RELAY_RESET), -EACCES);
	ck_assert_int_eq(read(accepted, bytes, sizeof(bytes)), -1);
	ck_assert_int_eq(errno, ECONNRESET);
}

UNIT_TEST(the_warden_checks_sent_names_again_and_lends_no_network_socket)
{
	relay_face(name_another_host);
}

static int seed_refuse(UNUSED struct broker_seed *seed)
{
	return -EIO;
}

/* Here the broker cannot be started, so whatever would be its business is reset. */
static void ask_for_a_raw_connection(void)
{
	static const char *const openings[] = { GOOD, "SSH-2.0-rogue\r\n", "\26 is no hello" };
	struct rule_list rules = { 0 };
	char byte;

	ck_assert_int_eq(rule_list_parse(&rules, "PUT good.test:8080@10.9.0.0/16",
					 &(struct rule_problem){ 0 }),
			 0);
	relay_replace_rules(&rules);
	relay_set_seed(seed_refuse);
	ck_assert_int_eq(lease_add(&relay.view.leases, "good.test", &web.address), 0);
	for (size_t i = 0; i < ARRAY_SIZE(openings); i++) {
		tell((struct relay_header){ .kind = RELAY_CONNECT, .peer = web, .value = true },
		     "");

		AUTO(close) int stream = hear(RELAY_CONNECTED);
		AUTO(close) int accepted = accept(server, NULL, NULL);

		ck_assert_int_eq(write(accepted, "banner", strlen("banner")), strlen("banner"));
		ck_assert_int_eq(write(stream, openings[i], strlen(openings[i])),
				 strlen(openings[i]));
		ck_assert_int_lt(hear(RELAY_RESET), 0);
		ck_assert_int_le(read(stream, &byte, 1), 0);
		ck_assert_int_le(recv(accepted, &byte, 1, MSG_DONTWAIT), 0);
	}
}

UNIT_TEST(no_byte_passes_unjudged_to_a_host_that_has_only_request_rules)
{
	relay_face(ask_for_a_raw_connection);
}

static void write_on_after_a_revocation(void)
{
	char bytes[sizeof(GOOD)];

	ck_assert_int_eq(lease_add(&relay.view.leases, "good.test", &web.address), 0);
	tell((struct relay_header){ .kind = RELAY_CONNECT, .peer = web }, "");

	int stream = hear(RELAY_CONNECTED);
	int accepted = accept(server, NULL, NULL);

	ck_assert_int_eq(write(stream, GOOD, strlen(GOOD)), strlen(GOOD));
	relay_replace_rules(&(struct rule_list){ 0 });
	relay_cut_revoked();
	ck_assert_int_eq(send(stream, GOOD, strlen(GOOD), MSG_NOSIGNAL), -1);
	ck_assert_int_eq(read(accepted, bytes, sizeof(bytes)), -1);
	ck_assert_int_eq(errno, ECONNRESET);
	ck_assert_int_eq(hear(RELAY_RESET), -ECONNRESET);
	tell((struct relay_header){ .kind = RELAY_CONNECT, .id = 2, .peer = web }, "");
	ck_assert_int_eq(hear(RELAY_RESET), -EACCES);
}

UNIT_TEST(the_warden_cuts_a_revoked_stream_by_itself)
{
	relay_face(write_on_after_a_revocation);
}

static void speak_as_the_warden(void)
{
	char byte;

	tell((struct relay_header){ .kind = RELAY_SETUP }, "");
	ck_assert_int_eq(loop_wait_fd(sentry, EPOLLIN, clock_now() + PATIENCE), 0);
	ck_assert_int_eq(read(sentry, &byte, 1), 0);
}

UNIT_TEST(a_message_of_the_wrong_kind_closes_the_channel)
{
	relay_face(speak_as_the_warden);
}

static void report_terminal_escapes(void)
{
	AUTO(buffer_fini) struct buffer summary = { 0 };
	AUTO(buffer_fini) struct buffer message = { 0 };

	buffer_add(&message,
		   &(struct relay_header){ .kind = RELAY_REFUSED, .value = true, .peer = web },
		   sizeof(struct relay_header));
	buffer_pack_string(&message, "\033[2J.test");
	buffer_pack_string(&message, "\033[2J\n");
	ck_assert_int_eq(channel_send(sentry, message.data, message.size, NULL, 0, 0), 0);
	relay_describe_refusals(&summary);
	ck_assert_ptr_nonnull(strstr(summary.data, "  10.9.0.1:8080  (?[2J?)\n"));
}

UNIT_TEST(the_summary_holds_only_printable_text)
{
	relay_face(report_terminal_escapes);
}
