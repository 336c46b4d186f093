/* SPDX-License-Identifier: MIT */
/*
 * What the keeper and its clients say to each other.
 *
 * Programs that use the library need none of this. The manual's page on sharing has the order of
 * the messages. Numbers have the machine's byte order, and the layout is the same for 32 and 64 bits.
 */
#ifndef PINBUF_KEEPER_PROTOCOL_H
#define PINBUF_KEEPER_PROTOCOL_H

#include <pinbuf/keeper.h>

/* "PINBUFKP" on a little-endian machine. */
#define PINBUF_KEEPER_MAGIC 0x504b4655424e4950ULL
#define PINBUF_KEEPER_VERSION 1

/**
 * enum pinbuf_keeper_type - what a message is
 * @PINBUF_KEEPER_ATTACH: a request for the name's buffer, whatever its tag
 * @PINBUF_KEEPER_ATTACH_TAGGED: a request for it if it has this tag
 * @PINBUF_KEEPER_FILL: a request for it if it has this size, or else for the turn to fill it
 * @PINBUF_KEEPER_FILL_TAGGED: the same, if it has this tag too
 * @PINBUF_KEEPER_PUBLISH: a request to keep a buffer under the name
 * @PINBUF_KEEPER_WITHDRAW: a request to forget the name
 * @PINBUF_KEEPER_LIST: a request for the names that sort after this one, which may be empty
 * @PINBUF_KEEPER_ENTRY: an answer that describes a name
 * @PINBUF_KEEPER_SEND: an answer that asks for the buffer
 * @PINBUF_KEEPER_END: an answer that ends the conversation, with or without an error
 * @PINBUF_KEEPER_WAIT: an entry that another is filling, ahead of the real answer
 */
enum pinbuf_keeper_type {
	PINBUF_KEEPER_ATTACH = 1,
	PINBUF_KEEPER_ATTACH_TAGGED = 2,
	PINBUF_KEEPER_FILL = 3,
	PINBUF_KEEPER_FILL_TAGGED = 4,
	PINBUF_KEEPER_PUBLISH = 5,
	PINBUF_KEEPER_WITHDRAW = 6,
	PINBUF_KEEPER_LIST = 7,
	PINBUF_KEEPER_ENTRY = 64,
	PINBUF_KEEPER_SEND = 65,
	PINBUF_KEEPER_END = 66,
	PINBUF_KEEPER_WAIT = 67,
};

/**
 * struct pinbuf_keeper_message - one packet of 1,024 bytes on a SOCK_SEQPACKET socket
 * @magic: PINBUF_KEEPER_MAGIC
 * @version: PINBUF_KEEPER_VERSION; this field and @magic keep their places in every version
 * @type: an enum pinbuf_keeper_type
 * @flags: PINBUF_KEEP_WRITABLE, and PINBUF_KEEP_PRIVATE, which a keeper before 1.2 refuses with
 *         EBADMSG; in an entry, PINBUF_KEEP_FILLING too
 * @size: the buffer's bytes
 * @age_ns: in an entry: as in struct pinbuf_kept
 * @guarantee: likewise
 * @owner: likewise
 * @error: at the end: 0, or an errno
 * @process: in an entry: as in struct pinbuf_kept
 * @hears_wait: in a request: not 0 if the client knows PINBUF_KEEPER_WAIT
 * @spare: written as zero, and ignored
 * @name: ends with a NUL
 * @tag: ends with a NUL
 * @reason: with @error: the cause and the remedy; ends with a NUL
 */
struct pinbuf_keeper_message {
	uint64_t magic;
	uint32_t version;
	uint32_t type;
	uint64_t flags;
	uint64_t size;
	uint64_t age_ns;
	uint32_t guarantee;
	uint32_t owner;
	uint32_t error;
	uint32_t process;
	uint32_t hears_wait;
	uint32_t spare;
	char name[PINBUF_KEEP_TEXT_SIZE];
	char tag[PINBUF_KEEP_TEXT_SIZE];
	char reason[448];
};

#endif
