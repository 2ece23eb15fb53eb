// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The interface between ibacm and its providers. ibacm calls a provider from one thread only.
#pragma once

// ibacm itself defines the functions, and has to find provider_query() here.
#pragma GCC visibility push(default)
#include <infiniband/acm_prov.h>
#pragma GCC visibility pop
