// The values of options. Each parser stores its result in a field of the Command, or returns what it expected.
#pragma once

// `text` is NULL for an option that takes no value. It may be cut up, and must outlive the field.
typedef const char *Parser(char *text, void *field);

Parser parse_flag;          // bool
Parser parse_text;          // const char *
Parser parse_positive;      // int
Parser parse_positive_real; // double
Parser parse_seed;          // int64_t
Parser parse_picture;       // appends to Pictures
Parser parse_layout;        // nf_layout
Parser parse_dtype;         // nf_dtype
Parser parse_range_rule;    // bool: whether outliers are clipped
Parser parse_block_size;    // int, with -1 for none
Parser parse_word;          // appends to Words
Parser parse_names;         // appends each of "a,b" to Words
Parser parse_shape;         // appends to Shapes
Parser parse_means;         // float[3]
Parser parse_deviations;    // float[3]
