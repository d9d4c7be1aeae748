#include "oci/life.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/hostfile.h"
#include "base/json_writer.h"
#include "oci/config_parts.h"

int oci_life_save(const struct oci_life *life, const char *path)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_signed(&writer, "deadline", life->deadline);
	json_put_string(&writer, "reason", life->reason);
	json_put_signed(&writer, "status", life->status);
	json_end_object(&writer);

	AUTO(free) char *text = json_writer_finish(&writer);

	return text ? hostfile_replace(path, text, S_IRUSR | S_IWUSR) : -ENOMEM;
}

void oci_life_load(struct oci_life *life, const char *folder)
{
	AUTO(free) char *path = oci_path_join(folder, OCI_LIFE_FILE);
	struct error ignored = { 0 };
	AUTO(json_free) struct json *root = path ? json_load(path, &ignored) : NULL;

	*life = (struct oci_life){ 0 };
	if (!root)
		return;
	life->deadline = json_signed(json_get(root, "deadline"), 0, INT64_MAX);
	life->status = (int)json_signed(json_get(root, "status"), 0, UINT8_MAX);
	snprintf(life->reason, sizeof(life->reason), "%s",
		 json_string(json_get(root, "reason")) ?: "");
}
