/* Decides whom a request is for, and whether it may ask. One port serves them all. */
#pragma once

#include "serve/http/request.h"

request_handler router_handle;
