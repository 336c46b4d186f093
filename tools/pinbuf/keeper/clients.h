/* SPDX-License-Identifier: MIT */
/* Admitting clients, and giving each a thread. */
#ifndef TOOLS_PINBUF_KEEPER_CLIENTS_H
#define TOOLS_PINBUF_KEEPER_CLIENTS_H

/* Returns only if @listener is no listening socket, with errno. */
void serve_clients(int listener);

#endif
