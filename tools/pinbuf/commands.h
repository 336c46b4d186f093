/* SPDX-License-Identifier: MIT */
/* The subcommands, which main.c lists. */
#ifndef TOOLS_PINBUF_COMMANDS_H
#define TOOLS_PINBUF_COMMANDS_H

#include "command.h"

extern const struct command doctor_command;
extern const struct command drop_command;
extern const struct command get_command;
extern const struct command keep_command;
extern const struct command kept_command;
extern const struct command list_command;
extern const struct command load_command;
extern const struct command put_command;
extern const struct command run_command;
extern const struct command verify_command;

#endif
