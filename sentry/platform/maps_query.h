/* Asking a host process's /proc/PID/maps about one address: the host's struct procmap_query and
 * PROCMAP_QUERY, which came with Linux 6.11. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#define MAPS_QUERY_SHARED 0x08 /* in `flags` */

struct maps_query {
	uint64_t size, query_flags, address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t device_major, device_minor;
	uint32_t name_size, build_id_size;
	uint64_t name, build_id;
};

#define MAPS_QUERY_REQUEST _IOWR('f', 17, struct maps_query)
