// Shows AddressSanitizer the ends of objects that share a block of memory. Without it, these do nothing.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define IS_SANITIZED 1
#elif defined(__has_feature)
#define IS_SANITIZED __has_feature(address_sanitizer)
#else
#define IS_SANITIZED 0
#endif

// To leave poisoned after each object.
enum { GUARD_GAP = IS_SANITIZED ? 128 : 0 };

#if IS_SANITIZED
#include <sanitizer/asan_interface.h>
#define POISON(address, size) __asan_poison_memory_region(address, size)
#define UNPOISON(address, size) __asan_unpoison_memory_region(address, size)
#else
#define POISON(address, size) ((void)(size))
#define UNPOISON(address, size) ((void)(size))
#endif
