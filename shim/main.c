/* containerd-shim-picket-v1: how containerd runs Picket, as the runtime io.containerd.picket.v1.
 *
 * containerd runs this in a container's bundle, with one of two verbs. `start` leaves a server
 * behind, or finds the one that the container's pod has already, and prints its address. `delete`
 * removes whatever is left of the container, and is what cleans up after a server that was killed.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/hostfile.h"
#include "base/io.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/option.h"
#include "protocol/status.h"
#include "shim/bootstrap.h"
#include "shim/events.h"
#include "shim/local.h"
#include "shim/message.h"
#include "shim/rootfs.h"
#include "shim/runtime.h"
#include "shim/server.h"

#define ADDRESS_FILE "address" /* in the bundle; containerd reads it when it restarts */

struct arguments {
	char *namespace, *id, *address, *bundle;
	bool debug, info, version;
};

/* What `start` is told, by either protocol. */
struct start {
	const char *namespace, *id;
	const char *grpc_address, *ttrpc_address;
	const char *socket_folder;
};

#define FIELD(name) offsetof(struct arguments, name)

static const struct option_spec specs[] = {
	{ "namespace", 0, &option_string, FIELD(namespace), "NAME", "containerd's namespace" },
	{ "id", 0, &option_string, FIELD(id), "ID", "the container" },
	{ "address", 0, &option_string, FIELD(address), "PATH", "containerd's socket" },
	{ "bundle", 0, &option_string, FIELD(bundle), "DIR",
	  "the bundle, if not the current folder" },
	{ "publish-binary", 0, &option_ignored, 0, "PATH", NULL },
	{ "debug", 0, &option_flag, FIELD(debug), NULL, NULL },
	{ "info", 0, &option_flag, FIELD(info), NULL, "describe the runtime to containerd" },
	{ "version", 'v', &option_flag, FIELD(version), NULL, "print the version" },
	{ 0 },
};

/* The containers of a pod share a server, and so an address. */
static void spell_address(struct buffer *address, const struct start *start)
{
	AUTO(buffer_fini) struct buffer identity = { 0 };
	struct error ignored = { 0 };
	struct json *config = json_load("config.json", &ignored);
	const char *pod = json_string(
		json_get(json_get(config, "annotations"), "io.kubernetes.cri.sandbox-id"));

	buffer_printf(&identity, "%s/%s/%s", start->grpc_address, start->namespace,
		      pod ?: start->id);
	buffer_printf(address, LOCAL_SCHEME "%s/picket-%016" PRIx64 "%016" PRIx64,
		      start->socket_folder, hash_stable_bytes(identity.data, identity.size, 0),
		      hash_stable_bytes(identity.data, identity.size, 1));
	address->failed |= identity.failed;
	if (config)
		json_free(config);
}

/* containerd waits for the end of `start`'s output, and copies the FIFO `log` into its own. */
static int detach(void)
{
	AUTO(close) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	AUTO(close) int log = open("log", O_RDWR | O_NONBLOCK | O_CLOEXEC);

	if (setsid() < 0 || chdir("/") < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(null, STDOUT_FILENO) < 0 || dup2(log < 0 ? null : log, STDERR_FILENO) < 0)
		return -errno;
	signal(SIGPIPE, SIG_IGN);
	/* A service manager that stops containerd must not cost its containers their exit status.
	 */
	signal(SIGTERM, SIG_IGN);
	return 0;
}

static int serve(int listener, const char *path, const struct start *start, struct error *error)
{
	int result = detach();
	if (result == 0)
		result = loop_init();
	if (result < 0)
		return error_wrap(error, result, "starting the server");
	/* Workers are few and brief, and an arena for each would stay for the life of the pod. */
	mallopt(M_ARENA_MAX, 1);
	events_init(start->ttrpc_address, start->namespace);
	return server_run(listener, path, start->namespace, error);
}

static struct start start_of(const Wire__BootstrapParams *params, const struct arguments *arguments)
{
	if (!params)
		return (struct start){ arguments->namespace, arguments->id,
				       arguments->address ?: "", getenv("TTRPC_ADDRESS"),
				       LOCAL_FOLDER };
	return (struct start){ params->namespace_, params->id, params->grpc_address,
			       params->ttrpc_address,
			       params->socket_folder[0] ? params->socket_folder : LOCAL_FOLDER };
}

static int verb_start(const struct arguments *arguments, struct error *error)
{
	AUTO(message_free) Wire__BootstrapParams *params = bootstrap_read();
	AUTO(buffer_fini) struct buffer address = { 0 };
	struct start start = start_of(params, arguments);

	if (!start.namespace || !start.id || !start.ttrpc_address)
		return error_set(
			error, -EINVAL,
			"start needs -namespace, -id and TTRPC_ADDRESS: only containerd runs this");
	spell_address(&address, &start);

	int result = address.failed ? -ENOMEM : runtime_init_server(start.namespace, error);
	if (result < 0)
		return result;

	const char *path = address.data + strlen(LOCAL_SCHEME);
	(void)hostfile_make_folders(LOCAL_FOLDER, S_IRWXU);
	(void)hostfile_make_folders(start.socket_folder, S_IRWXU);
	AUTO(close) int listener = local_listen(path);
	if (listener < 0 && listener != -EADDRINUSE)
		return error_wrap(error, listener, "%s", path);
	result = hostfile_replace(ADDRESS_FILE, address.data, S_IRUSR | S_IWUSR);
	if (result < 0)
		return error_wrap(error, result, ADDRESS_FILE);

	pid_t server = listener >= 0 ? fork() : 1;
	if (server < 0)
		return error_errno(error, "fork");
	if (server == 0)
		return serve(listener, path, &start, error);
	return bootstrap_answer(params, address.data);
}

static void remove_dead_socket(void)
{
	AUTO(buffer_fini) struct buffer address = { 0 };

	if (io_read_file(AT_FDCWD, ADDRESS_FILE, &address) < 0 ||
	    address.size <= strlen(LOCAL_SCHEME))
		return;
	AUTO(close) int probe = local_dial(address.data);
	if (probe == -ECONNREFUSED)
		unlink(address.data + strlen(LOCAL_SCHEME));
}

static int print_deleted(void)
{
	AUTO(buffer_fini) struct buffer packed = { 0 };
	Wire__Timestamp now = message_time(clock_read(CLOCK_REALTIME));
	Wire__Deleted deleted = WIRE__DELETED__INIT;

	deleted.exit_status = STATUS_KILLED;
	deleted.exited_at = &now;
	message_pack(&deleted.base, &packed);
	return io_write_all(STDOUT_FILENO, packed.data, packed.size);
}

static int verb_delete(const struct arguments *arguments, struct error *error)
{
	AUTO(free) char *bundle = realpath(arguments->bundle ? arguments->bundle : ".", NULL);

	/* containerd removes the bundle only once the container has been deleted. */
	if (!bundle || chdir(bundle) < 0)
		return errno == ENOENT ? print_deleted() : error_errno(error, "the bundle");

	int result = runtime_init(arguments->namespace, error)
			     ?: runtime_delete(runtime_host(), arguments->id, error);

	rootfs_unmount(bundle);
	remove_dead_socket();
	return result < 0 ? result : print_deleted();
}

static int print_help(void)
{
	printf("Usage: containerd-shim-picket-v1 -namespace NAME -id ID start|delete\n\n"
	       "containerd runs this for the runtime io.containerd.picket.v1:\n"
	       "  ctr run --runtime io.containerd.picket.v1 --rm IMAGE ID COMMAND\n\nOptions:\n");
	options_print(specs, stdout);
	return 0;
}

static int run(struct arguments *arguments, int argc, char **argv, struct error *error)
{
	const struct option_group groups[] = { { specs, arguments }, { 0 } };

	int first = options_parse(groups, argc, argv, OPTIONS_ANYWHERE, error);
	if (first <= 0)
		return first == OPTIONS_HELP ? print_help() : first;
	if (arguments->version)
		return puts("containerd-shim-picket-v1 " PACKAGE_VERSION) < 0 ? -EIO : 0;
	if (arguments->info)
		return bootstrap_describe();

	const char *verb = first == argc - 1 ? argv[first] : "";
	if (strcmp(verb, "start") == 0)
		return verb_start(arguments, error);
	if (strcmp(verb, "delete") == 0 && arguments->namespace && arguments->id)
		return verb_delete(arguments, error);
	return error_set(error, -EINVAL,
			 "expected -namespace, -id, and start or delete; see --help");
}

int main(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	struct error error = { 0 };

	/* If it were ignored, no child's status could be collected. */
	signal(SIGCHLD, SIG_DFL);

	int result = run(&arguments, argc, argv, &error);
	if (result < 0)
		warnx("%s", error.text[0] ? error.text : strerror(-result));
	options_release(specs, &arguments);
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
