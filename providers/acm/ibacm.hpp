// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The interface between ibacm and its providers. ibacm calls a provider from one thread only.
#pragma once

// ibacm itself defines the functions, and has to find provider_query() here.
#pragma GCC visibility push(default)
#ifdef __clang__
// The header's acm_log() has no space after a string, which C++ reads as a suffix.
#pragma clang diagnostic ignored "-Wreserved-user-defined-literal"
#endif
#include <infiniband/acm_prov.h>
#pragma GCC visibility pop
