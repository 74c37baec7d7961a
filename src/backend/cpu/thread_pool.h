/* thread_pool.h: runs numbered tasks on several threads, the caller's among them.
 *
 * A job ends when its tasks are done, not when every thread has shown up. Each thread starts on a
 * range of its own and then steals from the others, so one that loses its core to another process
 * delays the job only by what it has claimed. */
#ifndef SNUG_BACKEND_CPU_THREAD_POOL_H
#define SNUG_BACKEND_CPU_THREAD_POOL_H

#include "base/arena.h"

#define THREAD_POOL_STACK_BYTES (128 * KIB)

typedef struct ThreadPool ThreadPool;

/* `thread` is below the thread count, and indexes per-thread scratch. */
typedef void TaskFunction(const void *job, uint32_t task, uint32_t thread);

/* NULL while the arena is measuring. */
ThreadPool *thread_pool_layout(Arena *arena, uint32_t thread_count);

bool thread_pool_start(ThreadPool *pool, Error *err);
void thread_pool_stop(ThreadPool *pool);

/* One caller at a time. */
void thread_pool_run(ThreadPool *pool, TaskFunction *function, const void *job,
                     uint32_t task_count);

/* For many tasks of equal size. Threads claim several neighbours at once, as a claim waits for all
 * earlier stores, and a task may fetch what the next one reads. */
void thread_pool_run_even(ThreadPool *pool, TaskFunction *function, const void *job,
                          uint32_t task_count);

#endif
