/* memory_lock.h: lets one snug at a time go from reading the supply to having touched its memory.
 * The system releases it if its holder dies. */
#ifndef SNUG_PLAN_MEMORY_LOCK_H
#define SNUG_PLAN_MEMORY_LOCK_H

typedef struct MemoryLock {
    int descriptor;
} MemoryLock;

/* Where it cannot be had, warns and goes on without. */
MemoryLock memory_lock_take(void);
void memory_lock_release(MemoryLock lock);

#endif
