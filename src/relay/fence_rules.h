/* The fence's table, as additions to a batch. */
#pragma once

#include "protocol/interface.h"
#include "relay/nftables.h"

/* What all devices share. */
void fence_rules_add(struct nft_batch *batch);

/* Fill a device's chains. `interface` is NULL for one that the sentry does not run. */
void fence_rules_add_egress(struct nft_batch *batch, const char *chain,
			    const struct interface_config *interface);
void fence_rules_add_ingress(struct nft_batch *batch, const char *chain);

void fence_rules_set_addresses(struct nft_batch *batch, const struct interface_set *interfaces);
void fence_rules_admit(struct nft_batch *batch, int protocol, const struct ip_endpoint *peer);
void fence_rules_revoke_all(struct nft_batch *batch);
