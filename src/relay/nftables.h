/* Changes to one table of the host's nftables, in its netdev family.
 *
 * A batch collects messages and the kernel applies them whole or not at all. A rule is a run of
 * steps between nft_rule() and the next message; it goes on only while each test passes. */
#pragma once

#include "base/buffer.h"

/* Starts out zeroed but for the table's name. */
struct nft_batch {
	const char *table;
	struct buffer bytes;
	size_t message, steps; /* where the last message begins, and its steps if it is a rule */
	unsigned key_words; /* loaded since the last step that used a key */
	unsigned set_count;
};

/* Where an offset counts from. */
enum nft_base {
	NFT_FRAME,
	NFT_PACKET,
};

struct nft_field {
	enum nft_base base;
	unsigned offset, size;
};

/* Sends the batch on a NETLINK_NETFILTER socket, and empties it. Returns the first error. */
int nft_commit(struct nft_batch *batch, int fd);

/* Removing a table that is not there is no error. */
void nft_table_add(struct nft_batch *batch);
void nft_table_remove(struct nft_batch *batch);

/* With a `device`, the chain sees that device's frames at `hook`, such as NF_NETDEV_EGRESS. */
void nft_chain_add(struct nft_batch *batch, const char *chain, const char *device, unsigned hook);
void nft_chain_remove(struct nft_batch *batch, const char *chain);

/* `type` is what nft(8) shows the key as. A key's fields are each padded to four bytes. Only rules
 * can add to a set that `expires`. */
void nft_set_add(struct nft_batch *batch, const char *set, uint32_t type, size_t key_size,
		 bool expires);
void nft_set_clear(struct nft_batch *batch, const char *set);
void nft_element_add(struct nft_batch *batch, const char *set, const void *key, size_t size);

void nft_rule(struct nft_batch *batch, const char *chain);

/* Tests. Values are in the network's order, and `mask` may be NULL. */
void nft_match_bytes(struct nft_batch *batch, struct nft_field field, const void *value,
		     const void *mask);
/* The same for a field of at most four bytes, in the host's order. */
void nft_match(struct nft_batch *batch, struct nft_field field, uint32_t value);
void nft_match_bits(struct nft_batch *batch, struct nft_field field, uint32_t mask, uint32_t value);
void nft_match_any_bit(struct nft_batch *batch, struct nft_field field, uint32_t mask);
/* Of what the kernel knows beside the bytes, such as NFT_META_MARK. */
void nft_match_meta(struct nft_batch *batch, unsigned key, const void *value, size_t size);

/* Appends a field to the key that the next of the two functions after it will use. */
void nft_key(struct nft_batch *batch, struct nft_field field);
void nft_match_set(struct nft_batch *batch, const char *set);
/* Adds the key, to last for `life` ns. One that is there keeps its own time, unless `renews`. */
void nft_remember(struct nft_batch *batch, const char *set, int64_t life, bool renews);

void nft_clear_mark(struct nft_batch *batch);

/* NF_ACCEPT or NF_DROP; or NFT_GOTO or NFT_JUMP, with a chain. */
void nft_verdict(struct nft_batch *batch, int verdict, const char *chain);
