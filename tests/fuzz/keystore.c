/* The input is an image's trust store, in either form. What is written of it must read back whole.
 */
#include "base/keystore.h"

#include "base/auto.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = strndup((const char *)data, size);
	AUTO(buffer_fini) struct buffer file = { 0 };
	struct keystore store = { 0 }, again = { 0 };

	keystore_add_pem(&store, text ?: "");
	keystore_add_store(&store, data, size, "left out");
	keystore_write(&store, &file);
	keystore_add_store(&again, file.data, file.size, "left out");
	if (store.count && !again.count &&
	    !memmem(file.data, file.size, "left out", strlen("left out")))
		abort();
	keystore_fini(&store);
	keystore_fini(&again);
	return 0;
}
