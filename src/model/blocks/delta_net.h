/* delta_net.h: the mixer of a hybrid model's linear-attention layers. */
#ifndef SNUG_MODEL_BLOCKS_DELTA_NET_H
#define SNUG_MODEL_BLOCKS_DELTA_NET_H

#include "backend/ops/delta_net.h"

typedef DeltaNetSizes DeltaNetShape;

extern const struct Block delta_net_block;

#endif
