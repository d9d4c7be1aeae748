/* Intrusive, circular, doubly linked lists. One type serves as head and as link. */
#pragma once

#include "base/macro.h"

struct list {
	struct list *next, *prev;
};

#define LIST_INIT(name)          \
	{                        \
		&(name), &(name) \
	}

static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

static inline bool list_is_empty(const struct list *head)
{
	return head->next == head;
}

/* Whether a link, which may be all zeroes, is on a list. */
static inline bool list_is_linked(const struct list *link)
{
	return link->next && link->next != link;
}

/* Puts `link` last; or, given a member in place of the head, just before that member. */
static inline void list_append(struct list *head, struct list *link)
{
	link->prev = head->prev;
	link->next = head;
	head->prev->next = link;
	head->prev = link;
}

static inline void list_prepend(struct list *head, struct list *link)
{
	list_append(head->next, link);
}

/* Harmless on a link that is on no list, or all zeroes. */
static inline void list_remove(struct list *link)
{
	if (link->next) {
		link->prev->next = link->next;
		link->next->prev = link->prev;
	}
	list_init(link);
}

/* Moves all of `from` to the end of `head`. */
static inline void list_splice(struct list *head, struct list *from)
{
	if (list_is_empty(from))
		return;
	from->next->prev = head->prev;
	head->prev->next = from->next;
	from->prev->next = head;
	head->prev = from->prev;
	list_init(from);
}

/* The object that holds `link`, or NULL if `link` is the head. */
static inline void *list_object(const struct list *head, const struct list *link, size_t offset)
{
	return link == head ? NULL : (char *)link - offset;
}

/* These three give NULL where there is no such entry. */
#define list_first(head, type, member) \
	((type *)list_object(head, (head)->next, offsetof(type, member)))
#define list_last(head, type, member) \
	((type *)list_object(head, (head)->prev, offsetof(type, member)))
#define list_next(head, item, member) \
	((typeof(item))list_object(head, (item)->member.next, offsetof(typeof(*(item)), member)))

/* list_for_each(struct task, task, &process->tasks, sibling) declares `task`. */
#define list_for_each(type, item, head, member)                           \
	for (typeof(type) *(item) = list_first(head, type, member); item; \
	     (item) = list_next(head, item, member))

/* The body may remove or free `item`, but no other entry. */
#define list_for_each_safe(type, item, head, member)                              \
	for (typeof(type) *(item) = list_first(head, type, member), *item##_next; \
	     (item) && (item##_next = list_next(head, item, member), true); (item) = item##_next)
