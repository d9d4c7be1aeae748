/*
 * Makes guests trust the credential broker. The variables that name a file of certificates replace
 * the system's store, so the file has the broker's CA and then the container's own store.
 * It goes in /dev, which is the sentry's memory even when the root is read-only.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "kernel/uio.h"
#include "net/egress/egress.h"
#include "vfs/context.h"
#include "vfs/file.h"
#include "vfs/open.h"

enum {
	STORE_SIZE_MAX = 4 * MIB,
	COPY_SIZE = 16 * KIB,
	TRUST_MODE = 0644,
};

/* Debian and Alpine; Fedora; SUSE; others. */
static const char *const stores[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

static int trust_append(struct task *task, struct file *trust, void *bytes, size_t size)
{
	struct uio source = uio_local(bytes, size);
	long written = file_write(task, trust, &source);

	if (written < 0)
		return (int)written;
	return (size_t)written == size ? 0 : -ENOSPC;
}

static int store_copy(struct task *task, const char *name, struct file *trust)
{
	const struct open_request request = { .flags = O_RDONLY | O_NONBLOCK };
	AUTO(file_put) struct file *store = NULL;
	char bytes[COPY_SIZE];
	int result = 0;

	if (path_open_at(task, AT_FDCWD, name, &request, &store) < 0 || file_type(store) != S_IFREG)
		return -ENOENT;
	for (size_t total = 0; !result && total < STORE_SIZE_MAX; total += sizeof(bytes)) {
		struct uio piece = uio_local(bytes, sizeof(bytes));
		long size = file_read(task, store, &piece);

		if (size <= 0)
			break;
		result = trust_append(task, trust, bytes, (size_t)size);
	}
	return result;
}

/* The process may be an ordinary user's, who cannot write to /dev. */
static int trust_create(struct task *task, struct file **trust)
{
	const struct open_request request = { O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, TRUST_MODE,
					      0 };
	struct cred *own = task->cred;
	struct cred *root = cred_new(0, 0);
	mode_t umask = task->fs->umask;

	if (!root)
		return -ENOMEM;
	root->cap_effective = CRED_CAP(CAP_DAC_OVERRIDE);
	task->cred = root;
	task->fs->umask = 0;

	int result = path_open_at(task, AT_FDCWD, RELAY_TRUST_PATH, &request, trust);
	task->fs->umask = umask;
	task->cred = own;
	cred_put(root);
	return result;
}

int relay_trust_install(struct task *task)
{
	AUTO(file_put) struct file *trust = NULL;
	int result = trust_create(task, &trust);

	if (!result)
		result = trust_append(task, trust, egress.authority.data, egress.authority.size);
	if (result < 0)
		return result;
	result = -ENOENT;
	for (size_t i = 0; result == -ENOENT && i < ARRAY_SIZE(stores); i++)
		result = store_copy(task, stores[i], trust);
	return result == -ENOENT ? 0 : result;
}
