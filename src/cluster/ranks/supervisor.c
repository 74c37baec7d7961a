#include "cluster/ranks/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os.h"
#include "base/plugin.h"
#include "cluster/ranks/watchdog.h"

#define LOOPBACK_FILE "snug-loopback.so"

/* mpirun and shells add it to the signal that ended a process. */
#define SIGNALLED_STATUS 128

/* For Open MPI 4 and 5, unless the user has set them. Others ignore them. */
static const char *const settings[][2] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_orte_execute_quiet", "1"},

    /* The plan shares out the cores. */
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},

    /* This machine alone, inside a Slurm job too, and only loopback. */
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_ras", "^slurm"},
    {"PRTE_MCA_ras", "^slurm"},
    {"OMPI_MCA_oob_tcp_if_include", "127.0.0.1/8"},
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},

    /* Containers forbid reading another process's memory. */
    {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
};

static int signal_pipe = -1;
static volatile sig_atomic_t launcher_id;
static volatile sig_atomic_t last_signal;
static volatile sig_atomic_t have_met;

/* Until the ranks have met, none reads the pipe. */
static void pass_signal_on(int number) {
    uint8_t byte = (uint8_t)number;
    if (write(signal_pipe, &byte, sizeof byte) > 0) last_signal = number;
    if (!have_met && launcher_id > 0) kill(launcher_id, SIGTERM);
}

static void note_meeting(int number) {
    (void)number;
    have_met = true;
}

bool supervisor_check(Error *err) {
    const Transport *transport = transport_load(err);
    if (!transport) return false;

    return access(transport->launcher, X_OK) == 0 ||
           fail(err,
                "there is no mpirun at '%s'; install it (Debian: openmpi-bin) and build snug "
                "again",
                transport->launcher);
}

/* `front`, then `words`. Free it. */
static char **join_words(const char *const *front, size_t front_count, char *const *words) {
    size_t word_count = 0;
    while (words[word_count]) word_count++;

    char **command = calloc(front_count + word_count + 1, sizeof(char *));
    CHECK(command);
    memcpy(command, front, front_count * sizeof(char *));
    memcpy(command + front_count, words, word_count * sizeof(char *));
    return command;
}

void supervisor_start_afresh(char *const *words) {
    char own[16];
    snprintf(own, sizeof own, "%d", (int)getpid());
    setenv(SUPERVISOR_VARIABLE, own, true);

    Path program;
    if (!os_program_path(program.text, sizeof program.text)) return;

    char **command = join_words((const char *[]){program.text}, 1, words);
    fflush(NULL);
    execv(command[0], command);
    free(command);
}

/* By its descriptor, as the list cannot hold a path with a space. */
static void preload_loopback(void) {
    Path library;
    if (!plugin_find(LOOPBACK_FILE, NULL, &library)) return;

    int descriptor = open(library.text, O_RDONLY);
    const char *others = getenv("LD_PRELOAD");
    char *list = NULL;

    if (descriptor >= 0 &&
        asprintf(&list, "/proc/self/fd/%d:%s", descriptor, others ? others : "") > 0)
        setenv("LD_PRELOAD", list, true);
    free(list);
}

/* In a process group of its own, so that a terminal's signals come only by way of this process. */
static pid_t spawn(char *const *command, int input) {
    pid_t child = fork();
    if (child != 0) return child;

    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    dup2(input, STDIN_FILENO);

    for (size_t i = 0; i < COUNT(settings); i++) setenv(settings[i][0], settings[i][1], false);
    preload_loopback();
    execv(command[0], command);
    _exit(EXIT_FAILURE);
}

static pid_t start_launcher(const char *launcher, uint32_t count, char *const *words, int input) {
    Path program;
    if (!os_program_path(program.text, sizeof program.text)) return -1;

    char count_word[16];
    snprintf(count_word, sizeof count_word, "%u", count);
    const char *front[] = {launcher, "-n", count_word, program.text};

    char **command = join_words(front, COUNT(front), words);
    pid_t child = spawn(command, input);
    free(command);
    return child;
}

/* -1 if it never ran. */
static int run_launcher(const char *launcher, uint32_t count, char *const *words) {
    int ends[2];
    if (pipe(ends) != 0) return -1;

    signal_pipe = ends[1];
    fcntl(signal_pipe, F_SETFD, FD_CLOEXEC);
    void (*on_interrupt)(int) = signal(SIGINT, pass_signal_on);
    void (*on_termination)(int) = signal(SIGTERM, pass_signal_on);
    signal(SIGUSR1, note_meeting);
    signal(SIGCHLD, SIG_DFL);

    int status = 0;
    pid_t child = start_launcher(launcher, count, words, ends[0]);
    launcher_id = child;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;

    signal(SIGINT, on_interrupt);
    signal(SIGTERM, on_termination);
    close(ends[0]);
    close(ends[1]);

    if (child < 0) return -1;
    return WIFSIGNALED(status) ? SIGNALLED_STATUS + WTERMSIG(status) : WEXITSTATUS(status);
}

static void describe_failure(int status, Error *err) {
    static const ErrorKind kinds_by_status[] = {[2] = ERROR_USAGE, [3] = ERROR_DOES_NOT_FIT};
    int number = status - SIGNALLED_STATUS;

    if (number > 0 && number < NSIG)
        error_set(err, ERROR_FAILED,
                  "a rank or its mpirun died of signal %d (%s), so the job ends%s", number,
                  strsignal(number),
                  number == SIGKILL ? "; if no one sent it, the system ran out of memory" : "");
    else if (status < (int)COUNT(kinds_by_status))
        *err = (Error){.kind = kinds_by_status[status]};
    else
        error_set(err, ERROR_FAILED, "MPI ended the job, with status %d", status);
}

JobEnd supervisor_run(uint32_t count, char *const *words, Error *err) {
    /* The ranks would fail on it before they meet. */
    uint32_t seconds = 0;
    if (!watchdog_read_silence(&seconds, err)) return JOB_FAILED;

    const Transport *transport = transport_load(err);
    if (!transport) return JOB_NEVER_MET;

    int status = run_launcher(transport->launcher, count, words);
    if (status == 0 && have_met) return JOB_DONE;

    /* As one process ends on a signal while it loads, or on a second one. */
    if (last_signal) raise(last_signal);

    if (have_met) {
        describe_failure(status, err);
        return JOB_FAILED;
    }

    error_set(err, ERROR_FAILED,
              "%s could not start the ranks; set OMPI_MCA_orte_execute_quiet=0 to see why",
              transport->launcher);
    return JOB_NEVER_MET;
}
