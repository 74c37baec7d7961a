/* The commands and flags, in roff. */
#include "manuals.h"

/* Left alone, roff would typeset hyphens and quotes that a shell cannot read back. */
static void print_roff(const char *text) {
    fputs("\\&", stdout);

    for (; *text; text++) {
        switch (*text) {
        case '-': fputs("\\-", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '\\': fputs("\\e", stdout); break;
        default: putchar(*text);
        }
    }
}

static void print_command(const Command *command) {
    printf(".TP\n\\fBsnug %s\\fR ", command->name);
    print_roff(command->operands);
    putchar('\n');
    print_roff(command->summary);

    puts(".\n.IP\n.EX");
    for (size_t i = 0; i < COUNT(command->examples) && command->examples[i]; i++) {
        print_roff(command->examples[i]);
        putchar('\n');
    }
    puts(".EE");
}

static void print_flag(const Flag *flag) {
    puts(".TP");
    for (size_t i = 0; i < COUNT(flag->names) && flag->names[i]; i++) {
        printf("%s\\fB\\-\\-", i > 0 ? ", " : "");
        print_roff(flag->names[i]);
        fputs("\\fR", stdout);
    }

    if (flag->value_name) {
        putchar(' ');
        print_roff(flag->value_name);
    }
    putchar('\n');
    print_roff(flag->help);
    putchar('\n');
}

/* The flags that exactly these commands take. */
static void print_group(unsigned command_ids) {
    const char *separator = ".SS For ";
    for (const Command *command = commands; command->name; command++) {
        if (!(command->id & command_ids)) continue;
        printf("%s%s", separator, command->name);
        separator = ", ";
    }
    putchar('\n');

    for (const Flag *flag = flags; flag->names[0]; flag++)
        if (flag->commands == command_ids) print_flag(flag);
}

static bool starts_group(const Flag *flag) {
    for (const Flag *earlier = flags; earlier < flag; earlier++)
        if (earlier->commands == flag->commands) return false;
    return true;
}

void print_man_page(void) {
    puts(".ds version " SNUG_VERSION "\n.de commands");
    for (const Command *command = commands; command->name; command++) print_command(command);

    puts("..\n.de flags");
    for (const Flag *flag = flags; flag->names[0]; flag++)
        if (starts_group(flag)) print_group(flag->commands);
    puts("..");
}
