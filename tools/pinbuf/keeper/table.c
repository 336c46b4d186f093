// SPDX-License-Identifier: MIT
/* The keeper's names, and the rules for changing them. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

#include "../text.h"
#include "store.h"
#include "table.h"

#define MAX_NAMES 3072
#define MAX_USER_NAMES 1024

/* Guards all of these, and orders changes to the store. It is never held while a client is awaited. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries[MAX_NAMES]; /* sorted by name */
static size_t entry_count;
static uint64_t byte_limit, latest_ns;

static uint64_t now_ns(void)
{
	struct timespec now;
	uint64_t ns;

	clock_gettime(CLOCK_BOOTTIME, &now);
	ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	latest_ns = ns > latest_ns ? ns : latest_ns + 1;
	return latest_ns;
}

/* The index of the first entry that does not sort before @name. */
static size_t place_of(const char *name)
{
	size_t low = 0, high = entry_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(entries[middle]->record.about.name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct entry *find(const char *name)
{
	size_t at = place_of(name);

	return at < entry_count && !strcmp(entries[at]->record.about.name, name) ? entries[at] :
										   NULL;
}

/* Puts @entry, which may be NULL, under @name. Returns what was there. */
static struct entry *exchange(const char *name, struct entry *entry)
{
	struct entry *old = find(name);
	size_t at = place_of(name), rest = entry_count - at - !!old;

	memmove(entries + at + !!entry, entries + at + !!old, rest * sizeof(struct entry *));
	entry_count = at + !!entry + rest;
	if (entry)
		entries[at] = entry;
	return old;
}

static bool is_stored(const char *name)
{
	for (size_t i = 0; i < entry_count; i++) {
		const struct record *record = &entries[i]->record;

		if (!strcmp(record->own_name, name) || !strcmp(record->region_name, name))
			return true;
	}
	return false;
}

static void unstore(const char *name)
{
	if (*name && !is_stored(name))
		store_remove(name);
}

/* Unlocks, and frees an entry that is not in the table. It may be NULL. */
static void unlock_and_free(struct entry *entry)
{
	if (entry) {
		unstore(entry->record.own_name);
		unstore(entry->record.region_name);
	}
	pthread_mutex_unlock(&lock);
	entry_free(entry);
}

static void answer_with_entry(struct request *request, const struct entry *entry)
{
	request->answer = entry->record.about;
	request->answer.age_ns = now_ns() - entry->record.since_ns;
	request->answer.guarantee = pinbuf_guarantee_of(entry->buf);
}

static bool may_change(struct request *request, const struct entry *old)
{
	if (!old || !request->peer.uid || request->peer.uid == old->record.about.owner)
		return true;
	return refuse(
		request, EPERM,
		"the name belongs to user %u; choose another, or have its owner or root drop it",
		old->record.about.owner);
}

/* Whether the client may put @bytes under its name. Sets request->room. */
static bool may_put(struct request *request, uint64_t bytes)
{
	const struct entry *old = find(request->asked.name);
	size_t names = entry_count - !!old, own_names = 0;
	uint64_t used = 0;

	for (size_t i = 0; i < entry_count; i++) {
		if (entries[i] == old)
			continue;
		used += entry_bytes(entries[i]);
		own_names += entries[i]->record.about.owner == request->peer.uid;
	}
	request->room = byte_limit > used ? byte_limit - used : 0;

	if (!may_change(request, old))
		return false;
	if (names >= MAX_NAMES || own_names >= MAX_USER_NAMES)
		return refuse(request, EDQUOT,
			      "it holds %d names at most, and %d of one user; drop some", MAX_NAMES,
			      MAX_USER_NAMES);
	if (!request->room || bytes > request->room)
		return refuse(
			request, EDQUOT,
			"%s more exceed its limit, %s with %s in use; drop some names, or raise its --limit",
			format_size(bytes).text, format_size(byte_limit).text,
			format_size(used).text);
	return true;
}

/* Returns the entry that is left over. A stale one goes now, to make room for its successor. */
static struct entry *give_turn(struct request *request)
{
	struct entry *entry;

	if (!may_put(request, request->asked.size))
		return NULL;
	entry = entry_new(&request->asked, request->peer.uid);
	if (entry)
		entry->gone = eventfd(0, EFD_CLOEXEC);
	if (!entry || entry->gone < 0) {
		refuse_for_shortage(request, errno);
		return entry;
	}
	entry->record.since_ns = now_ns();
	request->turn = entry->record.since_ns;
	answer_with(request, PINBUF_KEEPER_SEND);
	return exchange(request->asked.name, entry);
}

int table_attach(struct request *request)
{
	const struct pinbuf_keeper_message *asked = &request->asked;
	bool fills = asked->type == PINBUF_KEEPER_FILL || asked->type == PINBUF_KEEPER_FILL_TAGGED;
	bool any_tag = asked->type == PINBUF_KEEPER_ATTACH || asked->type == PINBUF_KEEPER_FILL;
	struct entry *entry, *left_over = NULL;
	int gone = -1;

	pthread_mutex_lock(&lock);
	entry = find(asked->name);
	if (entry && !entry->buf) {
		gone = fcntl(entry->gone, F_DUPFD_CLOEXEC, 0);
		if (gone < 0)
			refuse_for_shortage(request, errno);
	} else if (entry && (any_tag || !strcmp(entry->record.about.tag, asked->tag)) &&
		   (!fills || entry->record.about.size == asked->size)) {
		answer_with_entry(request, entry);
		request->buf = pinbuf_ref(entry->buf);
	} else if (fills) {
		left_over = give_turn(request);
	} else if (entry) {
		refuse(request, ESTALE, "the name has another tag; publish it again");
	} else {
		refuse(request, ENOENT, "there is no such name; \"pinbuf kept\" lists them");
	}
	unlock_and_free(left_over);
	return gone;
}

void table_end_turn(struct request *request)
{
	struct entry *entry;

	if (!request->turn)
		return;
	pthread_mutex_lock(&lock);
	entry = find(request->asked.name);
	unlock_and_free(entry && entry->record.since_ns == request->turn ?
				exchange(request->asked.name, NULL) :
				NULL);
	request->turn = 0;
}

void table_invite(struct request *request)
{
	pthread_mutex_lock(&lock);
	if (may_put(request, request->asked.size))
		answer_with(request, PINBUF_KEEPER_SEND);
	pthread_mutex_unlock(&lock);
}

/* Returns the entry that is left over: the old one, or @entry if it is refused. */
static struct entry *put(struct request *request, struct entry *entry)
{
	int err;

	if (!may_put(request, entry_bytes(entry)))
		return entry;
	entry->record.since_ns = now_ns();
	err = store_add(&entry->record, entry->buf, is_stored);
	if (err) {
		refuse(request, -err, "it cannot store the buffer with systemd: %m; see its log");
		return entry;
	}
	answer_with_entry(request, entry);
	request->buf = pinbuf_ref(entry->buf);
	return exchange(request->asked.name, entry);
}

void table_publish(struct request *request, struct pinbuf *buf)
{
	struct entry *entry = entry_new(&request->asked, request->peer.uid);
	int err = entry ? entry_fill(entry, buf) : -ENOMEM;

	if (!err) {
		pthread_mutex_lock(&lock);
		unlock_and_free(put(request, entry));
		return;
	}
	if (err == -EPERM)
		refuse(request, EPERM,
		       "the buffer cannot be given the rights that were asked for; publish a copy");
	else
		refuse_for_shortage(request, -err);
	if (!entry)
		pinbuf_unref(buf);
	entry_free(entry);
}

void table_withdraw(struct request *request)
{
	struct entry *entry, *left_over = NULL;

	pthread_mutex_lock(&lock);
	entry = find(request->asked.name);
	if (!entry) {
		refuse(request, ENOENT, "there is no such name; \"pinbuf kept\" lists them");
	} else if (may_change(request, entry)) {
		left_over = exchange(request->asked.name, NULL);
		answer_with(request, PINBUF_KEEPER_END);
	}
	unlock_and_free(left_over);
}

void table_next(struct request *request)
{
	char *name = request->asked.name;
	size_t at;

	pthread_mutex_lock(&lock);
	at = place_of(name) + !!find(name);
	if (at < entry_count) {
		answer_with_entry(request, entries[at]);
		memcpy(name, request->answer.name, sizeof(request->asked.name));
	} else {
		answer_with(request, PINBUF_KEEPER_END);
	}
	pthread_mutex_unlock(&lock);
}

/* A keeper that was killed while it replaced a name left both entries. The later one counts. */
static struct entry *restore(struct entry *entry)
{
	const struct record *record = &entry->record;
	const struct entry *rival = find(record->about.name);

	if (rival ? rival->record.since_ns > record->since_ns : entry_count == MAX_NAMES)
		return entry;
	if (record->since_ns > latest_ns)
		latest_ns = record->since_ns;
	return exchange(record->about.name, entry);
}

void table_open(uint64_t limit, const struct passed *passed, size_t count)
{
	byte_limit = limit;
	for (size_t i = 0; i < count; i++) {
		struct entry *entry = store_read(passed, count, i);

		if (entry)
			entry_free(restore(entry));
	}
	for (size_t i = 0; i < count; i++)
		unstore(passed[i].name);
}
