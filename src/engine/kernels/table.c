#include "engine/kernels/set.h"

#define QUOTED(name) #name
#define NAME_OF(set) QUOTED(set)
#define FLOAT_ROW(Type, name) .name = IN_SET(name, FLOAT_SET),
#define INTEGER_ROW(Type, name) .name = KERNEL(name),

const Kernels KERNEL(kernels) = {.name = NAME_OF(SET),
                                 .lanes = LANES,
                                 .panel_vectors = PANEL_VECTORS,
                                 .code_panel_vectors = CODE_PANEL_VECTORS,
                                 .multiplies_signed_inputs = SIGNED_INPUTS,
                                 .multiplies_shorts = MULTIPLIES_PAIRS,
                                 FLOAT_KERNELS(FLOAT_ROW) INTEGER_KERNELS(INTEGER_ROW)};
