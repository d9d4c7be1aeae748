#include "warden/ports.h"

#include "base/auto.h"
#include "base/hostfile.h"
#include "oci/path.h"
#include "policy/network.h"
#include "relay/relay.h"
#include "warden/amend.h"
#include "warden/warden.h"

#include <stdio.h>
#include <sys/stat.h>

/* In the home. A line is ADDRESS:PORT:GUEST_PORT, with the mark if Picket chose the number. */
#define PORTS_FILE "ports"
#define PORTS_SIZE_MAX MIB
#define ANY_PORT_MARK " any"

#define PUBLISH_TEXT_SIZE (IP_TEXT_SIZE + sizeof(":65535"))

static const char *publish_format(const struct publish *publish,
				  char text[static PUBLISH_TEXT_SIZE])
{
	char host[IP_TEXT_SIZE];

	snprintf(text, PUBLISH_TEXT_SIZE, "%s:%u", ip_endpoint_format(&publish->host, host),
		 publish->guest_port);
	return text;
}

/* Long after a stop, a number that nobody asked for may be another program's. A rollback has only
 * just let go of it, and its clients must not be sent elsewhere in silence. */
static int port_reopen(char *line, struct error *error)
{
	char *mark = strstr(line, ANY_PORT_MARK);
	struct rule_problem problem;
	struct publish publish;

	if (mark)
		*mark = '\0';
	if (publish_parse(line, &publish, &problem) < 0)
		return error_set(error, -EBADMSG, "the list of its ports is damaged: %s",
				 problem.text);
	publish.any_port = mark;
	if (mark && !warden_request()->extras.snapshot &&
	    relay_publish(&publish, &(struct error){ 0 }) < 0)
		publish.host.port = 0;

	int result = relay_publish(&publish, error);
	return MIN(result, 0);
}

int ports_reopen(struct error *error)
{
	const struct sandbox_extras *extras = &warden_request()->extras;

	if (!extras->restarts || !extras->home)
		return 0;

	AUTO(free) char *path = oci_path_join(extras->home, PORTS_FILE);
	AUTO(free) char *text = NULL;
	struct strv lines = { 0 };
	int result = path ? hostfile_read(path, PORTS_SIZE_MAX, &text, NULL) : -ENOMEM;

	if (result < 0)
		return result == -ENOENT
			       ? 0
			       : error_wrap(error, result, "%s/" PORTS_FILE, extras->home);
	result = strv_add_split(&lines, text, '\n');
	for (size_t i = 0; result == 0 && i < lines.count; i++)
		result = port_reopen(lines.items[i], error);
	strv_fini(&lines);
	return result;
}

int ports_save(struct error *error)
{
	const char *home = warden_request()->extras.home;
	AUTO(buffer_fini) struct buffer list = { 0 };
	AUTO(buffer_fini) struct buffer lines = { 0 };
	char text[PUBLISH_TEXT_SIZE];
	struct publish publish;

	relay_list_published(&list);
	if (!home || (!list.size && !list.failed))
		return 0;
	for (struct reader rest = reader_of(list.data, list.size);
	     reader_copy(&rest, &publish, sizeof(publish));)
		buffer_printf(&lines, "%s%s\n", publish_format(&publish, text),
			      publish.any_port ? ANY_PORT_MARK : "");

	AUTO(free) char *path = oci_path_join(home, PORTS_FILE);
	int result = path && !list.failed && !lines.failed
			     ? hostfile_replace_for_good(path, lines.data, S_IRUSR | S_IWUSR)
			     : -ENOMEM;

	return result < 0 ? error_wrap(error, result, "cannot save the ports in %s", home) : 0;
}

void ports_announce(const struct run *run)
{
	AUTO(buffer_fini) struct buffer list = { 0 };
	char host[IP_TEXT_SIZE];
	struct publish publish;

	relay_list_published(&list);
	for (struct reader rest = reader_of(list.data, list.size);
	     reader_copy(&rest, &publish, sizeof(publish));)
		if (publish.any_port)
			run_notice(run, NOTICE_PREFIX "port %u is published at %s\n",
				   publish.guest_port, ip_endpoint_format(&publish.host, host));
}

static int port_add(const struct run *container, struct publish *publish, struct error *error)
{
	char text[PUBLISH_TEXT_SIZE];
	int result = relay_publish(publish, error);

	if (result != 0)
		return MIN(result, 0);
	result = ports_save(error);
	if (result < 0)
		relay_unpublish(publish);
	else
		amend_record_port(container, publish_format(publish, text));
	return result;
}

int ports_publish(const struct run *container, struct reader *body, struct buffer *reply,
		  struct error *error)
{
	struct publish publish;
	int result = 0;

	if (!body->left) {
		relay_list_published(reply);
	} else {
		result = reader_copy(body, &publish, sizeof(publish))
				 ? port_add(container, &publish, error)
				 : -EBADMSG;
		buffer_add(reply, &publish, sizeof(publish));
	}
	return result ?: reply->failed ? -ENOMEM : 0;
}
