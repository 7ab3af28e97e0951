// Declares the row ids and the enum values of SCHEMA_FILE, so that a wrong name does not compile.
// The includer defines SCHEMA_FILE, and SCHEMA_UNUSED as a name for row 0.

enum {
  SCHEMA_UNUSED,
#define MESSAGE(id, name, count) id,
#define FIELD(id, name, number, kind, repetition, target, fallback) id,
#define ENUM(id, name, count) id,
#define CONSTANT(id, name, value, target) id##_ROW,
#include SCHEMA_FILE
#undef MESSAGE
#undef FIELD
#undef ENUM
#undef CONSTANT
};

enum {
#define MESSAGE(id, name, count)
#define FIELD(id, name, number, kind, repetition, target, fallback)
#define ENUM(id, name, count)
#define CONSTANT(id, name, value, target) id = (value),
#include SCHEMA_FILE
#undef MESSAGE
#undef FIELD
#undef ENUM
#undef CONSTANT
};

#undef SCHEMA_FILE
#undef SCHEMA_UNUSED
