/* ops.h: the ops of backend.h, on ggml. */
#ifndef SNUG_BACKEND_GGML_OPS_H
#define SNUG_BACKEND_GGML_OPS_H

#include "backend/ggml/nodes.h"

/* load.c */
void gpu_write_matrix(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                      const void *values);
void gpu_write_quantized(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                         QuantizedRows rows);
void gpu_write_vector(Backend *backend, Tensor vector, uint32_t first, uint32_t count, DType dtype,
                      const void *values);
void gpu_write_columns(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                       const void *values);

/* linear.c */
void gpu_embed(Backend *backend, Tensor out, Tensor matrix, const Batch *batch);
void gpu_linear(Backend *backend, Tensor out, Tensor in, const Norm *norm, const Linear *linear);
void gpu_linear_add(Backend *backend, Tensor out, Tensor in, const Linear *linear);

/* rows.c */
void gpu_rope_angles(Backend *backend, Tensor out, Tensor frequencies, float scale,
                     const Batch *batch);
void gpu_norm(Backend *backend, Tensor out, Tensor in, const Norm *norm);
void gpu_copy_slot(Backend *backend, Tensor store, uint32_t from, uint32_t to);
void gpu_clear_rows(Backend *backend, Tensor rows);
void gpu_select_rows(Backend *backend, Tensor out, Tensor in, const uint32_t *rows);
void gpu_read_rows(Backend *backend, Tensor rows, float *values);
void gpu_write_rows(Backend *backend, Tensor rows, const float *values);
void gpu_finish(Backend *backend);

/* attention.c */
void gpu_attend(Backend *backend, Tensor out, Tensor qkv, Tensor angles, const Attention *attention,
                const Batch *batch);

extern const ExpertOps gpu_experts_ops;
extern const LatentOps gpu_latent_ops;
extern const DeltaNetOps gpu_delta_net_ops;

#endif
