/* The egress rules and the secrets that a sandbox gets for what its client has asked.
 *
 * E2B is open unless it is told otherwise. Here, open is what the operator's --allow gives. */
#pragma once

#include "serve/core/network.h"
#include "serve/core/server.h"

/* Refuses an --allow of the operator's with which guests would reach the server. */
int terms_check_server(const struct server *server, struct error *error);

/* Appends the rules, with denials encoded. Refuses with 403 what is past --grantable, and with 501
 * a denial that rules cannot express. */
int terms_allow(const struct server *server, const struct network *network, struct strv *allow,
		struct error *error);

/* Appends each rule of --allow and --grantable that a client could ask for. */
int terms_widest(const struct server *server, struct strv *allow, struct error *error);

/* Writes the headers into files in the sandbox's folder, and appends them as secrets. */
int terms_secrets(const struct server *server, const char *id, const struct network *network,
		  struct strv *secrets, struct error *error);

/* Removes those files that none of these secrets reads. */
void terms_tidy(const struct server *server, const char *id, const struct strv *secrets);

/* Brings a running container from the terms that it has to those of `network`. */
int terms_amend(const struct server *server, const char *id, const struct network *network,
		struct error *error);
