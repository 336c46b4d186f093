// SPDX-License-Identifier: MIT
/* The process-wide settings. The environment is read once, on first need. */
#include <pthread.h>
#include <stdlib.h>

#include <pinbuf/threads.h>

#include "base/cpus.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/text.h"

#define AUTO_THREADS ((uint64_t)PINBUF_THREADS_AUTO)

enum {
	BACKEND,
	REQUIRE,
	LIMIT,
	IDLE_LIMIT,
	SCRATCH_LIMIT,
	THREADS,
	THREAD_CPUS,
	REGISTER,
	ROOM_CHECK,
	SETTINGS
};

struct word {
	const char *text;
	unsigned int value;
};

struct setting {
	const char *variable;
	int (*parse)(const struct setting *setting, const char *text, uint64_t *value);
	const struct word *words; /* for parse_word(): four, then NULL */
	_Atomic(uint64_t) value;
	atomic_bool chosen;
	struct pb_error error; /* in the variable; it stands until a call chooses a value */
};

static const struct word backends[] = {
	{ "auto", PINBUF_BACKEND_AUTO },
	{ "device", PINBUF_BACKEND_DEVICE },
	{ "uring", PINBUF_BACKEND_URING },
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

/* One more than the driver, so that 0 is none. */
static const struct word gpus[] = {
	{ "cuda", PINBUF_GPU_CUDA + 1 },
	{ "hip", PINBUF_GPU_HIP + 1 },
	{ "auto", PINBUF_GPU_AUTO + 1 },
	{ "none", 0 },
	{ NULL, 0 },
};

static const struct word switches[] = {
	{ "on", true }, { "off", false }, { "1", true }, { "0", false }, { NULL, 0 },
};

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
	return pb_fail(EINVAL, "%s: \"%s\" is unknown; write %s, %s, %s or %s", setting->variable,
		       text, words[0].text, words[1].text, words[2].text, words[3].text);
}

static int parse_size(const struct setting *setting, const char *text, uint64_t *value)
{
	return pinbuf_parse_size(text, setting->variable, value);
}

static int parse_threads(const struct setting *setting, const char *text, uint64_t *value)
{
	const char *trimmed = text;
	size_t length = pb_trim(&trimmed);
	char *end;

	*value = AUTO_THREADS;
	if (pb_is_word(trimmed, length, "auto"))
		return 0;
	*value = (uint64_t)strtol(trimmed, &end, 10);
	if (end == trimmed + length && *value <= PINBUF_MAX_THREADS)
		return 0;
	return pb_fail(EINVAL, "%s is \"%s\"; set it to auto, or to a number from 0 to %d",
		       setting->variable, text, PINBUF_MAX_THREADS);
}

static int parse_cpus(const struct setting *setting, const char *text, uint64_t *value)
{
	return pb_cpus_choose(text, setting->variable);
}

static struct setting table[SETTINGS] = {
	[BACKEND] = { "PINBUF_BACKEND", parse_word, backends, .value = PINBUF_BACKEND_AUTO },
	[REQUIRE] = { "PINBUF_REQUIRE", parse_word, requirements, .value = PINBUF_LOCKED },
	[LIMIT] = { "PINBUF_LIMIT", parse_size, .value = PINBUF_UNLIMITED },
	[IDLE_LIMIT] = { "PINBUF_IDLE_LIMIT", parse_size, .value = 256 * PB_MIB },
	[SCRATCH_LIMIT] = { "PINBUF_SCRATCH_LIMIT", parse_size, .value = 4ULL << 30 },
	[THREADS] = { "PINBUF_THREADS", parse_threads, .value = AUTO_THREADS },
	[THREAD_CPUS] = { "PINBUF_THREAD_CPUS", .parse = parse_cpus },
	[REGISTER] = { "PINBUF_REGISTER", parse_word, .words = gpus },
	[ROOM_CHECK] = { "PINBUF_ROOM_CHECK", parse_word, switches, .value = true },
};

static void read_variables(void)
{
	for (struct setting *setting = table; setting < table + SETTINGS; setting++) {
		const char *text = pb_getenv(setting->variable);
		uint64_t value = 0;

		if (!text)
			continue;
		if (setting->parse(setting, text, &value)) {
			pb_error_save(&setting->error);
			setting->error.code = EINVAL;
			continue;
		}
		setting->value = value;
		setting->chosen = true;
	}
}

void pb_read_environment(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_variables);
}

static void choose(int which, uint64_t value)
{
	pb_read_environment();
	table[which].value = value;
	table[which].chosen = true;
}

static bool is_bad(int which)
{
	return table[which].error.code && !table[which].chosen;
}

int pb_settings(struct pinbuf_settings *settings)
{
	pb_read_environment();
	*settings = (struct pinbuf_settings){
		.struct_size = sizeof(*settings),
		.backend = (enum pinbuf_backend)table[BACKEND].value,
		.require = (enum pinbuf_guarantee)table[REQUIRE].value,
		.limit = table[LIMIT].value,
		.idle_limit = table[IDLE_LIMIT].value,
		.scratch_limit = table[SCRATCH_LIMIT].value,
	};
	for (int i = 0; i < SETTINGS; i++)
		if (is_bad(i))
			return pb_error_raise(&table[i].error);
	return 0;
}

bool pb_idle_limit(uint64_t *bytes)
{
	pb_read_environment();
	*bytes = table[IDLE_LIMIT].value;
	return table[IDLE_LIMIT].chosen;
}

int pb_thread_setting(void)
{
	pb_read_environment();
	return is_bad(THREADS) ? 0 : (int)table[THREADS].value;
}

void pb_choose_threads(int count)
{
	choose(THREADS, (uint64_t)count);
}

int pb_check_threads(void)
{
	pb_read_environment();
	for (int i = THREADS; i <= THREAD_CPUS; i++)
		if (is_bad(i))
			return pb_error_raise(&table[i].error);
	return 0;
}

int pinbuf_set_thread_cpus(const char *list)
{
	int err;

	/* First, or the variable would override the call. */
	pb_read_environment();
	err = pb_cpus_choose(list, "the list of CPUs");
	if (!err)
		choose(THREAD_CPUS, 0);
	return err;
}

bool pb_gpu_setting(enum pinbuf_gpu *gpu)
{
	pb_read_environment();
	*gpu = (enum pinbuf_gpu)(table[REGISTER].value - 1);
	return table[REGISTER].value;
}

bool pb_checks_room(void)
{
	pb_read_environment();
	return table[ROOM_CHECK].value;
}

int pinbuf_get_settings(struct pinbuf_settings *settings)
{
	struct pinbuf_settings ours;
	int err = pb_settings(&ours);

	return err ? err : pb_sized_out(settings, &ours, "pinbuf_settings");
}

int pinbuf_set_backend(enum pinbuf_backend backend)
{
	if ((unsigned int)backend > PINBUF_BACKEND_URING)
		return pb_fail(EINVAL, "back end %d is unknown; pass an enum pinbuf_backend",
			       (int)backend);
	choose(BACKEND, backend);
	return 0;
}

int pb_choose_require(enum pinbuf_guarantee least)
{
	if ((unsigned int)least > PINBUF_PINNED)
		return pb_fail(EINVAL, "guarantee %d is unknown; pass an enum pinbuf_guarantee",
			       (int)least);
	choose(REQUIRE, least);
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
