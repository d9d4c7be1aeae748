#include "serve/core/instance.h"

#include <string.h>

static struct {
	pthread_mutex_t lock;
	struct list all;
	size_t count;
} table = { PTHREAD_MUTEX_INITIALIZER, LIST_INIT(table.all), 0 };

struct instance *instance_new(void)
{
	struct instance *instance = calloc(1, sizeof(*instance));

	if (!instance)
		return NULL;
	instance->references = 1;
	pthread_mutex_init(&instance->turn, NULL);
	list_init(&instance->link);
	return instance;
}

struct instance *instance_hold(struct instance *instance)
{
	__atomic_add_fetch(&instance->references, 1, __ATOMIC_RELAXED);
	return instance;
}

void instance_put(struct instance *instance)
{
	if (__atomic_sub_fetch(&instance->references, 1, __ATOMIC_ACQ_REL))
		return;
	pthread_mutex_destroy(&instance->turn);
	profile_fini(&instance->profile);
	strv_fini(&instance->metadata);
	free(instance->template_name);
	free(instance->masked_host);
	free(instance->usage);
	network_fini(&instance->network);
	free(instance);
}

void instances_lock(void)
{
	pthread_mutex_lock(&table.lock);
}

void instances_unlock(void)
{
	pthread_mutex_unlock(&table.lock);
}

void instances_add(struct instance *instance)
{
	list_append(&table.all, &instance_hold(instance)->link);
	table.count++;
}

void instances_remove(struct instance *instance)
{
	list_remove(&instance->link);
	table.count--;
	instance_put(instance);
}

size_t instances_count(enum instance_state state)
{
	size_t count = 0;

	list_for_each(struct instance, instance, &table.all, link)
		count += instance->state == state;
	return count;
}

struct instance *instance_find(bool (*matches)(const struct instance *instance, void *context),
			       void *context)
{
	struct instance *found = NULL;

	instances_lock();
	list_for_each(struct instance, instance, &table.all, link) {
		if (matches(instance, context)) {
			found = instance_hold(instance);
			break;
		}
	}
	instances_unlock();
	return found;
}

/* An id is all that opens a public port, so it is compared as a token is. */
static bool has_id(const struct instance *instance, void *id)
{
	return token_matches(instance->id, id);
}

struct instance *instance_get(const char *id)
{
	return id && token_is_well_formed(id, ID_SIZE) ? instance_find(has_id, (char *)id) : NULL;
}

int instances_list(struct instance_list *list)
{
	instances_lock();
	*list = (struct instance_list){ calloc(table.count + 1, sizeof(struct instance *)), 0 };
	if (list->items)
		list_for_each(struct instance, instance, &table.all, link)
			list->items[list->count++] = instance_hold(instance);
	instances_unlock();
	return list->items ? 0 : -ENOMEM;
}

void instance_list_fini_auto(struct instance_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		instance_put(list->items[i]);
	free(list->items);
}
