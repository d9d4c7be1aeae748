/* A producer's end of the audit channel. The writer's first message on it is the
 * scope, with the memory of the ring that carries everything else. */
#include "protocol/audit.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/auto.h"
#include "base/channel.h"
#include "protocol/audit_record.h"
#include "protocol/audit_ring.h"
#include "protocol/status.h"

static struct {
	enum audit_scope scope;
	pid_t writer; /* known to the warden only */
	struct audit_ring ring;
	struct audit_record record;
} producer;

int audit_attach(int channel)
{
	AUTO(channel_fds_close) struct channel_fds passed = { 0 };
	enum audit_scope scope;

	ssize_t size = channel_receive(channel, &scope, sizeof(scope), &passed, 0);
	if (size < 0)
		return (int)size;
	if (size != sizeof(scope) || passed.count != 1)
		return -EPIPE;

	int result = audit_ring_init(&producer.ring, passed.fds[0], channel);
	if (result < 0)
		return result;
	producer.scope = scope;
	return 0;
}

void audit_detach(void)
{
	audit_ring_fini(&producer.ring);
	producer.scope = AUDIT_SCOPE_NONE;
}

enum audit_scope audit_scope(void)
{
	return producer.scope;
}

struct audit_record *audit_begin(enum audit_type type)
{
	audit_record_init(&producer.record, type);
	return &producer.record;
}

void audit_send(struct audit_record *record)
{
	int result = audit_ring_put(&producer.ring, record, record->header.size);
	if (result == 0)
		return;

	/* The writer is gone. The sentry must not serve another call, and its
	 * guests die with it; the warden has a sandbox to take down first. */
	if (!producer.writer)
		_exit(STATUS_OWN_FAILURE);
	/* One that is only stuck must be seen to end, like any other. */
	if (result == -EAGAIN)
		kill(producer.writer, SIGKILL);
	audit_detach();
}

void audit_supervise(pid_t writer)
{
	producer.writer = writer;
}

static struct audit_record *begin_in_container(enum audit_type type, const char *container,
					       uint32_t exec, const char *call, int pid)
{
	struct audit_record *record = audit_begin(type);

	audit_record_string(record, "container", container);
	if (exec)
		audit_record_unsigned(record, "exec", exec);
	audit_record_string(record, "call", call);
	if (pid)
		audit_record_signed(record, "pid", pid);
	return record;
}

static void send_with_verdict(struct audit_record *record, bool denied, const char *rule)
{
	audit_record_string(record, "verdict", denied ? "deny" : "allow");
	audit_record_string(record, "rule", rule);
	audit_send(record);
}

void audit_limit(const struct audit_limit *limit)
{
	if (producer.scope == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record = begin_in_container(AUDIT_TYPE_LIMIT, limit->container,
							 limit->exec, limit->call, limit->pid);
	audit_record_string(record, "limit", limit->limit);
	if (limit->value)
		audit_record_unsigned(record, "value", limit->value);
	audit_record_string(record, "message", limit->message);
	audit_send(record);
}

void audit_dns(const struct audit_dns *dns)
{
	if (producer.scope == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record =
		begin_in_container(AUDIT_TYPE_DNS, dns->container, dns->exec, dns->call, dns->pid);
	audit_record_string(record, "name", dns->name);
	audit_record_string(record, "query", dns->query);
	audit_record_string(record, "status", dns->status);
	audit_record_array(record, "addresses");
	for (size_t i = 0; i < dns->address_count; i++)
		audit_record_string(record, NULL, dns->addresses[i]);
	audit_record_close(record);
	send_with_verdict(record, dns->denied, dns->rule);
}

void audit_flow(const struct audit_flow *flow)
{
	if (producer.scope == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record = begin_in_container(AUDIT_TYPE_FLOW, flow->container,
							 flow->exec, flow->call, flow->pid);
	audit_record_string(record, "protocol", flow->protocol);
	audit_record_string(record, "direction", flow->inbound ? "in" : "out");
	audit_record_string(record, "address", flow->address);
	audit_record_unsigned(record, "port", flow->port);
	audit_record_string(record, "name", flow->name);
	audit_record_unsigned(record, "sent", flow->bytes_sent);
	audit_record_unsigned(record, "received", flow->bytes_received);
	send_with_verdict(record, flow->denied, flow->rule);
}

void audit_http(const struct audit_http *http)
{
	if (producer.scope == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record = begin_in_container(AUDIT_TYPE_HTTP, http->container,
							 http->exec, http->call, http->pid);
	audit_record_string(record, "method", http->method);
	audit_record_string(record, "override", http->override);
	audit_record_string(record, "host", http->host);
	audit_record_string(record, "address", http->address);
	audit_record_unsigned(record, "port", http->port);
	audit_record_string(record, "path", http->path);
	if (http->status)
		audit_record_unsigned(record, "status", http->status);
	audit_record_unsigned(record, "sent", http->bytes_sent);
	audit_record_unsigned(record, "received", http->bytes_received);
	send_with_verdict(record, http->denied, http->rule);
}
