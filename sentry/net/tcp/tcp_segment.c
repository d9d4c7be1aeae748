/* The TCP header and its options, in both directions. */
#include "net/tcp/tcp.h"

#define HEADER_UNIT 4
#define OPTIONS_MAX 40
#define OPTION_PREFIX 2 /* its kind and its length */
#define SACK_BLOCK_SIZE 8

struct header_space {
	struct tcphdr fixed;
	uint8_t options[OPTIONS_MAX];
};

/* An option of the wrong length is ignored. */
static void parse_option(struct segment *segment, uint8_t kind, struct reader value)
{
	size_t length = OPTION_PREFIX + value.left;

	if (kind == TCPOPT_MAXSEG && length == TCPOLEN_MAXSEG) {
		segment->mss = reader_be16(&value);
	} else if (kind == TCPOPT_WINDOW && length == TCPOLEN_WINDOW) {
		segment->has_window_shift = true;
		segment->window_shift = reader_u8(&value);
	} else if (kind == TCPOPT_SACK_PERMITTED && length == TCPOLEN_SACK_PERMITTED) {
		segment->sack_permitted = true;
	} else if (kind == TCPOPT_TIMESTAMP && length == TCPOLEN_TIMESTAMP) {
		segment->has_timestamp = true;
		segment->timestamp = reader_be32(&value);
		segment->timestamp_echo = reader_be32(&value);
	} else if (kind == TCPOPT_SACK && value.left % SACK_BLOCK_SIZE == 0) {
		while (value.left > 0 && segment->sack_count < TCP_SACK_BLOCKS_MAX) {
			struct sequence_range *block = &segment->sacks[segment->sack_count++];

			block->start = reader_be32(&value);
			block->end = reader_be32(&value);
		}
	}
}

static bool parse_options(struct segment *segment, struct reader options)
{
	while (options.left > 0 && !options.failed) {
		uint8_t kind = reader_u8(&options);

		if (kind == TCPOPT_EOL)
			break;
		if (kind == TCPOPT_NOP)
			continue;

		size_t length = reader_u8(&options);
		if (length < OPTION_PREFIX || length - OPTION_PREFIX > options.left)
			return false;
		parse_option(segment, kind, reader_slice(&options, length - OPTION_PREFIX));
	}
	return !options.failed;
}

bool segment_parse(const struct packet *packet, struct segment *segment)
{
	struct reader bytes = packet->payload;
	struct tcphdr header;

	if (!reader_copy(&bytes, &header, sizeof(header)) || !ip_checksum_ok(packet) ||
	    (size_t)header.th_off * HEADER_UNIT < sizeof(header))
		return false;

	struct reader options =
		reader_slice(&bytes, (size_t)header.th_off * HEADER_UNIT - sizeof(header));
	*segment = (struct segment){
		.local = { packet->destination, ntohs(header.th_dport) },
		.remote = { packet->source, ntohs(header.th_sport) },
		.sequence = ntohl(header.th_seq),
		.ack = ntohl(header.th_ack),
		.flags = header.th_flags,
		.window = ntohs(header.th_win),
		.data = bytes,
	};
	return parse_options(segment, options);
}

/* Pads in front, so that every option ends on a boundary. */
static uint8_t *put_option(uint8_t *next, uint8_t kind, const void *value, size_t size)
{
	size_t length = OPTION_PREFIX + size;

	for (size_t padded = length; padded % HEADER_UNIT != 0; padded++)
		*next++ = TCPOPT_NOP;
	*next++ = kind;
	*next++ = (uint8_t)length;
	return mempcpy(next, value, size);
}

static uint8_t *put_options(uint8_t *next, const struct segment *segment)
{
	uint32_t stamps[] = { htonl(segment->timestamp), htonl(segment->timestamp_echo) };
	struct sequence_range blocks[TCP_SACK_BLOCKS_MAX];
	uint16_t mss = htons(segment->mss);

	if (segment->mss)
		next = put_option(next, TCPOPT_MAXSEG, &mss, sizeof(mss));
	if (segment->has_window_shift)
		next = put_option(next, TCPOPT_WINDOW, &segment->window_shift, 1);
	if (segment->sack_permitted)
		next = put_option(next, TCPOPT_SACK_PERMITTED, "", 0);
	if (segment->has_timestamp)
		next = put_option(next, TCPOPT_TIMESTAMP, stamps, sizeof(stamps));
	if (segment->sack_count == 0)
		return next;

	for (size_t i = 0; i < segment->sack_count; i++)
		blocks[i] = (struct sequence_range){ htonl(segment->sacks[i].start),
						     htonl(segment->sacks[i].end) };
	return put_option(next, TCPOPT_SACK, blocks, segment->sack_count * SACK_BLOCK_SIZE);
}

void segment_send(const struct segment *segment, const struct iovec *payload, size_t mss)
{
	struct header_space header = { .fixed = {
					       .th_sport = htons(segment->local.port),
					       .th_dport = htons(segment->remote.port),
					       .th_seq = htonl(segment->sequence),
					       .th_ack = htonl(segment->ack),
					       .th_flags = segment->flags,
					       .th_win = htons(segment->window),
				       } };
	size_t size = (size_t)(put_options(header.options, segment) - (uint8_t *)&header);
	struct outgoing outgoing = {
		.source = segment->local.address,
		.destination = segment->remote.address,
		.protocol = IPPROTO_TCP,
		.dont_fragment = true,
		.header = &header,
		.header_size = size,
		.checksum_offset = offsetof(struct tcphdr, th_sum),
		.segment_size = mss,
	};

	header.fixed.th_off = size / HEADER_UNIT;
	if (payload)
		memcpy(outgoing.payload, payload, sizeof(outgoing.payload));
	packet_counters.tcp_sent++;
	packet_counters.tcp_resets_sent += (segment->flags & TH_RST) != 0;
	ip_output(&outgoing);
}
