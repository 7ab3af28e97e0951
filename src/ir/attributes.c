#include "ir/attributes.h"

#include "base/map.h"

const AttributeField attribute_fields[] = {
#define X(type, name, kind, choices) {#name, choices, ATTRIBUTE_##kind, offsetof(Attributes, name), sizeof(type)},
    ATTRIBUTE_FIELDS(X)
#undef X
        {0},
};

#define X(type, name, kind, choices) +sizeof(type) // NOLINT(bugprone-macro-parentheses)
enum { FIELDS_SIZE = 0 ATTRIBUTE_FIELDS(X) };
#undef X

_Static_assert(sizeof(Attributes) - offsetof(Attributes, dtype) - FIELDS_SIZE < sizeof(void *),
               "the fields are hashed as one run of bytes: list wide ones first, so that no padding lies between");

uint64_t attributes_hash(const Attributes *attributes) {
  uint64_t seed = attributes->quantization ? attributes->quantization->hash : 0;
  return hash_bytes(seed, (Slice){(const char *)attributes + offsetof(Attributes, dtype), FIELDS_SIZE});
}
