// SPDX-License-Identifier: GPL-2.0
/*
 * Threads and processes create, fill, map, split, fork, pin, export, pass, close and get killed at
 * random, among malformed requests, while memory is short, swapped and compacted.
 *
 * PINBUF_TEST_SEED picks the sequence, though not the timing; PINBUF_TEST_SECONDS the length.
 *
 * selftest: timeout=1200
 */
#include <pthread.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

#include "fixture.h"

#define WORKERS 3
#define THREADS 2
#define SLOTS 8
/* On a busy machine, few would fit the time. */
#define LEAST_STEPS 1000
/* Each worker has its shared descriptors at these numbers. */
#define FIRST_SLOT 100
#define MAKING (FIRST_SLOT + SLOTS)

#define ARENA_SIZE (2 * HUGE_PAGE)

/* Most steps may fail, so a run lasts until each of these has happened at least once. */
enum event {
	CREATED,
	REFUSED,
	FILLED,
	PINNED,
	CACHED,
	COPIED,
	RACED,
	SPLIT,
	FORKED,
	EXPORTED,
	PASSED,
	KILLED,
	SQUEEZED,
	SWAPPED,
	COMPACTED,
	NR_EVENTS
};

static const char *const event_names[NR_EVENTS] = {
	"created", "refused",  "filled", "pinned", "cached",   "copied",  "raced",     "split",
	"forked",  "exported", "passed", "killed", "squeezed", "swapped", "compacted",
};

/* Shared by all processes. */
static struct {
	unsigned long steps;
	unsigned long pages_checked;
	unsigned long errors;
	unsigned long events[NR_EVENTS];
} * tally;

static int device, mailbox[2];

/* A file on the disk that all pin, write and truncate, and its mapping. */
static int file;
static unsigned char *file_bytes;

/* Addresses that a worker's threads remap under each other. */
static unsigned char *arena;

#define COUNT(field, amount) __atomic_add_fetch(&tally->field, amount, __ATOMIC_RELAXED)
#define RANDOM(bound) test_random_below(state, bound)

#define CHECK(condition)                                            \
	do {                                                        \
		if (!(condition)) {                                 \
			dprintf(2, "# line %d failed\n", __LINE__); \
			COUNT(errors, 1);                           \
		}                                                   \
	} while (0)

/* Another thread may close or replace the descriptor at any time; that is the point. */
static int any_slot(uint64_t *state)
{
	return FIRST_SLOT + (int)RANDOM(SLOTS);
}

static void keep(uint64_t *state, int fd)
{
	if (fd >= 0) {
		dup2(fd, any_slot(state));
		close(fd);
	}
}

static bool is_refusal(int result)
{
	return result == -EDQUOT || result == -ENOMEM;
}

static uint64_t any_size(uint64_t *state)
{
	return (RANDOM(3) ? 0 : HUGE_PAGE) + (1 + RANDOM(8)) * PAGE;
}

/* Every region is stamped from a number that follows from its ID, so anyone can check it. */
static uint32_t first_stamp(uint64_t id)
{
	return (uint32_t)id << 12;
}

static void check_bytes(const unsigned char *bytes, uint64_t size, uint32_t first)
{
	CHECK(stamped(bytes, size, first));
	COUNT(pages_checked, size / PAGE);
}

/* A region from a slot, mapped by this thread alone. */
struct view {
	int fd;
	unsigned char *bytes;
	uint64_t size;
	uint32_t first;
};

static void step_create(uint64_t *state)
{
	uint32_t flags = RANDOM(2) ? 0 : 1U << RANDOM(5);
	uint64_t size = any_size(state);
	unsigned char *bytes = RANDOM(4) ? NULL : map(device, size);
	int fd = bytes ? find(device, bytes) : create_placed(device, size, flags, 0);
	struct pinbuf_ioc_info info = info_of(fd);

	if (fd < 0) {
		CHECK(is_refusal(fd) || (fd == -EFBIG && flags == PINBUF_CREATE_CONTIGUOUS));
		COUNT(events[REFUSED], 1);
		return;
	}
	if (!bytes)
		bytes = map(fd, info.size);
	COUNT(events[CREATED], 1);
	CHECK(all_bytes_are(bytes + info.size - PAGE, PAGE, 0));
	stamp(bytes, info.size, first_stamp(info.id));
	munmap(bytes, info.size);
	keep(state, fd);
}

/*
 * A region in the making has a descriptor that nobody else looks at, as it is never stamped. Threads
 * and children race to fill it, replace it and get killed.
 */
static void step_fill(uint64_t *state)
{
	uint64_t chunk = RANDOM(2), size = chunk ? PAGE : HUGE_PAGE;
	pid_t child = RANDOM(4) ? -1 : fork();
	int fd = dup(MAKING), err;

	if (child > 0 && RANDOM(2))
		kill(child, SIGKILL);
	err = fill(fd, chunk * HUGE_PAGE, size);
	CHECK(!err || is_refusal(err) || err == -EEXIST || err == -ECANCELED || err == -ENOTTY ||
	      err == -EINTR);
	if (!child)
		_exit(0);
	if (child > 0)
		waitpid(child, NULL, 0);

	if (info_of(fd).id) {
		unsigned char *bytes = map(fd, HUGE_PAGE + PAGE);

		CHECK(all_bytes_are(bytes + HUGE_PAGE - PAGE, 2 * PAGE, 0));
		munmap(bytes, HUGE_PAGE + PAGE);
		COUNT(events[FILLED], 1);
	} else if (!err || (err == -EEXIST && RANDOM(4))) {
		close(fd);
		return;
	}
	close(fd);
	fd = create_empty(device, HUGE_PAGE + PAGE);
	dup2(fd, MAKING);
	close(fd);
}

/* Nobody touches the file's mapping, which may lie past its end. */
static void step_pin_file(uint64_t *state)
{
	uint64_t size = any_size(state), offset = RANDOM((ARENA_SIZE - size) / PAGE) * PAGE;
	int fd;

	switch (RANDOM(8)) {
	case 0:
		CHECK(!ftruncate(file, (off_t)offset) && !ftruncate(file, (off_t)ARENA_SIZE));
		break;
	case 1:
		CHECK(pwrite(file, "x", 1, (off_t)offset) == 1);
		break;
	case 2:
		madvise(file_bytes + offset, size, MADV_PAGEOUT);
		break;
	default:
		fd = pin_for_reading(device, file_bytes + offset, size);
		CHECK(fd >= 0 || is_refusal(fd) || fd == -EFAULT);
		COUNT(events[CACHED], fd >= 0);
		keep(state, fd);
	}
}

static void step_close(uint64_t *state)
{
	dup2(device, any_slot(state));
}

/* The child may be killed at any point of its check. */
static void check_in_child(uint64_t *state, unsigned char *bytes, uint64_t size, uint32_t first)
{
	pid_t child = fork();

	if (!child) {
		check_bytes(bytes, size, first);
		COUNT(events[FORKED], 1);
		_exit(0);
	}
	if (child > 0 && RANDOM(2))
		kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

static void step_pin(uint64_t *state)
{
	uint64_t size = any_size(state);
	unsigned char *bytes = map_anonymous(size, RANDOM(2) ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	int fd;

	stamp(bytes, size, 7);
	if (RANDOM(4) == 0)
		madvise(bytes, size, MADV_PAGEOUT);
	fd = pin(device, bytes, (1 + RANDOM(size / PAGE)) * PAGE);
	CHECK(fd >= 0 || is_refusal(fd));
	COUNT(events[PINNED], fd >= 0);
	if (RANDOM(4) == 0)
		check_in_child(state, bytes, size, 7);
	madvise(bytes, size, MADV_PAGEOUT);
	check_bytes(bytes, size, 7);
	munmap(bytes, size);
	keep(state, fd);
}

/* Moved into place, since a MAP_FIXED that fails may leave a hole for others to use. */
static void put_slot_in_arena(uint64_t *state)
{
	int fd = dup(any_slot(state));
	uint64_t size = info_of(fd).size;
	void *start = map_as(fd, 0, size, RANDOM(2) ? PROT_READ : PROT_NONE, MAP_SHARED);

	CHECK(!start || mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, arena) == arena);
	close(fd);
}

/* Nobody touches the arena's bytes, as anything may be there by then. */
static void step_race(uint64_t *state)
{
	uint64_t size = any_size(state);
	unsigned char *start = arena + RANDOM((ARENA_SIZE - size) / PAGE) * PAGE;
	int flags = MAP_FIXED | MAP_ANONYMOUS | (RANDOM(2) ? MAP_SHARED : MAP_PRIVATE), fd;

	switch (RANDOM(6)) {
	case 0:
		CHECK(mmap(start, size, PROT_READ | PROT_WRITE, flags, -1, 0) == start);
		break;
	case 1:
		put_slot_in_arena(state);
		break;
	case 2:
		madvise(start, size, RANDOM(2) ? MADV_DONTNEED : MADV_POPULATE_READ);
		break;
	case 3:
		keep(state, find(device, start));
		break;
	default:
		fd = pin(device, start, size);
		CHECK(fd >= 0 || is_refusal(fd) || fd == -EOPNOTSUPP || fd == -EFAULT);
		COUNT(events[RACED], fd >= 0);
		keep(state, fd);
	}
}

/* Sends a slot's descriptor to whoever comes by, and takes one. */
static void step_pass(uint64_t *state)
{
	union {
		struct cmsghdr header;
		int words[CMSG_SPACE(sizeof(int)) / sizeof(int)];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int *fd = &control.words[CMSG_LEN(0) / sizeof(int)];

	*fd = any_slot(state);
	if (RANDOM(3) == 0) {
		sendmsg(mailbox[0], &message, MSG_DONTWAIT);
	} else if (!recvmsg(mailbox[1], &message, MSG_DONTWAIT) && message.msg_controllen) {
		COUNT(events[PASSED], 1);
		keep(state, *fd);
	}
}

/* Mostly well formed, so that the request gets past the first check. */
static void step_garble(uint64_t *state)
{
	const uint64_t values[] = { 0, 0, 0, 0, 1, PAGE, PAGE, HUGE_PAGE, -PAGE, 1ULL << 63 };
	unsigned long cmd = _IO(PINBUF_IOC_TYPE, RANDOM(5) | RANDOM(2) << 4);
	const uint32_t sizes[] = { sizeof(struct pinbuf_ioc_create), sizeof(struct pinbuf_ioc_pin),
				   (uint32_t)RANDOM(256) };
	uint64_t words[32] = { sizes[RANDOM(ARRAY_SIZE(sizes))] | RANDOM(8) / 7 << 32 };
	int fd;

	for (int i = 1, last = (int)RANDOM(6); i <= last; i++)
		words[i] = values[RANDOM(ARRAY_SIZE(values))];
	fd = request(_IOC_NR(cmd) < 0x10 ? device : any_slot(state), cmd, words);
	if (fd > 0)
		close(fd);
}

static void view_split(uint64_t *state, struct view *view)
{
	const int advice[] = { MADV_DONTNEED, MADV_POPULATE_READ, MADV_COLD, MADV_PAGEOUT };
	/* The last two trip an assertion of the core's under lockdep; see device.md. */
	size_t choices = ARRAY_SIZE(advice) - (test_on_debug_kernel() ? 2 : 0);
	uint64_t first = RANDOM(view->size / PAGE), count = 1 + RANDOM(view->size / PAGE - first);
	unsigned char *part = view->bytes + first * PAGE;

	check_bytes(part, PAGE, view->first + first);
	madvise(part, count * PAGE, advice[RANDOM(choices)]);
	mprotect(part, count * PAGE, PROT_NONE);
	mprotect(part, count * PAGE, PROT_READ);
	CHECK(mmap(part, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, view->fd, first * PAGE) == part);
	COUNT(events[SPLIT], 1);
}

static void view_fork(uint64_t *state, struct view *view)
{
	check_in_child(state, view->bytes, view->size, view->first);
}

static void view_copy(uint64_t *state, struct view *view)
{
	int fd = read_only(view->fd);
	unsigned char *own = map_as(fd, 0, view->size, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	uint64_t page = RANDOM(view->size / PAGE);

	if (own) {
		check_bytes(own, PAGE, view->first);
		stamp(own + page * PAGE, PAGE, 7);
		check_in_child(state, own + page * PAGE, PAGE, 7);
		munmap(own, view->size);
		COUNT(events[COPIED], 1);
	}
	close(fd);
}

static void view_export(uint64_t *state, struct view *view)
{
	uint64_t first = RANDOM(view->size / PAGE), size = view->size - first * PAGE;
	int dmabuf = export_part(view->fd, first * PAGE, size);
	unsigned char *part = map(dmabuf, size);

	keep(state, dmabuf);
	if (part) {
		check_bytes(part, size, view->first + first);
		COUNT(events[EXPORTED], 1);
		munmap(part, size);
	}
}

/* The pipe takes a slot, so a page may outlive its region. */
static void view_splice(uint64_t *state, struct view *view)
{
	struct iovec page = { view->bytes + RANDOM(view->size / PAGE) * PAGE, 4 };
	int pipes[2];

	if (pipe(pipes))
		return;
	CHECK(vmsplice(pipes[1], &page, 1, 0) == 4);
	close(pipes[1]);
	keep(state, pipes[0]);
}

static void view_reopen(uint64_t *state, struct view *view)
{
	keep(state, RANDOM(2) ? find(device, view->bytes) : read_only(view->fd));
	CHECK(geteuid() || extents(view->fd, 0, view->size, NULL, 0) > 0);
}

static void step_view(uint64_t *state)
{
	static void (*const uses[])(uint64_t *, struct view *) = {
		view_split, view_split, view_fork, view_copy, view_export, view_splice, view_reopen,
	};
	struct view view = { .fd = dup(any_slot(state)) };
	struct pinbuf_ioc_info info = info_of(view.fd);

	view.size = info.size;
	view.first = first_stamp(info.id);
	view.bytes = map_as(view.fd, 0, view.size, PROT_READ, MAP_SHARED);
	if (view.bytes) {
		uses[RANDOM(ARRAY_SIZE(uses))](state, &view);
		check_bytes(view.bytes, view.size, view.first);
		munmap(view.bytes, view.size);
	}
	close(view.fd);
}

static void *work(void *seed)
{
	static void (*const steps[])(uint64_t *) = {
		step_create, step_create, step_view, step_view,	 step_view,
		step_view,   step_pin,	  step_pass, step_close, step_garble,
		step_race,   step_race,	  step_fill, step_fill,	 step_pin_file,
	};
	uint64_t *state = seed;

	for (;;) {
		steps[RANDOM(ARRAY_SIZE(steps))](state);
		COUNT(steps, 1);
	}
	return NULL;
}

static pid_t start_worker(uint64_t *state)
{
	static uint64_t seeds[THREADS];
	pthread_t thread;
	pid_t child;

	for (int i = 0; i < THREADS; i++)
		seeds[i] = test_random(state);
	child = fork();
	if (child)
		return child;

	CHECK(!join_cgroup(GIB) && !charge_to(ALICE + seeds[0] % 2));
	arena = map_anonymous(ARENA_SIZE, MADV_HUGEPAGE);
	for (int i = 0; i <= SLOTS; i++)
		dup2(device, FIRST_SLOT + i);
	for (int i = 1; i < THREADS; i++)
		CHECK(!pthread_create(&thread, NULL, work, &seeds[i]));
	work(&seeds[0]);
	_exit(1);
}

static void disturb(uint64_t *state)
{
	long long squeezed;

	if (RANDOM(8) == 0) {
		/* Compaction waits for pages that a throttled read-ahead keeps locked for minutes. */
		write_number(CGROUP "/memory.high", GIB);
		COUNT(events[COMPACTED], !compact_memory());
	}
	write_number(CGROUP "/memory.reclaim", MIB);
	/* Above this, each allocation reclaims and then waits. memory.max would kill instead. */
	write_number(CGROUP "/memory.high",
		     RANDOM(4) ? GIB : read_number(CGROUP "/memory.current"));
	write_number(MAX_USER, RANDOM(4) ? GIB : 4 * HUGE_PAGE);
	usleep(RANDOM(200000));

	squeezed = number_after(read_text(CGROUP "/memory.events"), "high ");
	tally->events[SQUEEZED] = squeezed < 0 ? 0 : squeezed;
	COUNT(events[SWAPPED], read_number(CGROUP "/memory.swap.current") > 0);
}

static void kill_worker(pid_t worker)
{
	kill(worker, SIGKILL);
	CHECK(test_wait(worker) == 128 + SIGKILL);
	COUNT(events[KILLED], 1);
}

static bool is_over(time_t end)
{
	if (tally->errors)
		return true;
	for (int i = 0; i < NR_EVENTS; i++)
		if (!tally->events[i])
			return false;
	return tally->steps >= LEAST_STEPS && time(NULL) >= end;
}

/* The runner sets the limit, which grows with PINBUF_TEST_SECONDS. */
TEST_F_TIMEOUT(pinbuf, random_use_keeps_every_byte_and_leaks_nothing, 1000000)
{
	const char *seconds = getenv("PINBUF_TEST_SECONDS");
	time_t end = time(NULL) + (seconds ? strtol(seconds, NULL, 10) : 3);
	uint64_t seed = test_seed(), *state = &seed;
	pid_t workers[WORKERS];

	NEED_SYSTEM();
	NEED_DISK_DIR();
	device = self->device;
	tally = (void *)map_as(-1, 0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS);
	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_DGRAM, 0, mailbox));
	file = open(getenv("PINBUF_TEST_DIR"), O_TMPFILE | O_RDWR, 0600);
	ASSERT_EQ(0, ftruncate(file, (off_t)ARENA_SIZE));
	file_bytes = map_for_reading(file, ARENA_SIZE);
	ASSERT_EQ(0, madvise(file_bytes, HUGE_PAGE, MADV_HUGEPAGE));
	ASSERT_EQ(0, start_swap());

	for (int i = 0; i < WORKERS; i++)
		workers[i] = start_worker(state);
	while (!is_over(end)) {
		pid_t *victim = &workers[RANDOM(WORKERS)];
		unsigned long until = tally->steps + RANDOM(200);

		do
			disturb(state);
		while (tally->steps < until && !is_over(end));
		kill_worker(*victim);
		*victim = start_worker(state);
	}
	for (int i = 0; i < WORKERS; i++)
		kill_worker(workers[i]);

	TH_LOG("%lu steps, %lu pages checked", tally->steps, tally->pages_checked);
	for (int i = 0; i < NR_EVENTS; i++)
		TH_LOG("%s: %lu", event_names[i], tally->events[i]);
	EXPECT_EQ(0, tally->errors);
	EXPECT_EQ(0, stop_swap());
}

TEST_HARNESS_MAIN
