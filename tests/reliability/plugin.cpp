// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A library with data to register, for a case to unload.
extern "C" {
alignas(8) __attribute__((visibility("default"))) char plugin_data[1 << 20];
}
