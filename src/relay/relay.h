/*
 * The warden's part in the sandbox's network: it chooses the link, looks names up, and on the
 * relay link makes the connections and moves the bytes.
 *
 * The sentry asks, over a channel that serves nothing else. The warden believes none of it: it
 * keeps its own rules and its own record of lookups, and checks each request against them. No host
 * network socket is ever given to the sentry.
 *
 * A warden has one relay. It runs on the event loop and never waits for the sentry. SIGPIPE must be
 * ignored.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/strv.h"

struct broker_seed;
struct egress_scope;
struct oci_config;
struct publish;
struct rule_list;
struct settings;

/* For relay_connect(): the container is to have a loopback and nothing else. */
#define RELAY_NO_NETWORK (-2)

/* Call once, after loop_init(), for the sandbox's first container. Binds published ports, and
 * starts the credential broker if there are secrets or request rules. It reads each secret from its
 * borrowed descriptor in `secret_fds`, or from its file if that is 0. Returns the descriptor that
 * the sentry must pass to relay_attach(), for the caller to close afterwards; or a negative errno.
 * `config` must outlive the relay. */
int relay_open(const struct settings *settings, const struct oci_config *config,
	       const int *secret_fds, struct error *error);

/* Names who passes on lines for the user: about a change to a running sandbox's network, and about
 * why a guest's connection has failed. */
void relay_set_listeners(void (*on_change)(const char *line), void (*on_failure)(const char *line));

/* Names who is asked about a connection that no rule covers. It may suspend, and adds `rule` to the
 * container's if the answer is yes. */
void relay_set_asker(void (*ask)(const char *container, const char *rule));

/* Names what makes the seed of the broker's CA. Call it before there can be any secret. */
void relay_set_seed(int (*make)(struct broker_seed *seed));

/* Takes over the rules of all the sandbox's containers, in place of those that it had. */
void relay_replace_rules(struct rule_list *rules);

/* Resets what the rules no longer allow, with all that the host had yet to send of it. If this
 * fails, only the sentry can stop such traffic. */
int relay_cut_revoked(void);

/* Has the broker check these secrets and set them aside. `values` has a borrowed file for each, and
 * `lent` a bit for each whose path means nothing here. `environment` goes over the warden's, if the
 * broker must first be started. Whatever the result, call one of the next two without suspending.
 */
int relay_secrets_stage(const struct strv *texts, const int *values, uint32_t lent,
			const struct strv *environment, struct error *error);
int relay_secrets_commit(struct error *error);
void relay_secrets_discard(void);

/* Appends the body of RELAY_SETUP, as of now. */
int relay_describe(struct buffer *message);

/* Whether guests' traffic leaves without passing the warden; and whether none can leave at all. */
bool relay_is_bypassed(void);
bool relay_is_closed(void);

/* Opens a port of the host, and fills in its number. Returns 1 if it was open already, to the same
 * port of the guest. */
int relay_publish(struct publish *publish, struct error *error);
void relay_unpublish(const struct publish *publish);

/* Takes over a stream socket, as a connection from the loopback to a TCP port of the guest. */
int relay_introduce(int socket, uint16_t guest_port);

/* Appends a struct publish for each, the oldest first. */
void relay_list_published(struct buffer *list);

/* Takes in the encoded rules of a container that joins the pod. */
int relay_admit(const struct strv *rules, struct error *error);

/* Names what finds a container's own rules. They are borrowed, and NULL if it is unknown. */
void relay_set_rule_finder(struct egress_scope *(*find)(const char *container));

/* Starts the broker if any of these encoded rules needs it, and it does not run yet. `environment`
 * goes over the warden's, and may be NULL. */
int relay_provide_broker(const struct strv *rules, const struct strv *environment,
			 struct error *error);

/* Adds what the broker needs to the environment of a container's process, or an exec's. */
int relay_add_environment(struct strv *environment);

/* Call at `start`, after the hooks and before telling the sentry to run anything. Chooses the link
 * and has the sentry start its netstack. `netns` is the container's network namespace, which the
 * caller keeps, or -1 if it has none. Later calls only look for changes. */
int relay_connect(int netns, struct error *error);

/* Whether what guests wrote is still on its way out. Once the sentry has gone, run the loop for a
 * short while until this is false. */
bool relay_lingering(void);

/* How many bytes from guests the peers have yet to take. */
uint64_t relay_count_unsent(void);

/* Appends lines for the user: what was refused since the last call, and the flag that would allow
 * each. Appends nothing if nothing was. */
void relay_describe_refusals(struct buffer *text);

/* Stops and reaps the broker, and gives the interfaces back. Safe in any state. */
void relay_close(void);
