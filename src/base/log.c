#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os.h"
#include "base/size.h"

#define BAR_CELLS 24
#define TERMINAL_SECONDS 0.1
#define FILE_SECONDS 5.0
#define CLEAR_LINE "\r\033[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_quiet;
static bool bar_is_drawn;
static bool bar_is_running;
static double bar_updated_at;

static void mask_controls(char *line) {
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < 0x20 || *c == 0x7F) *c = '?';
}

static void write_line(const char *level, const char *format, va_list arguments) {
    char line[2048];
    vsnprintf(line, sizeof line, format, arguments);
    mask_controls(line);

    pthread_mutex_lock(&lock);
    fprintf(stderr, "%ssnug: %s%s\n", bar_is_drawn ? CLEAR_LINE : "", level, line);
    bar_is_drawn = false;
    pthread_mutex_unlock(&lock);
}

void log_set_quiet(bool quiet) {
    is_quiet = quiet;
}

void log_info(const char *format, ...) {
    if (is_quiet) return;

    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("error: ", format, arguments);
    va_end(arguments);
}

static void draw_bar(const char *label, double share, const char *amounts) {
    fprintf(stderr, CLEAR_LINE "%.28s ", label);
    for (int cell = 0; cell < BAR_CELLS; cell++)
        fputs(cell < (int)(share * BAR_CELLS) ? "█" : "░", stderr);

    bar_is_drawn = share < 1;
    fprintf(stderr, " %s%s", amounts, bar_is_drawn ? "" : "\n");
}

void log_progress(void *context, const char *label, uint64_t done, uint64_t total) {
    (void)context;
    if (is_quiet) return;

    bool on_terminal = isatty(STDERR_FILENO);
    bool finished = done >= total;
    double now = os_seconds();

    pthread_mutex_lock(&lock);
    if (!bar_is_running) bar_updated_at = now;
    bar_is_running = !finished;

    if (finished || now - bar_updated_at >= (on_terminal ? TERMINAL_SECONDS : FILE_SECONDS)) {
        char name[200];
        snprintf(name, sizeof name, "%s", label);
        mask_controls(name);

        double share = finished ? 1 : (double)done / (double)total;
        char amounts[96];
        snprintf(amounts, sizeof amounts, "%d%% of %s", (int)(share * 100), size_text(total).text);

        if (on_terminal)
            draw_bar(name, share, amounts);
        else
            fprintf(stderr, "snug: %s: %s\n", name, amounts);
        bar_updated_at = now;
    }
    pthread_mutex_unlock(&lock);
}
