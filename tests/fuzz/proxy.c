/* The values of --proxy, --no-proxy and --socket. What is shown of a proxy names the same one. */
#include "policy/proxy.h"

#include <stdlib.h>

#include "base/auto.h"
#include "policy/host_socket.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_proxy(const char *text, const struct proxy *proxy)
{
	AUTO(free) char *shown = proxy_without_login(text);
	AUTO(buffer_fini) struct buffer field = { 0 };
	struct proxy again;

	if (!shown || proxy_parse(shown, &again, &(struct error){ 0 }) < 0 ||
	    strcmp(again.host, proxy->host) != 0 || again.port != proxy->port ||
	    strcmp(again.login, proxy->login[0] ? "***:" : "") != 0)
		abort();
	proxy_add_authorization(proxy, &field);
	if (field.size && strcspn(field.data, "\r\n") != field.size - strlen("\r\n"))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = strndup((const char *)data, size);
	struct host_socket socket;
	struct proxy proxy;

	if (!text)
		return 0;
	if (proxy_parse(text, &proxy, &(struct error){ 0 }) == 0)
		check_proxy(text, &proxy);
	if (proxy_exceptions_check(text, &(struct error){ 0 }) == 0)
		proxy_exceptions_cover(
			&(struct strv){ .items = (char *[]){ text, NULL }, .count = 1 },
			"a.example", &ipv4_loopback, PORT_HTTPS);
	if (host_socket_parse(text, &socket, &(struct error){ 0 }) == 0 && socket.guest[0] != '/')
		abort();
	return 0;
}
