/* SPDX-License-Identifier: MIT */
/* The keeper's names, and the rules for changing them. Calls that take a request set its answer. */
#ifndef TOOLS_PINBUF_KEEPER_TABLE_H
#define TOOLS_PINBUF_KEEPER_TABLE_H

#include "request.h"
#include "systemd.h"

struct table_rules {
	uint64_t limit; /* on bytes */
	uid_t stranger; /* what all users from outside the keeper's user namespace are called, or -1 */
	/* Hears of each name that comes or goes, under the table's lock. May be NULL. */
	void (*log)(const char *event, const struct pinbuf_keeper_message *about);
};

/* Before any other call. It takes back what a former keeper stored. */
void table_open(struct table_rules chosen, const struct passed *passed, size_t count);

/*
 * Answers with the entry and its buffer, with the turn to fill it, or with a refusal, and returns
 * -1. While another client fills the name, it says who, and returns a descriptor: wait for
 * that to become readable, close it, and ask again.
 */
int table_attach(struct request *request);

/* Ends the client's turn to fill, if it still has one. */
void table_end_turn(struct request *request);

/* Asks for the buffer, unless it is plain already that it would be refused. */
void table_invite(struct request *request);

/* Takes over @buf, and answers with its entry. */
void table_publish(struct request *request, struct pinbuf *buf);

void table_withdraw(struct request *request);

/* Answers with the next entry that the client may see, after the name asked for; or with the end. */
void table_next(struct request *request);

#endif
