/* What the socket tests share. They use loopback only. */
#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "harness.h"

#define PATIENCE_MS 5000

/* An address together with its size, ready to be spread over two arguments with AT(). */
struct place {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_storage storage;
	};
	socklen_t size;
};

#define AT(place) &(place).any, (place).size

static inline struct place place_of(const char *text, int port)
{
	struct place place = { .v4 = { AF_INET, htons(port) }, .size = sizeof(place.v4) };

	if (inet_pton(AF_INET, text, &place.v4.sin_addr) == 1)
		return place;
	place = (struct place){ .v6 = { AF_INET6, htons(port) }, .size = sizeof(place.v6) };
	CHECK_EQ(inet_pton(AF_INET6, text, &place.v6.sin6_addr), 1);
	return place;
}

static inline struct place name_of(int fd)
{
	struct place place = { .size = sizeof(place.storage) };

	CHECK_OK(getsockname(fd, &place.any, &place.size));
	return place;
}

static inline int port_of(int fd)
{
	return ntohs(name_of(fd).v4.sin_port);
}

static inline int bound_socket(const char *text, int type)
{
	struct place place = place_of(text, 0);
	int fd = CHECK_OK(socket(place.any.sa_family, type, 0));

	CHECK_OK(bind(fd, AT(place)));
	return fd;
}

static inline void set_option(int fd, int level, int name, int value)
{
	CHECK_OK(setsockopt(fd, level, name, &value, sizeof(value)));
}

static inline int get_option(int fd, int level, int name)
{
	int value = -1;
	socklen_t size = sizeof(value);

	CHECK_OK(getsockopt(fd, level, name, &value, &size));
	return value;
}

static inline int ask(int fd, unsigned long request)
{
	int answer = -1;

	CHECK_OK(ioctl(fd, request, &answer));
	return answer;
}

/* Waits for one of `wanted`, unless that is 0, and returns all the usual events that hold. */
static inline int events_of(int fd, short wanted)
{
	struct pollfd entry = { fd, wanted, 0 };

	if (wanted)
		CHECK_EQ(poll(&entry, 1, PATIENCE_MS), 1);
	entry.events = POLLIN | POLLOUT | POLLPRI | POLLRDHUP;
	CHECK_OK(poll(&entry, 1, 0));
	return entry.revents;
}

static inline void say(int fd, const char *text)
{
	CHECK_EQ(send(fd, text, strlen(text), 0), strlen(text));
}

/* The text lasts until the next call. */
static inline const char *hear(int fd, int flags)
{
	static char text[256];

	text[CHECK_OK(recv(fd, text, sizeof(text) - 1, flags))] = '\0';
	return text;
}

/* Sends a pattern from a child in uneven pieces, and checks that it arrives whole. */
static inline void check_bulk_transfer(int from, int to)
{
	enum {
		TOTAL = 12 << 20,
		PERIOD = 251,
		PIECE_MAX = 300000
	};
	static unsigned char bytes[PIECE_MAX + PERIOD];
	pid_t child = CHECK_OK(fork());
	long done = 0;
	long size;

	if (child == 0) {
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = i % PERIOD;
		for (; done < TOTAL; done += size) {
			size = 1 + (done * 7 + 12345) % PIECE_MAX;
			size = size < TOTAL - done ? size : TOTAL - done;
			CHECK_EQ(write(from, bytes + done % PERIOD, size), size);
		}
		_exit(0);
	}
	close(from);
	while ((size = CHECK_OK(read(to, bytes, 1 + (done * 3 + 999) % PIECE_MAX))) > 0)
		for (long i = 0; i < size; i++, done++)
			CHECK(bytes[i] == done % PERIOD);
	CHECK_EQ(done, TOTAL);
	CHECK_EQ(child_status(child), 0);
}
