#include "formats/tensorflow/reader.h"
const OperatorReader tf_box_readers[] = {{0}};
const OperatorReader tf_color_readers[] = {{0}};
const OperatorReader tf_image_readers[] = {{0}};
const OperatorReader tf_quantized_readers[] = {{0}};
const OperatorReader tf_ragged_readers[] = {{0}};
const OperatorReader tf_random_readers[] = {{0}};
const OperatorReader tf_recurrent_readers[] = {{0}};
const OperatorReader tf_sparse_readers[] = {{0}};
const OperatorReader tf_string_readers[] = {{0}};
