/* print_manual KIND TEMPLATE OUTPUT: the template, with the tables in place of its marked line. */
#include <errno.h>

#include "base/file.h"
#include "manuals.h"

#define MARK "@TABLES@\n"

typedef struct Kind {
    const char *name;
    void (*print)(void);
} Kind;

static const Kind kinds[] = {
    {"man", print_man_page},
    {"bash", print_bash_completion},
    {"zsh", print_zsh_completion},
    {"fish", print_fish_completion},
};

static bool fill_in(const Kind *kind, const char *template, const char *path, Error *err) {
    const char *mark = strstr(template, MARK);
    if (!mark) return fail(err, "the template for %s has no line " MARK, kind->name);
    if (!freopen(path, "w", stdout)) return fail(err, "cannot open %s: %s", path, strerror(errno));

    fwrite(template, 1, (size_t)(mark - template), stdout);
    kind->print();
    fputs(mark + strlen(MARK), stdout);
    return fflush(stdout) == 0 || fail(err, "cannot write %s: %s", path, strerror(errno));
}

static bool run(int argc, char **argv, Error *err) {
    for (const Kind *kind = kinds; argc == 4 && kind < kinds + COUNT(kinds); kind++) {
        if (strcmp(argv[1], kind->name) != 0) continue;

        Text template;
        if (!file_read(argv[2], MIB, NULL, &template, err)) return false;

        bool is_written = fill_in(kind, template.data, argv[3], err);
        file_free(template);
        return is_written;
    }
    return usage_error(err, "usage: print_manual man|bash|zsh|fish TEMPLATE OUTPUT");
}

int main(int argc, char **argv) {
    Error err = {0};
    if (run(argc, argv, &err)) return 0;

    log_error("%s", err.message);
    return 1;
}
