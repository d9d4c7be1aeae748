/*
 * Lookups upstream, for both links. Each is a fiber that tries the resolvers in turn, over UDP and
 * then TCP if the response was cut short. The addresses that it finds are leased here, so the
 * warden's idea of what a name opens never rests on the sentry's word.
 */
#include <fcntl.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "base/io.h"
#include "oci/config.h"
#include "policy/dns.h"
#include "policy/settings.h"
#include "relay/relay_core.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define ATTEMPT_TIME (2 * NS_PER_SECOND)

enum {
	RESOLVERS_MAX = 3,
	ROUNDS = 2,
	RESOLV_CONF_MAX = 64 * KIB,
};

struct lookup {
	uint64_t id;
	struct dns_question question;
	struct buffer records;
};

static struct ip_endpoint resolvers[RESOLVERS_MAX];
static size_t resolver_count;
static char *engine_resolv_conf;
static bool resolvers_are_hosts;
static size_t lookup_count;

int relay_resolvers_locate(const struct settings *settings, const struct oci_config *config,
			   struct error *error)
{
	if (settings->dns) {
		if (!ip_endpoint_parse(settings->dns, strlen(settings->dns), DNS_PORT, resolvers))
			return error_set(error, -EINVAL, "dns: \"%s\" is not ADDRESS[:PORT]",
					 settings->dns);
		resolver_count = 1;
		return 0;
	}
	/* The image's own file is never read: it would let the image choose where queries go. */
	for (size_t i = config->mount_count; i-- > 0;) {
		const struct oci_mount *mount = &config->mounts[i];

		if (strcmp(mount->destination, RESOLV_CONF) == 0 && mount->source) {
			engine_resolv_conf = strdup(mount->source);
			return engine_resolv_conf ? 0 : error_wrap(error, -ENOMEM, "dns");
		}
	}
	return 0;
}

static void resolv_conf_read(const char *path)
{
	AUTO(buffer_fini) struct buffer text = { .limit = RESOLV_CONF_MAX };
	char *lines;

	if (io_read_file(AT_FDCWD, path, &text) < 0 || !text.size)
		return;
	for (char *line = strtok_r(text.data, "\n", &lines); line && resolver_count < RESOLVERS_MAX;
	     line = strtok_r(NULL, "\n", &lines)) {
		struct ip_endpoint *resolver = &resolvers[resolver_count];
		char *words;
		const char *key = strtok_r(line, " \t\r", &words);
		const char *value = key ? strtok_r(NULL, " \t\r#;", &words) : NULL;

		if (value && strcmp(key, "nameserver") == 0 &&
		    ip_parse(value, &resolver->address) == 0) {
			resolver->port = DNS_PORT;
			resolver_count++;
		}
	}
}

void relay_resolvers_load(void)
{
	if (engine_resolv_conf)
		resolv_conf_read(engine_resolv_conf);
	free(TAKE(engine_resolv_conf));
	if (resolver_count || relay.link == RELAY_LINK_NONE)
		return;

	resolvers_are_hosts = true;
	resolv_conf_read(RESOLV_CONF);
	if (!resolver_count)
		resolvers[resolver_count++] = (struct ip_endpoint){ ipv4_loopback, DNS_PORT };
}

/* Sends the question, and returns the socket. */
static int question_send(const struct lookup *lookup, const struct ip_endpoint *resolver, int type,
			 int64_t deadline)
{
	bool on_host = resolvers_are_hosts && ip_is_loopback(&resolver->address);
	AUTO(close) int fd = relay_socket(&resolver->address, type, 0, on_host);
	AUTO(buffer_fini) struct buffer message = { 0 };
	int result = fd < 0 ? fd : relay_socket_connect(fd, resolver);

	if (!result && type == SOCK_STREAM)
		result = loop_wait_fd(fd, EPOLLOUT, deadline);
	if (result < 0)
		return result;

	uint16_t length = 0;
	buffer_add(&message, &length, sizeof(length));
	dns_question_build(&lookup->question, &message);
	if (message.failed)
		return -ENOMEM;
	length = htons((uint16_t)(message.size - sizeof(length)));
	memcpy(message.data, &length, sizeof(length));
	if (type == SOCK_DGRAM)
		buffer_consume(&message, sizeof(length));
	return send(fd, message.data, message.size, MSG_NOSIGNAL) < 0 ? -errno : fd_take(&fd);
}

/* Appends one datagram, or some of a stream. */
static int response_receive(int fd, struct buffer *response, int64_t deadline)
{
	for (;;) {
		int result =
			clock_now() < deadline ? loop_wait_fd(fd, EPOLLIN, deadline) : -ETIMEDOUT;
		void *room = buffer_reserve(response, DNS_MESSAGE_MAX);

		if (result < 0 || !room)
			return result ?: -ENOMEM;

		ssize_t size = recv(fd, room, DNS_MESSAGE_MAX, 0);
		if (size > 0) {
			buffer_commit(response, (size_t)size);
			return 0;
		}
		if (size == 0 || errno != EAGAIN)
			return size ? -errno : -ENODATA;
	}
}

/* Returns the status, or a negative errno. */
static int ask(struct lookup *lookup, const struct ip_endpoint *resolver, int type)
{
	int64_t deadline = clock_now() + ATTEMPT_TIME;
	AUTO(close) int fd = question_send(lookup, resolver, type, deadline);
	AUTO(buffer_fini) struct buffer response = { 0 };
	int result = fd;

	while (fd >= 0 && (result = response_receive(fd, &response, deadline)) == 0) {
		struct reader message = reader_of(response.data, response.size);

		if (type == SOCK_STREAM)
			message = reader_slice(&message, reader_be16(&message));
		if (message.failed)
			continue;
		result = dns_response_parse(&lookup->question, message.next, message.left,
					    &lookup->records);
		if (result != -EBADMSG)
			break;
		/* A forgery must not end the wait for the real response. */
		if (!relay_channel_is_congested(&relay.channel))
			relay_tell(&(struct relay_header){ .kind = RELAY_MALFORMED }, NULL, 0, -1);
		buffer_clear(&response);
	}
	return result;
}

static enum dns_status lookup_resolve(struct lookup *lookup)
{
	for (size_t attempt = 0; attempt < ROUNDS * resolver_count; attempt++) {
		const struct ip_endpoint *resolver = &resolvers[attempt % resolver_count];

		if (getrandom(&lookup->question.id, sizeof(lookup->question.id), 0) < 0)
			break;

		int status = ask(lookup, resolver, SOCK_DGRAM);
		if (status == -EMSGSIZE)
			status = ask(lookup, resolver, SOCK_STREAM);
		if (status == DNS_NOERROR || status == DNS_NXDOMAIN)
			return status;
	}
	return DNS_SERVFAIL;
}

/* A lease opens nothing by itself: the zone and the rules are checked when it is used. */
static int lookup_lease(const struct lookup *lookup)
{
	struct reader records = reader_of(lookup->records.data, lookup->records.size);
	struct dns_record record;
	struct ip_address address;

	while (dns_record_next(&records, &record))
		if (dns_record_address(&record, &address) &&
		    lease_add(&relay.view.leases, lookup->question.name, &address) < 0)
			return -ENOMEM;
	return lookup->records.failed ? -ENOMEM : 0;
}

static void answer_tell(uint64_t id, enum dns_status status, const struct buffer *records)
{
	relay_tell(&(struct relay_header){ .kind = RELAY_ANSWER, .id = id, .value = status },
		   records ? records->data : NULL, records ? records->size : 0, -1);
}

static void lookup_run(void *argument)
{
	AUTO(free) struct lookup *lookup = argument;
	enum dns_status status = lookup_resolve(lookup);

	if (lookup_lease(lookup) < 0)
		answer_tell(lookup->id, DNS_SERVFAIL, NULL);
	else
		answer_tell(lookup->id, status, &lookup->records);
	buffer_fini(&lookup->records);
	lookup_count--;
}

static bool question_is_permitted(const struct dns_question *question)
{
	const struct egress_target target = { .name = question->name };
	struct verdict verdict = egress_check(&relay.scope, &relay.view, &target);

	return verdict_allows(&verdict) && verdict.rule->kind != RULE_HOST &&
	       dns_type_is_forwarded(question->type);
}

void relay_on_lookup(struct relay_message *message)
{
	struct dns_question question = { .type = (uint16_t)message->header.value };
	const char *name = reader_string(&message->body);
	uint64_t id = message->header.id;

	if (!hostname_parse(name, strlen(name), question.name, NULL) ||
	    !question_is_permitted(&question)) {
		answer_tell(id, DNS_NXDOMAIN, NULL);
		return;
	}

	bool possible = lookup_count < RELAY_LOOKUPS_MAX && relay.link != RELAY_LINK_NONE;
	struct lookup *lookup = possible ? calloc(1, sizeof(*lookup)) : NULL;
	if (!lookup || !fiber_start(lookup_run, lookup)) {
		free(lookup);
		answer_tell(id, DNS_SERVFAIL, NULL);
		return;
	}
	lookup->id = id;
	lookup->question = question;
	lookup_count++;
}
