/* mutator.h: see mutator.c, which libFuzzer calls by itself. */
#ifndef SNUG_TESTS_FUZZ_MUTATOR_H
#define SNUG_TESTS_FUZZ_MUTATOR_H

/* From a libFuzzer dictionary with one quoted word a line. */
void mutator_read_words(const char *path);

#endif
