// SPDX-License-Identifier: MIT
/* pinbuf keep: sets up the keeper's socket, and serves there until it is stopped. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../commands.h"
#include "../procfs.h"
#include "../text.h"
#include "clients.h"
#include "table.h"

/* The socket, if this process made it. */
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static struct stat made;

static void stop(int signal)
{
	struct stat now;

	if (!lstat(address.sun_path, &now) && now.st_dev == made.st_dev &&
	    now.st_ino == made.st_ino)
		unlink(address.sun_path);
	_exit(EXIT_SUCCESS);
}

/* A keeper that was killed leaves its socket behind. Anything else at the path stays. */
static int clear_path(void)
{
	int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
	const char *path = address.sun_path;
	struct stat status;
	bool is_dead;

	is_dead = connect(probe, (struct sockaddr *)&address, sizeof(address)) &&
		  errno == ECONNREFUSED;
	close(probe);
	if (lstat(path, &status))
		return EXIT_SUCCESS;
	if (!S_ISSOCK(status.st_mode))
		return failure(
			"%s is there already, and is no socket; set PINBUF_KEEPER to another path",
			path);
	if (!is_dead)
		return failure("a keeper is running at %s already; use it, or set PINBUF_KEEPER",
			       path);
	unlink(path);
	return EXIT_SUCCESS;
}

static int listen_at_path(mode_t mode, int *listener)
{
	struct sockaddr_un copy;
	int directory, status;

	if (pinbuf_keeper_path(address.sun_path, sizeof(address.sun_path)))
		return failure("%s", pinbuf_last_error());
	/* Of two keepers that start at once, neither may take the other's socket for dead. */
	copy = address;
	directory = open(dirname(copy.sun_path), O_RDONLY | O_DIRECTORY);
	flock(directory, LOCK_EX);

	status = clear_path();
	umask(~mode & 0777);
	*listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	if (!status && (bind(*listener, (struct sockaddr *)&address, sizeof(address)) ||
			listen(*listener, SOMAXCONN) || lstat(address.sun_path, &made)))
		status = failure(
			"cannot listen at %s: %m; set PINBUF_KEEPER to a path in a directory of yours",
			address.sun_path);
	close(directory);
	return status;
}

/* Takes the listening socket out of what systemd passed. Returns -1 if there is none. */
static int take_listener(struct passed *passed, size_t *count)
{
	for (size_t i = 0; i < *count; i++) {
		socklen_t length = sizeof(int);
		int fd = passed[i].fd, listens;

		if (!getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) && listens) {
			passed[i] = passed[--*count];
			return fd;
		}
	}
	return -1;
}

static void allow_all(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
}

/* A line is left out rather than waited for, if nobody reads the log. */
static void log_name(const char *event, const struct pinbuf_keeper_message *about)
{
	struct pollfd log = { .fd = STDERR_FILENO, .events = POLLOUT };

	if (poll(&log, 1, 0) <= 0)
		return;
	fprintf(stderr, "%s \"", event);
	print_escaped(stderr, about->name);
	fprintf(stderr, "\": %s of user %u%s\n", format_size(about->size).text, about->owner,
		about->flags & PINBUF_KEEP_PRIVATE ? ", private" : "");
}

/* Only where some users have no ID does the overflow ID stand for more than one. */
static uid_t find_stranger(void)
{
	uint64_t overflow = 65534;

	if (access("/proc/self/uid_map", F_OK) ||
	    file_contains("/proc/self/uid_map", " 4294967295"))
		return (uid_t)-1;
	read_number(AT_FDCWD, "/proc/sys/kernel/overflowuid", "", &overflow);
	return (uid_t)overflow;
}

static int serve(uint64_t limit, mode_t mode)
{
	struct pinbuf_settings settings = { .struct_size = sizeof(settings) };
	size_t count;
	struct passed *passed = systemd_passed(&count);
	int listener = take_listener(passed, &count);

	allow_all(RLIMIT_NOFILE);
	allow_all(RLIMIT_MEMLOCK);
	accept_any_memory();
	if (pinbuf_get_settings(&settings))
		exit(failure("%s", pinbuf_last_error()));
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTERM, stop);
	signal(SIGINT, stop);
	if (listener < 0 && listen_at_path(mode, &listener))
		exit(EXIT_FAILURE);

	/* What was accepted once comes back, whatever guarantee it can be given now. */
	pinbuf_set_require(PINBUF_PAGEABLE);
	table_open((struct table_rules){ limit, find_stranger(), log_name }, passed, count);
	pinbuf_set_require(settings.require);
	for (size_t i = 0; i < count; i++)
		close(passed[i].fd);
	free(passed);

	systemd_notify(-1, "READY=1");
	serve_clients(listener);
	return failure("cannot accept clients: %m");
}

static mode_t parse_mode(const char *text)
{
	char *end;
	unsigned long mode = strtoul(text, &end, 8);

	if (end == text || *end || mode > 0777)
		exit(usage_error("--permissions is '%s'; give octal bits, such as 660", text));
	return (mode_t)mode;
}

static uint64_t parse_limit(const char *text)
{
	char *end;
	uint64_t limit = strtoull(text, &end, 10);

	if (end > text && !strcmp(end, "%") && limit <= 100)
		return (uint64_t)sysconf(_SC_PHYS_PAGES) * limit / 100 * (uint64_t)getpagesize();
	if (pinbuf_parse_size(text, "--limit", &limit))
		exit(usage_error("%s", pinbuf_last_error()));
	return limit;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "limit", required_argument, NULL, 'l' },
		{ "permissions", required_argument, NULL, 'p' },
		{ 0 },
	};
	uint64_t limit = PINBUF_UNLIMITED;
	mode_t mode = 0600;
	int option;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 'p')
			mode = parse_mode(optarg);
		else
			limit = parse_limit(optarg);
	}
	refuse_operands(argc, argv);
	return serve(limit, mode);
}

const struct command keep_command = {
	.name = "keep",
	.arguments = "[--limit SIZE] [--permissions BITS]",
	.summary = "hold named buffers for other processes, until stopped",
	.help = "Serves at the socket that PINBUF_KEEPER names, by default pinbuf-keeper in the\n"
		"user's runtime directory. Whoever can write to that socket can attach every name\n"
		"that is not private. Each name that comes or goes is logged to standard error.\n"
		"\n"
		"  --limit SIZE        hold no more bytes than this, or than a share of the machine's\n"
		"                      memory such as 50%; the default is no limit\n"
		"  --permissions BITS  of the socket, in octal; the default is 600, for this user alone\n",
	.run = run,
};
