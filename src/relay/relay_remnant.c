/*
 * What is left of outbound streams that have ended.
 *
 * The host goes on sending from a closed socket for as long as the peer is slow, and so does the
 * broker from its own, beyond anyone's reach. A rule may be revoked meanwhile. So a socket that has
 * bytes to send is held until they have gone.
 */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "relay/relay_core.h"

#define REVIEW_INTERVAL (100 * NS_PER_MS)

struct remnant {
	struct list link;
	int server, broker;
	struct ip_endpoint peer;
	struct egress_site site;
	size_t unsent;
	int64_t progress_at;
};

static struct list remnants = LIST_INIT(remnants);
static size_t remnant_count;
static struct timer review;

void socket_sever(int fd)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

	(void)connect(fd, &nowhere, sizeof(nowhere));
}

static size_t queued(int fd)
{
	int size = 0;

	return fd >= 0 && ioctl(fd, SIOCOUTQ, &size) == 0 ? (size_t)size : 0;
}

/* The count is stale once a connection is dead, and includes a FIN. */
static size_t unsent_of(int server, int broker)
{
	size_t unsent = MAX(queued(server), 1) - 1 + queued(broker);
	struct tcp_info info = { .tcpi_state = TCP_CLOSE };

	if (unsent)
		getsockopt(server, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return info.tcpi_state == TCP_CLOSE ? 0 : unsent;
}

static void remnant_free(struct remnant *remnant, bool sever)
{
	if (sever)
		socket_sever(remnant->server);
	fd_close(&remnant->server);
	fd_close(&remnant->broker);
	list_remove(&remnant->link);
	remnant_count--;
	free(remnant);
}

static void remnants_review(struct timer *timer)
{
	int64_t now = clock_now();

	list_for_each_safe(struct remnant, remnant, &remnants, link) {
		size_t unsent = unsent_of(remnant->server, remnant->broker);

		if (unsent != remnant->unsent)
			remnant->progress_at = now;
		remnant->unsent = unsent;
		if (!unsent || now - remnant->progress_at > RELAY_ORPHAN_PATIENCE)
			remnant_free(remnant, unsent);
	}
	if (remnant_count)
		timer_arm(timer, now + REVIEW_INTERVAL, remnants_review);
}

/* The broker may have read bytes that it has yet to write, so its remnants always wait a turn. */
void remnant_keep(int server, int broker, const struct ip_endpoint *peer,
		  const struct egress_site *site)
{
	struct remnant *remnant =
		broker >= 0 || unsent_of(server, broker) ? malloc(sizeof(*remnant)) : NULL;

	if (!remnant) {
		fd_close(&server);
		fd_close(&broker);
		return;
	}
	/* To the other end, this is as good as a close. */
	shutdown(broker >= 0 ? broker : server, SHUT_RDWR);
	*remnant = (struct remnant){ .server = server,
				     .broker = broker,
				     .peer = *peer,
				     .site = *site,
				     .progress_at = clock_now() };
	list_append(&remnants, &remnant->link);
	remnant_count++;
	if (!review.armed)
		timer_arm(&review, clock_now() + REVIEW_INTERVAL, remnants_review);
}

size_t remnants_count(void)
{
	return remnant_count;
}

void remnants_cut_revoked(void)
{
	list_for_each_safe(struct remnant, remnant, &remnants, link)
		if (!egress_still_allows(&relay.scope, &relay.view, &remnant->peer, &remnant->site))
			remnant_free(remnant, true);
}
