/* The requests by which the SDK builds a template. A template's id is its name. */
#include "serve/template/template.h"

#include "base/hostfile.h"
#include "base/io.h"
#include "base/option.h"
#include "serve/core/snapshots.h"
#include "serve/template/build.h"
#include "serve/template/offers.h"
#include "serve/template/steps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define BODY_MAX MIB
#define STEPS_MAX 1000
#define CPUS_MAX 4096
#define MEMORY_MIB_MIN 32

static int name_from_path(const struct request *request, char name[static TEMPLATE_NAME_SIZE],
			  struct error *error)
{
	return template_name_parse(request->parameters[0], name)
		       ? 0
		       : template_not_found(request->parameters[0], error);
}

static void put_names(struct json_writer *writer, const char *name)
{
	const struct strv names = { (char *[]){ (char *)name }, 1 };

	json_writer_init(writer, false);
	json_begin_object(writer, NULL);
	json_put_string(writer, "templateID", name);
	json_put_boolean(writer, "public", false);
	json_put_strings(writer, "aliases", &names);
	json_put_strings(writer, "names", &names);
}

static void read_size(const struct server *server, const struct json *body, struct profile *size)
{
	const struct json *memory = json_get(body, "memoryMB"), *cpus = json_get(body, "cpuCount");
	const struct json *disk = json_get(body, "minFreeDiskMb");
	const struct settings *most = &server->settings;

	size->memory = json_signed(memory, MEMORY_MIB_MIN, INT32_MAX) * MIB;
	size->cpus = json_signed(cpus, 1, CPUS_MAX) * CPUS_SCALE;
	if (most->memory && size->memory > most->memory)
		json_fail(memory, "that is more than the server's --memory, of %" PRIu64 " MiB",
			  most->memory / MIB);
	if (most->cpus && size->cpus > most->cpus)
		json_fail(cpus, "that is more than the server's --cpus");
	if (json_unsigned(disk, INT32_MAX) * MIB > (most->disk ?: UINT64_MAX))
		json_fail(disk, "that is more than the server's --disk, of %" PRIu64 " MiB",
			  most->disk / MIB);
}

static int name_check(struct request *request, const char *name, struct error *error)
{
	AUTO(blueprint_fini) struct blueprint snapshot = { 0 };

	if (offer_find(name))
		return error_raise(error, ERROR_EXISTS,
				   "template '%s' is the server's own; choose another name", name);
	if (snapshot_pin(request->server, name, &snapshot, &(struct error){ 0 }) == 0) {
		snapshot_unpin();
		return error_raise(error, ERROR_EXISTS, "a snapshot is called %s", name);
	}
	if (!shelf_has_room(request->server, name))
		return error_set(
			error, REFUSAL(MHD_HTTP_TOO_MANY_REQUESTS),
			"the server keeps no more templates (--max-snapshots); delete one");
	return 0;
}

static int handle_request(struct request *request, struct error *error)
{
	AUTO(json_free) struct json *body = NULL;
	char name[TEMPLATE_NAME_SIZE];
	struct profile size = { 0 };
	struct build_ticket ticket;
	struct json_writer writer;
	int result = request_read_json(request, BODY_MAX, &body, error);

	if (result < 0)
		return result;
	if (!template_name_parse(
		    json_string(json_get(body, "alias") ?: json_require(body, "name")) ?: "", name))
		json_fail(body, "a template's name is up to 128 letters, digits and ._:-");
	read_size(request->server, body, &size);
	if (json_first(json_get(body, "tags"), JSON_ARRAY))
		return request_refuse(request, MHD_HTTP_NOT_IMPLEMENTED, error,
				      "Picket does not serve a list of tags; build NAME:TAG");
	result = request_check_json(request, body);
	if (result < 0)
		return result;
	result = name_check(request, name, error)
			 ?: build_request(request->server, name, &size, &ticket, error);
	if (result < 0)
		return result;
	put_names(&writer, name);
	json_put_string(&writer, "buildID", ticket.id);
	json_put_raw(&writer, "tags", "[]");
	json_end_object(&writer);
	return answer_json(request, MHD_HTTP_ACCEPTED, &writer);
}

static int upload_find(const struct request *request, struct build_ticket *ticket,
		       struct error *error)
{
	char name[TEMPLATE_NAME_SIZE];

	if (!token_is_well_formed(request->parameters[1], UPLOAD_HASH_SIZE))
		return error_raise(error, ERROR_INVALID, "files are named by a SHA-256 sum");
	return name_from_path(request, name, error) ?: build_find_waiting(name, ticket, error);
}

/* The link leads the way that this request has come. */
static int handle_link(struct request *request, struct error *error)
{
	AUTO(buffer_fini) struct buffer url = { 0 };
	const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
	const char *own = request->server->url;
	struct build_ticket ticket;
	struct json_writer writer;
	int result = upload_find(request, &ticket, error);

	if (result < 0)
		return result;
	buffer_printf(&url, "%.*s%s%s/templates/%s/files/%s?token=%s",
		      (int)(host ? strcspn(own, "/") : strlen(own)), own, host ? "//" : "",
		      host ?: "", request->parameters[0], request->parameters[1], ticket.token);
	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_boolean(&writer, "present", false);
	json_put_text(&writer, "url", url.data, url.size);
	json_end_object(&writer);
	return answer_json(request, MHD_HTTP_CREATED, &writer);
}

static int receive(struct request *request, const char *build, int file, struct error *error)
{
	uint64_t limit = request->server->settings.disk ?: GIB;
	const char *piece;

	/* The first round pays for the file itself. */
	for (ssize_t size = 0; build_charge(build, size ?: (ssize_t)MIB, limit);) {
		int result = size ? io_write_all(file, piece, size) : 0;

		if (result < 0)
			return error_wrap(error, result, "cannot store the files");
		size = request_read(request, &piece);
		if (size <= 0)
			return (int)size;
	}
	return request_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, error,
			      "a build's files are at most %" PRIu64
			      " MiB, and come before its steps",
			      limit / MIB);
}

/* Two steps may upload the same files at once, so each fills a draft of its own. */
static int handle_upload(struct request *request, struct error *error)
{
	struct build_ticket ticket;

	if (upload_find(request, &ticket, error) < 0 ||
	    !token_matches(ticket.token, request_query(request, "token")))
		return request_refuse(request, MHD_HTTP_UNAUTHORIZED, error,
				      "that link is not, or no longer, valid");

	AUTO(free) char *folder = upload_path(request->server, ticket.id, "");
	AUTO(free) char *draft = upload_path(request->server, ticket.id, "draft.XXXXXX");
	AUTO(free) char *path = upload_path(request->server, ticket.id, request->parameters[1]);

	if (!folder || !draft || !path)
		return -ENOMEM;

	AUTO(close) int file = hostfile_make_folders(folder, S_IRWXU) ?: mkostemp(draft, O_CLOEXEC);

	if (file < 0)
		return error_errno(error, "cannot store the files");

	int result = receive(request, ticket.id, file, error);

	if (result == 0 && rename(draft, path) < 0)
		result = error_errno(error, "cannot store the files");
	if (result < 0)
		unlink(draft);
	return result ?: answer_empty(request, MHD_HTTP_OK);
}

static int plan_check(struct request *request, const struct json *plan, struct built_template *base,
		      struct error *error)
{
	const char *image = json_string(json_get(plan, "fromImage")),
		   *template = json_string(json_get(plan, "fromTemplate"));
	const struct json *steps = json_get(plan, "steps");

	if (json_get(plan, "fromImageRegistry"))
		return request_refuse(
			request, MHD_HTTP_NOT_IMPLEMENTED, error,
			"Picket takes no login for a registry from a client; the server uses its operator's");
	if (!image == !template)
		json_fail(plan, "give one of fromImage and fromTemplate");
	if (steps && steps->length > STEPS_MAX)
		json_fail(steps, "there are more than %d", STEPS_MAX);
	json_for_each(step, steps, JSON_ARRAY) step_check(step);
	json_string(json_get(plan, "startCmd"));
	json_string(json_get(plan, "readyCmd"));
	if (json_status(plan) < 0)
		return request_check_json(request, plan);
	return image ? offer_image(request->server, image, &base->blueprint, error)
		     : template_load(request->server, template, base, error);
}

static int handle_start(struct request *request, struct error *error)
{
	AUTO(built_template_fini) struct built_template base = { 0 };
	AUTO(buffer_fini) struct buffer text = { 0 };
	char name[TEMPLATE_NAME_SIZE];
	int result = name_from_path(request, name, error)
			     ?: request_read_all(request, BODY_MAX, &text, error);

	if (result < 0)
		return result;

	AUTO(json_free) struct json *plan = json_parse("body", text.data ?: "", text.size, error);

	if (!plan)
		error->kind = ERROR_INVALID;
	result = plan ? plan_check(request, plan, &base, error) : -EINVAL;
	if (result < 0)
		build_give_up(name, request->parameters[1], error);
	return result ?: build_start(name, request->parameters[1], &text, &base, error) ?: answer_empty(request, MHD_HTTP_ACCEPTED);
}

static int handle_status(struct request *request, struct error *error)
{
	char name[TEMPLATE_NAME_SIZE];
	struct json_writer writer;
	uint64_t offset = 0;
	int result = name_from_path(request, name, error);

	if (result < 0)
		return result;
	if (count_parse(request_query(request, "logsOffset") ?: "0", &offset, error) < 0)
		return request_refuse(request, MHD_HTTP_BAD_REQUEST, error,
				      "logsOffset is not a number");
	put_names(&writer, name);
	json_put_string(&writer, "buildID", request->parameters[1]);
	result = build_describe(request->server, name, request->parameters[1], offset, &writer,
				error);
	json_end_object(&writer);
	if (result < 0)
		free(json_writer_finish(&writer));
	return result ?: answer_json(request, MHD_HTTP_OK, &writer);
}

static int handle_alias(struct request *request, struct error *error)
{
	AUTO(blueprint_fini) struct blueprint blueprint = { 0 };
	struct json_writer writer;
	int result = template_find(request->server, request->parameters[0], &blueprint, error);

	if (result < 0)
		return result;
	put_names(&writer, request->parameters[0]);
	json_end_object(&writer);
	return answer_json(request, MHD_HTTP_OK, &writer);
}

const struct route template_routes[] = {
	{ "POST", "/v3/templates", handle_request, 0 },
	{ "GET", "/templates/aliases/*", handle_alias, 0 },
	{ "GET", "/templates/*/files/*", handle_link, 0 },
	{ "PUT", "/templates/*/files/*", handle_upload, ROUTE_OPEN },
	{ "POST", "/v2/templates/*/builds/*", handle_start, 0 },
	{ "GET", "/templates/*/builds/*/status", handle_status, 0 },
	{ 0 },
};
