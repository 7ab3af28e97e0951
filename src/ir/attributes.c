#include "ir/attributes.h"

#include "base/map.h"
#include "base/numbers.h"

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
  enum { WORD = sizeof(uint64_t), WORDS = (FIELDS_SIZE + WORD - 1) / WORD };
  const char *fields = (const char *)attributes + offsetof(Attributes, dtype);
  uint64_t hash = attributes->quantization ? attributes->quantization->hash : 0;
#pragma GCC unroll 32
  for (int i = 0; i < WORDS; i++) {
    uint64_t word = 0;
    memcpy(&word, fields + min64(i * WORD, FIELDS_SIZE - WORD), WORD);
    if (word) hash = hash_number(hash + (uint64_t)i, word); // most are zero
  }
  return hash;
}
