#include "relay/nftables.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
/* After that one, whose names they would define again. */
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "base/clock.h"
#include "relay/netlink_client.h"

#define KEY_REGISTER NFT_REG32_00
#define SCRATCH_REGISTER NFT_REG32_08

enum {
	EXPIRING_SET_SIZE = 262144,
	SWEEP_INTERVAL_MS = 30000,
};

static void put(struct nft_batch *batch, uint16_t type, const void *value, size_t size)
{
	const struct nlattr attribute = { (uint16_t)(NLA_HDRLEN + size), type };

	buffer_add(&batch->bytes, &attribute, sizeof(attribute));
	buffer_add(&batch->bytes, value, size);
	buffer_add(&batch->bytes, &(uint32_t){ 0 }, NLA_ALIGN(size) - size);
}

static void put_number(struct nft_batch *batch, uint16_t type, uint32_t value)
{
	put(batch, type, &(uint32_t){ htonl(value) }, sizeof(value));
}

static void put_text(struct nft_batch *batch, uint16_t type, const char *text)
{
	put(batch, type, text, strlen(text) + 1);
}

static size_t nest_begin(struct nft_batch *batch, uint16_t type)
{
	size_t start = batch->bytes.size;

	put(batch, type | NLA_F_NESTED, "", 0);
	return start;
}

static void nest_end(struct nft_batch *batch, size_t start)
{
	uint16_t length = (uint16_t)(batch->bytes.size - start);

	if (!batch->bytes.failed)
		memcpy(batch->bytes.data + start, &length, sizeof(length));
}

static void put_data(struct nft_batch *batch, uint16_t type, const void *value, size_t size)
{
	size_t nest = nest_begin(batch, type);

	put(batch, NFTA_DATA_VALUE, value, size);
	nest_end(batch, nest);
}

static void message_end(struct nft_batch *batch)
{
	uint32_t length = (uint32_t)(batch->bytes.size - batch->message);

	if (batch->steps)
		nest_end(batch, batch->steps);
	batch->steps = 0;
	if (length && !batch->bytes.failed)
		memcpy(batch->bytes.data + batch->message, &length, sizeof(length));
	batch->message = batch->bytes.size;
}

static void message_add(struct nft_batch *batch, uint16_t type, uint16_t flags)
{
	const struct nlmsghdr header = { .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags };
	const struct nfgenmsg fixed = { NFPROTO_NETDEV, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES) };

	message_end(batch);
	buffer_add(&batch->bytes, &header, sizeof(header));
	buffer_add(&batch->bytes, &fixed, sizeof(fixed));
}

/* Every kind of message has its table as the first attribute, and its object as `name_type`. */
static void message_begin(struct nft_batch *batch, enum nf_tables_msg_types type, uint16_t flags,
			  uint16_t name_type, const char *name)
{
	if (!batch->bytes.size)
		message_add(batch, NFNL_MSG_BATCH_BEGIN, 0);
	message_add(batch, NFNL_SUBSYS_NFTABLES << CHAR_BIT | type, flags);
	put_text(batch, NFTA_TABLE_NAME, batch->table);
	if (name)
		put_text(batch, name_type, name);
}

int nft_commit(struct nft_batch *batch, int fd)
{
	if (!batch->bytes.size && !batch->bytes.failed)
		return 0;
	message_add(batch, NFNL_MSG_BATCH_END, 0);
	message_end(batch);

	int result = batch->bytes.failed
			     ? -ENOMEM
			     : netlink_send_all(fd, batch->bytes.data, batch->bytes.size);
	buffer_fini(&batch->bytes);
	*batch = (struct nft_batch){ .table = batch->table };
	return result;
}

void nft_table_add(struct nft_batch *batch)
{
	message_begin(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE, 0, NULL);
}

void nft_table_remove(struct nft_batch *batch)
{
	nft_table_add(batch);
	message_begin(batch, NFT_MSG_DELTABLE, 0, 0, NULL);
}

void nft_chain_add(struct nft_batch *batch, const char *chain, const char *device, unsigned hook)
{
	message_begin(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE, NFTA_CHAIN_NAME, chain);
	if (!device)
		return;
	put_text(batch, NFTA_CHAIN_TYPE, "filter");

	size_t nest = nest_begin(batch, NFTA_CHAIN_HOOK);
	put_number(batch, NFTA_HOOK_HOOKNUM, hook);
	put_number(batch, NFTA_HOOK_PRIORITY, 0);
	put_text(batch, NFTA_HOOK_DEV, device);
	nest_end(batch, nest);
}

void nft_chain_remove(struct nft_batch *batch, const char *chain)
{
	message_begin(batch, NFT_MSG_DELCHAIN, 0, NFTA_CHAIN_NAME, chain);
}

void nft_set_add(struct nft_batch *batch, const char *set, uint32_t type, size_t key_size,
		 bool expires)
{
	message_begin(batch, NFT_MSG_NEWSET, NLM_F_CREATE, NFTA_SET_NAME, set);
	put_number(batch, NFTA_SET_ID, ++batch->set_count);
	put_number(batch, NFTA_SET_KEY_TYPE, type);
	put_number(batch, NFTA_SET_KEY_LEN, (uint32_t)key_size);
	if (!expires)
		return;
	put_number(batch, NFTA_SET_FLAGS, NFT_SET_EVAL | NFT_SET_TIMEOUT);
	put_number(batch, NFTA_SET_GC_INTERVAL, SWEEP_INTERVAL_MS);

	size_t nest = nest_begin(batch, NFTA_SET_DESC);
	put_number(batch, NFTA_SET_DESC_SIZE, EXPIRING_SET_SIZE);
	nest_end(batch, nest);
}

void nft_set_clear(struct nft_batch *batch, const char *set)
{
	message_begin(batch, NFT_MSG_DELSETELEM, 0, NFTA_SET_ELEM_LIST_SET, set);
}

void nft_element_add(struct nft_batch *batch, const char *set, const void *key, size_t size)
{
	message_begin(batch, NFT_MSG_NEWSETELEM, NLM_F_CREATE, NFTA_SET_ELEM_LIST_SET, set);

	size_t elements = nest_begin(batch, NFTA_SET_ELEM_LIST_ELEMENTS);
	size_t element = nest_begin(batch, NFTA_LIST_ELEM);
	put_data(batch, NFTA_SET_ELEM_KEY, key, size);
	nest_end(batch, element);
	nest_end(batch, elements);
}

void nft_rule(struct nft_batch *batch, const char *chain)
{
	message_begin(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND, NFTA_RULE_CHAIN, chain);
	batch->steps = nest_begin(batch, NFTA_RULE_EXPRESSIONS);
}

struct step {
	size_t whole, data;
};

static struct step step_begin(struct nft_batch *batch, const char *name)
{
	size_t whole = nest_begin(batch, NFTA_LIST_ELEM);

	put_text(batch, NFTA_EXPR_NAME, name);
	return (struct step){ whole, nest_begin(batch, NFTA_EXPR_DATA) };
}

static void step_end(struct nft_batch *batch, struct step step)
{
	nest_end(batch, step.data);
	nest_end(batch, step.whole);
}

static void load(struct nft_batch *batch, unsigned destination, struct nft_field field)
{
	struct step step = step_begin(batch, "payload");

	put_number(batch, NFTA_PAYLOAD_DREG, destination);
	put_number(batch, NFTA_PAYLOAD_BASE,
		   field.base == NFT_FRAME ? NFT_PAYLOAD_LL_HEADER : NFT_PAYLOAD_NETWORK_HEADER);
	put_number(batch, NFTA_PAYLOAD_OFFSET, field.offset);
	put_number(batch, NFTA_PAYLOAD_LEN, field.size);
	step_end(batch, step);
}

static void load_masked(struct nft_batch *batch, struct nft_field field, const void *mask)
{
	static const uint8_t zeroes[NFT_REG_SIZE];

	load(batch, SCRATCH_REGISTER, field);
	if (!mask)
		return;

	struct step step = step_begin(batch, "bitwise");
	put_number(batch, NFTA_BITWISE_SREG, SCRATCH_REGISTER);
	put_number(batch, NFTA_BITWISE_DREG, SCRATCH_REGISTER);
	put_number(batch, NFTA_BITWISE_LEN, field.size);
	put_data(batch, NFTA_BITWISE_MASK, mask, field.size);
	put_data(batch, NFTA_BITWISE_XOR, zeroes, field.size);
	step_end(batch, step);
}

static void compare(struct nft_batch *batch, enum nft_cmp_ops how, const void *value, size_t size)
{
	struct step step = step_begin(batch, "cmp");

	put_number(batch, NFTA_CMP_SREG, SCRATCH_REGISTER);
	put_number(batch, NFTA_CMP_OP, how);
	put_data(batch, NFTA_CMP_DATA, value, size);
	step_end(batch, step);
}

void nft_match_bytes(struct nft_batch *batch, struct nft_field field, const void *value,
		     const void *mask)
{
	load_masked(batch, field, mask);
	compare(batch, NFT_CMP_EQ, value, field.size);
}

/* A word that begins with the number, as the field has it. */
static uint32_t on_wire(struct nft_field field, uint32_t number)
{
	return htonl(number << (sizeof(number) - field.size) * CHAR_BIT);
}

void nft_match(struct nft_batch *batch, struct nft_field field, uint32_t value)
{
	nft_match_bytes(batch, field, &(uint32_t){ on_wire(field, value) }, NULL);
}

void nft_match_bits(struct nft_batch *batch, struct nft_field field, uint32_t mask, uint32_t value)
{
	nft_match_bytes(batch, field, &(uint32_t){ on_wire(field, value) },
			&(uint32_t){ on_wire(field, mask) });
}

void nft_match_any_bit(struct nft_batch *batch, struct nft_field field, uint32_t mask)
{
	load_masked(batch, field, &(uint32_t){ on_wire(field, mask) });
	compare(batch, NFT_CMP_NEQ, &(uint32_t){ 0 }, field.size);
}

/* `direction` is NFTA_META_DREG to load it, and NFTA_META_SREG to store. */
static void move_meta(struct nft_batch *batch, unsigned key, uint16_t direction)
{
	struct step step = step_begin(batch, "meta");

	put_number(batch, NFTA_META_KEY, key);
	put_number(batch, direction, SCRATCH_REGISTER);
	step_end(batch, step);
}

void nft_match_meta(struct nft_batch *batch, unsigned key, const void *value, size_t size)
{
	move_meta(batch, key, NFTA_META_DREG);
	compare(batch, NFT_CMP_EQ, value, size);
}

void nft_key(struct nft_batch *batch, struct nft_field field)
{
	load(batch, KEY_REGISTER + batch->key_words, field);
	batch->key_words += NLA_ALIGN(field.size) / NFT_REG32_SIZE;
}

void nft_match_set(struct nft_batch *batch, const char *set)
{
	struct step step = step_begin(batch, "lookup");

	put_text(batch, NFTA_LOOKUP_SET, set);
	put_number(batch, NFTA_LOOKUP_SREG, KEY_REGISTER);
	step_end(batch, step);
	batch->key_words = 0;
}

void nft_remember(struct nft_batch *batch, const char *set, int64_t life, bool renews)
{
	struct step step = step_begin(batch, "dynset");

	put_text(batch, NFTA_DYNSET_SET_NAME, set);
	put_number(batch, NFTA_DYNSET_OP, renews ? NFT_DYNSET_OP_UPDATE : NFT_DYNSET_OP_ADD);
	put_number(batch, NFTA_DYNSET_SREG_KEY, KEY_REGISTER);
	put(batch, NFTA_DYNSET_TIMEOUT, &(uint64_t){ htobe64(life / NS_PER_MS) }, sizeof(uint64_t));
	step_end(batch, step);
	batch->key_words = 0;
}

void nft_clear_mark(struct nft_batch *batch)
{
	struct step step = step_begin(batch, "immediate");

	put_number(batch, NFTA_IMMEDIATE_DREG, SCRATCH_REGISTER);
	put_data(batch, NFTA_IMMEDIATE_DATA, &(uint32_t){ 0 }, sizeof(uint32_t));
	step_end(batch, step);
	move_meta(batch, NFT_META_MARK, NFTA_META_SREG);
}

void nft_verdict(struct nft_batch *batch, int verdict, const char *chain)
{
	struct step step = step_begin(batch, "immediate");

	put_number(batch, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);

	size_t data = nest_begin(batch, NFTA_IMMEDIATE_DATA);
	size_t nest = nest_begin(batch, NFTA_DATA_VERDICT);
	put_number(batch, NFTA_VERDICT_CODE, (uint32_t)verdict);
	if (chain)
		put_text(batch, NFTA_VERDICT_CHAIN, chain);
	nest_end(batch, nest);
	nest_end(batch, data);
	step_end(batch, step);
}
