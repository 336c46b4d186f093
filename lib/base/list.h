/* SPDX-License-Identifier: MIT */
/* Circular, doubly linked lists whose links live in their members. */
#ifndef PB_BASE_LIST_H
#define PB_BASE_LIST_H

#include "base/util.h"

struct pb_list {
	struct pb_list *prev, *next;
};

#define PB_LIST_INIT(name)       \
	{                        \
		&(name), &(name) \
	}

#define pb_list_entry(link, pos, member) container_of(link, __typeof__(*(pos)), member)

#define pb_list_for_each(pos, head, member)      \
	for (struct pb_list *at_ = (head)->next; \
	     at_ != (head) && ((pos) = pb_list_entry(at_, pos, member), true); at_ = at_->next)

/* The body may unlink and free @pos. */
#define pb_list_for_each_safe(pos, head, member)                                   \
	for (struct pb_list *this_ = (head)->next, *next_ = this_->next;           \
	     this_ != (head) && ((pos) = pb_list_entry(this_, pos, member), true); \
	     this_ = next_, next_ = this_->next)

static inline void pb_list_init(struct pb_list *head)
{
	head->prev = head;
	head->next = head;
}

static inline bool pb_list_empty(const struct pb_list *head)
{
	return head->next == head;
}

static inline void pb_list_add(struct pb_list *link, struct pb_list *after)
{
	link->prev = after;
	link->next = after->next;
	after->next->prev = link;
	after->next = link;
}

static inline void pb_list_add_tail(struct pb_list *link, struct pb_list *head)
{
	pb_list_add(link, head->prev);
}

/* Leaves @link as an empty list, so a second removal is harmless. */
static inline void pb_list_del(struct pb_list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	pb_list_init(link);
}

/* To the end of another list. */
static inline void pb_list_move(struct pb_list *link, struct pb_list *head)
{
	pb_list_del(link);
	pb_list_add_tail(link, head);
}

#endif
