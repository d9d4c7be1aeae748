#include "broker/trust.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/auto.h"
#include "base/io.h"
#include "broker/authority.h"
#include "protocol/relay.h"

DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(X509 *, X509_free)

int trust_add_host(SSL_CTX *context, struct error *error)
{
	const char *file = getenv(X509_get_default_cert_file_env());

	if (file && *file && access(file, R_OK) < 0)
		return error_errno(error, "broker: %s: %s", X509_get_default_cert_file_env(), file);
	if (!SSL_CTX_set_default_verify_paths(context))
		return error_set(error, -EIO, "broker: cannot read the host's trust store");
	return 0;
}

int trust_add_file(SSL_CTX *context, const char *path, struct buffer *pem, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { .limit = RELAY_CERTIFICATES_MAX };
	int result = io_read_file(AT_FDCWD, path, &text);

	if (result < 0)
		return error_wrap(error, result, "--ca %s", path);

	AUTO(BIO_free) BIO *source = BIO_new_mem_buf(text.data ?: "", (int)text.size);
	size_t count = 0;

	ERR_clear_error();
	for (; source; count++) {
		AUTO(X509_free) X509 *certificate = PEM_read_bio_X509(source, NULL, NULL, NULL);

		if (!certificate)
			break;
		if (!X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate) ||
		    !certificate_append(certificate, pem))
			return error_set(error, -E2BIG, "--ca %s: too many certificates", path);
	}

	bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
	ERR_clear_error();
	if (!is_at_end)
		return error_set(error, -EINVAL, "--ca %s: certificate %zu is damaged", path,
				 count + 1);
	if (!count)
		return error_set(
			error, -EINVAL,
			"--ca %s: it holds no certificate in PEM; `openssl x509 -inform DER` converts one",
			path);
	return 0;
}
