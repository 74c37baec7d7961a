/* matrix.h: packed matrices, whatever their encoding. */
#ifndef SNUG_BACKEND_CPU_MATRIX_H
#define SNUG_BACKEND_CPU_MATRIX_H

#include "backend/cpu/cpu.h"

/* matrix_write.c */
void cpu_write_matrix(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                      const void *values);
void cpu_write_columns(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                       const void *values);
void cpu_write_quantized(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                         QuantizedRows rows);

/* matrix.c */
Tensor cpu_take_matrix(Arena *arena, MatrixSpec spec);
void cpu_embed(Backend *backend, Tensor out, Tensor matrix, const Batch *batch);

/* A group is GROUP_WIDTH rows; in a gated matrix, a panel of gates and the panel that they gate. */
uint32_t matrix_group_count(Tensor matrix);

/* Where a row lies, counted as it is written. */
typedef struct Seat {
    size_t group;
    size_t side;
    size_t lane;
} Seat;

Seat matrix_seat(Tensor matrix, size_t row);

/* The same in memory. This and the next two calls are not for ENCODING_BLOCKS. */
typedef struct Place {
    uint8_t *panel;
    size_t lane;
} Place;

Place matrix_place(Tensor matrix, size_t row);
PanelFormat matrix_panel_format(Tensor matrix);

/* The PANEL_WIDTH factors for a quantized panel's sums over the slab at `depth`. */
void matrix_read_scales(Tensor matrix, PanelFormat format, const uint8_t *panel, uint32_t depth,
                        float *scales);

/* Depths `first` (even) to `first + count` of one panel, scaled, as [count, PANEL_WIDTH] floats. */
void matrix_read_panel(const Kernels *kernels, Tensor matrix, uint32_t panel, uint32_t first,
                       uint32_t count, float *out);

/* linear.c */

/* Adds the linear's biases, if it has any, to the output of one of its groups. */
void linear_add_bias(const Linear *linear, uint32_t group, const Tile *tile);

size_t linear_thread_bytes(const OpBounds *bounds);
void cpu_linear(Backend *backend, Tensor out, Tensor in, const Norm *norm, const Linear *linear);
void cpu_linear_add(Backend *backend, Tensor out, Tensor in, const Linear *linear);

#endif
