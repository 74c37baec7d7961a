#include "backend/encoding.h"

static size_t runs_bytes(MatrixSpec spec) {
    size_t bytes = 0;
    for (size_t i = 0; i < BLOCK_RUNS_MAX && spec.runs[i].rows > 0; i++)
        bytes += spec.runs[i].rows * block_row_bytes(spec.runs[i].type, spec.columns);
    return bytes;
}

size_t matrix_spec_bytes(MatrixSpec spec) {
    size_t rows = spec.rows;
    size_t weights = rows * spec.columns;
    size_t groups = spec.group > 0 ? rows * divide_up(spec.columns, spec.group) : 0;
    size_t group_bytes = groups * sizeof(uint16_t) + (spec.has_zeros ? groups / 2 : 0);
    size_t blocks = divide_up(rows, FP8_BLOCK) * divide_up(spec.columns, FP8_BLOCK);

    switch (spec.encoding) {
    case ENCODING_FP8_ROWS: return weights + rows * sizeof(float);
    case ENCODING_FP8_BLOCKS: return weights + blocks * sizeof(float);
    case ENCODING_MXFP4: return weights / 2 + weights / MXFP4_GROUP;
    case ENCODING_NVFP4: return weights / 2 + weights / NVFP4_GROUP + sizeof(float);
    case ENCODING_BLOCKS: return runs_bytes(spec);
    case ENCODING_INT4_GROUPS: return weights / 2 + group_bytes;
    case ENCODING_PLAIN: break;
    }
    return weights * dtype_bytes(spec.dtype);
}
