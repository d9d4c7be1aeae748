#include "net/egress/relay.h"

#include "base/auto.h"
#include "kernel/scope.h"
#include "net/egress/egress.h"
#include "net/netstack.h"

static int setup_result = -ENOTCONN;
static int interface_failure;

/* Reads what follows the struct relay_setup, and may change later. */
static int news_read(struct reader *body)
{
	struct zone_host host = { 0 };
	size_t size;
	const struct ip_address *addresses = reader_blob(body, &size);

	for (size_t i = 0; i < size / sizeof(*addresses); i++) {
		if (zone_host_add(&host, &addresses[i]) < 0) {
			zone_host_fini(&host);
			return -ENOMEM;
		}
	}
	zone_host_fini(&egress.view.host);
	egress.view.host = host;

	const char *authority = reader_blob(body, &size);
	if (size && !egress.authority.size)
		buffer_add(&egress.authority, authority, size);
	return body->failed || egress.authority.failed ? -EBADMSG : 0;
}

static int setup_read(struct reader *body)
{
	reader_copy(body, &egress.setup, sizeof(egress.setup));

	int result = news_read(body);
	if (result < 0)
		return result;
	while (body->left > 0 && !body->failed)
		if (strv_add(&egress.view.search, reader_string(body)) < 0)
			return -ENOMEM;
	return body->failed ? -EBADMSG : 0;
}

static void on_setup(struct relay_message *message)
{
	setup_result = setup_read(&message->body) ?: interface_failure;
	if (setup_result == 0)
		setup_result = netstack_start(egress.setup.link == RELAY_LINK_HOST,
					      egress.setup.bandwidth);
}

/* Which of the guest's ports the warden mirrors depends on the link. */
static void on_link(struct relay_message *message)
{
	if (egress.setup.link == RELAY_LINK_PACKET)
		netstack_stop_packet_link();
	egress.setup.link = (uint32_t)message->header.value;
	warden_tell(&(struct relay_header){ .kind = RELAY_UNLISTEN_ALL }, NULL, 0);
	ports_announce_again();
}

static void on_interface(struct relay_message *message)
{
	struct interface_config config;

	reader_copy(&message->body, &config, sizeof(config));

	int result =
		netstack_describe(&config, message->fds.count ? fd_take(&message->fds.fds[0]) : -1);
	interface_failure = interface_failure ?: result;
}

static void on_interface_gone(struct relay_message *message)
{
	netstack_remove((uint32_t)message->header.value);
}

static void on_admitted(struct relay_message *message)
{
	link_admitted((int)message->header.protocol, &message->header.peer);
}

static void on_authority(struct relay_message *message)
{
	struct buffer *authority = &egress.authority;

	if (authority->size)
		return;
	buffer_add(authority, message->body.next, message->body.left);
	for (ssize_t size = (ssize_t)message->fds.count, offset = 0; size > 0; offset += size) {
		void *room = buffer_reserve(authority, RELAY_BODY_MAX);

		size = room ? pread(message->fds.fds[0], room, RELAY_BODY_MAX, offset) : -1;
		authority->failed |= size < 0;
		buffer_commit(authority, (size_t)MAX(size, 0));
	}
	egress.is_authority_late = setup_result != -ENOTCONN;
}

static relay_handler *const handlers[RELAY_KIND_COUNT] = {
	[RELAY_SETUP] = on_setup,
	[RELAY_LINK] = on_link,
	[RELAY_INTERFACE] = on_interface,
	[RELAY_INTERFACE_GONE] = on_interface_gone,
	[RELAY_CONNECTED] = relay_on_connected,
	[RELAY_ACCEPTED] = relay_on_accepted,
	[RELAY_END] = relay_on_ended,
	[RELAY_RESET] = relay_on_was_reset,
	[RELAY_DATAGRAM] = relay_on_arrival,
	[RELAY_BOUNCE] = relay_on_bounce,
	[RELAY_MALFORMED] = resolver_on_malformed,
	[RELAY_SOCKET] = relay_on_socket_opened,
	[RELAY_ADMIT] = on_admitted,
	[RELAY_AUTHORITY] = on_authority,
	[RELAY_REQUEST_REFUSED] = relay_on_request_refused,
	[RELAY_ANSWER] = resolver_on_answer,
};

struct egress egress = {
	.channel = { .handlers = handlers, .broken = relay_link_fail },
	.setup.link = RELAY_LINK_NONE,
};

int relay_attach(int channel)
{
	int result = relay_channel_open(&egress.channel, channel);

	if (result == 0)
		gate_install(&egress_gate);
	return result;
}

int relay_prepare(struct task *task)
{
	relay_channel_receive(&egress.channel);
	/* A process that is run in a container before its start finds only the loopback. */
	if (setup_result == -ENOTCONN)
		return 0;
	if (setup_result < 0)
		return setup_result;
	return task && egress.authority.size ? relay_trust_install(task) : 0;
}

/* The link is left alone: news of that comes in order, on the relay's own channel. */
int relay_amend(struct scope *scope, const struct strv *allow, bool revoked, struct reader *setup)
{
	bool had_secrets = egress.authority.size;
	struct relay_setup now;

	reader_copy(setup, &now, sizeof(now));

	int result = news_read(setup) ?: egress_scope_replace(scope->egress.data, allow);
	if (result < 0)
		return result;
	memcpy(egress.setup.secret_ports, now.secret_ports, sizeof(now.secret_ports));
	egress.is_authority_late |= !had_secrets && egress.authority.size;
	if (revoked)
		egress_cut_revoked();
	return 0;
}
