#include <stdio.h>

#include "cli/options.h"

#define FLAG_COLUMN 30
#define OPERAND_COLUMN 14

/* The overview has no room for more than a short list of operands. */
static void print_command(const Command *command) {
    const char *operands = strlen(command->operands) <= OPERAND_COLUMN ? command->operands : "...";
    printf("  %-7s %-*s %s\n", command->name, OPERAND_COLUMN, operands, command->summary);
}

static void print_overview(void) {
    puts("snug serves language models inside a memory plan that it works out before loading.\n\n"
         "Usage: snug COMMAND [flags]\n");

    for (const Command *command = commands; command->name; command++) print_command(command);

    puts("\nExamples:");
    for (const Command *command = commands; command->name; command++)
        if (command->id & (COMMAND_PLAN | COMMAND_SERVE | COMMAND_RUN))
            printf("  %s\n", command->examples[0]);

    puts("\nMODEL is a Hugging Face name (org/name[@revision]) or a folder.\n"
         "For GGUF, it is also a file, org/name:TAG or FOLDER:TAG.\n"
         "Exit status: 0 done or fits, 1 failed, 2 wrong usage, 3 does not fit.\n"
         "See also: snug COMMAND --help, snug --version, man snug");
}

static void print_flag(const Flag *flag) {
    char usage[64];
    snprintf(usage, sizeof usage, "--%s %s", flag->names[0],
             flag->value_name ? flag->value_name : "");

    if (strlen(usage) < FLAG_COLUMN)
        printf("  %-*s%s\n", FLAG_COLUMN, usage, flag->help);
    else
        printf("  %s\n  %-*s%s\n", usage, FLAG_COLUMN, "", flag->help);
    if (!flag->names[1]) return;

    printf("  %-*salso", FLAG_COLUMN, "");
    for (size_t i = 1; i < COUNT(flag->names) && flag->names[i]; i++)
        printf(" --%s", flag->names[i]);
    putchar('\n');
}

void help_print(const Command *command) {
    if (!command) {
        print_overview();
        return;
    }

    printf("%s.\n\nUsage: snug %s %s\n\n", command->summary, command->name, command->operands);

    for (const Flag *flag = flags; flag->names[0]; flag++)
        if (flag->commands & command->id) print_flag(flag);

    puts("\nExamples:");
    for (size_t i = 0; i < COUNT(command->examples) && command->examples[i]; i++)
        printf("  %s\n", command->examples[i]);
}
