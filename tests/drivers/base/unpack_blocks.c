/* unpack_blocks TYPE: turns GGUF blocks on stdin into floats on stdout. */
#include <stdio.h>
#include <string.h>

#include "base/blocks.h"
#include "base/error.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);

    BlockType type = BLOCK_NONE + 1;
    while (type < BLOCK_TYPE_COUNT && strcmp(block_formats[type].name, argv[1]) != 0) type++;
    CHECK(type < BLOCK_TYPE_COUNT);

    BlockFormat format = block_formats[type];
    uint8_t block[256];
    float values[256];

    while (fread(block, format.bytes, 1, stdin) == 1) {
        block_row_to_floats(type, block, format.weights, values);
        CHECK(fwrite(values, sizeof *values, format.weights, stdout) == format.weights);
    }
    return 0;
}
