/*
 * Makes guests trust the credential broker, and go on trusting what they did.
 *
 * The variables that name a file of certificates replace the system's store. So RELAY_TRUST_PATH
 * has the broker's CA and then the container's store. A process that came with such variables gets
 * numbered files: for each of those, the CA and what it named; and for the rest, the CA, the store
 * and all that they named. Processes that need the same certificates share a file.
 *
 * The files go in /dev, which is the sentry's memory even when the root is read-only. Each is the
 * CA, a line that divides it from the rest, and the rest; so a restore can put its new CA in.
 *
 * Java and apt read none of those variables. Each gets a file in its own format, and a variable
 * that leads it there.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/keystore.h"
#include "base/strv.h"
#include "kernel/scope.h"
#include "kernel/uio.h"
#include "net/egress/egress.h"
#include "net/egress/relay.h"
#include "vfs/context.h"
#include "vfs/file.h"
#include "vfs/open.h"

#define NUMBERED_FORMAT "/dev/picket-ca-%u.pem"
#define JAVA_STORE_PATH "/dev/picket-ca.jks"
#define JAVA_OPTION "-Djavax.net.ssl.trustStore=" JAVA_STORE_PATH
#define APT_CONFIG_PATH "/dev/picket-apt.conf"
#define APT_SETTING "Acquire::https::CAInfo \"" RELAY_TRUST_PATH "\";\n"
#define DIVIDER "# Above: Picket's broker. Below: the container's own.\n"

enum {
	STORE_SIZE_MAX = 4 * MIB,
	COPY_SIZE = 16 * KIB,
	TRUST_MODE = 0644,
	NUMBERED_MAX = 256,
	FOLDER_FILES_MAX = 1024,
};

/* Debian and Alpine; Fedora; SUSE; others. */
static const char *const stores[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

/* A guest may have put anything there, so it is opened only if it cannot make the reader wait. */
static int open_as(struct task *task, const char *name, mode_t type, struct file **file)
{
	AUTO(path_put) struct path path = { 0 };
	int result = path_lookup(task, AT_FDCWD, name, LOOKUP_FOLLOW, &path);

	if (result == 0 && (path_inode(&path)->attr.mode & S_IFMT) != type)
		return -EINVAL;
	return result ?: path_open(task, &path, O_RDONLY, file);
}

/* Reads as much as the buffer's limit lets it. */
static int text_read(struct task *task, const char *name, struct buffer *text)
{
	AUTO(file_put) struct file *file = NULL;
	int result = open_as(task, name, S_IFREG, &file);

	for (void *room; result == 0 && (room = buffer_reserve(text, COPY_SIZE));) {
		struct uio piece = uio_local(room, COPY_SIZE);
		long size = file_read(task, file, &piece);

		if (size <= 0)
			break;
		buffer_commit(text, size);
	}
	return result;
}

/* Adds those that are new. Any guest may read the copy, so a key in the same file stays out. */
static int certificates_add_file(struct task *task, const char *name, struct buffer *certificates)
{
	static const char last[] = "CERTIFICATE-----";
	AUTO(buffer_fini) struct buffer text = { .limit = STORE_SIZE_MAX };
	int result = text_read(task, name, &text);
	size_t known = certificates->size;

	for (const char *at = text.size ? text.data : ""; (at = strstr(at, "-----BEGIN ")); at++) {
		const char *end = strstr(at, "\n-----END ");
		const char *label_end = at + strcspn(at, "\r\n");

		if (!end)
			break;
		end += 1 + strcspn(end + 1, "\r\n");
		if (memmem(at, label_end - at, last, strlen(last)) &&
		    !(known && memmem(certificates->data, known, at, end - at))) {
			buffer_add(certificates, at, end - at);
			buffer_add_text(certificates, "\n");
		}
		at = end - 1;
	}
	return result;
}

struct listing {
	struct dir_context context;
	const char *folder;
	struct strv paths;
};

/* OpenSSL looks only at names such as 9d66eef0.0. */
static bool listing_add(struct dir_context *context, const char *name, UNUSED uint64_t ino,
			UNUSED unsigned type, UNUSED int64_t next)
{
	struct listing *listing = container_of(context, struct listing, context);
	AUTO(free) char *path = NULL;

	if (fnmatch("????????.[0-9]", name, 0) != 0)
		return true;
	if (listing->paths.count == FOLDER_FILES_MAX ||
	    asprintf(&path, "%s/%s", listing->folder, name) < 0) {
		path = NULL;
		return false;
	}
	return strv_add(&listing->paths, path) == 0;
}

/* `name` is a file, a folder, or nothing that can be read. */
static void certificates_add(struct task *task, const char *name, struct buffer *certificates)
{
	AUTO(file_put) struct file *folder = NULL;
	struct listing listing = { { listing_add, task }, name, { 0 } };

	if (certificates_add_file(task, name, certificates) != -EINVAL ||
	    open_as(task, name, S_IFDIR, &folder) < 0 || !folder->ops->iterate)
		return;
	folder->ops->iterate(folder, &listing.context);
	for (size_t i = 0; i < listing.paths.count; i++)
		certificates_add_file(task, listing.paths.items[i], certificates);
	strv_fini(&listing.paths);
}

static void certificates_add_store(struct task *task, struct buffer *certificates)
{
	for (size_t i = 0; i < ARRAY_SIZE(stores); i++)
		if (certificates_add_file(task, stores[i], certificates) == 0)
			return;
}

static int file_fill(struct task *task, const char *name, unsigned flags,
		     const struct buffer *contents)
{
	const struct open_request request = { O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | flags,
					      TRUST_MODE, 0 };
	AUTO(file_put) struct file *file = NULL;
	struct uio source = uio_local(contents->data, contents->size);
	int result =
		contents->failed ? -ENOMEM : path_open_at(task, AT_FDCWD, name, &request, &file);
	long written = result ?: file_write(task, file, &source);

	if (written < 0)
		return (int)written;
	return (size_t)written == contents->size ? 0 : -ENOSPC;
}

/* The process, which has not run yet, may be an ordinary user's or an exec that may write nothing.
 */
static int file_provide(struct task *task, const char *name, unsigned flags,
			const struct buffer *contents)
{
	struct cred *own = task->cred;
	struct cred *root = cred_new(0, 0);
	struct scope *scope = task->process->scope;
	mode_t umask = task->fs->umask;

	if (!root)
		return -ENOMEM;
	root->cap_effective = CRED_CAP(CAP_DAC_OVERRIDE);
	task->cred = root;
	task->fs->umask = 0;
	if (scope->exec_id)
		task->process->scope = scope->parent;

	int result = file_fill(task, name, flags, contents);
	task->process->scope = scope;
	task->fs->umask = umask;
	task->cred = own;
	cred_put(root);
	return result;
}

static int trust_write(struct task *task, const char *name, unsigned flags,
		       const char *certificates)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	buffer_add(&text, egress.authority.data, egress.authority.size);
	buffer_printf(&text, DIVIDER "%s", certificates);
	return file_provide(task, name, flags, &text);
}

static bool file_exists(struct task *task, const char *name)
{
	AUTO(path_put) struct path path = { 0 };

	return path_lookup(task, AT_FDCWD, name, 0, &path) != -ENOENT;
}

static void java_store_add(struct task *task, const char *folder, const char *name,
			   struct keystore *store)
{
	AUTO(buffer_fini) struct buffer path = { 0 };
	AUTO(buffer_fini) struct buffer bytes = { .limit = STORE_SIZE_MAX };

	buffer_printf(&path, "%s%s", folder, name);
	if (!path.failed && text_read(task, path.data, &bytes) == 0)
		keystore_add_store(store, bytes.data, bytes.size, RELAY_AUTHORITY_NAME);
}

/* Keeps what the file has, but for an earlier CA. A new one starts from Java's own store, or the
 * container's if there is no Java yet. */
static int java_store_write(struct task *task, const char *home)
{
	const char *const places[][2] = {
		{ "", JAVA_STORE_PATH },
		{ home, "/lib/security/cacerts" },
		{ home, "/jre/lib/security/cacerts" },
		{ "/etc/ssl/certs", "/java/cacerts" },
		{ "/etc/pki", "/java/cacerts" },
	};
	AUTO(buffer_fini) struct buffer text = { .limit = STORE_SIZE_MAX };
	AUTO(buffer_fini) struct buffer file = { 0 };
	struct keystore store = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(places) && !store.count; i++)
		if (places[i][0])
			java_store_add(task, places[i][0], places[i][1], &store);
	if (!store.count)
		certificates_add_store(task, &text);
	keystore_add_pem(&store, egress.authority.data ?: "");
	keystore_add_pem(&store, text.data ?: "");
	keystore_write(&store, &file);
	keystore_fini(&store);
	return file_provide(task, JAVA_STORE_PATH, O_TRUNC, &file);
}

/* Java takes the last of two options, so a store of the process's own choice stays in force. */
static int java_point(struct task *task, struct strv *environment)
{
	const char *own = strv_lookup(environment, "JAVA_TOOL_OPTIONS") ?: "";
	AUTO(buffer_fini) struct buffer options = { 0 };
	int result = file_exists(task, JAVA_STORE_PATH)
			     ? 0
			     : java_store_write(task, strv_lookup(environment, "JAVA_HOME"));

	if (result < 0 || strstr(own, JAVA_OPTION))
		return result;
	buffer_printf(&options, JAVA_OPTION "%s%s", *own ? " " : "", own);
	return options.failed ? -ENOMEM
			      : strv_assign(environment, "JAVA_TOOL_OPTIONS", options.data);
}

/* apt reads this file first, and then all that it would have. */
static int apt_point(struct task *task, struct strv *environment)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	if (strv_lookup(environment, "APT_CONFIG"))
		return 0;
	buffer_add_text(&text, APT_SETTING);
	return (file_exists(task, APT_CONFIG_PATH)
			? 0
			: file_provide(task, APT_CONFIG_PATH, O_TRUNC, &text))
		       ?: strv_assign(environment, "APT_CONFIG", APT_CONFIG_PATH);
}

/* Reads a numbered file, and returns what follows its divider; NULL if there is no such file. */
static const char *numbered_read(struct task *task, unsigned number, char name[static NAME_MAX],
				 struct buffer *text)
{
	snprintf(name, NAME_MAX, NUMBERED_FORMAT, number);
	if (text_read(task, name, text) == -ENOENT)
		return NULL;

	const char *divider = text->size ? strstr(text->data, DIVIDER) : NULL;
	return divider ? divider + strlen(DIVIDER) : "";
}

/* Finds or makes the numbered file for these certificates. */
static int numbered_provide(struct task *task, const struct buffer *certificates,
			    char name[static NAME_MAX])
{
	if (certificates->failed)
		return -EFBIG;
	for (unsigned number = 1; number <= NUMBERED_MAX; number++) {
		AUTO(buffer_fini) struct buffer text = { .limit = (size_t)2 * STORE_SIZE_MAX };
		const char *present = numbered_read(task, number, name, &text);
		int result =
			present ? -EEXIST : trust_write(task, name, O_EXCL, certificates->data);

		if (present && strcmp(present, certificates->data) == 0)
			return 0;
		if (result != -EEXIST)
			return result;
	}
	return -ENOSPC;
}

/* Stores the name of the variable in `entry`, if that points at the broker's file. */
static bool is_trust_variable(const char *entry, char key[static NAME_MAX])
{
	int length = (int)strcspn(entry, "=");

	snprintf(key, NAME_MAX, "%.*s", length, entry);
	return strcmp(entry + length, "=" RELAY_TRUST_PATH) == 0;
}

static int variable_keep(struct task *task, const char *key, const char *value,
			 struct strv *environment, struct buffer *all)
{
	AUTO(buffer_fini) struct buffer certificates = { .limit = STORE_SIZE_MAX };
	char name[NAME_MAX];

	certificates_add(task, value, &certificates);
	if (!certificates.size)
		return 0;
	certificates_add(task, value, all);
	return numbered_provide(task, &certificates, name) ?: strv_assign(environment, key, name);
}

/* A variable that was not set may outrank one that was, as CURL_CA_BUNDLE does SSL_CERT_FILE. */
static int other_variables_point(struct task *task, struct strv *environment, struct buffer *all)
{
	char key[NAME_MAX], name[NAME_MAX];

	certificates_add_store(task, all);

	int result = numbered_provide(task, all, name);
	for (size_t i = 0; result == 0 && i < environment->count; i++)
		if (is_trust_variable(environment->items[i], key))
			result = strv_assign(environment, key, name);
	return result;
}

static bool trust_is_installed(struct task *task)
{
	AUTO(buffer_fini) struct buffer text = { .limit = egress.authority.size + COPY_SIZE };

	text_read(task, RELAY_TRUST_PATH, &text);
	return text.size >= egress.authority.size &&
	       memcmp(text.data, egress.authority.data, egress.authority.size) == 0;
}

/* The broker may come to a sandbox that runs. Processes from before have neither a placeholder nor
 * the CA, so it would only break their connections to the host of a secret. Later ones need the
 * files. */
static int trust_catch_up(struct task *task, struct strv *environment)
{
	char key[NAME_MAX];
	bool trusts = false;

	for (size_t i = 0; i < environment->count; i++)
		trusts |= is_trust_variable(environment->items[i], key);
	task->process->scope->predates_broker = !trusts;
	if (!trusts)
		return 0;
	relay_channel_receive(&egress.channel);

	int result = egress.is_authority_late && !trust_is_installed(task)
			     ? relay_trust_install(task)
			     : 0;
	return result ?: java_point(task, environment) ?: apt_point(task, environment);
}

int relay_trust_keep(struct task *task, const struct strv *own, struct strv *environment)
{
	AUTO(buffer_fini) struct buffer all = { .limit = STORE_SIZE_MAX };
	const char *folder = strv_lookup(own, "SSL_CERT_DIR");
	bool is_brokered = false;
	char key[NAME_MAX];
	int result = trust_catch_up(task, environment);

	for (size_t i = 0; result == 0 && i < environment->count; i++) {
		if (!is_trust_variable(environment->items[i], key))
			continue;

		const char *value = strv_lookup(own, key) ?: "";

		is_brokered |= strcmp(value, RELAY_TRUST_PATH) != 0;
		if (*value && strcmp(value, RELAY_TRUST_PATH) != 0)
			result = variable_keep(task, key, value, environment, &all);
	}
	if (is_brokered && folder)
		certificates_add(task, folder, &all);
	return result < 0 || !all.size ? result : other_variables_point(task, environment, &all);
}

int relay_trust_install(struct task *task)
{
	AUTO(buffer_fini) struct buffer store = { .limit = STORE_SIZE_MAX };
	char name[NAME_MAX];

	certificates_add_store(task, &store);

	int result = trust_write(task, RELAY_TRUST_PATH, O_TRUNC, store.size ? store.data : "");

	if (result == 0 && file_exists(task, JAVA_STORE_PATH))
		result = java_store_write(task, NULL);
	/* These were made before the CA was known, or by the sandbox that a snapshot came from. */
	for (unsigned number = 1; result == 0 && number <= NUMBERED_MAX; number++) {
		AUTO(buffer_fini) struct buffer text = { .limit = (size_t)2 * STORE_SIZE_MAX };
		const char *certificates = numbered_read(task, number, name, &text);

		if (!certificates)
			break;
		result = trust_write(task, name, O_TRUNC, certificates);
	}
	return result;
}
