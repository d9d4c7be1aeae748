#include "serve/core/blueprint.h"

#include <string.h>

int profile_copy(struct profile *copy, const struct profile *profile)
{
	copy->memory = profile->memory;
	copy->cpus = profile->cpus;
	if ((profile->user && !(copy->user = strdup(profile->user))) ||
	    (profile->workdir && !(copy->workdir = strdup(profile->workdir))))
		return -ENOMEM;
	return strv_extend(&copy->environment, &profile->environment);
}

void profile_read(struct profile *profile, const struct json *object)
{
	profile->user = json_string_copy(json_get(object, "user"));
	profile->workdir = json_string_copy(json_get(object, "workdir"));
	json_strings(json_get(object, "environment"), &profile->environment);
	profile->memory = json_unsigned(json_get(object, "memory"), UINT64_MAX);
	profile->cpus = json_unsigned(json_get(object, "cpus"), UINT64_MAX);
}

void profile_write(const struct profile *profile, struct json_writer *writer, const char *key)
{
	json_begin_object(writer, key);
	json_put_string(writer, "user", profile->user);
	json_put_string(writer, "workdir", profile->workdir);
	json_put_strings(writer, "environment", &profile->environment);
	json_put_unsigned(writer, "memory", profile->memory);
	json_put_unsigned(writer, "cpus", profile->cpus);
	json_end_object(writer);
}

void profile_fini(struct profile *profile)
{
	free(profile->user);
	free(profile->workdir);
	strv_fini(&profile->environment);
}

void blueprint_fini(struct blueprint *blueprint)
{
	free(blueprint->snapshot);
	free(blueprint->image);
	free(blueprint->rootfs);
	profile_fini(&blueprint->profile);
}
