/* poison.h: shows AddressSanitizer which parts of our own blocks must not be touched. */
#ifndef SNUG_BASE_POISON_H
#define SNUG_BASE_POISON_H

#if defined(__SANITIZE_ADDRESS__) || defined(SNUG_FUZZING)
#include <sanitizer/asan_interface.h>
#define POISON(start, bytes) __asan_poison_memory_region(start, bytes)
#define UNPOISON(start, bytes) __asan_unpoison_memory_region(start, bytes)
#else
#define POISON(start, bytes) ((void)(start), (void)(bytes))
#define UNPOISON(start, bytes) ((void)(start), (void)(bytes))
#endif

#endif
