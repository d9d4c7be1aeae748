/* What the sentry and the warden report to the audit log, other than calls.
 *
 * Each of the two has one channel to the log's writer, attached once at
 * start-up. Until then, and in a sandbox without a log, every function here
 * does nothing, so callers need no test of their own.
 *
 * Nothing here suspends a fiber, and nothing is dropped: when the writer lags
 * the whole process waits for it, and when the writer is gone the process
 * ends. Strings may hold any bytes. A NULL string leaves its field out, and
 * so does an `exec`, the number of a `picket exec`, that is 0. `call` is the
 * name of that exec, if it has one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum audit_scope {
	AUDIT_SCOPE_NONE, /* there is no log */
	AUDIT_SCOPE_EFFECTS, /* calls with an effect, and refusals */
	AUDIT_SCOPE_ALL,
};

/* Takes over a channel made by audit_writer_start(), and learns the scope from
 * it. Maps shared memory. Afterwards the only host calls are sendmsg and
 * recvmsg on that descriptor. Returns 0 or a negative errno. */
int audit_attach(int channel);

/* Closes the channel. A forked child calls it to let go of its parent's. */
void audit_detach(void);

/* For the warden, which watches the writer and stops the sandbox itself: a lost
 * writer then detaches the process instead of ending it. */
void audit_supervise(pid_t writer);

enum audit_scope audit_scope(void);

/* A limit was reached. */
struct audit_limit {
	const char *container;
	uint32_t exec;
	const char *call;
	const char *limit; /* "memory", "pids", "disk", "timeout", "descriptors"... */
	uint64_t value; /* the limit, in its own unit; 0 leaves it out */
	int pid; /* the guest that reached it; 0 leaves it out */
	const char *message; /* a sentence for people */
};

void audit_limit(const struct audit_limit *limit);

/* A name lookup was answered. */
struct audit_dns {
	const char *container;
	uint32_t exec;
	const char *call;
	int pid; /* the guest that asked */
	const char *name; /* in lower case, without the trailing dot */
	const char *query; /* "A", "AAAA"... */
	const char *status; /* "NOERROR", "NXDOMAIN"... */
	const char *const *addresses;
	size_t address_count;
	bool denied;
	const char *rule; /* the rule that permits it, or why none does */
};

void audit_dns(const struct audit_dns *dns);

/* A connection across the sandbox's edge ended, or was refused or cut. */
struct audit_flow {
	const char *container;
	uint32_t exec;
	const char *call;
	int pid; /* the guest that opened it; 0 leaves it out */
	const char *protocol; /* "tcp", "udp" or "icmp" */
	bool inbound;
	const char *address; /* the peer's, without brackets or port */
	uint16_t port;
	const char *name; /* from DNS, the TLS server name or the HTTP Host */
	uint64_t bytes_sent; /* by the guest */
	uint64_t bytes_received;
	bool denied;
	const char *rule;
};

void audit_flow(const struct audit_flow *flow);

/* A request through the broker ended, or was refused or cut. Only the warden may report it. */
struct audit_http {
	const char *container;
	uint32_t exec;
	const char *call;
	int pid; /* the guest that opened the connection */
	const char *method;
	const char *override; /* other methods that it asked the server to take it for */
	const char *host, *address;
	uint16_t port;
	const char *path; /* without the query */
	unsigned status; /* 0 leaves it out: there was no response */
	uint64_t bytes_sent, bytes_received; /* of the bodies */
	bool denied;
	const char *rule;
};

void audit_http(const struct audit_http *http);
