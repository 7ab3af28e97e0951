#pragma once

#include "grammar.h"

// For one verb, or with NULL for all.
_Noreturn void exit_with_help(const Verb *verb);
