/* SPDX-License-Identifier: MIT */
/* The subcommands, each defined in the file of its name and listed in main.c. */
#ifndef TOOLS_PINBUF_COMMANDS_H
#define TOOLS_PINBUF_COMMANDS_H

#include "command.h"

extern const struct command doctor_command;
extern const struct command list_command;
extern const struct command load_command;
extern const struct command run_command;
extern const struct command verify_command;

#endif
