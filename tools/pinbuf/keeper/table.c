// SPDX-License-Identifier: MIT
/*
 * The keeper's names, and the rules for changing them. Under each name a user has one entry at most,
 * and one entry at most is open to all.
 */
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
static struct entry *entries[MAX_NAMES]; /* sorted by name, and then by owner */
static size_t entry_count;
static uint64_t latest_ns;
static struct table_rules rules;

static uint64_t now_ns(void)
{
	struct timespec now;
	uint64_t ns;

	clock_gettime(CLOCK_BOOTTIME, &now);
	ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	latest_ns = ns > latest_ns ? ns : latest_ns + 1;
	return latest_ns;
}

static const struct pinbuf_keeper_message *about(size_t at)
{
	return &entries[at]->record.about;
}

static bool is_private(const struct pinbuf_keeper_message *message)
{
	return message->flags & PINBUF_KEEP_PRIVATE;
}

/* The index of the first entry that does not sort before @name and @owner. */
static size_t place_of(const char *name, uint64_t owner)
{
	size_t low = 0, high = entry_count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		int order = strcmp(about(middle)->name, name);

		if (order ? order < 0 : about(middle)->owner < owner)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool has_name(size_t at, const char *name)
{
	return at < entry_count && !strcmp(about(at)->name, name);
}

/* The entry that the request means: the client's private one, or else the one that is open. */
static struct entry *find(const struct request *request)
{
	const char *name = request->asked.name;
	struct entry *open = NULL;

	for (size_t at = place_of(name, 0); has_name(at, name); at++) {
		if (!is_private(about(at)))
			open = entries[at];
		else if (about(at)->owner == request->peer.uid)
			return entries[at];
	}
	return is_private(&request->asked) ? NULL : open;
}

/* Whether the entry at @at has to go if @owner puts in what @wanted describes. */
static bool is_in_the_way(size_t at, const struct pinbuf_keeper_message *wanted, uid_t owner)
{
	return has_name(at, wanted->name) &&
	       (about(at)->owner == owner || (!is_private(about(at)) && !is_private(wanted)));
}

static void log_event(const char *event, const struct entry *entry)
{
	if (rules.log && entry->buf)
		rules.log(event, &entry->record.about);
}

/* Takes @entry out of the table, and returns it with @others behind it. */
static struct entry *take_out(struct entry *entry, struct entry *others, const char *event)
{
	size_t at = place_of(entry->record.about.name, entry->record.about.owner);

	memmove(entries + at, entries + at + 1, (--entry_count - at) * sizeof(struct entry *));
	log_event(event, entry);
	entry->next = others;
	return entry;
}

/* Returns the entries that were in its way. */
static struct entry *put_in(struct entry *entry, const char *event)
{
	const struct pinbuf_keeper_message *new = &entry->record.about;
	struct entry *old = NULL;
	size_t at = place_of(new->name, 0);

	while (has_name(at, new->name)) {
		if (is_in_the_way(at, new, new->owner))
			old = take_out(entries[at], old, "superseded");
		else
			at++;
	}
	at = place_of(new->name, new->owner);
	memmove(entries + at + 1, entries + at, (entry_count++ - at) * sizeof(struct entry *));
	entries[at] = entry;
	log_event(event, entry);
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

/* Unlocks, and frees any entries that are not in the table. */
static void unlock_and_free(struct entry *entry)
{
	for (const struct entry *each = entry; each; each = each->next) {
		unstore(each->record.own_name);
		unstore(each->record.region_name);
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
	if (!request->peer.uid || request->peer.uid == old->record.about.owner)
		return true;
	return refuse(
		request, EPERM,
		"the name belongs to user %u; choose another, or have its owner or root drop it",
		old->record.about.owner);
}

/* Whether the client may put @bytes under its name. Sets request->room. */
static bool may_put(struct request *request, uint64_t bytes)
{
	size_t names = 0, own_names = 0;
	uint64_t used = 0;

	if (is_private(&request->asked) && request->peer.uid == rules.stranger)
		return refuse(
			request, EPERM,
			"in its user namespace it cannot tell this user from others; run it outside");
	for (size_t i = 0; i < entry_count; i++) {
		if (!is_in_the_way(i, &request->asked, request->peer.uid)) {
			names++;
			used += entry_bytes(entries[i]);
			own_names += about(i)->owner == request->peer.uid;
		} else if (!may_change(request, entries[i])) {
			return false;
		}
	}
	request->room = rules.limit > used ? rules.limit - used : 0;

	if (names >= MAX_NAMES || own_names >= MAX_USER_NAMES)
		return refuse(request, EDQUOT,
			      "it holds %d names at most, and %d of one user; drop some", MAX_NAMES,
			      MAX_USER_NAMES);
	if (!request->room || bytes > request->room)
		return refuse(
			request, EDQUOT,
			"%s more exceed its limit, %s with %s in use; drop some names, or raise its --limit",
			format_size(bytes).text, format_size(rules.limit).text,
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
	entry->record.about.process = (uint32_t)request->peer.pid;
	request->turn = entry->record.since_ns;
	answer_with(request, PINBUF_KEEPER_SEND);
	return put_in(entry, "kept");
}

int table_attach(struct request *request)
{
	const struct pinbuf_keeper_message *asked = &request->asked;
	bool fills = asked->type == PINBUF_KEEPER_FILL || asked->type == PINBUF_KEEPER_FILL_TAGGED;
	bool any_tag = asked->type == PINBUF_KEEPER_ATTACH || asked->type == PINBUF_KEEPER_FILL;
	struct entry *entry, *left_over = NULL;
	int gone = -1;

	pthread_mutex_lock(&lock);
	entry = find(request);
	if (entry && !entry->buf) {
		answer_with_entry(request, entry);
		request->answer.type = PINBUF_KEEPER_WAIT;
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
	size_t at;

	if (!request->turn)
		return;
	pthread_mutex_lock(&lock);
	at = place_of(request->asked.name, request->peer.uid);
	unlock_and_free(at < entry_count && entries[at]->record.since_ns == request->turn ?
				take_out(entries[at], NULL, "dropped") :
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
	entry->record.about.process = (uint32_t)request->peer.pid;
	err = store_add(&entry->record, entry->buf, is_stored);
	if (err) {
		refuse(request, -err, "it cannot store the buffer with systemd: %m; see its log");
		return entry;
	}
	answer_with_entry(request, entry);
	request->buf = pinbuf_ref(entry->buf);
	return put_in(entry, "kept");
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
	const char *name = request->asked.name;
	struct entry *entry, *left_over = NULL;
	size_t at;

	pthread_mutex_lock(&lock);
	entry = find(request);
	at = place_of(name, 0);
	if (entry && may_change(request, entry))
		left_over = take_out(entry, NULL, "dropped");
	while (!entry && !request->peer.uid && !is_private(&request->asked) && has_name(at, name))
		left_over = take_out(entries[at], left_over, "dropped");
	if (left_over)
		answer_with(request, PINBUF_KEEPER_END);
	else if (!entry)
		refuse(request, ENOENT, "there is no such name; \"pinbuf kept\" lists them");
	unlock_and_free(left_over);
}

void table_next(struct request *request)
{
	char *name = request->asked.name;
	uid_t user = request->peer.uid;
	size_t at;

	pthread_mutex_lock(&lock);
	at = place_of(name, request->listed ?: UINT64_MAX);
	while (at < entry_count && user && is_private(about(at)) && about(at)->owner != user)
		at++;
	if (at < entry_count) {
		answer_with_entry(request, entries[at]);
		memcpy(name, request->answer.name, sizeof(request->asked.name));
		request->listed = (uint64_t)request->answer.owner + 1;
	} else {
		answer_with(request, PINBUF_KEEPER_END);
	}
	pthread_mutex_unlock(&lock);
}

/* A keeper that was killed while it replaced a name left both entries. The later one counts. */
static struct entry *restore(struct entry *entry)
{
	const struct record *record = &entry->record;
	bool has_place = entry_count < MAX_NAMES;

	for (size_t at = place_of(record->about.name, 0); has_name(at, record->about.name); at++) {
		if (!is_in_the_way(at, &record->about, record->about.owner))
			continue;
		if (entries[at]->record.since_ns > record->since_ns)
			return entry;
		has_place = true;
	}
	if (record->since_ns > latest_ns)
		latest_ns = record->since_ns;
	return has_place ? put_in(entry, "restored") : entry;
}

void table_open(struct table_rules chosen, const struct passed *passed, size_t count)
{
	rules = chosen;
	for (size_t i = 0; i < count; i++) {
		struct entry *entry = store_read(passed, count, i);

		if (entry)
			entry_free(restore(entry));
	}
	for (size_t i = 0; i < count; i++)
		unstore(passed[i].name);
}
