#include "serve/setup.h"

#include "base/auto.h"
#include "base/hostfile.h"
#include "host/home.h"
#include "oci/path.h"
#include "picket/report.h"
#include "policy/network.h"
#include "serve/core/terms.h"
#include "serve/defaults.h"
#include "serve/key.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define LISTEN_DEFAULT "127.0.0.1:3000"
#define SANDBOXES_DEFAULT 1000
#define PAUSED_DEFAULT 1000
#define SNAPSHOTS_DEFAULT 1000
#define CONNECTIONS_DEFAULT 4096
#define REQUESTS_DEFAULT 1000
#define COUNT_MAX 1000000

#define FIELD(name) offsetof(struct server_options, name)

static const struct option_spec options[] = {
	{ "listen", 0, &option_string, FIELD(listen), "ADDRESS:PORT",
	  "listen here (" LISTEN_DEFAULT ")" },
	{ "key-file", 0, &option_string, FIELD(key_file), "FILE",
	  "the API key; made if it is missing" },
	{ "template", 0, &option_list, FIELD(templates), "NAME=IMAGE_OR_ROOT",
	  "offer this to start from" },
	{ "allow-image", 0, &option_list, FIELD(images), "PATTERN",
	  "let clients build templates from such images" },
	{ "domain", 0, &option_string, FIELD(domain), "NAME[:PORT]",
	  "guest ports are PORT-ID.NAME (localhost)" },
	{ "tls-cert", 0, &option_string, FIELD(certificate), "FILE",
	  "speak TLS, with this certificate chain" },
	{ "tls-key", 0, &option_string, FIELD(certificate_key), "FILE", "its private key" },
	{ "max-sandboxes", 0, &option_count, FIELD(sandboxes_max), "N", "that run at once (1000)" },
	{ "max-paused", 0, &option_count, FIELD(paused_max), "N", "that are paused (1000)" },
	{ "max-snapshots", 0, &option_count, FIELD(snapshots_max), "N", "that are kept (1000)" },
	{ "max-connections", 0, &option_count, FIELD(connections_max), "N",
	  "that are open at once (4096)" },
	{ "max-rate", 0, &option_count, FIELD(requests_a_second), "N",
	  "requests a second to the control plane (1000)" },
	{ 0 },
};

/* What `picket` has taken before the verb, and passes on. */
struct inherited {
	char *root, *data_root, *log;
	enum report_format log_format;
	bool debug;
};

static const struct option_spec inherited_options[] = {
	{ "root", 0, &option_string, offsetof(struct inherited, root), "DIR", NULL },
	{ "data-root", 0, &option_string, offsetof(struct inherited, data_root), "DIR", NULL },
	{ "log", 0, &option_string, offsetof(struct inherited, log), "FILE", NULL },
	{ "log-format", 0, &option_choice, offsetof(struct inherited, log_format), "text|json",
	  NULL },
	{ "debug", 0, &option_flag, offsetof(struct inherited, debug), NULL, NULL },
	{ 0 },
};

static int help_print(void)
{
	puts("Usage: picket [SETTINGS] serve [OPTIONS]\n\n"
	     "Serves E2B's API, so that programs written for its SDKs run on Picket. The settings apply\n"
	     "to every sandbox: --allow is what each may reach, --grantable the most that a client may\n"
	     "ask for, and --timeout the longest life that it may ask for.\n\n"
	     "  picket serve &\n"
	     "  picket --root ./open --grantable public serve --listen 127.0.0.1:3001 &\n\nOptions:");
	options_print(options, stdout);
	return 0;
}

static int endpoint_parse(const char *text, struct ip_endpoint *endpoint, struct error *error)
{
	AUTO(buffer_fini) struct buffer spelled = { 0 };
	struct rule_problem problem;
	struct publish publish;

	buffer_printf(&spelled, "%s:1", text);
	if (spelled.failed || publish_parse(spelled.data, &publish, &problem) < 0)
		return error_raise(error, ERROR_INVALID,
				   "--listen: \"%s\" is not an address and a port, such as %s",
				   text, LISTEN_DEFAULT);
	*endpoint = publish.host;
	return 0;
}

static int options_check(const struct server_options *given, struct error *error)
{
	for (const struct option_spec *spec = options; spec->name; spec++) {
		const uint64_t *count = (const void *)((const char *)given + spec->offset);

		if (spec->type == &option_count && (*count < 1 || *count > COUNT_MAX))
			return error_raise(error, ERROR_INVALID, "--%s: expected 1 to %d",
					   spec->name, COUNT_MAX);
	}
	if (!given->certificate != !given->certificate_key)
		return error_raise(error, ERROR_INVALID, "--tls-cert and --tls-key go together");
	return 0;
}

int server_configure(struct server *server, int argc, char **argv, struct error *error)
{
	static struct inherited inherited;
	const struct option_group groups[] = { { options, &server->options },
					       { inherited_options, &inherited },
					       { settings_options, &server->settings },
					       { 0 } };

	server->options = (struct server_options){ .sandboxes_max = SANDBOXES_DEFAULT,
						   .paused_max = PAUSED_DEFAULT,
						   .snapshots_max = SNAPSHOTS_DEFAULT,
						   .connections_max = CONNECTIONS_DEFAULT,
						   .requests_a_second = REQUESTS_DEFAULT };

	server->settings.audit_level = AUDIT_DETAIL_EFFECTS;

	int first = options_parse(groups, argc, argv, OPTIONS_ANYWHERE, error);

	if (first <= 0)
		return first == OPTIONS_HELP ? help_print() : first;
	/* The one operand is the verb. */
	if (first + 1 < argc)
		return error_raise(error, ERROR_INVALID, "serve: unexpected \"%s\"",
				   argv[first + 1]);
	server->host = (struct sandbox_host){
		.root = inherited.root ?: oci_state_default_root(),
		.data_root = inherited.data_root ?: home_default_root(inherited.root),
		.warn = report_warning,
	};
	if (!server->host.root || !server->host.data_root)
		return -ENOMEM;

	int result = report_open(inherited.log, inherited.log_format, inherited.debug, error);

	result = result ?: options_check(&server->options, error);
	result = result
			 ?: endpoint_parse(server->options.listen ?: LISTEN_DEFAULT,
					   &server->endpoint, error);
	return result ?: settings_resolve(&server->settings, OVERLAY_DISK, error) ?: 1;
}

/* The lock lasts as long as the process. */
static int folder_take(struct server *server, struct error *error)
{
	AUTO(free) char *path = oci_path_join(server->host.data_root, "serve");
	int result = path ? hostfile_make_folders(path, S_IRWXU) : -ENOMEM;

	if (result < 0)
		return error_wrap(error, result, "cannot make %s/serve", server->host.data_root);

	int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	server->folder = folder < 0 ? NULL : realpath(path, NULL);
	if (!server->folder)
		return error_errno(error, "%s", path);
	if (flock(folder, LOCK_EX | LOCK_NB) < 0)
		return error_raise(error, ERROR_EXISTS,
				   "another server is using %s; give this one its own --data-root",
				   path);
	return 0;
}

static int names_settle(struct server *server)
{
	struct ip_endpoint reached = server->endpoint;
	char text[IP_TEXT_SIZE];

	if (ip_is_unspecified(&reached.address))
		reached.address = ip_is_v4(&reached.address) ? ipv4_loopback : ipv6_loopback;
	server->domain = server->options.domain;
	if (!server->domain && asprintf(&server->domain, "localhost:%u", reached.port) < 0)
		return -ENOMEM;
	return asprintf(&server->url, "http%s://%s", server->options.certificate ? "s" : "",
			ip_endpoint_format(&reached, text)) < 0
		       ? -ENOMEM
		       : 0;
}

int server_open(struct server *server, struct error *error)
{
	int result = folder_take(server, error) ?: names_settle(server);

	if (result < 0)
		return result;

	AUTO(free) char *own_key_file = server_path(server, "key");
	const char *key_file = server->options.key_file ?: own_key_file;

	result = key_file ? key_obtain(key_file, &server->key, error) : -ENOMEM;
	result = result ?: defaults_impose(server, error) ?: terms_check_server(server, error);
	return result ?: sandbox_host_pin(&server->host, error);
}
