/* The methods of filesystem.Filesystem. */
#pragma once

#include "serve/daemon/rpc.h"

rpc_method filesystem_stat, filesystem_list, filesystem_make_folder, filesystem_move,
	filesystem_remove;

/* A stream. */
rpc_method watcher_stream;
#define WATCHER_PING "{\"keepalive\":{}}"

/* A watcher that is polled. It lasts until it is removed, its container ends or the server does. */
rpc_method watcher_create, watcher_poll, watcher_remove;
