/* manuals.h: the part of each installed file that comes from the tables of commands and flags. */
#ifndef SNUG_PACKAGING_MANUALS_H
#define SNUG_PACKAGING_MANUALS_H

#include "cli/options.h"

void print_man_page(void);
void print_bash_completion(void);
void print_zsh_completion(void);
void print_fish_completion(void);

#endif
