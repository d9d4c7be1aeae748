/*
 * Conversations: the datagrams between one of the guest's ports and one peer.
 *
 * A conversation ends, with a flow record, when its port closes, when it has been quiet for a
 * while, or to make room. One that the peer began lets the guest answer without a rule, as on an
 * accepted connection. One that the guest began permits nothing: each datagram is checked.
 */
#include <errno.h>

#include "base/hash.h"
#include "kernel/charge.h"
#include "net/egress/egress.h"
#include "policy/network.h"

enum {
	CONVERSATIONS_MAX = 4096
};

#define QUIET_TIME (120 * NS_PER_SECOND)

struct conversation_key {
	struct ip_endpoint local, peer;
	int protocol;
};

struct conversation {
	struct hash_link by_key;
	struct list by_age;
	struct timer expiry;
	struct conversation_key key;
	struct passage passage;
	struct audit_flow counts;
};

static struct hash conversations;
static struct list conversations_by_age = LIST_INIT(conversations_by_age);

static uint64_t key_hash(const struct conversation_key *key)
{
	return hash_bytes(key, sizeof(*key), 0);
}

static struct conversation *conversation_find(const struct conversation_key *key)
{
	hash_for_each_match(struct conversation, conversation, &conversations, by_key,
			    key_hash(key))
		if (memcmp(&conversation->key, key, sizeof(*key)) == 0)
			return conversation;
	return NULL;
}

static void conversation_end(struct conversation *conversation)
{
	passage_record(&conversation->passage, &conversation->key.peer, conversation->counts);
	origin_fini(&conversation->passage.origin);
	timer_cancel(&conversation->expiry);
	hash_remove(&conversations, &conversation->by_key);
	list_remove(&conversation->by_age);
	charged_free(conversation);
}

static void conversation_expired(struct timer *timer)
{
	conversation_end(container_of(timer, struct conversation, expiry));
}

/* `task` is NULL when the peer begins it. */
static struct conversation *conversation_new(const struct conversation_key *key, struct task *task)
{
	struct conversation *conversation = charged_alloc(sizeof(*conversation));

	if (!conversation || (task && origin_init(&conversation->passage.origin, task) < 0)) {
		charged_free(conversation);
		return NULL;
	}
	if (task) {
		struct egress_target target = { key->protocol, key->peer.port, NULL,
						&key->peer.address };
		struct verdict verdict = egress_check(egress_scope_of(task), &egress.view, &target);

		passage_judge(&conversation->passage, &verdict);
	}
	if (conversations.count >= CONVERSATIONS_MAX)
		conversation_end(list_first(&conversations_by_age, struct conversation, by_age));
	conversation->key = *key;
	conversation->counts.protocol = egress_protocol_name(key->protocol);
	conversation->counts.inbound = !task;
	hash_add(&conversations, &conversation->by_key, key_hash(key));
	return conversation;
}

static struct conversation *conversation_touch(const struct conversation_key *key,
					       struct task *task)
{
	struct conversation *conversation = conversation_find(key) ?: conversation_new(key, task);

	if (!conversation)
		return NULL;
	list_remove(&conversation->by_age);
	list_append(&conversations_by_age, &conversation->by_age);
	timer_arm(&conversation->expiry, clock_now() + QUIET_TIME, conversation_expired);
	return conversation;
}

bool conversation_is_inbound(const struct gate_request *request)
{
	const struct conversation *conversation = conversation_find(&(struct conversation_key){
		request->source, request->destination, request->protocol });

	return conversation && conversation->counts.inbound;
}

void conversation_datagram_arrived(const struct datagram *datagram)
{
	const struct conversation_key key = { datagram->destination, datagram->source,
					      datagram->protocol };

	/* A source address is easily forged, and must never open the metadata service. */
	if (key.peer.port == DNS_PORT ||
	    zone_of(&egress.view.host, &key.peer.address) == ZONE_METADATA ||
	    (key.protocol != IPPROTO_UDP && !conversation_find(&key)))
		return;

	struct conversation *conversation = conversation_touch(&key, NULL);
	if (conversation)
		conversation->counts.bytes_received += datagram->size;
}

void conversations_end(int protocol, const struct ip_endpoint *local)
{
	list_for_each_safe(struct conversation, conversation, &conversations_by_age, by_age) {
		const struct conversation_key *key = &conversation->key;

		if (key->protocol == protocol && key->local.port == local->port &&
		    (ip_is_unspecified(&local->address) || ip_endpoint_equal(&key->local, local)))
			conversation_end(conversation);
	}
}

static int conversation_send(const struct datagram *datagram, struct task *task)
{
	const struct conversation_key key = { datagram->source, datagram->destination,
					      datagram->protocol };
	struct conversation *conversation = conversation_touch(&key, task);

	if (!conversation)
		return -ENOBUFS;
	conversation->counts.bytes_sent += datagram->size;
	return egress_link_to(key.protocol, &key.peer)->send(datagram, task);
}

const struct link conversation_link = { .name = "datagram", .send = conversation_send };
