/* SPDX-License-Identifier: MIT */
/* The keeper's side of the conversation that follows a request. */
#ifndef TOOLS_PINBUF_KEEPER_CONVERSATION_H
#define TOOLS_PINBUF_KEEPER_CONVERSATION_H

#include "request.h"

/* Serves a request that has been read. It waits for the client as long as that takes. */
void converse(struct request *request);

#endif
