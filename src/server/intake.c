#include "server/intake.h"

#include "base/os.h"

#define STACK_BYTES (CHAT_TEMPLATE_STACK_BYTES + 256 * KIB)

static bool read_body(IntakeTask *task, IntakeResult *result) {
    Refusal *refusal = &result->refusal;
    Error *err = refusal_begin(refusal, HTTP_BAD_REQUEST, NULL);

    json_t *body = json_parse(task->body, &task->workspace, err);
    if (!body) return fail_in(err, "cannot read the body");
    if (!json_is_object(body))
        return fail(err, "the body must be a JSON object, not %s", json_kind(body));

    if (!catalog_choose(task->catalog, task->allowed, body, task->api->embeds, &result->offer,
                        refusal))
        return false;

    Call call = {task->catalog->offers[result->offer].model, body, &task->workspace};
    return task->api->read(&call, &result->draft, refusal);
}

void intake_read(IntakeTask *task, IntakeResult *result) {
    *result = (IntakeResult){0};
    result->is_accepted = read_body(task, result);

    Refusal *refusal = &result->refusal;
    if (!result->is_accepted && refusal->error.kind == ERROR_NO_ROOM)
        (void)refuse(refusal, HTTP_BAD_REQUEST, "request_too_large",
                     "%s; send less, or serve with a larger --max-model-len",
                     refusal->error.message);
}

static bool wait_for_task(Intake *intake) {
    pthread_mutex_lock(&intake->lock);
    while (!intake->is_busy && !intake->is_stopping)
        pthread_cond_wait(&intake->changed, &intake->lock);
    bool has_task = !intake->is_stopping;
    pthread_mutex_unlock(&intake->lock);
    return has_task;
}

static void set_flag(Intake *intake, bool *flag, bool value) {
    pthread_mutex_lock(&intake->lock);
    *flag = value;
    pthread_cond_signal(&intake->changed);
    pthread_mutex_unlock(&intake->lock);
}

static void *run(void *argument) {
    Intake *intake = argument;

    while (wait_for_task(intake)) {
        intake_read(&intake->task, &intake->result);
        set_flag(intake, &intake->is_busy, false);
        waker_wake(intake->waker);
    }
    return NULL;
}

bool intake_start(Intake *intake, Waker *waker, Error *err) {
    *intake = (Intake){
        .waker = waker,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    return os_thread_start(&intake->thread, STACK_BYTES, run, intake, err);
}

void intake_stop(Intake *intake) {
    set_flag(intake, &intake->is_stopping, true);
    pthread_join(intake->thread, NULL);
}

void intake_begin(Intake *intake, const IntakeTask *task) {
    intake->task = *task;
    set_flag(intake, &intake->is_busy, true);
}

const IntakeResult *intake_result(Intake *intake) {
    pthread_mutex_lock(&intake->lock);
    bool is_busy = intake->is_busy;
    pthread_mutex_unlock(&intake->lock);
    return is_busy ? NULL : &intake->result;
}
