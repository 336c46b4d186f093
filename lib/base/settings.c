// SPDX-License-Identifier: MIT
/* The process-wide settings. The environment is read once, on first need. */
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/text.h"
#include "base/workers.h"

enum {
	BACKEND,
	REQUIRE,
	LIMIT,
	IDLE_LIMIT,
	SCRATCH_LIMIT,
	SETTINGS
};

struct word {
	const char *text;
	unsigned int value;
};

struct setting {
	const char *variable;
	const struct word *words; /* NULL for a size */
	_Atomic(uint64_t) value;
	atomic_bool chosen;
	struct pb_error error; /* in the variable; it stands until a call chooses a value */
};

static const struct word backends[] = {
	{ "auto", PINBUF_BACKEND_AUTO },
	{ "device", PINBUF_BACKEND_DEVICE },
	{ "fallback", PINBUF_BACKEND_FALLBACK },
	{ NULL, 0 },
};

static const struct word requirements[] = {
	{ "pinned", PINBUF_PINNED },
	{ "locked", PINBUF_LOCKED },
	{ "none", PINBUF_PAGEABLE },
	{ "pageable", PINBUF_PAGEABLE },
	{ NULL, 0 },
};

static struct setting table[SETTINGS] = {
	[BACKEND] = { "PINBUF_BACKEND", backends, .value = PINBUF_BACKEND_AUTO },
	[REQUIRE] = { "PINBUF_REQUIRE", requirements, .value = PINBUF_LOCKED },
	[LIMIT] = { "PINBUF_LIMIT", .value = PINBUF_UNLIMITED },
	[IDLE_LIMIT] = { "PINBUF_IDLE_LIMIT", .value = 256 * PB_MIB },
	[SCRATCH_LIMIT] = { "PINBUF_SCRATCH_LIMIT", .value = 4ULL << 30 },
};

static void (*require_listener)(enum pinbuf_guarantee least);

const char *pb_getenv(const char *name)
{
	const char *value = secure_getenv(name);
	const char *trimmed = value;

	return value && pb_trim(&trimmed) ? value : NULL;
}

static int parse_word(const struct setting *setting, const char *text, uint64_t *value)
{
	const struct word *words = setting->words;
	const char *trimmed = text;
	size_t length = pb_trim(&trimmed);

	for (const struct word *word = words; word->text; word++) {
		if (pb_is_word(trimmed, length, word->text)) {
			*value = word->value;
			return 0;
		}
	}
	return pb_fail(EINVAL, "%s: \"%s\" is unknown; write %s, %s or %s", setting->variable, text,
		       words[0].text, words[1].text, words[2].text);
}

static void read_environment(void)
{
	for (struct setting *setting = table; setting < table + SETTINGS; setting++) {
		const char *text = pb_getenv(setting->variable);
		uint64_t value = 0;

		if (!text)
			continue;
		if (setting->words ? parse_word(setting, text, &value) :
				     pinbuf_parse_size(text, setting->variable, &value)) {
			pb_error_save(&setting->error);
			setting->error.code = EINVAL;
			continue;
		}
		setting->value = value;
		setting->chosen = true;
	}
}

static void start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
}

static void choose(int which, uint64_t value)
{
	start();
	table[which].value = value;
	table[which].chosen = true;
}

int pb_settings(struct pinbuf_settings *settings)
{
	start();
	*settings = (struct pinbuf_settings){
		.struct_size = sizeof(*settings),
		.backend = (enum pinbuf_backend)table[BACKEND].value,
		.require = (enum pinbuf_guarantee)table[REQUIRE].value,
		.limit = table[LIMIT].value,
		.idle_limit = table[IDLE_LIMIT].value,
		.scratch_limit = table[SCRATCH_LIMIT].value,
	};
	for (int i = 0; i < SETTINGS; i++)
		if (table[i].error.code && !table[i].chosen)
			return pb_error_raise(&table[i].error);
	return pb_check_threads();
}

bool pb_idle_limit(uint64_t *bytes)
{
	start();
	*bytes = table[IDLE_LIMIT].value;
	return table[IDLE_LIMIT].chosen;
}

void pb_on_require(void (*listener)(enum pinbuf_guarantee least))
{
	require_listener = listener;
}

int pinbuf_get_settings(struct pinbuf_settings *settings)
{
	struct pinbuf_settings ours;
	int err = pb_settings(&ours);

	return err ? err : pb_sized_out(settings, &ours, "pinbuf_settings");
}

int pinbuf_set_backend(enum pinbuf_backend backend)
{
	if ((unsigned int)backend > PINBUF_BACKEND_FALLBACK)
		return pb_fail(EINVAL, "back end %d is unknown; pass an enum pinbuf_backend",
			       (int)backend);
	choose(BACKEND, backend);
	return 0;
}

int pinbuf_set_require(enum pinbuf_guarantee least)
{
	if ((unsigned int)least > PINBUF_PINNED)
		return pb_fail(EINVAL, "guarantee %d is unknown; pass an enum pinbuf_guarantee",
			       (int)least);
	choose(REQUIRE, least);
	if (require_listener)
		require_listener(least);
	return 0;
}

void pinbuf_set_limit(uint64_t bytes)
{
	choose(LIMIT, bytes);
}

void pinbuf_set_idle_limit(uint64_t bytes)
{
	choose(IDLE_LIMIT, bytes);
}

void pinbuf_set_scratch_limit(uint64_t bytes)
{
	choose(SCRATCH_LIMIT, bytes);
}
