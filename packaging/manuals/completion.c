/* The commands and flags, as each shell's completion wants them. */
#include "manuals.h"

/* What can be offered after a flag. Each template has a function for files and for models. */
typedef enum Offer {
    OFFER_NO_VALUE,
    OFFER_NOTHING,
    OFFER_FILES,
    OFFER_MODELS,
    OFFER_CHOICES,
} Offer;

static Offer offer_for_name(const char *name) {
    if (strstr(name, "MODEL")) return OFFER_MODELS;
    return strstr(name, "FILE") || strstr(name, "DIR") ? OFFER_FILES : OFFER_NOTHING;
}

static Offer offer_for_flag(const Flag *flag) {
    if (flag->type == FLAG_SWITCH) return OFFER_NO_VALUE;
    if (flag->type == FLAG_CHOICE || flag->type == FLAG_EITHER) return OFFER_CHOICES;
    return offer_for_name(flag->value_name);
}

static void print_choices(const Flag *flag) {
    for (const char *c = flag->value_name; *c; c++) putchar(*c == '|' ? ' ' : *c);
}

/* For use inside double quotes, in any of the shells. `special` are escaped for zsh's parser. */
static void print_escaped(const char *text, const char *special) {
    for (; *text; text++) {
        if (strchr("\"$\\", *text) || strchr(special, *text)) putchar('\\');
        putchar(*text);
    }
}

static void print_bash_values(const Command *command) {
    static const char *const actions[] = {[OFFER_NOTHING] = ":",
                                          [OFFER_FILES] = "_snug_files",
                                          [OFFER_MODELS] = "_snug_models",
                                          [OFFER_CHOICES] = "_snug_words "};

    for (const Flag *flag = flags; flag->names[0]; flag++) {
        Offer offer = offer_for_flag(flag);
        if (!(flag->commands & command->id) || offer == OFFER_NO_VALUE) continue;

        for (size_t i = 0; i < COUNT(flag->names) && flag->names[i]; i++)
            printf("%s%s:--%s:*", i > 0 ? " | " : "    ", command->name, flag->names[i]);
        printf(") %s", actions[offer]);
        if (offer == OFFER_CHOICES) print_choices(flag);
        puts(" ;;");
    }

    printf("    %s:*:-*) _snug_words --help", command->name);
    for (const Flag *flag = flags; flag->names[0]; flag++)
        if (flag->commands & command->id) printf(" --%s", flag->names[0]);
    printf(" ;;\n    %s:*) %s ;;\n", command->name, actions[offer_for_name(command->operands)]);
}

void print_bash_completion(void) {
    printf("    :*) _snug_words --help --version");
    for (const Command *command = commands; command->name; command++) printf(" %s", command->name);
    puts(" ;;");

    for (const Command *command = commands; command->name; command++) print_bash_values(command);
}

static void print_zsh_arguments(const Command *command) {
    static const char *const actions[] = {[OFFER_NO_VALUE] = "",
                                          [OFFER_NOTHING] = ":value: ",
                                          [OFFER_FILES] = ":file:_files",
                                          [OFFER_MODELS] = ":model:_snug_models",
                                          [OFFER_CHOICES] = ":choice:("};

    printf("%s) _arguments -S '--help[show the flags]' \\\n", command->name);
    for (const Flag *flag = flags; flag->names[0]; flag++) {
        if (!(flag->commands & command->id)) continue;

        Offer offer = offer_for_flag(flag);
        printf("    \"%s--%s%s[", flag->type == FLAG_MACHINES ? "*" : "", flag->names[0],
               offer == OFFER_NO_VALUE ? "" : "=");
        print_escaped(flag->help, "[]:`");
        printf("]%s", actions[offer]);
        if (offer == OFFER_CHOICES) print_choices(flag);
        printf("%s\" \\\n", offer == OFFER_CHOICES ? ")" : "");
    }
    printf("    '*%s' ;;\n", actions[offer_for_name(command->operands)]);
}

void print_zsh_completion(void) {
    puts("'') local commands=(");
    for (const Command *command = commands; command->name; command++) {
        printf("    \"%s:", command->name);
        print_escaped(command->summary, "`");
        puts("\"");
    }
    puts("    ); _describe command commands ;;");

    for (const Command *command = commands; command->name; command++) print_zsh_arguments(command);
}

static void print_fish_line(const Command *command, Offer offer) {
    static const char *const actions[] = {[OFFER_NO_VALUE] = "",
                                          [OFFER_NOTHING] = " -x",
                                          [OFFER_FILES] = " -r -F",
                                          [OFFER_MODELS] = " -r -F -a '(__snug_models)'",
                                          [OFFER_CHOICES] = " -x -a"};

    printf("complete -c snug -n '__snug_command_is %s'%s", command->name, actions[offer]);
}

static void print_fish_flag(const Command *command, const Flag *flag) {
    print_fish_line(command, offer_for_flag(flag));
    if (offer_for_flag(flag) == OFFER_CHOICES) {
        fputs(" '", stdout);
        print_choices(flag);
        putchar('\'');
    }

    printf(" -l %s -d \"", flag->names[0]);
    print_escaped(flag->help, "");
    puts("\"");
}

void print_fish_completion(void) {
    for (const Command *command = commands; command->name; command++) {
        printf("\ncomplete -c snug -n __fish_use_subcommand -f -a %s -d \"", command->name);
        print_escaped(command->summary, "");
        puts("\"");

        print_fish_line(command, offer_for_name(command->operands));
        putchar('\n');
        for (const Flag *flag = flags; flag->names[0]; flag++)
            if (flag->commands & command->id) print_fish_flag(command, flag);
    }
}
