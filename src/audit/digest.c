#include "audit/digest.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "audit/describe.h"
#include "base/auto.h"
#include "base/visible.h"

enum {
	BEGAN_LENGTH = sizeof("2026-01-02T03:04:05") - 1
};

void digest_init(struct digest *digest)
{
	*digest = (struct digest){ .first_time = -1, .last_time = -1 };
	lineage_init(&digest->lineage);
	tally_init(&digest->names);
	tally_init(&digest->ports);
	for (size_t topic = 0; topic < DIGEST_TOPIC_COUNT; topic++)
		tally_init(&digest->topics[topic]);
}

void digest_fini(struct digest *digest)
{
	buffer_fini(&digest->container);
	buffer_fini(&digest->began);
	buffer_fini(&digest->reason);
	buffer_fini(&digest->scratch);
	lineage_fini(&digest->lineage);
	tally_fini(&digest->names);
	tally_fini(&digest->ports);
	for (size_t topic = 0; topic < DIGEST_TOPIC_COUNT; topic++)
		tally_fini(&digest->topics[topic]);
}

static const struct {
	const char *title, *key;
	bool is_optional;
} topics[DIGEST_TOPIC_COUNT] = {
	[DIGEST_REFUSALS] = { "Refusals", "refusals", false },
	[DIGEST_LIMITS] = { "Limits reached", "limits", true },
	[DIGEST_COMMANDS] = { "Commands run", "commands", false },
	[DIGEST_FILES] = { "Files changed", "files", false },
	[DIGEST_HOSTS] = { "Hosts contacted", "hosts", false },
	[DIGEST_REQUESTS] = { "HTTP requests", "requests", true },
	[DIGEST_LISTENING] = { "Listening on", "listening", true },
	[DIGEST_VISITORS] = { "Reached from", "inbound", true },
	[DIGEST_UNSUPPORTED] = { "Unsupported calls", "unsupported", true },
	[DIGEST_PROBES] = { "Harmless probes", "probes", true },
};

const char *digest_title(enum digest_topic topic)
{
	return topics[topic].title;
}

const char *digest_key(enum digest_topic topic)
{
	return topics[topic].key;
}

bool digest_shows(const struct digest *digest, enum digest_topic topic)
{
	return !topics[topic].is_optional || digest->topics[topic].by_text.count;
}

/* The scratch buffer, holding `text` made visible. */
static struct buffer *scratch(struct digest *digest, const char *text)
{
	buffer_clear(&digest->scratch);
	visible_add_text(&digest->scratch, text);
	return &digest->scratch;
}

/* Counts what the scratch buffer holds. */
static void count(struct digest *digest, struct tally *tally, const char *note)
{
	struct tally_row *row = tally_row(tally, &digest->scratch);

	if (row) {
		row->count++;
		tally_note(row, tally_shorten(scratch(digest, note)));
	}
}

/* Libraries try these on their own, and do without them unnoticed. */
static bool is_probe(const struct entry *entry)
{
	static const char *const probes[] = { "rseq",	       "pkey_alloc",	"map_shadow_stack",
					      "mseal",	       "get_mempolicy", "mbind",
					      "set_mempolicy", "statmount",	"listmount" };

	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		if (strcmp(entry->syscall, probes[i]) == 0)
			return true;
	return false;
}

static void add_refusal(struct digest *digest, const struct entry *entry)
{
	describe_target(scratch(digest, ""), entry);
	if (strcmp(entry->verdict, "deny") == 0)
		count(digest, &digest->topics[DIGEST_REFUSALS], entry->rule);
	else
		count(digest, &digest->topics[is_probe(entry) ? DIGEST_PROBES : DIGEST_UNSUPPORTED],
		      entry->comm);
}

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Opening /dev/null or a terminal to write changes no file. A path that is recorded as it was
 * spelled may lead out of /dev again. */
static bool is_device_use(const struct entry *entry, const char *path)
{
	if (starts_with(entry->syscall, "unlink") || starts_with(entry->syscall, "rename") ||
	    strcmp(entry->syscall, "rmdir") == 0)
		return false;
	return starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/") &&
	       !strstr(path, "/fd/") && !strstr(path, "/../");
}

static void add_change(struct digest *digest, const struct entry *entry)
{
	for (const struct json *path = entry->paths ? entry->paths->first : NULL; path;
	     path = path->next) {
		if (path->text && !is_device_use(entry, path->text)) {
			struct buffer *text = scratch(digest, path->text);

			while (text->size > 1 && text->data[text->size - 1] == '/')
				text->data[--text->size] = '\0';
			count(digest, &digest->topics[DIGEST_FILES], entry->syscall);
		}
	}
}

/* Lookups never reach the address that they are sent to: Picket answers them. A call to a port of
 * the guest's own stayed inside, unless a rule let it out. */
static bool is_outside(struct digest *digest, const struct entry *entry, const char *peer)
{
	const char *port = strrchr(peer, ':');

	if (!port || strcmp(port, ":53") == 0 || starts_with(peer, "127.") ||
	    starts_with(peer, "[::1]") || starts_with(peer, "0.0.0.0:") ||
	    starts_with(peer, "[::]"))
		return false;
	return entry->rule[0] || !tally_find(&digest->ports, scratch(digest, port));
}

/* These errors come from the peer, or while waiting for it. Any other means that nothing left. */
static bool was_attempted(const struct entry *entry)
{
	static const char *const outcomes[] = {
		"",	      "EINPROGRESS", "EINTR",	    "ECONNREFUSED",
		"ECONNRESET", "ETIMEDOUT",   "EHOSTUNREACH"
	};

	for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++)
		if (strcmp(entry->error_name, outcomes[i]) == 0)
			return true;
	return false;
}

/* A connection that was still open when the log stopped has a call, but no flow record. */
static void add_contact(struct digest *digest, const struct entry *entry)
{
	const char *peer = entry_text(entry->json, "peer");

	if (is_outside(digest, entry, peer) && was_attempted(entry)) {
		scratch(digest, peer);
		count(digest, &digest->topics[DIGEST_HOSTS], "");
	}
}

/* A client binds too, to choose its address, but leaves the port to the kernel. */
static void add_binding(struct digest *digest, const struct entry *entry)
{
	const char *address = entry_text(entry->args, "addr");
	const char *port = strrchr(address, ':');
	bool is_ip = address[0] == '[' || isdigit((unsigned char)address[0]);

	if (entry->error_name[0] || !is_ip || !port || strcmp(port, ":0") == 0)
		return;
	tally_row(&digest->ports, scratch(digest, port));
	scratch(digest, address);
	count(digest, &digest->topics[DIGEST_LISTENING], entry->comm);
}

static void add_call(struct digest *digest, const struct entry *entry)
{
	bool succeeded = !entry->error_name[0];

	if (strcmp(entry->syscall, "bind") == 0) {
		add_binding(digest, entry);
	} else if (strcmp(entry->effect, "network") == 0) {
		add_contact(digest, entry);
	} else if (succeeded && strcmp(entry->effect, "change") == 0) {
		add_change(digest, entry);
	} else if (succeeded && strcmp(entry->effect, "exec") == 0) {
		describe_command(scratch(digest, ""), entry);
		count(digest, &digest->topics[DIGEST_COMMANDS], "");
	}
}

static void add_flow(struct digest *digest, const struct entry *entry)
{
	bool inbound = strcmp(entry_text(entry->json, "direction"), "in") == 0;

	if (inbound)
		scratch(digest, entry_text(entry->json, "address"));
	else
		describe_peer(scratch(digest, ""), entry);

	struct tally_row *row = tally_row(&digest->topics[inbound ? DIGEST_VISITORS : DIGEST_HOSTS],
					  &digest->scratch);
	if (!row)
		return;
	row->flows++;
	row->sent += entry_number(entry->json, "sent");
	row->received += entry_number(entry->json, "received");
	tally_note(row, tally_shorten(scratch(digest, entry_text(entry->json, "name"))));
}

static void add_request(struct digest *digest, const struct entry *entry)
{
	const char *status = entry_text(entry->json, "status");

	describe_target(scratch(digest, ""), entry);

	struct tally_row *row = tally_row(&digest->topics[DIGEST_REQUESTS], &digest->scratch);
	if (!row)
		return;
	row->flows++;
	row->sent += entry_number(entry->json, "sent");
	row->received += entry_number(entry->json, "received");
	tally_note(row, tally_shorten(scratch(digest, *status ? status : "no response")));
}

static void add_lookup(struct digest *digest, const struct entry *entry)
{
	const struct json *addresses = entry_member(entry->json, "addresses");

	for (const struct json *address = addresses ? addresses->first : NULL; address;
	     address = address->next) {
		scratch(digest, address->text ? address->text : "");
		count(digest, &digest->names, entry_text(entry->json, "name"));
	}
}

static void add_bound(struct digest *digest, const struct entry *entry)
{
	if (strcmp(entry->type, "start") == 0) {
		buffer_clear(&digest->container);
		visible_add_text(&digest->container, entry->container);
	} else if (strcmp(entry->type, "end") == 0) {
		digest->has_ended = true;
		digest->status = entry_number(entry->json, "status");
		buffer_clear(&digest->reason);
		visible_add_text(&digest->reason, entry_text(entry->json, "reason"));
	}
}

static void add_time(struct digest *digest, const struct entry *entry)
{
	if (entry->time >= 0 && (digest->first_time < 0 || entry->time < digest->first_time)) {
		digest->first_time = entry->time;
		buffer_clear(&digest->began);
		visible_add(&digest->began, entry_text(entry->json, "time"), BEGAN_LENGTH);
	}
	digest->last_time = MAX(digest->last_time, entry->time);
}

int digest_add(const struct entry *entry, void *context, UNUSED struct error *error)
{
	struct digest *digest = context;
	bool is_call = strcmp(entry->type, "syscall") == 0;

	digest->records++;
	digest->calls += is_call;
	add_time(digest, entry);
	if (is_call)
		lineage_add(&digest->lineage, entry);

	if (entry_is_refusal(entry)) {
		add_refusal(digest, entry);
	} else if (is_call) {
		add_call(digest, entry);
	} else if (strcmp(entry->type, "flow") == 0) {
		add_flow(digest, entry);
	} else if (strcmp(entry->type, "http") == 0) {
		add_request(digest, entry);
	} else if (strcmp(entry->type, "dns") == 0) {
		add_lookup(digest, entry);
	} else if (strcmp(entry->type, "limit") == 0) {
		scratch(digest, entry_text(entry->json, "limit"));
		count(digest, &digest->topics[DIGEST_LIMITS], entry_text(entry->json, "message"));
	} else {
		add_bound(digest, entry);
	}
	return 0;
}

static void name_host(struct digest *digest, struct tally_row *host)
{
	const char *address = host->text + (host->text[0] == '[');
	const char *end = host->text[0] == '[' ? strchr(address, ']') : strrchr(address, ':');

	buffer_add(scratch(digest, ""), address, end ? end - address : 0);
	const struct tally_row *known = tally_find(&digest->names, &digest->scratch);
	if (known && known->note && !host->note)
		tally_note(host, known->note);
}

static void note_traffic(struct digest *digest, struct tally_row *host)
{
	host->count = MAX(host->count, host->flows);
	if (host->flows == 0)
		return;

	struct buffer *traffic = scratch(digest, "sent ");
	describe_size(traffic, host->sent);
	buffer_add_text(traffic, ", received ");
	describe_size(traffic, host->received);
	tally_note(host, tally_shorten(traffic));
}

void digest_finish(struct digest *digest)
{
	tally_sort(&digest->topics[DIGEST_FILES]);
	list_for_each(struct tally_row, host, &digest->topics[DIGEST_HOSTS].rows, link) {
		name_host(digest, host);
		note_traffic(digest, host);
	}
	list_for_each(struct tally_row, visitor, &digest->topics[DIGEST_VISITORS].rows, link)
		note_traffic(digest, visitor);
	list_for_each(struct tally_row, request, &digest->topics[DIGEST_REQUESTS].rows, link)
		note_traffic(digest, request);
}

void digest_headline(const struct digest *digest, struct buffer *out)
{
	if (digest->began.size)
		buffer_printf(out, "Began %sZ. ", digest->began.data);
	buffer_printf(out, "%" PRIu64 " call%s recorded in ", digest->calls,
		      digest->calls == 1 ? "" : "s");
	describe_duration(out, digest->last_time - digest->first_time);
	if (digest->has_ended)
		buffer_printf(out, ". Ended with status %" PRId64 " (%s).", digest->status,
			      digest->reason.data ?: "");
	else
		buffer_add_text(out, ". The log is unfinished.");
}
