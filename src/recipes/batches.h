// Blocks of pixels moved to the batch axis and back. x is [batch, spatial..., rest...], `block` has a size for each
// spatial axis, and the margins are [spatial axes, 2].
#pragma once

#include "ops/compose.h"

Value *space_to_batch(Builder *builder, Value *x, Value *block, Value *paddings);
Value *batch_to_space(Builder *builder, Value *x, Value *block, Value *crops);
