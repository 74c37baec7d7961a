/* fuzz.h: what every fuzz target defines, and what they share. */
#ifndef SNUG_TESTS_FUZZ_FUZZ_H
#define SNUG_TESTS_FUZZ_FUZZ_H

#include "base/file.h"

/* A target defines these two. */

void fuzz_start(void);

/* Whether the input was taken as valid all the way, as every seed must be. */
bool fuzz_one(Text input);

/* Ends each part of an input but the last, which may therefore hold any bytes. */
#define PART_END '\x1E'

/* Takes the next part off `rest`. */
Text fuzz_part(Text *rest);

/* Takes the next byte off `rest`, as a choice among `count`. Digits count from '0'. */
uint32_t fuzz_choice(Text *rest, uint32_t count);

/* An empty arena over `memory`, which is reserved at the first call. */
Arena fuzz_arena(Arena *memory, size_t bytes);

/* A copy with nothing after it, so that reading past its end shows. */
Text fuzz_copy(Text text, Arena *arena);

/* Reads every byte, so that the sanitizer sees where they lie. */
void fuzz_touch(Text text);

/* Whether it is JSON, which costs no heap. */
bool fuzz_is_json(Text text);

/* A folder of this process's own, which goes when it exits. */
const char *fuzz_folder(void);

Path fuzz_subfolder(const char *name);

/* Writes a file there, or removes it if `contents` is empty. */
Path fuzz_file(const char *name, Text contents);

/* Makes a file longer by zeros, which take no room. */
void fuzz_lengthen(const Path *path, uint64_t bytes);

/* For an error that was just returned: it must say something. Gives false. */
bool fuzz_refused(const Error *err);

/* The last such error. */
extern Error fuzz_refusal;

#endif
