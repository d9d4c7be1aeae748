/* Passes a request on to a port of its sandbox, and the answer back. WebSocket too. */
#pragma once

#include "serve/http/request.h"

#define TRAFFIC_TOKEN_HEADER "E2B-Traffic-Access-Token"

/* The request has entered its instance. */
int proxy_handle(struct request *request, uint16_t port, struct error *error);
