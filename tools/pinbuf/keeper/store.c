// SPDX-License-Identifier: MIT
/*
 * Entries in systemd's descriptor store, from which a restarted keeper gets them back.
 *
 * An entry is two descriptors: its region, and a memfd that holds its record. They are stored apart
 * because entries may share a region, and systemd keeps one descriptor of an open file. The region
 * goes in first and comes out last, so a keeper that is killed in between leaves no broken entry.
 * The names are short, as all of them come back in one environment variable.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <pinbuf/share.h>

#include "../command.h"
#include "store.h"

#define RECORD_PREFIX 'e'
/* After a downgrade, a keeper that knows no private names discards these. */
#define PRIVATE_PREFIX 'p'

static int store(int fd, const char *name)
{
	return systemd_notify(fd, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
}

static int add_region(struct record *record, struct pinbuf *buf,
		      bool (*is_stored)(const char *name))
{
	int fd = pinbuf_share_fd(buf, share_flags(&record->about), NULL);
	char *name = record->region_name;
	struct stat status;
	int err;

	if (fd < 0)
		return fd;
	err = fstat(fd, &status) ? -errno : 0;
	if (!err) {
		snprintf(name, STORE_NAME_SIZE, "%c%jx.%jx",
			 (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR ? 'w' : 'r',
			 (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
		err = is_stored(name) ? 0 : store(fd, name);
	}
	close(fd);
	return err;
}

static int add_record(struct record *record)
{
	int fd = memfd_create("keeper record", MFD_CLOEXEC);
	int err;

	if (fd < 0)
		return -errno;
	snprintf(record->own_name, STORE_NAME_SIZE, "%c%" PRIx64,
		 record->about.flags & PINBUF_KEEP_PRIVATE ? PRIVATE_PREFIX : RECORD_PREFIX,
		 record->since_ns);
	err = write(fd, record, sizeof(*record)) == sizeof(*record) ? store(fd, record->own_name) :
								      -ENOMEM;
	close(fd);
	return err;
}

int store_add(struct record *record, struct pinbuf *buf, bool (*is_stored)(const char *name))
{
	if (!systemd_listens())
		return 0;
	return add_region(record, buf, is_stored) ?: add_record(record);
}

void store_remove(const char *name)
{
	systemd_notify(-1, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}

struct entry *store_read(const struct passed *passed, size_t count, size_t index)
{
	struct pinbuf_receive_opts opts = { sizeof(opts), .flags = PINBUF_REGION_SHAREABLE };
	struct record record;
	struct entry *entry;
	struct pinbuf *buf;
	int region = -1;

	if ((passed[index].name[0] != RECORD_PREFIX && passed[index].name[0] != PRIVATE_PREFIX) ||
	    pread(passed[index].fd, &record, sizeof(record), 0) != sizeof(record) ||
	    record.about.magic != PINBUF_KEEPER_MAGIC)
		return NULL;
	for (size_t i = 0; i < count && region < 0; i++) {
		if (!strcmp(passed[i].name, record.region_name))
			region = passed[i].fd;
	}

	buf = pinbuf_from_fd(region, record.offset, record.about.size, &opts);
	entry = buf ? entry_new(&record.about, record.about.owner) : NULL;
	if (!entry) {
		warning("\"%s\" is lost: %s", record.about.name, pinbuf_last_error());
		pinbuf_unref(buf);
		return NULL;
	}
	entry->record = record;
	/* An attacher of a writable memfd may have sealed it since. */
	if (pinbuf_is_read_only(buf))
		entry->record.about.flags &= ~(uint64_t)PINBUF_KEEP_WRITABLE;
	if (entry_fill(entry, buf))
		warning("\"%s\" may not be fit to attach: %m", record.about.name);
	return entry;
}
