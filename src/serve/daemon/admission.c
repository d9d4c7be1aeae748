/* Who may use /files. A signature is "v1_" and the SHA-256, in Base64 with no padding, of
 * PATH:OPERATION:USER:TOKEN[:EXPIRY]. */
#include "serve/core/life.h"
#include "serve/daemon/base64.h"
#include "serve/daemon/daemon.h"
#include "serve/daemon/fault.h"
#include "serve/daemon/transfer.h"

#include <openssl/sha.h>
#include <time.h>

#define SIGNATURE_PREFIX "v1_"

/* Each is NULL if the query lacks it. */
struct claim {
	const char *path, *user, *signature, *expiry;
	const char *operation;
};

static struct claim claim_of(const struct request *request, const char *operation)
{
	return (struct claim){ request_query(request, "path"), request_query(request, "username"),
			       request_query(request, "signature"),
			       request_query(request, "signature_expiration"), operation };
}

static bool is_signed_by(const struct instance *instance, const struct claim *claim)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	AUTO(buffer_fini) struct buffer expected = { 0 };
	unsigned char digest[SHA256_DIGEST_LENGTH];

	buffer_printf(&text, "%s:%s:%s:%s", claim->path ?: "", claim->operation, claim->user ?: "",
		      instance->token);
	if (claim->expiry)
		buffer_printf(&text, ":%s", claim->expiry);
	if (text.failed || !SHA256((const unsigned char *)text.data, text.size, digest))
		return false;
	buffer_add_text(&expected, SIGNATURE_PREFIX);
	base64_add(&expected, digest, sizeof(digest));
	if (expected.failed)
		return false;
	expected.data[strcspn(expected.data, "=")] = '\0';
	return token_matches(expected.data, claim->signature);
}

static bool has_expired(const char *expiry)
{
	char *end;

	return expiry && (strtoll(expiry, &end, DECIMAL) < time(NULL) || *end);
}

bool daemon_is_signed(const struct request *request, const struct instance *instance)
{
	bool writes = strcmp(request->method, MHD_HTTP_METHOD_POST) == 0;
	struct claim claim = claim_of(request, writes ? "write" : "read");

	return claim.signature && is_signed_by(instance, &claim) && !has_expired(claim.expiry);
}

static int check_signature(struct request *request, const struct claim *claim, struct error *error)
{
	/* Anyone may ask, so the hashing is not done under the table's lock. */
	AUTO(instance_list_fini) struct instance_list all = { 0 };
	struct instance *signer = NULL;

	if (!request->instance && instances_list(&all) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < all.count && !signer; i++)
		signer = is_signed_by(all.items[i], claim) ? all.items[i] : NULL;
	if (request->instance ? !is_signed_by(request->instance, claim) : !signer)
		return error_set(error, -EUNAUTHENTICATED, "invalid signature");
	if (has_expired(claim->expiry))
		return error_set(error, -EUNAUTHENTICATED, "signature is already expired");
	return signer ? instance_enter(request, signer, STANDING_VISITOR, error) : 0;
}

static int check_right(struct request *request, const struct claim *claim, struct error *error)
{
	if (request->instance &&
	    token_matches(request->instance->token, request_header(request, "X-Access-Token")))
		return 0;
	if (!claim->signature || strlen(claim->user ?: "") + strlen(claim->expiry ?: "") > PATH_MAX)
		return error_set(
			error, -EUNAUTHENTICATED,
			"X-Access-Token is missing, or is not this sandbox's, and there is no valid signature");
	return check_signature(request, claim, error);
}

int transfer_admit(struct request *request, const char *operation, struct visit *visit, char **path,
		   struct error *error)
{
	struct claim claim = claim_of(request, operation);
	int result = claim.path && strlen(claim.path) >= PATH_MAX
			     ? fault_on_file(-ENAMETOOLONG, claim.path, error)
			     : check_right(request, &claim, error);

	result = result ?: actor_find(&visit->actor, request, claim.user, error);
	if (result < 0 || !claim.path || !*claim.path)
		return result;
	return actor_resolve(&visit->actor, claim.path, path, error);
}
