/* settings.h: flags with their values, from the command line or a config file. */
#ifndef SNUG_CLI_SETTINGS_H
#define SNUG_CLI_SETTINGS_H

#include "base/suggestion.h"
#include "cli/foreign_flags.h"
#include "cli/options.h"

#define SETTINGS_MAX 192

typedef struct Setting {
    const Flag *flag;
    const char *value; /* For a switch, NULL turns it off. */
} Setting;

typedef struct Settings {
    Setting items[SETTINGS_MAX];
    size_t count;
} Settings;

/* A flag as the user spelt it, and what it is: one of ours, or else another engine's. */
typedef struct FoundFlag {
    char name[NAME_BYTES];
    const Flag *ours;
    const ForeignFlag *foreign;
} FoundFlag;

/* `typed` has no leading dashes. */
bool flag_find(Text typed, const Command *command, FoundFlag *found, Error *err);

/* Whether it may differ from one model to the next. */
bool flag_is_for_a_model(const Flag *flag);

/* Checks the value, so that applying it cannot fail. */
bool settings_add(Settings *settings, const FoundFlag *found, const char *value, Error *err);

/* The last of a type of flag or, for those that store a value, of a member of Options; or NULL. */
const Setting *settings_find_type(const Settings *settings, FlagType type);
const Setting *settings_find_member(const Settings *settings, size_t offset);

/* Over what `options` have. A list of machines starts anew. */
void settings_apply(const Settings *settings, Options *options);

#endif
