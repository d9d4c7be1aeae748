/* Starts a container under the server's settings. It gets no record here, so this also serves for
 * one in which a template is made. Its first process only waits. End it with sandbox_delete(). */
#pragma once

#include "serve/core/blueprint.h"
#include "serve/core/server.h"

struct boot_request {
	const char *id;
	/* NULL starts a stopped container again, on its files. */
	const struct blueprint *blueprint;
	const struct strv *allow; /* NULL for the server's --allow */
	const struct strv *secrets; /* as --secret takes them; NULL for the server's */
	const struct strv *deny; /* NULL for the server's --deny */
	uint64_t timeout; /* nanoseconds; 0 for no limit */
	bool is_transient; /* a reboot would end it for good */
	bool is_unaudited; /* it runs nothing of a client's */
};

/* A failure leaves nothing that was not there. `stand_in` may be NULL. */
int boot(const struct server *server, const struct boot_request *request, struct oci_pid *stand_in,
	 struct error *error);

/* What a container of that profile is limited to, as struct settings counts it. */
struct allowance {
	uint64_t memory, cpus;
};

struct allowance boot_allowance(const struct server *server, const struct profile *profile);
