// SPDX-License-Identifier: GPL-2.0
/* Publishing, attaching, withdrawing and listing, with a real keeper. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/library.h"

#include "support/keeping.h"

#define SIZE (KiB(100) + 7)

static int publish(const char *name, size_t size, uint64_t start, struct pinbuf_keep_opts *opts)
{
	struct pinbuf *buf = new_shareable(size);
	int err;

	test_fill(pinbuf_data(buf), size, start);
	err = pinbuf_publish(name, buf, opts);
	pinbuf_unref(buf);
	return err;
}

TEST(without_a_keeper_the_error_says_how_to_start_one)
{
	struct pinbuf_keep_opts *opts = KEEP(.keeper = test_path("nobody"));

	EXPECT_EQ(ECONNREFUSED, error_of(pinbuf_attach("name", opts)));
	EXPECT_TRUE(error_says("\"pinbuf keep\""));
	EXPECT_EQ(-ECONNREFUSED, publish("name", 1, 0, opts));
	EXPECT_EQ(-ECONNREFUSED, pinbuf_withdraw("name", opts));
}

TEST(default_path_is_in_the_runtime_directory)
{
	char path[108], expected[108];

	unsetenv("PINBUF_KEEPER");
	unsetenv("XDG_RUNTIME_DIR");
	ASSERT_EQ(0, pinbuf_keeper_path(path, sizeof(path)));
	snprintf(expected, sizeof(expected), "/run/user/%u/pinbuf-keeper", geteuid());
	EXPECT_STREQ(expected, path);
	setenv("XDG_RUNTIME_DIR", "/a", 1);
	ASSERT_EQ(0, pinbuf_keeper_path(path, sizeof(path)));
	EXPECT_STREQ("/a/pinbuf-keeper", path);
	EXPECT_EQ(-ENAMETOOLONG, pinbuf_keeper_path(path, strlen(path)));
}

/* As for root after "su", which leaves the variable as it was. */
TEST(private_name_stays_away_from_another_user_s_runtime_directory)
{
	struct pinbuf_keep_opts *opts = KEEP(.flags = PINBUF_KEEP_PRIVATE, .timeout_ns = 1000000);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int keeper = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	NEED_ROOT();
	unsetenv("PINBUF_KEEPER");
	setenv("XDG_RUNTIME_DIR", test_path("."), 1);
	ASSERT_EQ(0, pinbuf_keeper_path(address.sun_path, sizeof(address.sun_path)));
	ASSERT_EQ(0, bind(keeper, (struct sockaddr *)&address, sizeof(address)));
	ASSERT_EQ(0, seteuid(1) || listen(keeper, 8) || seteuid(0));

	EXPECT_EQ(-EPERM, publish("name", 1, 0, opts));
	EXPECT_EQ(EPERM, error_of(pinbuf_attach("name", opts)));
	EXPECT_TRUE(error_says("PINBUF_KEEPER"));
	opts->keeper = address.sun_path;
	EXPECT_EQ(-ETIMEDOUT, publish("name", 1, 0, opts));
	close(keeper);
}

static void publish_and_exit(int socket, void *context)
{
	CHECK(!publish("name", SIZE, 5, KEEP(.tag = "v1")));
}

TEST(buffer_outlives_its_publisher_and_its_name)
{
	struct pinbuf_kept kept = { .struct_size = sizeof(kept) };
	pid_t keeper = test_start_keeper(NULL);
	size_t descriptors = count_descriptors();
	struct pinbuf *first, *second;

	ASSERT_EQ(0, peer_finish(peer_start(publish_and_exit, NULL)));
	first = pinbuf_attach("name", KEEP(.kept = &kept));
	ASSERT_TRUE(holds(first, SIZE, 5));
	EXPECT_TRUE(pinbuf_is_read_only(first));
	EXPECT_STREQ("v1", kept.tag);
	EXPECT_EQ(SIZE, kept.size);
	EXPECT_EQ(geteuid(), kept.owner);
	EXPECT_EQ(test_guarantee(), kept.guarantee);
	EXPECT_EQ(ESTALE, error_of(pinbuf_attach("name", KEEP(.tag = "v2"))));

	ASSERT_EQ(0, publish("name", 10, 77, NULL));
	second = pinbuf_attach("name", NULL);
	ASSERT_EQ(0, pinbuf_withdraw("name", NULL));
	EXPECT_EQ(ENOENT, error_of(pinbuf_attach("name", NULL)));
	EXPECT_EQ(-ENOENT, pinbuf_withdraw("name", NULL));
	end_process(keeper);
	EXPECT_TRUE(holds(first, SIZE, 5) && holds(second, 10, 77));
	/* io_uring cannot pin a read-only mapping. */
	EXPECT_EQ(test_uses_device() ? PINBUF_PINNED : PINBUF_LOCKED, pinbuf_guarantee_of(first));
	EXPECT_EQ(descriptors, count_descriptors());
}

/* Sends a digest of the physical addresses, and waits to be killed. */
static void attach_and_locate(int socket, void *context)
{
	static struct pinbuf_extent extents[2048];
	struct filler filler = { 0 };
	struct pinbuf *buf = pinbuf_attach("name", KEEP(FILL(MiB(5), &filler)));
	uint64_t digest = 0;
	size_t count;

	CHECK(holds(buf, MiB(5), 0) && pinbuf_guarantee_of(buf) == PINBUF_PINNED);
	CHECK(!pinbuf_extents_of(buf, extents, 2048, &count));
	while (count--)
		digest = digest * 1000003 + extents[count].address + extents[count].size;
	send_number(socket, filler.calls);
	send_number(socket, (int64_t)digest);
	pause();
}

TEST(pages_stay_where_they_are_when_all_their_users_are_killed)
{
	struct peer peers[5];
	int64_t digests[5], fills = 0;

	NEED_DEVICE_BACKEND();
	NEED_ROOT();
	ASSERT_GT(test_start_keeper(NULL), 0);
	for (int i = 0; i < 4; i++)
		peers[i] = peer_start(attach_and_locate, NULL);
	for (int i = 0; i < 5; i++) {
		if (i == 4)
			peers[i] = peer_start(attach_and_locate, NULL);
		fills += receive_number(peers[i].socket);
		digests[i] = receive_number(peers[i].socket);
		EXPECT_EQ(digests[0], digests[i]);
		ASSERT_EQ(128 + SIGKILL, peer_kill(peers[i]));
	}
	EXPECT_EQ(1, fills);
}

TEST(whole_shareable_region_is_shared_and_all_else_is_copied)
{
	struct pinbuf *whole = new_shareable(SIZE), *part = pinbuf_slice(whole, 0, SIZE - 1);
	struct pinbuf *empty = pinbuf_new(0, NULL);
	char *bytes = pinbuf_data(whole);

	ASSERT_GT(test_start_keeper(NULL), 0);
	ASSERT_EQ(0, pinbuf_publish("part", part, NULL));
	ASSERT_EQ(0, pinbuf_publish("whole", whole, NULL));
	ASSERT_EQ(0, pinbuf_publish("empty", empty, NULL));
	test_fill(bytes, SIZE, 9);
	EXPECT_TRUE(holds(pinbuf_attach("whole", NULL), SIZE, 9));
	EXPECT_TRUE(holds(pinbuf_attach("part", NULL), SIZE - 1, 0));
	EXPECT_TRUE(holds(pinbuf_attach("empty", NULL), 0, 0));
	/* By now a memfd is sealed, which must not stand in the way. */
	EXPECT_EQ(0, pinbuf_publish("alias", whole, NULL));
}

static void write_through_name(int socket, void *context)
{
	struct pinbuf *buf = pinbuf_attach("name", NULL);

	CHECK(buf && !pinbuf_is_read_only(buf));
	test_fill(pinbuf_data(buf), SIZE, 3);
}

TEST(writing_is_allowed_by_the_publisher)
{
	ASSERT_GT(test_start_keeper(NULL), 0);
	ASSERT_EQ(0, publish("name", SIZE, 0, KEEP(.flags = PINBUF_KEEP_WRITABLE)));
	ASSERT_EQ(0, peer_finish(peer_start(write_through_name, NULL)));
	EXPECT_TRUE(holds(pinbuf_attach("name", NULL), SIZE, 3));
}

static void try_every_way_to_write(int socket, void *context)
{
	int connection, fd, reopened;
	struct pinbuf *buf;
	char path[64];

	CHECK(!test_become_user(MiB(1)));
	connection = ask(PINBUF_KEEPER_ATTACH, "name");
	CHECK(hear(connection).type == PINBUF_KEEPER_ENTRY);
	buf = pinbuf_receive(connection, NULL,
			     OPTS(pinbuf_receive_opts, .flags = PINBUF_REGION_SHAREABLE));
	CHECK(holds(buf, SIZE, 0));
	CHECK(mprotect(pinbuf_data(buf), PAGE, PROT_READ | PROT_WRITE));
	CHECK(madvise(pinbuf_data(buf), PAGE, MADV_REMOVE));

	fd = pinbuf_share_fd(buf, 0, NULL);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	reopened = open(path, O_RDWR);
	for (int i = 0; i < 2; i++, fd = reopened) {
		CHECK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
		CHECK(pwrite(fd, "x", 1, 0) < 0 && ftruncate(fd, 0));
		CHECK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)PAGE));
	}
	signal(SIGSEGV, SIG_DFL);
	*(volatile char *)pinbuf_data(buf) = 1;
}

TEST(attacher_cannot_write_by_any_means)
{
	ASSERT_GT(start_open_keeper(), 0);
	ASSERT_EQ(0, publish("name", SIZE, 0, NULL));
	EXPECT_EQ(128 + SIGSEGV, peer_finish(peer_start(try_every_way_to_write, NULL)));
	EXPECT_TRUE(holds(pinbuf_attach("name", NULL), SIZE, 0));
}

static void attach_without_room_to_lock(int socket, void *context)
{
	struct pinbuf_kept kept = { .struct_size = sizeof(kept) };
	struct pinbuf *buf;

	CHECK(!test_become_user(0) && !pinbuf_set_require(PINBUF_LOCKED));
	buf = pinbuf_attach("name", KEEP(.kept = &kept));
	CHECK(holds(buf, SIZE, 0) && kept.guarantee == PINBUF_LOCKED);
	CHECK(pinbuf_guarantee_of(buf) == PINBUF_PAGEABLE);
	pinbuf_unref(buf);

	CHECK(!pinbuf_set_require(PINBUF_PINNED) && !pinbuf_attach("name", NULL));
	CHECK(holds(pinbuf_attach("name", KEEP(.flags = PINBUF_KEEP_BEST_EFFORT)), SIZE, 0));
}

TEST(keeper_s_lock_meets_the_requirement_but_is_not_claimed_as_one_s_own)
{
	/* The module's regions are pinned for everyone. */
	setenv("PINBUF_BACKEND", "fallback", 1);
	ASSERT_GT(start_open_keeper(), 0);
	ASSERT_EQ(0, publish("name", SIZE, 0, NULL));
	EXPECT_EQ(0, peer_finish(peer_start(attach_without_room_to_lock, NULL)));
}

static void meddle_as_another_user(int socket, void *context)
{
	struct filler filler = { 0 };

	CHECK(!test_become_user(MiB(1)));
	CHECK(pinbuf_withdraw("root's", NULL) == -EPERM && error_says("belongs to user 0"));
	CHECK(!pinbuf_attach("root's", KEEP(.tag = "new", FILL(SIZE, &filler))) && errno == EPERM);
	CHECK(!filler.calls);
	CHECK(!pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	CHECK(publish("root's", 1, 0, NULL) == -EPERM);
	CHECK(!publish("mine", 1, 0, NULL) && !publish("mine", 2, 0, NULL));
}

static void find_the_socket_closed(int socket, void *context)
{
	CHECK(!test_become_user(MiB(1)));
	CHECK(!pinbuf_attach("root's", NULL) && errno == EACCES);
}

TEST(only_the_owner_or_root_changes_a_name)
{
	NEED_ROOT();
	ASSERT_GT(start_open_keeper(), 0);
	ASSERT_EQ(0, publish("root's", SIZE, 0, NULL));
	EXPECT_EQ(0, peer_finish(peer_start(meddle_as_another_user, NULL)));
	EXPECT_TRUE(holds(pinbuf_attach("root's", NULL), SIZE, 0));
	EXPECT_EQ(0, pinbuf_withdraw("mine", NULL));
	ASSERT_EQ(0, chmod(getenv("PINBUF_KEEPER"), 0600));
	EXPECT_EQ(0, peer_finish(peer_start(find_the_socket_closed, NULL)));
}

#define USERS 3

/* What each user has under one name: a size, or 0. The first user is root. */
struct owned {
	size_t size[USERS];
	bool is_private[USERS];
};

static int note_owner(const struct pinbuf_kept *kept, void *context)
{
	struct owned *seen = context;

	seen->size[kept->owner] = kept->size;
	seen->is_private[kept->owner] = kept->flags & PINBUF_KEEP_PRIVATE;
	return 0;
}

static int open_owner(const struct owned *model)
{
	for (int user = 0; user < USERS; user++) {
		if (model->size[user] && !model->is_private[user])
			return user;
	}
	return -1;
}

/* Whose entry a request of @user's means, or -1. */
static int owner_meant(const struct owned *model, int user, bool is_private)
{
	if (model->size[user] && model->is_private[user])
		return user;
	return is_private ? -1 : open_owner(model);
}

static void model_publish(struct owned *model, int user, size_t size, struct pinbuf_keep_opts *opts)
{
	int rival = opts->flags ? -1 : open_owner(model);
	bool allowed = !user || rival < 0 || rival == user;

	CHECK(publish("name", size, size, opts) == (allowed ? 0 : -EPERM));
	if (!allowed)
		return;
	model->size[rival < 0 ? user : rival] = 0;
	model->size[user] = size;
	model->is_private[user] = opts->flags;
}

static void model_withdraw(struct owned *model, int user, struct pinbuf_keep_opts *opts)
{
	int owner = owner_meant(model, user, opts->flags), err = pinbuf_withdraw("name", opts);

	if (owner >= 0) {
		CHECK(err == (user && user != owner ? -EPERM : 0));
		model->size[owner] *= !!err;
	} else if (!user && !opts->flags && !is_zero((char *)model->size, sizeof(model->size))) {
		CHECK(!err);
		*model = (struct owned){ 0 };
	} else {
		CHECK(err == -ENOENT);
	}
}

TEST(private_names_of_several_users_agree_with_a_model)
{
	uint64_t state = test_seed();
	struct owned model = { 0 };

	NEED_ROOT();
	ASSERT_GT(start_open_keeper(), 0);
	ASSERT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_FALLBACK) ||
			     pinbuf_set_require(PINBUF_PAGEABLE));
	for (size_t step = 1; step < (test_is_slow() ? 40 : 400); step++) {
		int user = test_random_below(&state, USERS);
		struct pinbuf_keep_opts *opts =
			KEEP(.flags = test_random_below(&state, 2) * PINBUF_KEEP_PRIVATE);
		int owner = owner_meant(&model, user, opts->flags);
		struct owned seen = { 0 };
		struct pinbuf *buf;

		CHECK(!seteuid(user));
		buf = pinbuf_attach("name", opts);
		CHECK(owner < 0 ? error_of(buf) == ENOENT :
				  holds(buf, model.size[owner], model.size[owner]));
		pinbuf_unref(buf);
		if (test_random_below(&state, 3))
			model_publish(&model, user, step, opts);
		else
			model_withdraw(&model, user, opts);
		CHECK(!pinbuf_list_kept(note_owner, &seen, NULL) && !seteuid(0));
		for (int i = 0; i < USERS; i++)
			CHECK(seen.size[i] ==
			      (user && user != i && model.is_private[i] ? 0 : model.size[i]));
	}
}

TEST(limit_counts_regions_and_frees_what_is_replaced)
{
	struct filler filler = { 0 };

	ASSERT_GT(test_start_keeper("--limit=1m"), 0);
	ASSERT_EQ(0, publish("a", KiB(512), 0, NULL));
	ASSERT_EQ(0, publish("b", KiB(512) - 1, 0, NULL));
	EXPECT_EQ(-EDQUOT, publish("c", 1, 0, NULL));
	EXPECT_TRUE(error_says("--limit"));
	EXPECT_EQ(EDQUOT, error_of(pinbuf_attach("a", KEEP(FILL(KiB(513), &filler)))));
	EXPECT_EQ(0, filler.calls);
	EXPECT_TRUE(holds(pinbuf_attach("a", NULL), KiB(512), 0));
	EXPECT_EQ(0, publish("a", KiB(512), 1, NULL));
}

TEST(bad_arguments_are_refused_before_the_keeper_is_asked)
{
	char text[PINBUF_KEEP_TEXT_SIZE + 1] = "";

	memset(text, 'x', PINBUF_KEEP_TEXT_SIZE);
	setenv("PINBUF_KEEPER", test_path("nobody"), 1);
	EXPECT_EQ(EINVAL, error_of(pinbuf_attach(NULL, NULL)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_attach("", NULL)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_attach("a", KEEP(.flags = PINBUF_KEEP_FILLING))));
	EXPECT_EQ(ENAMETOOLONG, error_of(pinbuf_attach(text, NULL)));
	EXPECT_EQ(ENAMETOOLONG, error_of(pinbuf_attach("a", KEEP(.tag = text))));
	EXPECT_EQ(ENAMETOOLONG, error_of(pinbuf_attach("a", KEEP(.keeper = text))));
	EXPECT_EQ(-EINVAL, pinbuf_publish("a", NULL, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_list_kept(NULL, NULL, NULL));
}

/* In the order of strcmp(). The model is the size of each, or 0. */
static const char *const names[] = { "\n\x1b", "../../etc/passwd", "/", "a", "a/", "b c", "\xff" };
#define NAMES (sizeof(names) / sizeof(*names))

static int note_size(const struct pinbuf_kept *kept, void *context)
{
	size_t *sizes = context, at = 0;

	while (strcmp(names[at], kept->name))
		CHECK(++at < NAMES);
	for (size_t later = at; later < NAMES; later++)
		CHECK(!sizes[later]);
	sizes[at] = kept->size;
	return 0;
}

TEST(random_calls_agree_with_a_model)
{
	uint64_t state = test_seed();
	size_t model[NAMES] = { 0 };

	ASSERT_GT(test_start_keeper(NULL), 0);
	for (int i = 0; i < (test_is_slow() ? 40 : 300); i++) {
		size_t at = test_random_below(&state, NAMES), listed[NAMES] = { 0 };
		struct pinbuf *buf = pinbuf_attach(names[at], NULL);

		ASSERT_TRUE(model[at] ? holds(buf, model[at], model[at]) : error_of(buf) == ENOENT);
		pinbuf_unref(buf);
		if (test_random_below(&state, 3)) {
			model[at] = test_random_size(&state, 1, KiB(64));
			ASSERT_EQ(0, publish(names[at], model[at], model[at], NULL));
		} else {
			ASSERT_EQ(model[at] ? 0 : -ENOENT, pinbuf_withdraw(names[at], NULL));
			model[at] = 0;
		}
		ASSERT_EQ(0, pinbuf_list_kept(note_size, listed, NULL));
		ASSERT_EQ(0, memcmp(model, listed, sizeof(model)));
	}
}

TEST_HARNESS_MAIN
