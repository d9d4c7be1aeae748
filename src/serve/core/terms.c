#include "serve/core/terms.h"

#include "base/hostfile.h"
#include "images/catalog.h"
#include "launch/setup.h"
#include "policy/network.h"
#include "protocol/broker.h"
#include "protocol/relay.h"
#include "serve/http/request.h"
#include "snapshot/checksum.h"

#include <ifaddrs.h>
#include <sys/stat.h>

#define HEADERS_FILE "headers."

DEFINE_AUTO(struct ifaddrs *, freeifaddrs)

static void rule_list_fini_auto(struct rule_list *list)
{
	rule_list_fini(list);
}

static bool rule_covers(struct rule outer, const struct rule *inner)
{
	return rule_list_covers(&(struct rule_list){ &outer, 1 }, inner);
}

static struct rule rule_for_range(struct ip_range range)
{
	return (struct rule){ RULE_RANGE, IPPROTO_TCP, .has_range = true, .range = range };
}

/* A guest's loopback is its own. No rule without a range opens another address of the host. */
static bool opens_address(const struct rule *rule, const struct ip_address *address)
{
	struct rule wanted = rule_for_range((struct ip_range){ *address, IP_ADDRESS_BITS });

	if (rule->kind == RULE_HOST)
		return ip_equal(address, &ipv4_loopback);
	return rule->has_range && !ip_is_loopback(address) &&
	       rule_covers(rule_for_range(rule->range), &wanted);
}

static bool opens_server(const struct server *server, const struct rule *rule)
{
	AUTO(freeifaddrs) struct ifaddrs *all = NULL;

	if (rule->protocol != IPPROTO_TCP || !rule_matches_port(rule, server->endpoint.port))
		return false;
	if (!ip_is_unspecified(&server->endpoint.address))
		return opens_address(rule, &server->endpoint.address);
	if (getifaddrs(&all) < 0)
		return true;
	for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
		int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;

		if (family != AF_INET && family != AF_INET6)
			continue;

		struct ip_endpoint own = ip_endpoint_from_sockaddr((const void *)one->ifa_addr);

		if (opens_address(rule, &own.address))
			return true;
	}
	return false;
}

static int rules_parse(struct rule_list *list, const struct strv *texts, struct error *error)
{
	struct rule_problem problem;

	for (size_t i = 0; i < texts->count; i++)
		if (rule_list_parse(list, texts->items[i], &problem) < 0)
			return error_raise(error, ERROR_INVALID, "%s", problem.text);
	return 0;
}

int terms_check_server(const struct server *server, struct error *error)
{
	AUTO(rule_list_fini) struct rule_list rules = { 0 };
	int result = rules_parse(&rules, &server->settings.allow, error);
	char text[RULE_TEXT_SIZE];

	for (size_t i = 0; result == 0 && i < rules.count; i++)
		if (opens_server(server, &rules.rules[i]))
			result = error_raise(
				error, ERROR_INVALID,
				"--allow %s would let guests reach this server, on port %u; narrow the rule",
				rule_format(&rules.rules[i], text), server->endpoint.port);
	return result;
}

static bool is_all_traffic(const struct ip_range *range)
{
	return ip_is_v4(&range->base) && range->prefix == IPV4_MAPPED_BITS;
}

static bool denies_all(const struct network *network)
{
	struct ip_range range;

	for (size_t i = 0; i < network->deny_out.count; i++)
		if (range_parse(network->deny_out.items[i], &range) && is_all_traffic(&range))
			return true;
	return network->internet == INTERNET_UNWANTED;
}

/* Any name may resolve to a public address. */
static bool may_lead_into(const struct rule *rule, const struct ip_range *denied)
{
	struct rule everywhere = { .kind = RULE_PUBLIC, .protocol = IPPROTO_TCP };
	struct rule as_rule = rule_for_range(*denied);

	if (rule->has_range &&
	    (ip_range_covers(&rule->range, denied) || ip_range_covers(denied, &rule->range)))
		return true;
	return rule->kind != RULE_RANGE && rule->kind != RULE_HOST &&
	       rule_covers(everywhere, &as_rule);
}

static int rule_add(struct strv *rules, const struct rule *rule)
{
	char text[RULE_TEXT_SIZE];

	return strv_contains(rules, rule_encode(rule, text)) ? 0 : strv_add(rules, text);
}

static const struct rule *first_leading_into(const struct rule *rules, size_t count,
					     const struct ip_range *denied)
{
	for (size_t i = 0; i < count; i++)
		if (may_lead_into(&rules[i], denied))
			return &rules[i];
	return NULL;
}

/* To E2B an allowance beats a denial, and to Picket it is the other way round. So a denial is made
 * only where the operator's rules need it, and must then stay clear of the client's. */
static int deny(const char *text, const struct rule_list *defaults, const struct rule_list *wanted,
		struct strv *rules, struct error *error)
{
	struct rule denial = { .kind = RULE_RANGE, .denies = true, .has_range = true };
	char spelled[RULE_TEXT_SIZE];

	if (!range_parse(text, &denial.range) ||
	    !first_leading_into(defaults->rules, defaults->count, &denial.range))
		return 0;

	const struct rule *clash = first_leading_into(wanted->rules, wanted->count, &denial.range);

	return !clash ? rule_add(rules, &denial)
		      : error_set(
				error, REFUSAL(MHD_HTTP_NOT_IMPLEMENTED),
				"denyOut: Picket cannot deny %s but for %s; deny 0.0.0.0/0, and list in allowOut what is needed",
				text, rule_format(clash, spelled));
}

static int grant(const struct server *server, const struct rule_list *ceiling, struct rule rule,
		 struct strv *allow, struct error *error)
{
	char text[RULE_TEXT_SIZE];

	/* To E2B that means names too. */
	if (rule.kind == RULE_RANGE && rule.protocol == IPPROTO_TCP && is_all_traffic(&rule.range))
		rule = (struct rule){ RULE_PUBLIC, IPPROTO_TCP, rule.port, .name = "public" };
	rule_format(&rule, text);
	if (!rule_list_covers(ceiling, &rule))
		return error_set(
			error, REFUSAL(MHD_HTTP_FORBIDDEN),
			"allowOut: this server does not permit %s; its operator could, with --grantable %s",
			text, text);
	if (opens_server(server, &rule))
		return error_set(error, REFUSAL(MHD_HTTP_FORBIDDEN),
				 "allowOut: %s would let the sandbox reach this server", text);
	return rule_add(allow, &rule);
}

/* Two of the operator's settings open what no rule of ours could close again. */
static int check_denials_hold(const struct settings *settings, const struct network *network,
			      struct error *error)
{
	bool is_total = denies_all(network), is_partial = !is_total && network->deny_out.count;

	if (settings->ask && (is_total || is_partial))
		return error_set(
			error, REFUSAL(MHD_HTTP_NOT_IMPLEMENTED),
			"this server's --ask could open what you deny, so it takes no denial");
	if (settings->proxy && is_partial)
		return error_set(
			error, REFUSAL(MHD_HTTP_NOT_IMPLEMENTED),
			"denyOut: this server's --proxy hides where names lead; deny 0.0.0.0/0, and list in allowOut what is needed");
	return 0;
}

int terms_allow(const struct server *server, const struct network *network, struct strv *allow,
		struct error *error)
{
	AUTO(rule_list_fini) struct rule_list ceiling = { 0 };
	AUTO(rule_list_fini) struct rule_list wanted = { 0 };
	int result = check_denials_hold(&server->settings, network, error)
			     ?: rules_parse(&ceiling, &server->settings.allow, error);
	size_t defaults = denies_all(network) ? 0 : ceiling.count;

	for (size_t i = 0; result == 0 && i < defaults; i++)
		result = rule_add(allow, &ceiling.rules[i]);
	result = result ?: rules_parse(&ceiling, &server->settings.grantable, error);
	result = result ?: rules_parse(&wanted, &network->allow_out, error);
	for (size_t i = 0; result == 0 && i < network->deny_out.count; i++)
		result =
			deny(network->deny_out.items[i],
			     &(struct rule_list){ ceiling.rules, defaults }, &wanted, allow, error);
	result = result ?: rules_encode(&(struct strv){ 0 }, &server->settings.deny, allow);
	for (size_t i = 0; result == 0 && i < wanted.count; i++) {
		const struct rule *rule = &wanted.rules[i];

		/* Whoever lists names expects that no others are open. */
		if ((rule->kind == RULE_NAME || rule->kind == RULE_WILDCARD) && defaults &&
		    strv_contains(allow, "public"))
			return error_raise(
				error, ERROR_INVALID,
				"allowOut: every name is open already; put 0.0.0.0/0 in denyOut to allow only these");
		result = grant(server, &ceiling, *rule, allow, error);
	}
	return result;
}

int terms_widest(const struct server *server, struct strv *allow, struct error *error)
{
	AUTO(rule_list_fini) struct rule_list ceiling = { 0 };
	int result = rules_parse(&ceiling, &server->settings.allow, error)
			     ?: rules_parse(&ceiling, &server->settings.grantable, error);

	for (size_t i = 0; result == 0 && i < ceiling.count; i++)
		if (!opens_server(server, &ceiling.rules[i]))
			result = rule_add(allow, &ceiling.rules[i]);
	return result;
}

/* Writes the headers from `*next` on that are for its host, and steps over them. The file is
 * named after the host, so no secret of an earlier request can lead to another host's headers. */
static int host_file_write(const char *folder, char ***next, struct strv *secrets,
			   struct error *error)
{
	AUTO(buffer_fini) struct buffer lines = { .limit = BROKER_SECRET_MAX - 1 };
	AUTO(buffer_fini) struct buffer path = { 0 };
	AUTO(buffer_fini) struct buffer secret = { 0 };
	char **header = *next;
	const char *host = header[HEADER_HOST];

	for (; *header && strcmp(header[HEADER_HOST], host) == 0; header += HEADER_PARTS)
		buffer_printf(&lines, "%s: %s\n", header[HEADER_NAME], header[HEADER_VALUE]);
	*next = header;
	if (lines.failed)
		return error_raise(error, ERROR_INVALID,
				   "rules: the headers for %s take more than %d bytes", host,
				   BROKER_SECRET_MAX);

	struct checksum name;
	int result = checksum_bytes(host, strlen(host), &name, error);

	if (result < 0)
		return result;
	buffer_printf(&path, "%s/" HEADERS_FILE "%.*s", folder, (int)sizeof(name.digits),
		      name.digits);
	buffer_printf(&secret, SECRET_OF_HEADERS "=%s@%s", path.data, host);
	if (path.failed || secret.failed)
		return -ENOMEM;
	return hostfile_replace(path.data, lines.data, S_IRUSR | S_IWUSR)
		       ?: strv_add(secrets, secret.data);
}

int terms_secrets(const struct server *server, const char *id, const struct network *network,
		  struct strv *secrets, struct error *error)
{
	AUTO(free) char *folder = server_path(server, "sandboxes/%s", id);
	int result = folder ? 0 : -ENOMEM;

	for (char **header = network->headers.items; result == 0 && header && *header;)
		result = host_file_write(folder, &header, secrets, error);
	if (result == 0 && secrets->count > RELAY_SECRETS_MAX)
		return error_raise(error, ERROR_INVALID, "rules: more than %d hosts",
				   RELAY_SECRETS_MAX);
	return result;
}

static bool is_read_by(const char *path, const struct strv *secrets)
{
	struct rule_problem problem;
	struct secret secret;

	for (size_t i = 0; i < secrets->count; i++)
		if (secret_parse(secrets->items[i], &secret, &problem) == 0 &&
		    strcmp(secret.path, path) == 0)
			return true;
	return false;
}

void terms_tidy(const struct server *server, const char *id, const struct strv *secrets)
{
	AUTO(free) char *folder = server_path(server, "sandboxes/%s", id);
	struct strv names = { 0 };
	char path[PATH_MAX];

	if (folder)
		catalog_read_folder(folder, &names);
	for (size_t i = 0; i < names.count; i++)
		if (strncmp(names.items[i], HEADERS_FILE, strlen(HEADERS_FILE)) == 0 &&
		    !is_read_by(catalog_path(path, folder, names.items[i]), secrets))
			unlink(path);
	strv_fini(&names);
}

static bool is_renewed(const struct secret *old, const struct strv *secrets)
{
	struct rule_problem problem;
	struct secret new;

	for (size_t i = 0; i < secrets->count; i++)
		if (secret_parse(secrets->items[i], &new, &problem) == 0 &&
		    secret_same_use(old, &new))
			return true;
	return false;
}

/* A running sandbox never loses a secret, so a host that is to have no headers gets an empty file.
 */
static int withdraw_headers(const struct server *server, const char *id, const struct strv *present,
			    struct strv *secrets)
{
	AUTO(free) char *none = server_path(server, "sandboxes/%s/" HEADERS_FILE "none", id);
	struct rule_problem problem;
	struct secret old;
	int result = none ? 0 : -ENOMEM;

	for (size_t i = 0; result == 0 && i < present->count; i++) {
		AUTO(buffer_fini) struct buffer text = { 0 };

		if (secret_parse(present->items[i], &old, &problem) < 0 ||
		    strcmp(old.name, SECRET_OF_HEADERS) != 0 || is_renewed(&old, secrets) ||
		    strncmp(old.path, server->folder, strlen(server->folder)) != 0)
			continue;
		buffer_printf(&text, SECRET_OF_HEADERS "=%s@%s:%u", none, old.host, old.port);
		result = text.failed ? -ENOMEM : hostfile_replace(none, "", S_IRUSR | S_IWUSR);
		result = result ?: strv_add(secrets, text.data);
	}
	return result;
}

static int revoke_others(const struct settings *present, struct amend_request *request,
			 struct error *error)
{
	AUTO(rule_list_fini) struct rule_list old = { 0 };
	AUTO(rule_list_fini) struct rule_list new = { 0 };
	struct strv encoded = { 0 }, kept = { 0 };
	char text[RULE_TEXT_SIZE];
	int result = rules_encode(&present->allow, &present->deny, &encoded);

	result = result ?: rules_parse(&old, &encoded, error) ?: rules_parse(&new, &request->allow, error);
	for (size_t i = 0; result == 0 && i < new.count; i++)
		result = rule_add(&kept, &new.rules[i]);
	for (size_t i = 0; result == 0 && i < old.count; i++)
		if (!strv_contains(&kept, rule_encode(&old.rules[i], text)))
			result = strv_add(&request->revoke, text);
	strv_fini(&encoded);
	strv_fini(&kept);
	return result;
}

/* The container is asked what it has, since the operator may have updated it too. */
int terms_amend(const struct server *server, const char *id, const struct network *network,
		struct error *error)
{
	AUTO(setup_fini) struct setup setup = { 0 };
	struct settings present = { 0 };
	struct amend_request request = { .id = id };
	int result = terms_allow(server, network, &request.allow, error);

	result = result ?: sandbox_recall(&server->host, id, &setup, &present, error);
	bool knows_secrets = result == 0;

	result = result ?: revoke_others(&present, &request, error);
	result = result ?: terms_secrets(server, id, network, &request.secrets, error);
	result = result ?: withdraw_headers(server, id, &present.secret, &request.secrets);
	result = result ?: sandbox_amend(&server->host, &request, error);
	if (knows_secrets)
		terms_tidy(server, id, result == 0 ? &request.secrets : &present.secret);
	settings_fini(&present);
	strv_fini(&request.allow);
	strv_fini(&request.revoke);
	strv_fini(&request.secrets);
	return result;
}
