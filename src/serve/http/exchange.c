#include "serve/http/exchange.h"

#include "serve/http/listener.h"

/* The time that a handler takes is not the client's silence. */
void exchange_resume(struct exchange *exchange)
{
	struct MHD_Connection *connection = exchange->request.connection;

	MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
	if (!coroutine_resume(exchange->handler))
		exchange->wait = WAITS_FOR_NOTHING;
	MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, SILENCE_SECONDS);
}

int exchange_wait(struct exchange *exchange, enum exchange_wait wait)
{
	if (exchange->client_is_gone)
		return -EPIPE;
	exchange->wait = wait;
	coroutine_yield(exchange->handler);
	return exchange->client_is_gone ? -EPIPE : 0;
}
