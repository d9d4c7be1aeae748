/* What all of the server's requests share. It is fixed before the first of them comes.
 *
 * All that matters is in files, below the server's folder DATA_ROOT/serve:
 *
 *	key			unless --key-file names another
 *	sandboxes/ID/		a sandbox's record, and its snapshot while it is paused
 *	snapshots/		those that clients have asked for
 *	templates/NAME/		one that a client has built
 *	builds/ID/		the operator's templates, and builds under way; until the next start
 *	audit/ID.jsonl		unless --audit names another folder
 */
#pragma once

#include "base/ip.h"
#include "policy/settings.h"
#include "sandbox/sandbox.h"

#define SERVER_PIDS_DEFAULT 1024

struct server_options {
	char *listen, *key_file, *domain, *certificate, *certificate_key;
	struct strv templates; /* NAME=IMAGE_OR_ROOT_FOLDER */
	struct strv images; /* patterns of those that a build may begin with */
	uint64_t sandboxes_max, paused_max, snapshots_max, connections_max, requests_a_second;
};

struct server {
	struct server_options options;
	struct sandbox_host host;
	/* The operator's, with the server's defaults. `timeout` is the most that a client may ask
	 * for, and `masks` holds the server's own files. */
	struct settings settings;
	bool has_cgroups; /* without them, nothing limits a sandbox's memory or processors */
	struct ip_endpoint endpoint;
	char *folder;
	char *key;
	char *url; /* as a client on this host would spell it, with no final slash */
	char *domain; /* what follows PORT-ID. in the name of a guest's port */
};

/* The path of something below the server's folder, for the caller to free; or NULL. */
char *server_path(const struct server *server, const char *format, ...) PRINTF(2, 3);
